package gate

import (
	"context"
	"sync/atomic"
	"time"
)

// A Probe observes one precondition. The engine never runs one probe twice at
// once. A probe that keeps a connection implements io.Closer; it must work
// again after Close.
type Probe interface {
	// Check looks once and returns nil if the precondition holds. Its error
	// is one line that names the subject, what was found and what was wanted.
	// It should return promptly once ctx ends, and still say why.
	Check(ctx context.Context) error
}

// Hints name the kernel events after which a probe's result may differ.
type Hints struct {
	Paths     []string // absolute paths or globs, which need not exist
	Mounts    bool     // the mount table
	Addresses bool     // network addresses and links
	Routes    bool
	Hostname  bool
	Clock     bool // a step of the wall clock
	Units     []Unit
}

// A Watcher turns kernel events into calls of wake, which does not block.
// Events that follow the return of Watch are not missed.
type Watcher interface {
	Watch(hints Hints, wake func()) (stop func())
}

// Pace says how hard a probe may be driven. Zero fields take the engine's defaults.
type Pace struct {
	// Retry is the pause after a failure while someone waits.
	Retry time.Duration
	// CheapRetry replaces Retry after a failure marked with Cheap.
	CheapRetry time.Duration
	// Knock, if set, does those retries for less than runs would cost. It tries
	// at every period, and returns once a run might end otherwise, or ctx ends.
	Knock func(ctx context.Context, period time.Duration)
	// Floor is the least average time between runs, however many waits or
	// events ask for one. Cheap failures do not count.
	Floor time.Duration
}

// A Repairer is a probe that may be configured to mend what it finds. Only the
// daemon lets it.
type Repairer interface {
	// CheckAndRepair is Check, but first mends what it may, and reports each change.
	CheckAndRepair(ctx context.Context, report func(change string)) error
}

// An Expirer is a probe that reads certificates.
type Expirer interface {
	// Expiries returns the ends of those that the last run read, by path. It
	// may be called during a run.
	Expiries() map[string]time.Time
}

type activityKey struct{}

// Doing notes the step that a probe is about to block in, such as "reading
// /pki/etcd.key". It becomes the cause if the run, or a wait, ends there.
func Doing(ctx context.Context, activity string) {
	if slot, ok := ctx.Value(activityKey{}).(*atomic.Pointer[string]); ok {
		slot.Store(&activity)
	}
}
