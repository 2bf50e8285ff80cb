package dropin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"readygate/gate/disk"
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
	return disk.SyncDir(dir)
}

// write also syncs the directories, since a hold must survive a power cut.
func write(path, content string) error {
	if err := disk.Write(path, []byte(content), 0o644); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	return errors.Join(disk.SyncDir(dir), disk.SyncDir(filepath.Dir(dir)))
}
