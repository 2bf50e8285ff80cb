package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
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
	if info.Mode().IsRegular() {
		gate.Doing(ctx, "reading "+path)
		// The flags make it harmless if something else has just taken its place.
		f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
		if err == nil {
			if info, err = f.Stat(); err == nil && info.Mode().IsRegular() {
				return f, info, nil
			}
			_ = f.Close()
		}
		if err != nil {
			return nil, nil, Explain(path, err)
		}
	}
	return nil, nil, fmt.Errorf("%s is %s, want a regular file", path, TypeOf(info.Mode()))
}

// Read returns the contents of a regular file of at most limit bytes.
func Read(ctx context.Context, path string, limit int64) ([]byte, error) {
	f, _, err := Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, Explain(path, err)
	}
	if int64(len(data)) > limit {
		return nil, tooLarge(path, limit)
	}
	return data, nil
}

func tooLarge(path string, limit int64) error {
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

// TypeOf names a file's type, such as "a directory".
func TypeOf(mode fs.FileMode) string {
	return cmp.Or(map[fs.FileMode]string{
		0:                                 "a regular file",
		fs.ModeDir:                        "a directory",
		fs.ModeSymlink:                    "a symlink",
		fs.ModeNamedPipe:                  "a FIFO",
		fs.ModeSocket:                     "a socket",
		fs.ModeDevice:                     "a block device",
		fs.ModeDevice | fs.ModeCharDevice: "a character device",
	}[mode.Type()], "of an unknown type")
}

// An explained error has other words than the one that it wraps.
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
			text = fmt.Sprintf("%s is a symlink to %s, which does not exist", path, Told(strconv.Quote(target), filepath.Dir(path)))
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

// permissions are a file's owner and mode, as chown and chmod take them.
type permissions struct {
	UID, GID int
	Mode     option.Mode
}

func permissionsOf(info fs.FileInfo) permissions {
	st := info.Sys().(*syscall.Stat_t)
	return permissions{int(st.Uid), int(st.Gid), option.Mode(st.Mode & 0o7777)}
}
