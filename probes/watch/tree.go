package watch

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"readygate/probes/files"
)

// A tree holds every watched directory and file, and routes fsnotify's events
// to the subscriptions that they concern. Its hub's mutex guards it.
type tree struct {
	hub      *Hub
	notifier *fsnotify.Watcher
	root     *node
	byName   map[string]*mark
	byInode  map[inode]*mark
}

type inode struct{ device, number uint64 }

// A node is a path without symlinks, for as long as it leads to the same inode.
type node struct {
	path     string
	inode    inode
	isDir    bool
	parent   *node
	children map[string]*node
	mark     *mark // nil if it could not be watched
	dropped  bool
	// Subscribers by the entry that they want; "" is the node itself.
	names, globs map[string]subscribers
}

type subscribers map[*subscription]struct{}

// A mark is one inotify watch. Hard links and bind mounts give an inode several
// nodes, and fsnotify reports all its events under the path of the first.
type mark struct {
	first *node
	nodes map[*node]struct{}
}

// An interest is an entry of a directory or, with no name, the node itself.
type interest struct {
	node *node
	element
}

func (n *node) table(e element) map[string]subscribers {
	if e.glob {
		return n.globs
	}
	return n.names
}

func (n *node) subscribe(e element, s *subscription) {
	table := n.table(e)
	if table[e.name] == nil {
		table[e.name] = subscribers{}
	}
	table[e.name][s] = struct{}{}
}

// open starts fsnotify if it is not running, and reports whether it is now.
func (t *tree) open() bool {
	if t.notifier != nil {
		return true
	}
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		t.hub.degrade("files", fmt.Errorf("%w (see sysctl fs.inotify.max_user_instances)", err))
		return false
	}
	t.notifier = notifier
	go func() {
		for event := range notifier.Events {
			t.hub.mu.Lock()
			t.route(event)
			t.hub.mu.Unlock()
		}
	}()
	go func() {
		// fsnotify may send an error while it holds its lock, so this loop
		// must never wait for the hub's.
		for err := range notifier.Errors {
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				go t.startOver()
			}
		}
	}()
	return true
}

// startOver distrusts every watch, because events were lost.
func (t *tree) startOver() {
	t.hub.mu.Lock()
	defer t.hub.mu.Unlock()
	if t.root != nil {
		t.drop(t.root)
	}
}

// node returns the watched node for path, or nil if its parent has just gone.
func (t *tree) node(parent *node, path string, id inode, isDir bool) *node {
	name := filepath.Base(path)
	n := t.root
	if parent != nil {
		n = parent.children[name]
	}
	if n != nil && n.inode != id {
		t.drop(n)
	}
	if parent != nil && parent.dropped {
		return nil
	}
	if n == nil || n.dropped {
		n = &node{path: path, inode: id, isDir: isDir, parent: parent}
		n.children, n.names, n.globs = map[string]*node{}, map[string]subscribers{}, map[string]subscribers{}
		if parent == nil {
			t.root = n
		} else {
			parent.children[name] = n
		}
	}
	if n.mark == nil {
		t.watch(n)
	}
	return n
}

func (t *tree) watch(n *node) {
	m := t.byInode[n.inode]
	if m == nil {
		if err := t.notifier.Add(n.path); err != nil {
			// Any other error means that the path is gone or unreadable, and
			// its parent's watch tells when that changes.
			if errors.Is(err, unix.ENOSPC) {
				t.hub.degrade("files", errors.New("the inotify watches are used up (see sysctl fs.inotify.max_user_watches)"))
			}
			return
		}
		m = &mark{first: n, nodes: map[*node]struct{}{}}
		t.byInode[n.inode], t.byName[n.path] = m, m
	}
	m.nodes[n] = struct{}{}
	n.mark = m
}

// drop forgets n and all below it, and has their subscribers look again.
func (t *tree) drop(n *node) {
	if n.dropped {
		return
	}
	n.dropped = true
	if n.parent == nil {
		t.root = nil
	} else {
		delete(n.parent.children, filepath.Base(n.path))
	}
	for _, child := range n.children {
		t.drop(child)
	}
	for s := range n.names[""] {
		t.hub.refresh(s, true)
	}
	m := n.mark
	if m == nil {
		return
	}
	delete(m.nodes, n)
	if m.first == n {
		delete(t.byInode, n.inode)
		delete(t.byName, n.path)
		_ = t.notifier.Remove(n.path) // the kernel may have removed it first
		for alias := range m.nodes {
			t.drop(alias)
		}
	}
}

// release withdraws those of s's interests that are not in keep, and counts them.
func (t *tree) release(s *subscription, interests, keep map[interest]struct{}) (released int) {
	for i := range interests {
		if _, ok := keep[i]; ok {
			continue
		}
		released++
		table := i.node.table(i.element)
		delete(table[i.name], s)
		if len(table[i.name]) == 0 {
			delete(table, i.name)
			if i.name == "" {
				t.drop(i.node)
			}
		}
	}
	return released
}

// route passes on an event. fsnotify does not say whether the watch of the path
// or of its directory saw it, so it goes to both.
func (t *tree) route(event fsnotify.Event) {
	path := filepath.Clean(event.Name)
	replaced := event.Has(fsnotify.Create | fsnotify.Remove | fsnotify.Rename)
	if m := t.byName[path]; m != nil {
		for n := range m.nodes {
			t.touch(n, replaced)
		}
	}
	m := t.byName[filepath.Dir(path)]
	if m == nil || path == "/" {
		return
	}
	name := filepath.Base(path)
	for dir := range m.nodes {
		child := dir.children[name]
		if child != nil && replaced {
			t.drop(child)
		}
		if child != nil && child.mark != nil && !replaced {
			continue // its own watch reports it
		}
		// A chmod may have made an entry watchable.
		lookAgain := replaced || event.Has(fsnotify.Chmod)
		t.notify(dir.names[name], lookAgain)
		for pattern, subs := range dir.globs {
			if files.MatchName(pattern, name) {
				t.notify(subs, lookAgain)
			}
		}
	}
}

func (t *tree) touch(n *node, replaced bool) {
	if replaced {
		t.drop(n)
		return
	}
	// A directory's new mode may show or hide what is in it.
	t.notify(n.names[""], n.isDir)
}

func (t *tree) notify(subs subscribers, lookAgain bool) {
	for s := range subs {
		if lookAgain {
			t.hub.refresh(s, true)
		} else if !s.stopped && !t.hub.closed {
			s.wake()
		}
	}
}

// remounted follows every path anew after a change in the mount table. Only
// those that now lead elsewhere wake their check.
func (t *tree) remounted() {
	if t.notifier == nil {
		return
	}
	// An unmount ends watches without an event, and the same disk may be back already.
	alive := map[string]bool{}
	for _, name := range t.notifier.WatchList() {
		alive[name] = true
	}
	for name, m := range t.byName {
		if !alive[name] {
			t.drop(m.first)
		}
	}
	for s := range t.hub.walkers {
		t.hub.refresh(s, false)
	}
}
