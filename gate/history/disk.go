package history

import (
	"io/fs"
	"os"
	"path/filepath"

	"readygate/gate"
	"readygate/gate/boot"
)

// Disk returns the store as the daemon that runs config uses it.
func (s *Store) Disk(config string) Disk {
	reader := s.Reader()
	reader.Boot = boot.ID()
	return &daemonDisk{Store: s, reader: reader, config: config}
}

type daemonDisk struct {
	*Store
	reader *Reader
	config string
	seen   fs.FileInfo // the state directory at the last Read
}

func (d *daemonDisk) Read() ([]gate.Event, error) {
	if now, _ := os.Stat(d.dir); !os.SameFile(now, d.seen) && d.restore() == nil {
		d.seen, _ = os.Stat(d.dir) // if it is still missing, it is tried again
	}
	events, err := d.reader.Read()
	for _, event := range events {
		event.Wait.NoteConfig(d.config)
	}
	return events, err
}

// restore copies from the spare the incidents that the state directory lacks:
// they were written while it was unwritable, or before its disk was mounted.
func (s *Store) restore() error {
	copies := incidentsIn(s.spare)
	if len(copies) == 0 {
		return nil
	}
	kept := map[keyOfEvent]bool{}
	for _, event := range incidentsIn(s.dir) {
		kept[keyOf(event)] = true
	}
	for _, event := range copies {
		if !kept[keyOf(event)] {
			if err := appendTo(s.dir, event); err != nil {
				return err
			}
		}
	}
	return nil
}

// incidentsIn returns those of this boot in one of a store's directories.
func incidentsIn(dir string) (events []gate.Event) {
	reader := Reader{Boot: boot.ID()}
	for _, ending := range []string{previous, current} {
		text, _ := reader.readNew(filepath.Join(dir, incidents+ending), map[fileID]int64{}) // what cannot be read cannot be kept
		events = reader.parse(events, text)
	}
	return inOrder(events)
}

// owedIn returns the lines that must outlast a rotation of the incidents, up to half a file.
func owedIn(dir string) (text []byte) {
	events := incidentsIn(dir)
	owed, answers := NewLedger(events).owed(), map[gate.EventID][]gate.Event{}
	for _, event := range events {
		answers[event.Ref] = append(answers[event.Ref], event)
	}
	var kept []gate.Event
	for _, event := range owed { // without its withdrawal, an unmet timeout would get a stopped unit started
		kept = append(append(kept, event), answers[event.ID]...)
	}
	for _, event := range kept {
		if line, err := encode(event); err == nil && len(text)+len(line) < streamSize/2 {
			text = append(text, line...)
		}
	}
	return text
}
