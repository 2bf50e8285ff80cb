package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	// Each stream is two files of at most this size: the current and the previous.
	streamSize     = 1 << 20
	userStreamSize = 128 << 10
	// maxUserStreams is how many users get a stream of their own. Others share one.
	maxUserStreams = 16

	incidents   = "incidents"
	routine     = "routine"
	private     = "private" // root's events again, with the secrets that the other streams hide
	userPrefix  = "user-"
	otherUsers  = userPrefix + "others"
	current     = ".jsonl"
	previous    = ".1.jsonl"
	lockTimeout = 500 * time.Millisecond
)

// A Store is the record on disk. Streams age separately, so that neither
// routine events nor other users can push a timeout out.
type Store struct {
	dir   string
	spare string // on tmpfs, for when dir is full, read-only or not mounted yet
}

// NewStore returns the record under stateDir. It touches nothing yet.
func NewStore(stateDir, runtimeDir string) *Store {
	return &Store{dir: filepath.Join(stateDir, "history"), spare: filepath.Join(runtimeDir, "history")}
}

// Append stores an event. It may block on a dead disk.
func (s *Store) Append(event gate.Event) error {
	err := appendTo(s.dir, event)
	// A disk may yet be mounted over dir, so an incident goes to both.
	if err == nil && !isIncident(event) {
		return nil
	}
	if appendTo(s.spare, event) == nil && err != nil {
		return fmt.Errorf("%w; the record is in %s instead, until the next boot", err, s.spare)
	}
	return err
}

// AppendAlone is Append with no daemon, which would record the timeouts that a pass meets.
func (s *Store) AppendAlone(event gate.Event) error {
	var earlier []gate.Event
	if event.Type == gate.WaitPassed {
		reader := Reader{Boot: event.Boot, dirs: []string{s.dir, s.spare}, only: []string{incidents, userPrefix}}
		earlier, _ = reader.Read() // the pass itself meets them too, for as long as it is kept
	}
	err := s.Append(event)
	for _, met := range NewLedger(earlier).Apply(event) {
		err = errors.Join(err, s.Append(sys.Stamp(met)))
	}
	return err
}

// Privileged reports whether uid is root or the user that this process runs as.
func Privileged(uid uint32) bool { return uid == 0 || int64(uid) == int64(os.Geteuid()) }

func streamOf(dir string, event gate.Event) (name string, limit int64) {
	switch {
	case isIncident(event):
		return incidents, streamSize
	case Privileged(event.UID):
		return routine, streamSize
	}
	name = fmt.Sprint(userPrefix, event.UID)
	if _, err := os.Lstat(filepath.Join(dir, name+current)); err != nil && countUserStreams(dir) >= maxUserStreams {
		name = otherUsers
	}
	return name, userStreamSize
}

func countUserStreams(dir string) int {
	all, _ := fs.Glob(os.DirFS(dir), userPrefix+"*"+current) // the pattern is valid
	old, _ := fs.Glob(os.DirFS(dir), userPrefix+"*"+previous)
	return len(all) - len(old)
}

// isIncident reports whether an event is worth an fsync, and a stream that nothing else can fill.
func isIncident(event gate.Event) bool {
	return Privileged(event.UID) && (event.Type.OfGuard() || slices.Contains([]gate.EventType{
		gate.WaitTimedOut, gate.WaitInterrupted, gate.TimeoutMet, gate.TimeoutDismissed, gate.TurnExpired,
		gate.UnitReleased, gate.UnitWithdrawn, gate.BypassSet, gate.BypassEnded,
	}, event.Type))
}

func appendTo(dir string, event gate.Event) error {
	text, whole, err := encode(event)
	if err != nil {
		return err
	}
	if err := sys.MakePublicDir(dir); err != nil {
		return err
	}
	unlock, held, err := lock(dir)
	if err != nil {
		return err
	}
	defer unlock()

	name, limit := streamOf(dir, event)
	if !held {
		limit *= 2 // the lock's holder may be rotating, unless it was stopped long ago
	}
	if whole != nil && Privileged(event.UID) {
		_ = appendToStream(dir, private, whole, limit, 0o600) // the event matters more than its secret
	}
	return appendToStream(dir, name, text, limit, 0o644)
}

func appendToStream(dir, name string, text []byte, limit int64, mode fs.FileMode) error {
	path := filepath.Join(dir, name+current)
	if info, err := os.Lstat(path); err == nil && info.Size()+int64(len(text)) > limit {
		owed, err := rotate(dir, name, info)
		if err != nil {
			return err
		}
		text = append(owed, text...)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, mode)
	if err != nil {
		return err
	}
	return errors.Join(appendLine(file, text, mode, name == incidents), file.Close())
}

// rotate makes full the previous file of its stream, and returns the lines that the next must begin with.
func rotate(dir, name string, full fs.FileInfo) (owed []byte, err error) {
	if name == incidents {
		owed = owedIn(dir)
	}
	// That is slow. If another writer has rotated meanwhile, a second rename would replace all that it kept.
	path := filepath.Join(dir, name+current)
	if now, err := os.Lstat(path); err != nil || !os.SameFile(now, full) {
		return nil, ignoreMissing(err)
	}
	return owed, ignoreMissing(os.Rename(path, filepath.Join(dir, name+previous)))
}

func appendLine(file *os.File, text []byte, mode fs.FileMode, durable bool) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", file.Name())
	}
	last := []byte{'\n'}
	if info.Size() == 0 {
		_ = file.Chmod(mode) // whatever the caller's umask; the event matters more
	} else if _, err := file.ReadAt(last, info.Size()-1); err != nil {
		return err
	}
	if last[0] != '\n' { // a torn write must not swallow this one
		text = append([]byte{'\n'}, text...)
	}
	if _, err := file.Write(text); err != nil || !durable {
		return err
	}
	return file.Sync()
}

// lock orders writers. The lock file is private, so no other user can hold it,
// and a writer that was stopped while it held it is not waited for long.
func lock(dir string) (unlock func(), held bool, err error) {
	file, err := os.OpenFile(filepath.Join(dir, ".lock"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, false, err
	}
	for start := time.Now(); time.Since(start) < lockTimeout; time.Sleep(time.Millisecond) {
		if held = !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); held {
			break
		}
	}
	return func() { _ = file.Close() }, held, nil
}
