package record

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"readygate/gate"
)

// A Reader reads a Store, and on each later call only what is new.
type Reader struct {
	// Boot, if set, leaves out the events of other boots.
	Boot gate.BootID
	// Damaged counts the lines that could not be read.
	Damaged int

	dirs    []string
	only    []string // if set, how the names of the streams to read begin
	offsets map[fileID]int64
}

// A fileID follows a file through a rename. The inode alone would not do,
// since a new file can get that of the one that it replaces.
type fileID struct {
	inode uint64
	head  [64]byte
}

// Reader returns a reader at the start of the record.
func (s *Store) Reader() *Reader { return &Reader{dirs: []string{s.dir, s.spare}} }

// Read returns the new events, oldest first and each once. With an error it
// still returns those that it could read.
func (r *Reader) Read() ([]gate.Event, error) {
	var events, whole []gate.Event
	var errs []error
	offsets := map[fileID]int64{}
	for _, dir := range r.dirs {
		entries, err := os.ReadDir(dir)
		errs = append(errs, ignoreMissing(err))
		// Current files first: one that is rotated meanwhile is then seen twice, not missed.
		for _, entry := range slices.Backward(entries) {
			name := entry.Name()
			wanted := r.only == nil || slices.ContainsFunc(r.only, func(stream string) bool { return strings.HasPrefix(name, stream) })
			if wanted && entry.Type().IsRegular() && strings.HasSuffix(name, current) {
				text, err := r.readNew(filepath.Join(dir, name), offsets)
				if strings.HasPrefix(name, private) { // whoever may not read it gets the events without their secrets
					whole = r.parse(whole, text)
				} else {
					events, errs = r.parse(events, text), append(errs, ignoreMissing(err))
				}
			}
		}
	}
	r.offsets = offsets
	// A whole copy replaces its event, but adds none: the streams age separately, and a timeout must not outlive what met it.
	events, copies := inOrder(events), byKey(whole)
	for i, event := range events {
		if full, ok := copies[keyOf(event)]; ok {
			events[i] = full
		}
	}
	return events, errors.Join(errs...)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

// readNew returns what has been added to a file.
func (r *Reader) readNew(path string, offsets map[fileID]int64) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // a path in the state directory
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	id := fileID{inode: info.Sys().(*syscall.Stat_t).Ino}
	if _, err := file.ReadAt(id.head[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	offset := r.offsets[id]
	if offset > info.Size() {
		offset = 0
	}
	offset = max(offset, info.Size()-2*streamSize) // no writer of ours makes it larger
	text := make([]byte, info.Size()-offset)
	n, err := file.ReadAt(text, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// A last line with no end may still be being written, so it is read again.
	offsets[id] = offset + int64(bytes.LastIndexByte(text[:n], '\n')+1)
	return text[:n], nil
}

func (r *Reader) parse(events []gate.Event, text []byte) []gate.Event {
	for l := range bytes.Lines(text) {
		if len(bytes.TrimSpace(l)) == 0 || !bytes.Contains(l, []byte(r.Boot)) {
			continue
		}
		switch event, ok := decode(l); {
		case !ok:
			r.Damaged++
		case r.Boot == "" || event.Boot == r.Boot:
			events = append(events, event)
		}
	}
	return events
}

// inOrder sorts by boot, then by uptime, and drops copies. A boot is placed by
// its last event, when the wall clock is most likely to have been set.
func inOrder(events []gate.Event) []gate.Event {
	last := map[gate.BootID]gate.Event{}
	for _, event := range events {
		if event.Uptime >= last[event.Boot].Uptime {
			last[event.Boot] = event
		}
	}
	slices.SortStableFunc(events, func(a, b gate.Event) int {
		if a.Boot == b.Boot {
			return cmp.Compare(a.Uptime, b.Uptime)
		}
		return cmp.Or(last[a.Boot].Time.Compare(last[b.Boot].Time), cmp.Compare(a.Boot, b.Boot))
	})
	seen := map[keyOfEvent]bool{}
	return slices.DeleteFunc(events, func(event gate.Event) bool {
		key := keyOf(event)
		duplicate := seen[key]
		seen[key] = true
		return duplicate
	})
}

// A keyOfEvent tells copies of an event. It holds the user, so that no one can
// claim the id of another's event, and the type, because a wait that the daemon
// saw pass may still time out for a client that had stopped listening.
type keyOfEvent struct {
	id  gate.EventID
	uid uint32
	typ gate.EventType
}

func keyOf(event gate.Event) keyOfEvent { return keyOfEvent{event.ID, event.UID, event.Type} }

func byKey(events []gate.Event) map[keyOfEvent]gate.Event {
	index := map[keyOfEvent]gate.Event{}
	for _, event := range events {
		index[keyOf(event)] = event
	}
	return index
}
