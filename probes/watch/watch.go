// Package watch turns kernel events into requests to run a check again.
//
// Events are only hints. Whatever cannot be watched is left to the engine's poll.
package watch

import (
	"fmt"
	"slices"
	"sync"

	"readygate/gate"
)

// unitsDir is where systemd keeps a symlink for each unit that is starting or started.
const unitsDir = "/run/systemd/units"

// A Hub serves any number of subscriptions from one descriptor for each kind of event.
type Hub struct {
	// Degraded, if set before the first Watch, is told once for each kind of
	// event that cannot be watched, such as files when inotify's limits are used up.
	Degraded func(error)

	// mu guards all below, and the subscriptions. It is never held over a call
	// that a dead server could block.
	mu       sync.Mutex
	closed   bool
	files    tree
	walkers  map[*subscription]struct{} // the subscriptions that have paths
	sources  map[*sourceKind]*source
	reported map[string]bool
}

type subscription struct {
	paths     []string
	wake      func()
	interests map[interest]struct{}
	stopped   bool
	walking   bool // a goroutine is following the paths
	stale     bool // they must be followed again
	owed      bool // a wake is due once they have been
}

// New returns a Hub. It opens nothing until a hint needs it.
func New() *Hub {
	h := &Hub{
		walkers:  map[*subscription]struct{}{},
		sources:  map[*sourceKind]*source{},
		reported: map[string]bool{},
	}
	h.files = tree{hub: h, byName: map[string]*mark{}, byInode: map[inode]*mark{}}
	return h
}

// Watch calls wake after each event that the hints name, until stop is called.
// wake must not block or call the Hub. Watch blocks for as long as looking up
// the paths does, which delays no other subscription.
func (h *Hub) Watch(hints gate.Hints, wake func()) (stop func()) {
	s := &subscription{paths: slices.Clone(hints.Paths), wake: wake}
	for _, unit := range hints.Units {
		s.paths = append(s.paths, unitsDir+"/invocation:"+string(unit))
	}

	h.mu.Lock()
	if h.closed {
		h.mu.Unlock()
		return func() {}
	}
	for kind, wanted := range map[*sourceKind]bool{
		&mounts: hints.Mounts, &addresses: hints.Addresses, &routes: hints.Routes, &hostname: hints.Hostname, &clock: hints.Clock,
	} {
		if wanted {
			h.source(kind).subscribers[s] = struct{}{}
		}
	}
	walk := len(s.paths) > 0 && h.files.open()
	if walk {
		h.source(&mounts) // inotify says nothing of a disk mounted over a path
		h.walkers[s] = struct{}{}
		s.walking = true
	}
	h.mu.Unlock()

	if walk {
		h.follow(s)
		h.mu.Lock()
		s.walking = false
		if s.stale {
			h.refresh(s, false)
		}
		h.mu.Unlock()
	}
	return func() { h.stop(s) }
}

func (h *Hub) stop(s *subscription) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.stopped = true
	delete(h.walkers, s)
	for _, src := range h.sources {
		delete(src.subscribers, s)
	}
	h.files.release(s, s.interests, nil)
	s.interests = nil
}

// refresh has s's paths followed anew, then wakes s if asked to or if they now
// lead elsewhere. Waking only then means that the check sees whatever happened
// before the new watches were in place. The caller holds h.mu.
func (h *Hub) refresh(s *subscription, wake bool) {
	s.stale, s.owed = true, s.owed || wake
	if s.walking || s.stopped || h.closed {
		return
	}
	s.walking = true
	go func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for s.stale && !s.stopped && !h.closed {
			owed := s.owed
			s.stale, s.owed = false, false
			h.mu.Unlock()
			moved := h.follow(s)
			h.mu.Lock()
			if (owed || moved) && !s.stopped && !h.closed {
				s.wake()
			}
		}
		s.walking = false
	}()
}

// degrade reports the first failure to watch a kind of event. The caller holds h.mu.
func (h *Hub) degrade(what string, err error) {
	if h.Degraded != nil && !h.reported[what] {
		h.reported[what] = true
		go h.Degraded(fmt.Errorf("cannot watch %s, so changes are only found by polling: %w", what, err))
	}
}

// Close ends every subscription. The kernel takes some milliseconds to close an
// inotify descriptor, so a process that is about to exit should not call it first.
func (h *Hub) Close() error {
	h.mu.Lock()
	if h.closed {
		h.mu.Unlock()
		return nil
	}
	h.closed = true
	sources, notifier := h.sources, h.files.notifier
	h.mu.Unlock()

	for _, src := range sources {
		src.close()
	}
	if notifier == nil {
		return nil
	}
	return notifier.Close()
}
