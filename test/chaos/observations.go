package chaos

import (
	"slices"
	"time"
)

// An instant is a reading of the monotonic clock. Zero means that it never came.
type instant = time.Duration

const forever instant = 1<<63 - 1

type span struct{ from, to instant }

func (s span) length() time.Duration { return s.to - s.from }
func (s span) has(t instant) bool    { return s.from <= t && t <= s.to }

// within returns the part of s in o, whose length is not positive if there is none.
func (s span) within(o span) span { return span{max(s.from, o.from), min(s.to, o.to)} }

// A truth says, in order, when a precondition surely held and when it surely
// did not. In between, the harness was changing it.
type truth struct {
	open, closed []span
	// permissive is set where open only means that the harness was not in the
	// way: etcd may still have been electing a leader.
	permissive bool
}

// longestPossible returns the longest stretch of s in which the precondition may have held.
func (t *truth) longestPossible(s span) (longest time.Duration) {
	from := s.from
	for _, closed := range t.closed {
		if part := closed.within(s); part.length() > 0 {
			longest, from = max(longest, part.from-from), part.to
		}
	}
	return max(longest, s.to-from)
}

// longestSure returns the longest stretch of s in which it surely held.
func (t *truth) longestSure(s span) (longest time.Duration) {
	for _, open := range t.open {
		longest = max(longest, open.within(s).length())
	}
	return longest
}

// A workload is a way of waiting.
type workload string

const (
	plainWait  workload = "plain wait"
	oneOff     workload = "one-off"
	heldUnit   workload = "held unit"
	editedHold workload = "held unit, under edits"
	turnUnit   workload = "unit taking turns"
)

const (
	exitTimeout = 124
	// exitUnknown is for a unit's wait whose status systemd forgot in a reload.
	exitUnknown = -1
)

// A wait is one run of readygate wait or exec, as seen from outside.
type wait struct {
	workload   workload
	node, gate string
	invocation string // of the unit that it held, if any
	span              // it began and ended within this
	timeout    time.Duration
	stableFor  time.Duration
	truth      *truth
	subject    string // what its cause must mention
	exit       int
	stderr     string
}

// A record is a timeout in a node's history.
type record struct {
	node, gate, invocation string
	began                  instant
}

// A start is one invocation of a unit, by its own stamps.
type start struct {
	node, unit, invocation   string
	began, ran, ready, ended instant
	result                   string // systemd's $SERVICE_RESULT
	exit                     int    // of its wait
	stderr                   string
}

// An order is the harness's wish that a unit run, from asking for it to stopping it.
type order struct {
	node, unit string
	span
}

// An absence is a time for which a node's etcd member may have been out.
type absence struct {
	node  string
	span         // zero for a guard that ran nothing
	guard string // what it said; empty if the harness took the member out
}

// observations are all that the oracle judges.
type observations struct {
	waits    []wait
	records  []record
	starts   []start
	pods     []podStart
	orders   []order
	absences []absence
	// canaries are runs of a command that does nothing: they show how slow the machine was.
	canaries []span
}

// lag returns the longest that a canary took during s.
func (o *observations) lag(s span) (worst time.Duration) {
	for _, canary := range o.canaries {
		if canary.within(s).length() > 0 {
			worst = max(worst, canary.length())
		}
	}
	return worst
}

// calledOff reports whether the harness stopped a unit in the middle of a wait that still had time.
func (o *observations) calledOff(unit string, w wait) bool {
	return w.exit != 0 && w.length() < w.timeout+grace && slices.ContainsFunc(o.orders, func(asked order) bool {
		return asked.node == w.node && asked.unit == unit && w.has(asked.to)
	})
}
