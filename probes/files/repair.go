package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/gate/option"
)

// A claim is what one check wants of its files. Claims keep two checks that
// disagree from undoing each other's repairs for ever, and both passing.
type claim struct {
	paths []string
	want  func(permissions) permissions // the nearest that pass
}

// claims holds a claim for each *File that repairs.
var claims sync.Map

// repair gives one of the claim's files the wanted permissions, and reports each change.
func (c claim) repair(path string, report func(change string)) error {
	f, info, err := openSafely(path)
	if err != nil {
		return fmt.Errorf("repair refused: %w", err)
	}
	defer f.Close()
	found := permissionsOf(info)
	for _, value := range claims.Range {
		other := value.(claim)
		undone := other.want(c.want(found))
		if c.want(undone) != undone && slices.ContainsFunc(other.paths, func(p string) bool { return filepath.Clean(p) == filepath.Clean(path) }) {
			return fmt.Errorf("repair refused: another check repairs it to %s with mode %s", Owner(undone.UID, undone.GID), undone.Mode)
		}
	}
	if err := change(f, found, c.want(found), report); err != nil {
		return fmt.Errorf("repair failed: %w", err)
	}
	return nil
}

func change(f *os.File, old, want permissions, report func(string)) error {
	// fchmod does not take an O_PATH descriptor, but its name in /proc is as safe.
	chmod := func(mode option.Mode) error {
		if mode == old.Mode {
			return nil
		}
		if err := unix.Chmod("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), uint32(mode)); err != nil {
			return os.NewSyscallError("chmod", err)
		}
		report(fmt.Sprintf("changed the mode of %s from %s to %s", f.Name(), old.Mode, mode))
		old.Mode = mode
		return nil
	}
	if old.UID != want.UID || old.GID != want.GID {
		// Narrow the mode first, so that the new group never has more than it should.
		if err := chmod(old.Mode & want.Mode); err != nil {
			return err
		}
		if err := unix.Fchownat(int(f.Fd()), "", want.UID, want.GID, unix.AT_EMPTY_PATH); err != nil {
			return os.NewSyscallError("chown", err)
		}
		report(fmt.Sprintf("changed the owner of %s from %s to %s", f.Name(), Owner(old.UID, old.GID), Owner(want.UID, want.GID)))
	}
	return chmod(want.Mode)
}

// openSafely walks down from the root by descriptor, so that what it vets is what it returns.
func openSafely(path string) (*os.File, fs.FileInfo, error) {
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
		return nil, nil, Explain(path, err)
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
		return fmt.Errorf("%s is %s", path, TypeOf(info.Mode()))
	}
	if st, ok := info.Sys().(*syscall.Stat_t); ok && !info.IsDir() && st.Nlink > 1 {
		return fmt.Errorf("%s has %d hard links", path, st.Nlink)
	}
	dir := permissionsOf(dirInfo)
	shared := dir.Mode&0o022 != 0 // also if an ACL grants writing, since the group bits are its mask
	protected := dir.Mode&unix.S_ISVTX != 0 && trusted(permissionsOf(info).UID)
	if !trusted(dir.UID) || shared && !protected {
		return fmt.Errorf("another user could swap %s, since %s is owned by %s with mode %s",
			path, dirPath, Owner(dir.UID, dir.GID), dir.Mode)
	}
	return nil
}

func trusted(uid int) bool { return uid == 0 || uid == os.Geteuid() }
