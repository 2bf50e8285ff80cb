package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"

	"readygate/probes/files"
)

// keptRevisions is enough to reach, in Kubernetes, objects that have a uid and never change.
const keptRevisions = 32

// revisions maps a revision to a digest of the write that made it.
type revisions map[string]string

// compare reports whether r and other have a revision in common, and whether they disagree about one.
func (r revisions) compare(other revisions) (shared, differ bool) {
	for revision, digest := range r {
		if theirs, ok := other[revision]; ok {
			shared, differ = true, differ || theirs != digest
		}
	}
	return shared, differ
}

// oldestRevisions returns the first revisions that are left in etcd's database.
//
// It reads bbolt's format by itself, since that library waits for the lock that a running etcd
// holds. No page of the latest commit is written to until there is another, so it starts again then.
func oldestRevisions(ctx context.Context, path string) (found revisions, err error) {
	file, _, err := files.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for ctx.Err() == nil {
		db := &boltFile{File: file, budget: 10_000}
		root, commit := db.latest()
		found = nil
		db.walk(root, func(name []byte, at int64, _ uint32) bool {
			if string(name) == "key" {
				found = db.firstRevisions(at)
			}
			return string(name) != "key"
		})
		if _, now := (&boltFile{File: file, budget: 2}).latest(); now != commit {
			continue
		}
		if db.budget < 0 {
			return nil, fmt.Errorf("%s is damaged", path)
		}
		return found, nil
	}
	return nil, fmt.Errorf("ran out of time reading %s", path)
}

// A boltFile is a B+ tree of buckets, each of which is another.
type boltFile struct {
	*os.File
	pageSize int64
	budget   int // of reads, which ends a loop of pages; below 0 once the file has proved damaged
}

// The layout of bbolt's pages, each of which has a header and then its elements.
const (
	boltHeader, boltElement, boltBucket, boltMeta = 16, 16, 16, 64
	boltBranch, boltLeaf                          = 1, 2
)

var native = binary.NativeEndian

// read returns zeros from a damaged file.
func (b *boltFile) read(at int64, size uint32) []byte {
	data := make([]byte, size)
	if b.budget--; b.budget >= 0 {
		if _, err := b.ReadAt(data, at); err != nil {
			b.budget = -1
		}
	}
	return data
}

// latest returns the offset of the root, and the number of the commit, from the newer of the first two pages.
func (b *boltFile) latest() (root int64, commit uint64) {
	b.pageSize = int64(os.Getpagesize())
	for page := range int64(2) {
		meta, sum := b.read(page*b.pageSize+boltHeader, boltMeta), fnv.New64a()
		if _, _ = sum.Write(meta[:56]); sum.Sum64() == native.Uint64(meta[56:]) && native.Uint64(meta[48:]) >= commit {
			b.pageSize = int64(native.Uint32(meta[8:]))
			root, commit = int64(native.Uint64(meta[16:]))*b.pageSize, native.Uint64(meta[48:])
		}
	}
	return root, commit
}

// walk visits the keys below the page at an offset in their order, with where each one's value is, until visit returns false.
func (b *boltFile) walk(page int64, visit func(key []byte, at int64, size uint32) bool) (more bool) {
	header := b.read(page, boltHeader)
	kind, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	if kind != boltBranch && kind != boltLeaf {
		b.budget = -1
	}
	more = true
	for i := int64(0); i < count && more && b.budget >= 0; i++ {
		at := page + boltHeader + i*boltElement
		if element := b.read(at, boltElement); kind == boltBranch {
			more = b.walk(int64(native.Uint64(element[8:]))*b.pageSize, visit)
		} else {
			key, keySize := at+int64(native.Uint32(element[4:])), native.Uint32(element[8:])
			more = visit(b.read(key, min(keySize, 64)), key+int64(keySize), native.Uint32(element[12:]))
		}
	}
	return more
}

// firstRevisions reads the bucket at an offset, whose keys are revisions: two numbers with a _ between.
func (b *boltFile) firstRevisions(bucket int64) (found revisions) {
	page := int64(native.Uint64(b.read(bucket, boltBucket))) * b.pageSize
	if page == 0 { // a small bucket has its page inside it
		page = bucket + boltBucket
	}
	b.walk(page, func(key []byte, at int64, size uint32) bool {
		if found == nil {
			found = revisions{}
		}
		digest := sha256.Sum256(b.read(at, min(size, 1<<10))) // the key's name, and an object's uid, come first
		found[fmt.Sprintf("%x", bytes.TrimLeft(key, "\x00"))] = fmt.Sprintf("%x", digest[:8])
		return len(found) < keptRevisions
	})
	return found
}
