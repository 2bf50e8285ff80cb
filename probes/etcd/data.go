package etcd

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
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
)

// Data passes when etcd can write its data directory, and that holds the data which this member had.
type Data struct {
	Path   option.Path `key:"path" required:"/var/lib/etcd" doc:"etcd's data directory. It need not exist if etcd can create it."`
	WALDir option.Path `key:"wal_dir" doc:"etcd's --wal-dir, if it has one."`
	User   string      `key:"user" doc:"The user, or user:group, that etcd runs as; by default root."`
	Cert   option.Path `key:"cert" doc:"The member's own certificate, by which a new member is told from one that has lost its data."`

	oneOff bool
	memory atomic.Pointer[memory] // nil until Link
}

// Validate implements option.Validator.
func (d *Data) Validate() error {
	if filepath.Base(string(d.Path)) == "member" {
		return option.Errorf("path", "path ends in member; want the directory above it, as in etcd's --data-dir")
	}
	return files.ValidateUser("user", d.User)
}

// SetOneOff implements option.OneOffer.
func (d *Data) SetOneOff() { d.oneOff = true }

// Link gives the etcd_data checks of a config their memory, in stateDir, and tells each etcd check
// which of them are about its members. It returns a copy of gates for the engine.
func Link(gates []gate.Gate, stateDir string) []gate.Gate {
	var all []*Data
	var paths []string
	var digest string
	byUnit := map[gate.Unit][]*Data{}
	for _, g := range gates {
		for _, check := range g.Checks {
			if d, ok := check.Probe.(*Data); ok {
				paths, digest = append(paths, string(d.Path)), digest+fmt.Sprint(check.Fingerprint, check.Advisory, g.Holds)
				if check.Advisory {
					continue
				}
				all = append(all, d)
				for _, unit := range g.Holds {
					byUnit[unit] = append(byUnit[unit], d)
				}
			}
		}
	}
	gates = slices.Clone(gates)
	for i, g := range gates {
		gates[i].Checks = slices.Clone(g.Checks)
		// The engine keeps an old probe for as long as its fingerprint stays, so that must cover the links.
		for j, check := range g.Checks {
			switch probe := check.Probe.(type) {
			case *Data:
				probe.memory.Store(&memory{Data: probe, dir: filepath.Join(stateDir, "etcd-data"), configured: paths})
				gates[i].Checks[j].Fingerprint += fmt.Sprint(paths)
			case *Probe:
				data := all
				if own := byUnit[g.ProvidedBy]; len(own) > 0 && len(own) < len(all) {
					data = own
					gates[i].Checks[j].Fingerprint += string(g.ProvidedBy)
				}
				probe.data.Store(&data)
				gates[i].Checks[j].Fingerprint += digest
			}
		}
	}
	return gates
}

// Describe implements gate.Describer. The hints leave out the files that etcd writes at
// every commit. One whose owner changes is left to the retry.
func (d *Data) Describe() gate.Traits {
	paths := append(option.Given(d.Path, d.Cert), d.walDir(), filepath.Dir(d.db()))
	if m := d.memory.Load(); m != nil {
		paths = append(paths, m.own())
	}
	return gate.Traits{Scope: gate.Scope{DataDir: string(d.Path), ForService: true}, Hints: files.Hints(paths, d.User)}
}

func (d *Data) db() string { return filepath.Join(string(d.Path), dbPart) }

func (d *Data) walDir() string {
	return cmp.Or(string(d.WALDir), filepath.Join(string(d.Path), walPart))
}

// logs returns the files of the write-ahead log, oldest first.
func (d *Data) logs() []string {
	names, _ := fs.Glob(os.DirFS(d.walDir()), "*.wal") // Check reports a directory that cannot be listed
	return names
}

