package etcd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/probes/pki"
)

const (
	recordVersion   = 1
	dbPart, walPart = "member/snap/db", "member/wal"
)

// A record is what was last seen of a member's data. docs/reference/record.md describes it.
type record struct {
	Version int       `json:"version"`
	Path    string    `json:"path"`
	Cert    string    `json:"cert"`
	Member  identity  `json:"member"`
	Parts   []string  `json:"parts"`
	Log     string    `json:"log,omitempty"` // the birth of the log's directory, which etcd makes when it first starts
	Oldest  revisions `json:"oldest,omitempty"`

	file string
}

// An identity tells a member by its certificate. A renewal keeps the key, or else the issuer
// and the directory; kubeadm reset removes the directory.
type identity struct {
	Key    string `json:"key"`
	Issuer string `json:"issuer"`
	File   string `json:"file,omitempty"`
	Dir    string `json:"dir,omitempty"`
}

// isOf reports whether r is about the member that now describes. Without a certificate, no member is known to be new.
func (r record) isOf(now record) bool {
	a, b := r.Member, now.Member
	if a.Key == "" || b.Key == "" {
		return r.Path == now.Path || r.Cert == now.Cert
	}
	return a.Key == b.Key || a.Issuer == b.Issuer && (a.File == b.File || a.Dir == b.Dir)
}

// lostIn says what now lacks of the data in r, or "".
//
// Ids cannot tell: a new cluster gets the old one's from the same flags, and a restore gets new ones.
// What every copy, snapshot and member of a cluster shares is its history: at a given revision
// all hold the same write.
func (r record) lostIn(now record) string {
	gone := slices.DeleteFunc(slices.Clone(r.Parts), func(part string) bool { return slices.Contains(now.Parts, part) })
	shared, differ := r.Oldest.compare(now.Oldest)
	switch {
	case len(gone) > 0 && len(now.Parts) == 0:
		return "has lost its data"
	case len(gone) > 0:
		return "has lost " + strings.Join(gone, " and ")
	case differ:
		return "holds another cluster's data than this member had"
	case shared, r.Log == now.Log && (r.Log != "" || len(now.Oldest) > 0): // the same log has only moved on
		return ""
	case len(r.Oldest) == 0 && (r.Log == "" || len(now.Oldest) > 0): // no key was seen that could be lost
		return ""
	case len(now.Oldest) == 0:
		return "holds a new, empty cluster in place of this member's data"
	}
	return "holds data that has no revision in common with what this member had, so it may be another cluster's"
}

// A memory keeps the record of one check. Several processes may share its directory.
type memory struct {
	*Data
	dir        string
	configured []string     // the paths of all etcd_data checks
	stuck      atomic.Int32 // calls into dir that have not returned
}

// own returns the file of the record for the check's present path and certificate.
func (m *memory) own() string {
	name := sha256.Sum256([]byte(m.Path + "\x00" + m.Cert))
	return filepath.Join(m.dir, fmt.Sprintf("%x.json", name[:6]))
}

// compare fails if the member has had other data than is there now. Otherwise it remembers what is.
func (m *memory) compare(ctx context.Context) error {
	now := record{Version: recordVersion, Path: string(m.Path), Cert: string(m.Cert), file: m.own()}
	var dbErr, certErr error
	if info, err := os.Stat(m.db()); err == nil && info.Size() > 0 {
		now.Parts = append(now.Parts, dbPart)
		now.Oldest, dbErr = oldestRevisions(ctx, m.db())
	}
	if len(m.logs()) > 0 {
		now.Parts, now.Log = append(now.Parts, walPart), birth(m.walDir())
	}
	if m.Cert != "" {
		now.Member, certErr = identify(ctx, string(m.Cert))
	}
	gate.Doing(ctx, "reading "+now.file)
	old, readErr := onDisk(m, func() (record, error) { return m.recall(now) })
	// A record that was made under other flags may be another etcd's after all, so it is left alone.
	accept := "rm " + now.file
	if old.file != "" && old.file != now.file {
		accept = "truncate -s0 " + now.file
	}
	switch lost := old.lostIn(now); {
	case readErr != nil && len(now.Parts) == 0:
		return fmt.Errorf("%s has no data, and whether it had any is unknown: %w; to start empty on purpose, run: %s", m.Path, readErr, accept)
	case errors.Is(readErr, fs.ErrPermission):
		return fmt.Errorf("cannot tell whose data is in %s: %w", m.Path, readErr)
	case dbErr != nil && len(old.Oldest) > 0:
		return fmt.Errorf("cannot tell whose data is in %s: %w; restore a snapshot or, to let etcd try, run: %s", m.Path, dbErr, accept)
	case lost != "" && certErr != nil:
		return wrongDataError{fmt.Errorf("%s %s, %s: %w", m.Path, lost, onlyIfNew, certErr)}
	case lost != "":
		if old.Path != now.Path {
			lost += ", which was in " + gate.OneLine(old.Path)
		}
		purpose := "to start empty on purpose"
		if len(now.Oldest) > 0 {
			purpose = "to accept this data"
		}
		return wrongDataError{fmt.Errorf("%s %s: %s; %s, run: %s", m.Path, lost, bringItBack, purpose, accept)}
	case len(now.Parts) > 0 && certErr != nil:
		return fmt.Errorf("cannot tell whose data is in %s: %w", m.Path, certErr)
	case len(now.Parts) > 0 && !reflect.DeepEqual(old, now):
		// The data is there, so a full disk is no reason to hold etcd. The next run tries again.
		_, _ = onDisk(m, func() (record, error) { return now, replace(old, now) })
	}
	return nil
}

