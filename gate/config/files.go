package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// readFiles reads the main file, if there is one, and then conf.d in the order of its names.
func readFiles(path string) ([]File, error) {
	names, err := confDFiles(filepath.Join(filepath.Dir(path), "conf.d"))
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		names = append([]string{path}, names...)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	var files []File
	total := 0
	for _, name := range names {
		text, err := readRegular("", name)
		if errors.Is(err, fs.ErrNotExist) {
			// Not wrapped: a config that is partly there must not count as none.
			return nil, fmt.Errorf("%s: is a link to a file that does not exist", name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if total += len(text); total > maxTotalBytes {
			return nil, fmt.Errorf("%s: with this file the config is larger than the limit of %d MiB", name, maxTotalBytes>>20)
		}
		files = append(files, File{Name: name, Text: text})
	}
	return files, nil
}

func confDFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, bare(err))
	}
	var names []string
	for _, entry := range entries {
		// Editors and package managers mark their leftovers with a leading dot
		// or "#", or with a further ending such as "~", ".dpkg-old" or ".rpmnew".
		name := entry.Name()
		ext := strings.ToLower(filepath.Ext(name))
		if (ext == ".yaml" || ext == ".yml") && !strings.ContainsAny(name[:1], ".#~") {
			names = append(names, filepath.Join(dir, name))
		}
	}
	if len(names) > maxFiles {
		return nil, fmt.Errorf("%s: has %d config files, and the limit is %d", dir, len(names), maxFiles)
	}
	return names, nil
}

var errTooLarge = fmt.Errorf("is larger than the limit of %d MiB", maxFileBytes>>20)

// readRegular reads a file of bounded size, and does not block on a FIFO. Its
// errors leave the name to the caller.
func readRegular(root, name string) ([]byte, error) {
	file, err := openUnder(root, name)
	if err != nil {
		return nil, bare(err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, bare(err)
	}
	switch mode := info.Mode(); {
	case mode.IsDir():
		return nil, errors.New("is a directory, want a file")
	case mode&fs.ModeNamedPipe != 0:
		return nil, errors.New("is a pipe, want a regular file")
	case !mode.IsRegular():
		// A link to /dev/null is the usual way to mask a file.
		if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
			return nil, nil
		}
		return nil, errors.New("is a device, want a regular file")
	}
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, errTooLarge
	}
	return text, bare(err)
}

// openUnder opens name as a process whose root directory is root would, so
// that an image's absolute links do not lead to the build host's files.
func openUnder(root, name string) (*os.File, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	if root == "" {
		return os.OpenFile(name, flags, 0)
	}
	dir, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(dir) }()
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EAGAIN) {
		// Linux before 5.6, a container's system call filter, or a race with a rename.
		return os.OpenFile(filepath.Join(root, name), flags, 0)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// bare strips the operation and path from a file error.
func bare(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
