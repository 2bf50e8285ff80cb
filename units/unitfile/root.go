package unitfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// MaxFileSize is the most that is read of one file.
	MaxFileSize = 1 << 20
	// maxUnitSize bounds a unit's files together, and an expanded command.
	maxUnitSize = 4 * MaxFileSize
	maxEntries  = 1 << 16 // of one directory
	maxLinks    = 40      // the kernel's own limit
)

// Resolve follows the symlinks in path as if root were "/", and returns a path
// inside root: join the two to open it. The path need not exist.
func Resolve(root, path string) (string, error) {
	done, todo := "/", strings.Split(path, "/")
	for links := 0; len(todo) > 0; {
		next := filepath.Join(done, todo[0])
		todo = todo[1:]
		target, err := os.Readlink(filepath.Join(root, next))
		switch {
		case errors.Is(err, syscall.EINVAL) || absent(err):
			done = next
			continue
		case err != nil:
			return "", err
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: filepath.Join(root, path), Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			done = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return done, nil
}

// ReadFile reads a regular file of at most MaxFileSize inside root. A link to
// /dev/null reads as empty, also in an image that has no /dev.
func ReadFile(root, path string) ([]byte, error) {
	resolved, err := Resolve(root, path)
	if err != nil || resolved == os.DevNull {
		return nil, err
	}
	// A FIFO would block the open, and opening a device may act on it.
	host := filepath.Join(root, resolved)
	if info, err := os.Stat(host); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", host)
	}
	file, err := os.OpenFile(host, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(text) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", host, MaxFileSize>>20)
	}
	return text, err
}

// ReadDir lists a directory inside root, in no order. One that does not exist is empty.
func ReadDir(root, path string) ([]fs.DirEntry, error) {
	resolved, err := Resolve(root, path)
	if err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(filepath.Join(root, resolved), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(maxEntries + 1)
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("%s has more than the limit of %d entries", dir.Name(), maxEntries)
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, err
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}
