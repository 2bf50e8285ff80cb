package dropin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Apply makes the changes of a plan. Each is atomic, and one that fails does
// not keep the others from being made.
func Apply(changes []Change) error {
	var faults []error
	for _, change := range changes {
		if err := apply(change); err != nil {
			faults = append(faults, fmt.Errorf("cannot %s the drop-in of %s: %w", change.Action, change.Unit, err))
		}
	}
	return errors.Join(faults...)
}

func apply(change Change) error {
	// The file may have been replaced since the plan was made.
	_, err := readOurs(change.Path)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !missing:
		return err
	case change.Action != Remove:
		return write(change.Path, change.Content)
	case missing:
		return nil
	}
	if err := os.Remove(change.Path); err != nil {
		return err
	}
	dir := filepath.Dir(change.Path)
	if filepath.Base(dir) == string(change.Unit)+".d" && os.Remove(dir) == nil { // only if it is empty
		dir = filepath.Dir(dir)
	}
	return syncDir(dir)
}

func write(path, content string) error {
	dir := filepath.Dir(path)
	if err := makeDir(dir); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".readygate-*") // systemd ignores hidden files
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncDir(dir)
}

// makeDir is os.MkdirAll, but durable and readable by all whatever the umask.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o755), syncDir(filepath.Dir(dir)))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
