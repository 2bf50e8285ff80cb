package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/disk"
)

// Claims is a directory, emptied by a reboot, with a file for each turn that
// this node may have. A guard keeps its file locked. Its command inherits the
// lock, so the file stays locked for as long as either runs.
type Claims string

func (c Claims) path(id gate.EventID) string {
	return filepath.Join(string(c), filepath.Base(string(id))+".lock")
}

// lock makes a turn's file. Only root may open it, since whoever can open it can lock it.
func (c Claims) lock(id gate.EventID) (file *os.File, err error) {
	if err = disk.MakePublicDir(string(c)); err == nil {
		file, err = os.OpenFile(c.path(id), os.O_CREATE|os.O_RDONLY, 0o600)
	}
	if err == nil {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot note the turn on this node: %w", err)
	}
	return file, nil
}

// unlock frees the file even if a child of the command still has it open.
func unlock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // cannot fail for an open file
	_ = file.Close()
}

// look reports whether a turn has a file and whether that is locked, or may be.
func (c Claims) look(id gate.EventID) (exists, locked bool) {
	file, err := os.Open(c.path(id))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist), !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return true, unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

func (c Claims) remove(id gate.EventID) { _ = os.Remove(c.path(id)) }