// Check implements gate.Probe.
func (d *Data) Check(ctx context.Context) error {
	gate.Doing(ctx, "looking into "+string(d.Path))
	kept, err := listBelow(filepath.Join(string(d.Path), "member"), 2)
	var logs []string
	if err == nil && d.WALDir != "" {
		logs, err = listBelow(string(d.WALDir), 1)
	}
	if err == nil {
		_, err = d.running()
	}
	// Before the permissions, so that data is remembered even while its owner is wrong.
	if m := d.memory.Load(); err == nil && m != nil {
		err = m.compare(ctx)
	}
	if err == nil {
		err = d.checkWritable(ctx, string(d.Path), kept)
	}
	if err == nil && d.WALDir != "" {
		err = d.checkWritable(ctx, string(d.WALDir), logs)
	}
	return err
}

// A wrongDataError says that a directory does not hold its member's data.
type wrongDataError struct{ error }

// checkRunning fails if the member runs, and not on its own data.
func (d *Data) checkRunning(ctx context.Context) error {
	gate.Doing(ctx, "looking into "+string(d.Path))
	running, err := d.running()
	if running && err == nil {
		err = d.memory.Load().compare(ctx)
	}
	if _, wrong := errors.AsType[wrongDataError](err); wrong {
		return err
	}
	return nil
}

func (d *Data) checkWritable(ctx context.Context, dir string, kept []string) error {
	user, err := files.Credentials(ctx, cmp.Or(d.User, "0"))
	if err != nil {
		return fmt.Errorf("%s is not writable by %s: %w", dir, d.User, err)
	}
	nearest := files.Nearest(dir)
	if info, err := files.Stat(ctx, nearest); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is %s, want a directory", nearest, files.TypeOf(info.Mode()))
	}
	if nearest != dir {
		if err := files.Writable(ctx, nearest, user); err != nil {
			return fmt.Errorf("%s does not exist, and etcd cannot create it: %w", dir, err)
		}
		return checkSpace(nearest, user)
	}
	for _, path := range append([]string{dir}, kept...) {
		// A running etcd removes its old files.
		if err := cmp.Or(files.Writable(ctx, path, user), files.Readable(ctx, path, user)); err != nil && !isGone(path) {
			if strings.HasPrefix(gate.NextStep(err), "chown ") { // after a restore, the files beside it are root's too
				return gate.Try(err, "chown", "-R", user.Name, dir+"/")
			}
			return err
		}
	}
	return checkSpace(dir, user)
}

// checkSpace fails only on a disk that is full. A file system that has no limit reports a total of 0.
func checkSpace(dir string, user files.User) error {
	const least = 64 << 10 // a full disk keeps a few blocks that no file can have
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return files.Explain(dir, err)
	}
	full := disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < least
	if full && user.UID == 0 && os.Geteuid() == 0 {
		// How much of the reserve root may still use, only a write tells. The file has no name, and goes at its close.
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
		if err == nil {
			err = unix.Fallocate(fd, 0, 0, least)
			_ = unix.Close(fd)
		}
		full = errors.Is(err, unix.ENOSPC) || disk.Bfree == disk.Bavail
	}
	switch {
	case full:
		return fmt.Errorf("the disk of %s is full: it has no space left for etcd", dir)
	case disk.Files > 0 && disk.Ffree == 0:
		return fmt.Errorf("the disk of %s is full: it has no inode left for etcd", dir)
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
	var entries []fs.DirEntry
	if err == nil && depth > 0 && info.IsDir() {
		entries, err = os.ReadDir(path)
	}
	if err != nil && (isGone(path) || errors.Is(err, syscall.ENOTDIR)) {
		return nil, nil
	} else if err != nil {
		return nil, files.Explain(path, err)
	}
	paths := []string{path}
	for _, entry := range entries {
		if entry.Name() == "lost+found" { // the log may have a disk of its own
			continue
		}
		below, err := listBelow(filepath.Join(path, entry.Name()), depth-1)
		if err != nil {
			return nil, err
		}
		if paths = append(paths, below...); len(paths) > files.MaxMatches {
			return nil, fmt.Errorf("%s holds more than %d files, the limit", path, files.MaxMatches)
		}
	}
	return paths, nil
}
