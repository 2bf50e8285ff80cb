package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/access"
	"readygate/probes/internal/account"
	"readygate/probes/internal/glob"
	"readygate/probes/internal/safefile"
	"readygate/probes/internal/sighting"
)

// EtcdData passes when etcd can write its data directory, and the data that was there still is.
type EtcdData struct {
	Path option.Path `key:"path" doc:"etcd's data directory. It need not exist if etcd can create it."`
	User string      `key:"user" doc:"The user, or user:group, that etcd runs as; by default root."`
	Cert option.Path `key:"cert" doc:"The member's own certificate. Once there has been data under it, an empty directory fails."`

	seen *sighting.Store // nil without Cert
}

// Validate implements option.Spec.
func (e *EtcdData) Validate() error {
	switch {
	case e.Path == "":
		return option.Errorf("path", "an etcd_data check needs a path, such as /var/lib/etcd")
	case filepath.Base(string(e.Path)) == "member":
		return option.Errorf("path", "path ends in member; want the directory above it, as in etcd's --data-dir")
	}
	if e.Cert != "" {
		e.seen = sighting.NewStore(string(e.Path), string(e.Cert))
	}
	return validateUser("user", e.User)
}

// KeepStateIn implements gate.Rememberer.
func (e *EtcdData) KeepStateIn(dir string) {
	if e.seen != nil {
		e.seen.KeepIn(dir)
	}
}

func (e *EtcdData) scope() Scope { return Scope{DataDir: string(e.Path), ForService: true} }

// Hints implements gate.Hinter. It leaves out the files that etcd writes at
// every commit. One whose owner changes is left to the retry.
func (e *EtcdData) Hints() gate.Hints {
	paths := []string{string(e.Path), e.in("member/wal"), e.in("member/snap")}
	if e.seen != nil {
		paths = append(paths, string(e.Cert), e.seen.Path())
	}
	return readerHints(paths, e.User)
}

func (e *EtcdData) in(name string) string { return filepath.Join(string(e.Path), name) }

// Check implements gate.Probe.
func (e *EtcdData) Check(ctx context.Context) error {
	gate.Doing(ctx, "looking into "+string(e.Path))
	kept, err := listBelow(e.in("member"), 2)
	if err != nil {
		return err
	}
	// First, so that data is remembered even while its owner is wrong.
	if e.seen != nil {
		if err := e.seen.Compare(ctx, e.parts(kept)); err != nil {
			return err
		}
	}
	return e.checkWritable(ctx, kept)
}

// parts returns those that hold data. The log is elsewhere if etcd has --wal-dir.
func (e *EtcdData) parts(kept []string) (parts []string) {
	if info, err := os.Stat(e.in("member/snap/db")); err == nil && info.Size() > 0 {
		parts = append(parts, "member/snap/db")
	}
	if slices.ContainsFunc(kept, func(path string) bool {
		return filepath.Dir(path) == e.in("member/wal") && filepath.Ext(path) == ".wal"
	}) {
		parts = append(parts, "member/wal")
	}
	return parts
}

func (e *EtcdData) checkWritable(ctx context.Context, kept []string) error {
	user, err := account.Credentials(ctx, cmp.Or(e.User, "0"))
	if err != nil {
		return fmt.Errorf("%s is not writable by %s: %w", e.Path, e.User, err)
	}
	dir := string(e.Path)
	_, err = os.Lstat(dir)
	for ; errors.Is(err, fs.ErrNotExist); _, err = os.Lstat(dir) {
		dir = filepath.Dir(dir)
	}
	if info, err := safefile.Stat(ctx, dir); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is %s, want a directory", dir, safefile.TypeOf(info.Mode()))
	}
	if dir != string(e.Path) {
		if err := access.Writable(ctx, dir, user); err != nil {
			return fmt.Errorf("%s does not exist, and etcd cannot create it: %w", e.Path, err)
		}
		return nil
	}
	for _, path := range append([]string{dir}, kept...) {
		// A running etcd removes its old files.
		if err := cmp.Or(access.Writable(ctx, path, user), access.Readable(ctx, path, user)); err != nil && !isGone(path) {
			if strings.HasPrefix(gate.NextStep(err), "chown ") { // after a restore, the files beside it are root's too
				return gate.Try(err, "chown", "-R", user.Name, dir+"/")
			}
			return err
		}
	}
	return nil
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// listBelow returns path, if it exists, and what is in it down to depth. It follows symlinks, as etcd does.
func listBelow(path string, depth int) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil && (isGone(path) || errors.Is(err, syscall.ENOTDIR)) {
		return nil, nil
	} else if err != nil {
		return nil, safefile.Explain(path, err)
	}
	paths := []string{path}
	if depth == 0 || !info.IsDir() {
		return paths, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, safefile.Explain(path, err)
	}
	for _, entry := range entries {
		if entry.Name() == "lost+found" { // the log may have a disk of its own
			continue
		}
		below, err := listBelow(filepath.Join(path, entry.Name()), depth-1)
		if err != nil {
			return nil, err
		}
		if paths = append(paths, below...); len(paths) > glob.MaxMatches {
			return nil, fmt.Errorf("%s holds more than %d files, the limit", path, glob.MaxMatches)
		}
	}
	return paths, nil
}
