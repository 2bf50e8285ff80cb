package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"readygate/gate/sys"
)

// readFiles reads the main file, if there is one, and then conf.d in the order of its names.
func readFiles(path string) ([]File, error) {
	dir := filepath.Join(filepath.Dir(path), "conf.d")
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, sys.Named(dir, err)
	}
	var names []string
	for _, entry := range entries {
		if IsConfDFile(entry.Name()) {
			names = append(names, filepath.Join(dir, entry.Name()))
		}
	}
	if len(names) > maxFiles {
		return nil, fmt.Errorf("%s: has %d config files, and the limit is %d", dir, len(names), maxFiles)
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
		text, err := sys.ReadFile("", name)
		if errors.Is(err, fs.ErrNotExist) {
			// Not wrapped: a config that is partly there must not count as none.
			return nil, fmt.Errorf("%s: is a link to a file that does not exist", name)
		}
		if err != nil {
			return nil, err
		}
		if total += len(text); total > maxTotalBytes {
			return nil, fmt.Errorf("%s: with this file the config is larger than the limit of %d MiB", name, maxTotalBytes>>20)
		}
		files = append(files, File{Name: name, Text: text})
	}
	return files, nil
}

// IsConfDFile reports whether a file of that name in conf.d is read. Editors and
// package managers mark their leftovers with a leading dot or "#", or with a
// further ending such as "~", ".dpkg-old" or ".rpmnew".
func IsConfDFile(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return (ext == ".yaml" || ext == ".yml") && !strings.ContainsAny(name[:1], ".#~")
}

// isPrivate reports whether the mode of a file, or of a directory above it, keeps other users out.
func isPrivate(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	for others := fs.FileMode(0o004); err == nil && path != "/"; path, others = filepath.Dir(path), 0o001 {
		if info, err := os.Stat(path); err != nil || info.Mode()&others == 0 {
			return true
		}
	}
	return err != nil
}