// replace keeps the record from other users, since a short value could be guessed from its digest.
func replace(old, now record) error {
	if err := sys.WriteJSON(now.file, now, 0o600); err != nil || old.file == "" || old.file == now.file {
		return err
	}
	return os.Remove(old.file)
}

// recall returns the member's record, or an empty one. If the check has none of its own, its path or
// certificate may have been edited, so it takes one that no other check has. An empty file forbids that.
func (m *memory) recall(now record) (record, error) {
	if info, err := os.Stat(now.file); err == nil && info.Size() == 0 {
		return record{}, nil
	}
	r, err := readRecord(now.file)
	switch {
	case err == nil && r.isOf(now):
		return r, nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return record{}, err
	case m.oneOff:
		return record{}, nil
	}
	names, _ := fs.Glob(os.DirFS(m.dir), "*.json") // the pattern is sound
	for _, name := range names {
		r, err := readRecord(filepath.Join(m.dir, name))
		if errors.Is(err, fs.ErrPermission) || err == nil && r.isOf(now) && (r.Path == now.Path || !slices.Contains(m.configured, r.Path)) {
			return r, err
		}
	}
	return record{}, nil
}

func readRecord(file string) (record, error) {
	r, err := sys.ReadJSON[record](file)
	if r.file = file; err == nil && r.Version != recordVersion {
		err = fmt.Errorf("%s has the format %d, want %d", file, r.Version, recordVersion)
	}
	return r, err
}

// onDisk leaves only a few goroutines in a state directory that does not answer.
func onDisk(m *memory, work func() (record, error)) (record, error) {
	if m.stuck.Load() >= 8 {
		return record{}, fmt.Errorf("%s did not answer within %s", m.dir, sys.DiskTimeout)
	}
	m.stuck.Add(1)
	return sys.Within(sys.DiskTimeout, m.dir, func() (record, error) {
		defer m.stuck.Add(-1)
		return work()
	})
}

func identify(ctx context.Context, path string) (identity, error) {
	chain, err := pki.Source{Name: path}.Certificates(ctx)
	if err != nil {
		return identity{}, err
	}
	return identity{
		Key:    fmt.Sprintf("%x", sha256.Sum256(chain[0].RawSubjectPublicKeyInfo)),
		Issuer: fmt.Sprintf("%x", sha256.Sum256(slices.Concat(chain[0].RawIssuer, chain[0].AuthorityKeyId))),
		File:   birth(path), Dir: birth(filepath.Dir(path)),
	}, nil
}

// birth tells a file from one that has replaced it. The inode alone would not do, but where the
// file system keeps no time of birth: a new file often gets that of the one just deleted.
func birth(path string) string {
	var stat unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &stat) // then all files are alike
	return fmt.Sprintf("%d@%d.%09d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}

const (
	onlyIfNew   = "which only a member with a new certificate may"
	bringItBack = "mount its disk or restore a snapshot"
)

// LostItsData reports whether cause says that the directory lacks the data that this member had.
func LostItsData(cause string) bool {
	return strings.Contains(cause, onlyIfNew) || strings.Contains(cause, bringItBack)
}
