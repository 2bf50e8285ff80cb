// Package sighting remembers that an etcd member had data, so that a wiped or
// missing disk can be told from a member that is new.
//
// A member is known by its certificate. A renewal must not make it a new one,
// though kubeadm's gives it a new key, and though no check may have run since.
// kubeadm renews by writing into the old file, whereas its reset deletes it. So
// a member is the same if it has the same key, or the same file and issuer.
package sighting

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/disk"
	"readygate/probes/internal/pemfile"
)

const (
	version = 1
	// diskTimeout is how long the state directory may take to answer.
	diskTimeout = 2 * time.Second
)

// A record is the stored format, which docs/reference/record.md describes.
type record struct {
	Version int      `json:"version"`
	Path    string   `json:"path"`
	Cert    string   `json:"cert"`
	Member  member   `json:"member"`
	Parts   []string `json:"parts"`
}

type member struct {
	Key    string `json:"key"`
	Issuer string `json:"issuer"`
	File   string `json:"file,omitempty"` // "" where the file system keeps no time of birth
}

func (m member) is(other member) bool {
	return m.Key == other.Key || m.File != "" && m.File == other.File && m.Issuer == other.Issuer
}

// A Store keeps the record of one data directory and certificate. Several processes may share it.
type Store struct {
	stateDir, dataDir, cert string
	busy                    atomic.Bool // a call into the state directory has not returned
}

// NewStore returns a store that is of no use until KeepIn is called.
func NewStore(dataDir, cert string) *Store { return &Store{dataDir: dataDir, cert: cert} }

// KeepIn names the state directory. Only the first call counts, so later ones may come during a run.
func (s *Store) KeepIn(stateDir string) {
	if s.stateDir == "" {
		s.stateDir = stateDir
	}
}

// Path returns the record's file.
func (s *Store) Path() string {
	name := sha256.Sum256([]byte(s.dataDir + "\x00" + s.cert))
	return filepath.Join(s.stateDir, "etcd-data", fmt.Sprintf("%x.json", name[:6]))
}

// Compare fails if the member has had a part of its data that is not among
// parts, the ones that are there now. Otherwise it remembers them.
func (s *Store) Compare(ctx context.Context, parts []string) error {
	if s.stateDir == "" {
		return fmt.Errorf("cannot tell whether %s has held data: there is no state directory", s.dataDir)
	}
	gate.Doing(ctx, "reading "+s.Path())
	old, readErr := s.read()
	if len(parts) == 0 && readErr != nil {
		return fmt.Errorf("%s has no data, and whether it had any is unknown: %w; %s", s.dataDir, readErr, s.advice())
	}
	gone := slices.DeleteFunc(slices.Clone(old.Parts), func(part string) bool { return slices.Contains(parts, part) })
	if len(parts) == 0 && len(gone) == 0 {
		return nil
	}
	now, err := identify(ctx, s.cert)
	switch {
	case err != nil && len(gone) > 0:
		return fmt.Errorf("%s has lost its data, which only a member with a new certificate may: %w", s.dataDir, err)
	case err != nil:
		return fmt.Errorf("cannot tell whose data is in %s: %w", s.dataDir, err)
	case len(gone) > 0 && now.is(old.Member):
		what := "its data"
		if len(parts) > 0 {
			what = strings.Join(gone, " and ")
		}
		return fmt.Errorf("%s has lost %s: mount its disk or restore a snapshot; %s", s.dataDir, what, s.advice())
	case len(parts) > 0 && (now != old.Member || !slices.Equal(parts, old.Parts)):
		// The data is there, so a full disk is no reason to hold etcd. The next run tries again.
		_ = s.within(func() error { return disk.WriteJSON(s.Path(), record{version, s.dataDir, s.cert, now, parts}, 0o644) })
	}
	return nil
}

func (s *Store) advice() string { return "to start empty on purpose, run: rm " + s.Path() }

// read returns an empty record if there is none.
func (s *Store) read() (record, error) {
	found := make(chan record, 1)
	err := s.within(func() error {
		r, err := disk.ReadJSON[record](s.Path())
		found <- r
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	r := <-found
	if r.Version != version {
		return record{}, fmt.Errorf("%s has the format %d, want %d", s.Path(), r.Version, version)
	}
	return r, nil
}

// within leaves at most one goroutine in a dead disk.
func (s *Store) within(work func() error) error {
	if !s.busy.CompareAndSwap(false, true) {
		return fmt.Errorf("%s did not answer within %s", s.stateDir, diskTimeout)
	}
	return disk.DoWithin(diskTimeout, s.stateDir, func() error {
		defer s.busy.Store(false)
		return work()
	})
}

func identify(ctx context.Context, path string) (member, error) {
	chain, err := pemfile.Load(ctx, path, pemfile.ParseCertificates)
	if err != nil {
		return member{}, err
	}
	m := member{
		Key:    fmt.Sprintf("%x", sha256.Sum256(chain[0].RawSubjectPublicKeyInfo)),
		Issuer: fmt.Sprintf("%x", sha256.Sum256(slices.Concat(chain[0].RawIssuer, chain[0].AuthorityKeyId))),
	}
	// The inode alone would not do: a new file often gets that of the one just deleted.
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &stat); err == nil && stat.Mask&unix.STATX_BTIME != 0 {
		m.File = fmt.Sprintf("%d@%d.%09d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
	}
	return m, nil
}
