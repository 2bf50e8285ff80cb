package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/disk"
)

const (
	// Each stream is two files of at most this size: the current and the previous.
	streamSize     = 1 << 20
	userStreamSize = 128 << 10
	// maxUserStreams is how many users get a stream of their own. Others share one.
	maxUserStreams = 16

	incidents   = "incidents"
	routine     = "routine"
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

// A spareError says that an event is kept only until the next boot.
type spareError struct {
	Spare string
	Err   error
}

func (e *spareError) Error() string {
	return fmt.Sprintf("%v; the record is in %s instead, until the next boot", e.Err, e.Spare)
}

// Append stores an event. It may block on a dead disk.
func (s *Store) Append(event gate.Event) error {
	err := appendTo(s.dir, event)
	// A disk may yet be mounted over dir, so an incident goes to both.
	if err == nil && (!isIncident(event.Type) || !Privileged(event.UID)) {
		return nil
	}
	if appendTo(s.spare, event) == nil && err != nil {
		return &spareError{Spare: s.spare, Err: err}
	}
	return err
}

// Privileged reports whether uid is root or the user that this process runs as.
func Privileged(uid uint32) bool { return uid == 0 || int64(uid) == int64(os.Geteuid()) }

func streamOf(dir string, event gate.Event) (name string, limit int64) {
	if !Privileged(event.UID) {
		name = fmt.Sprint(userPrefix, event.UID)
		if _, err := os.Lstat(filepath.Join(dir, name+current)); err != nil && countUserStreams(dir) >= maxUserStreams {
			name = otherUsers
		}
		return name, userStreamSize
	}
	if isIncident(event.Type) {
		return incidents, streamSize
	}
	return routine, streamSize
}

func countUserStreams(dir string) int {
	all, _ := fs.Glob(os.DirFS(dir), userPrefix+"*"+current) // the pattern is valid
	old, _ := fs.Glob(os.DirFS(dir), userPrefix+"*"+previous)
	return len(all) - len(old)
}

// isIncident reports whether events of this type are worth an fsync and a stream of their own.
func isIncident(t gate.EventType) bool {
	switch t {
	case gate.WaitTimedOut, gate.WaitInterrupted, gate.TimeoutMet, gate.TurnExpired,
		gate.UnitReleased, gate.UnitWithdrawn, gate.BypassSet, gate.BypassEnded:
		return true
	default:
		return t.OfGuard()
	}
}

func appendTo(dir string, event gate.Event) error {
	text, err := encode(event)
	if err != nil {
		return err
	}
	if err := disk.MakePublicDir(dir); err != nil {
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
	path := filepath.Join(dir, name+current)
	if info, err := os.Lstat(path); err == nil && info.Size()+int64(len(text)) > limit {
		owed, err := rotate(dir, name, info)
		if err != nil {
			return err
		}
		text = append(owed, text...)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o644) //nolint:gosec // any user may read the record
	if err != nil {
		return err
	}
	return errors.Join(appendLine(file, text, name == incidents), file.Close())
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

func appendLine(file *os.File, text []byte, durable bool) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", file.Name())
	}
	last := []byte{'\n'}
	if info.Size() == 0 {
		_ = file.Chmod(0o644) // whatever the caller's umask; the event matters more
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
