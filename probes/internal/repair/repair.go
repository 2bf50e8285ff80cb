// Package repair sets a file's owner and mode without being led to another file.
package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/probes/internal/account"
	"readygate/probes/internal/safefile"
)

// Apply gives one of the claim's files the wanted permissions, and reports each change.
func (c *Claim) Apply(path string, report func(change string)) error {
	f, info, err := open(path)
	if err != nil {
		return fmt.Errorf("repair refused: %w", err)
	}
	defer f.Close()
	found := safefile.PermissionsOf(info)
	if err := c.conflict(path, found); err != nil {
		return fmt.Errorf("repair refused: %w", err)
	}
	if err := change(f, found, c.want(found), report); err != nil {
		return fmt.Errorf("repair failed: %w", err)
	}
	return nil
}

func change(f *os.File, old, want safefile.Permissions, report func(string)) error {
	// fchmod does not take an O_PATH descriptor, but its name in /proc is as safe.
	chmod := func(p safefile.Permissions) error {
		return os.NewSyscallError("chmod", unix.Chmod("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), uint32(p.Mode)))
	}
	if old.UID != want.UID || old.GID != want.GID {
		// Narrow the mode first, so that the new group never has more than it should.
		if narrow := (safefile.Permissions{Mode: old.Mode & want.Mode}); narrow.Mode != old.Mode {
			if err := chmod(narrow); err != nil {
				return err
			}
			report(fmt.Sprintf("changed the mode of %s from %s to %s", f.Name(), old.Mode, narrow.Mode))
			old.Mode = narrow.Mode
		}
		if err := unix.Fchownat(int(f.Fd()), "", want.UID, want.GID, unix.AT_EMPTY_PATH); err != nil {
			return os.NewSyscallError("chown", err)
		}
		report(fmt.Sprintf("changed the owner of %s from %s to %s", f.Name(), account.Owner(old.UID, old.GID), account.Owner(want.UID, want.GID)))
	}
	if old.Mode != want.Mode {
		if err := chmod(want); err != nil {
			return err
		}
		report(fmt.Sprintf("changed the mode of %s from %s to %s", f.Name(), old.Mode, want.Mode))
	}
	return nil
}

// open walks down from the root by descriptor, so that what it vets is what it returns.
func open(path string) (*os.File, fs.FileInfo, error) {
	f, info, err := openAt(unix.AT_FDCWD, "/", "/")
	if err != nil {
		return nil, nil, err
	}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		dir, dirInfo := f, info
		f, info, err = openAt(int(dir.Fd()), name, filepath.Join(dir.Name(), name))
		_ = dir.Close()
		if err != nil {
			return nil, nil, err
		}
		if err := checkSafe(dir.Name(), dirInfo, f.Name(), info); err != nil {
			_ = f.Close()
			return nil, nil, err
		}
	}
	return f, info, nil
}

func openAt(dir int, name, path string) (*os.File, fs.FileInfo, error) {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, safefile.Explain(path, err)
	}
	f := os.NewFile(uintptr(fd), path)
	info, err := f.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

func checkSafe(dirPath string, dirInfo fs.FileInfo, path string, info fs.FileInfo) error {
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is %s", path, safefile.TypeOf(info.Mode()))
	}
	if st, ok := info.Sys().(*syscall.Stat_t); ok && !info.IsDir() && st.Nlink > 1 {
		return fmt.Errorf("%s has %d hard links", path, st.Nlink)
	}
	dir := safefile.PermissionsOf(dirInfo)
	shared := dir.Mode&0o022 != 0 // also if an ACL grants writing, since the group bits are its mask
	protected := dir.Mode&unix.S_ISVTX != 0 && trusted(safefile.PermissionsOf(info).UID)
	if !trusted(dir.UID) || shared && !protected {
		return fmt.Errorf("another user could swap %s, since %s is owned by %s with mode %s",
			path, dirPath, account.Owner(dir.UID, dir.GID), dir.Mode)
	}
	return nil
}

func trusted(uid int) bool { return uid == 0 || uid == os.Geteuid() }
