package watch

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/probes/files"
)

// maxSymlinks is the kernel's own limit for one lookup.
const maxSymlinks = 40

// A walk resolves a subscription's paths as the kernel would. It registers an
// interest in each name before it looks that name up, so no change can fall
// between the two.
type walk struct {
	hub       *Hub
	sub       *subscription
	root      *node
	interests map[interest]struct{}
	budget    int // glob matches that may still be followed
}

// follow points s's watches at what its paths lead to now, and reports whether
// that has changed. It may block, so the caller does not hold h.mu.
func (h *Hub) follow(s *subscription) (moved bool) {
	w := walk{hub: h, sub: s, interests: map[interest]struct{}{}, budget: files.MaxMatches}
	if w.root, _ = w.enter(nil, "/"); w.root != nil {
		for _, path := range s.paths {
			w.descend(w.root, elements(path, true), 0)
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	old := s.interests
	if s.stopped {
		h.files.release(s, w.interests, nil)
		return false
	}
	s.interests = w.interests
	return h.files.release(s, old, w.interests) > 0 || len(old) != len(w.interests)
}

type element struct {
	name string
	glob bool
}

func elements(path string, globs bool) []element {
	var all []element
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && name != "." {
			all = append(all, element{name, globs && files.IsGlob(name)})
		}
	}
	return all
}

func (w *walk) descend(dir *node, rest []element, links int) {
	if len(rest) == 0 {
		return
	}
	switch next, rest := rest[0], rest[1:]; {
	case next.name == "..":
		w.descend(cmp.Or(dir.parent, dir), rest, links)
	case next.glob:
		w.want(interest{dir, next})
		names, _ := files.GlobNames(context.Background(), dir.path, next.name) // the check reports what is wrong
		for _, name := range names {
			if w.budget--; w.budget < 0 {
				return
			}
			w.lookUp(dir, name, rest, links)
		}
	default:
		w.want(interest{dir, next})
		w.lookUp(dir, next.name, rest, links)
	}
}

func (w *walk) lookUp(dir *node, name string, rest []element, links int) {
	path := filepath.Join(dir.path, name)
	switch n, isLink := w.enter(dir, path); {
	case n != nil && n.isDir:
		w.descend(n, rest, links)
	case isLink && links < maxSymlinks:
		target, err := os.Readlink(path)
		if err != nil {
			return
		}
		if filepath.IsAbs(target) {
			dir = w.root
		}
		w.descend(dir, append(elements(target, false), rest...), links+1)
	}
}

// enter watches path if it is a local directory or regular file. A file needs a
// watch of its own for changes made through a hard link or a bind mount.
func (w *walk) enter(parent *node, path string) (n *node, isLink bool) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, false
	}
	st := info.Sys().(*syscall.Stat_t)
	if !info.IsDir() && !info.Mode().IsRegular() || parent != nil && parent.inode.device != st.Dev && remote(path) {
		return nil, info.Mode().Type() == os.ModeSymlink
	}

	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	if w.hub.closed || parent != nil && parent.dropped {
		return nil, false
	}
	n = w.hub.files.node(parent, path, inode{st.Dev, st.Ino}, info.IsDir())
	if n != nil {
		w.add(interest{node: n})
	}
	return n, false
}

func (w *walk) want(i interest) {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.add(i)
}

func (w *walk) add(i interest) {
	w.interests[i] = struct{}{}
	i.node.subscribe(i.element, w.sub)
}

// remote reports whether path is on a file system that a server answers for.
// Those are not watched: inotify does not see the server's changes, and fsnotify
// adds a watch under a lock that its event loop needs, so one dead server would
// stop all events.
func remote(path string) bool {
	var st unix.Statfs_t
	if unix.Statfs(path, &st) != nil {
		return true
	}
	const gfs2, lustre = 0x01161970, 0x0bd00bd0
	switch uint32(st.Type) {
	case unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC,
		unix.SMB_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC, unix.AFS_FS_MAGIC, unix.AFS_SUPER_MAGIC,
		unix.CODA_SUPER_MAGIC, unix.OCFS2_SUPER_MAGIC, unix.AUTOFS_SUPER_MAGIC, gfs2, lustre:
		return true
	}
	return false
}
