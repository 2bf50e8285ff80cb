package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/sys"
)

// A Claim shows that a guard or its command still runs: it is a locked file, which the command inherits.
type Claim struct {
	ID   gate.EventID
	File *os.File
}

// Claims is a directory, emptied by a reboot, with a file for each reservation that this node may have.
type Claims string

func (c Claims) path(id gate.EventID) string {
	return filepath.Join(string(c), filepath.Base(string(id))+".lock")
}

// lock makes a reservation's file. Only root may open it, since whoever can open it can lock it.
func (c Claims) lock(id gate.EventID) (file *os.File, err error) {
	if err = sys.MakePublicDir(string(c)); err == nil {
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

// leave closes the guard's claim. It stays locked while a process of the command has it open.
func (r *run) leave() {
	if _ = r.claim.Close(); !r.written {
		r.Claims.remove(r.reservation.ID)
	}
}

// look reports whether a reservation has a file and whether that is locked, or may be.
func (c Claims) look(id gate.EventID) (exists, locked bool) {
	file, err := os.Open(c.path(id))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist), !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return true, unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

func (c Claims) remove(id gate.EventID) { _ = os.Remove(c.path(id)) }
