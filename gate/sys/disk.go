// Package sys is what readygate asks of the system under it: the boot and its clock,
// its own small files, and the text files of a node or of an image of one.
package sys

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// DiskTimeout is how long the config or the state directory may take to answer.
const DiskTimeout = 2 * time.Second

// DiskGlance is how long an answer that can do without a disk waits for it.
const DiskGlance = 500 * time.Millisecond

// MakePublicDir makes dir and its missing parents readable by all, whatever the umask.
func MakePublicDir(dir string) error {
	err := os.Mkdir(dir, 0o755) //nolint:gosec // any user may read
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		if err = MakePublicDir(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o755) //nolint:gosec // as above
		}
	}
	switch {
	case err == nil:
		return os.Chmod(dir, 0o755) //nolint:gosec // as above
	case errors.Is(err, fs.ErrExist):
		return nil
	}
	return err
}

// WriteJSON is WriteFile for a value.
func WriteJSON[T any](path string, value T, mode fs.FileMode) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteFile(path, append(text, '\n'), mode)
}

// WriteFile replaces path with text in one step, so that no reader sees a part of it.
func WriteFile(path string, text []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := MakePublicDir(dir); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // the first error is the one to tell
	if _, err := file.Write(text); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// SyncDir makes a change to a directory's entries survive a power cut.
func SyncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // the caller has just written there
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](path string) (T, error) {
	var value T
	text, err := os.ReadFile(path) //nolint:gosec // a path in readygate's own directories
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

// Within runs work, but stops waiting for it after limit: nothing can
// interrupt a call into a dead disk. what names the thing that did not answer.
func Within[T any](limit time.Duration, what string, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-time.After(limit):
		var none T
		return none, fmt.Errorf("%s did not answer within %s", what, limit)
	}
}

// DoWithin is Within for work that returns only an error.
func DoWithin(limit time.Duration, what string, work func() error) error {
	_, err := Within(limit, what, func() (struct{}, error) { return struct{}{}, work() })
	return err
}
