package sys

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxFileSize is the most that is read of one file.
	MaxFileSize = 1 << 20
	maxEntries  = 1 << 16 // of one directory
)

// ErrTooLarge is the error for a file of more than MaxFileSize.
var ErrTooLarge = fmt.Errorf("is larger than the limit of %d MiB", MaxFileSize>>20)

// Resolve follows the symlinks in path as if root were "/", so that an image's
// absolute links do not lead to the build host's files. It returns a path
// inside root: join the two to open it. The path need not exist.
func Resolve(root, path string) (string, error) {
	root, err := filepath.Abs(cmp.Or(root, "/"))
	if err != nil {
		return "", err
	}
	joined, err := securejoin.SecureJoin(root, path)
	return filepath.Join("/", strings.TrimPrefix(joined, root)), err
}

// ReadFile returns a regular file of at most MaxFileSize. The root "" is this host.
// A link to /dev/null, the usual way to mask a file, reads as empty, also in an image that has no /dev.
func ReadFile(root, path string) (text []byte, err error) {
	name := path
	defer func() { err = Named(name, err) }()
	if root != "" {
		name = filepath.Join(root, path)
		if path, err = Resolve(root, path); err != nil || path == os.DevNull {
			return nil, err
		}
		path = filepath.Join(root, path)
	}
	// A pipe would block the open, and opening a device may act on it.
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("is a directory, want a regular file")
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		return nil, errors.New("is a pipe, want a regular file")
	case !info.Mode().IsRegular():
		if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
			return nil, nil
		}
		return nil, errors.New("is a device, want a regular file")
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if text, err = io.ReadAll(io.LimitReader(file, MaxFileSize+1)); len(text) > MaxFileSize {
		return nil, ErrTooLarge
	}
	return text, err
}

// DecodeText drops a byte order mark, and turns the UTF-16 that one announces into
// UTF-8. Text with no mark stays as it is.
func DecodeText(raw []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), raw) // these decoders replace, and never fail
	return string(text)
}

// Named words a file's error as "name: what is wrong", without the system call.
func Named(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

// ReadDir lists a directory, in no order. One that does not exist is empty.
func ReadDir(root, path string) ([]fs.DirEntry, error) {
	var dir *os.File
	resolved, err := Resolve(root, path)
	if err == nil {
		dir, err = os.OpenFile(filepath.Join(root, resolved), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	}
	if Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(maxEntries + 1)
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("%s has more than the limit of %d entries", dir.Name(), maxEntries)
	}
	if errors.Is(err, io.EOF) || Absent(err) { // it may have been removed since it was opened
		return nil, nil
	}
	return entries, err
}

// Absent reports whether err says that there is no such file.
func Absent(err error) bool {
	return securejoin.IsNotExist(err) || errors.Is(err, syscall.ENAMETOOLONG)
}

// Hostname returns the kernel's name of this host, or that in an image's /etc/hostname.
func Hostname(root string) (string, error) {
	if root == "" || root == "/" {
		return os.Hostname()
	}
	const path = "/etc/hostname"
	raw, err := ReadFile(root, path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(DecodeText(raw)) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			return words[0], nil
		}
	}
	return "", fmt.Errorf("%s has no name in it", filepath.Join(root, path))
}
