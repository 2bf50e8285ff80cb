// Package safefile reads files that may turn out to be anything: missing, huge,
// a FIFO or a device. Its errors name the file and never show what is in it.
package safefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"readygate/gate"
	"readygate/gate/option"
)

// Stat is os.Stat with an error that is fit to be a check's cause.
func Stat(ctx context.Context, path string) (fs.FileInfo, error) {
	gate.Doing(ctx, "looking up "+path)
	info, err := os.Stat(path)
	if err != nil {
		return nil, Explain(path, err)
	}
	return info, nil
}

// Open opens a regular file for reading, and refuses anything else unopened.
func Open(ctx context.Context, path string) (*os.File, fs.FileInfo, error) {
	info, err := Stat(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, notRegular(path, info)
	}
	gate.Doing(ctx, "reading "+path)
	// The flags make it harmless if something else has just taken its place.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, Explain(path, err)
	}
	if info, err = f.Stat(); err != nil {
		err = Explain(path, err)
	} else if !info.Mode().IsRegular() {
		err = notRegular(path, info)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// Read returns the contents of a regular file of at most limit bytes.
func Read(ctx context.Context, path string, limit int64) ([]byte, error) {
	f, info, err := Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info.Size() > limit {
		return nil, TooLarge(path, limit)
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, Explain(path, err)
	}
	if int64(len(data)) > limit {
		return nil, TooLarge(path, limit)
	}
	return data, nil
}

// TooLarge is the error for a file of more than limit bytes.
func TooLarge(path string, limit int64) error {
	return fmt.Errorf("%s is larger than %s, the limit", path, Size(uint64(limit)))
}

// Size formats a number of bytes, such as "1 MiB" or "9.7 GiB".
func Size(bytes uint64) string {
	value, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for value >= 1024 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%g %s", float64(int(value*10))/10, units[0])
}

func notRegular(path string, info fs.FileInfo) error {
	return fmt.Errorf("%s is %s, want a regular file", path, TypeOf(info.Mode()))
}

// TypeOf names a file's type, such as "a directory".
func TypeOf(mode fs.FileMode) string {
	switch {
	case mode.IsRegular():
		return "a regular file"
	case mode.IsDir():
		return "a directory"
	case mode&fs.ModeSymlink != 0:
		return "a symlink"
	case mode&fs.ModeNamedPipe != 0:
		return "a FIFO"
	case mode&fs.ModeSocket != 0:
		return "a socket"
	case mode&fs.ModeCharDevice != 0:
		return "a character device"
	case mode&fs.ModeDevice != 0:
		return "a block device"
	}
	return "of an unknown type"
}

type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

// Explain words the error of a system call on path. The result wraps err.
func Explain(path string, err error) error {
	reason := err
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		reason = pathErr.Err
	}
	text := fmt.Sprintf("cannot read %s: %v", path, reason)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		text = path + " does not exist"
		if target, err := os.Readlink(path); err == nil {
			text = fmt.Sprintf("%s is a symlink to %q, which does not exist", path, target)
		} else if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) {
			text += ", nor does its directory"
		}
	case errors.Is(err, syscall.ENOTDIR):
		text = path + " does not exist: one of its parents is not a directory"
	case errors.Is(err, fs.ErrPermission):
		text = fmt.Sprintf("cannot read %s as uid %d: %v", path, os.Geteuid(), reason)
	}
	return explained{text, err}
}

// Permissions are a file's owner and mode, as chown and chmod take them.
type Permissions struct {
	UID, GID int
	Mode     option.Mode
}

// PermissionsOf returns the permissions in the result of a stat.
func PermissionsOf(info fs.FileInfo) Permissions {
	st := info.Sys().(*syscall.Stat_t)
	return Permissions{int(st.Uid), int(st.Gid), option.Mode(st.Mode & 0o7777)}
}
