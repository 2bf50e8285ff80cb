package timeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"readygate/gate"
)

const (
	// bootIsOver is the lull after which a new wait is no longer part of the boot.
	bootIsOver = 5 * time.Minute
	// instant is less than any wait that something held: it is the time to look once.
	instant  = 100 * time.Millisecond
	maxLinks = 24
)

// A link is one row's part in the chain that decided the boot time. The next link follows from its end.
type link struct {
	row      *row
	from, to time.Duration
}

// A chain is the links from the first cause to the last start.
type chain struct {
	links    []link
	finished bool // false if it ends in a wait that never passed
}

// findChain works back from the last start of the boot. The record does not
// say which unit opened a gate, so that step goes by the order of events.
func (b *boot) findChain() chain {
	starts := b.firstStarts(unitRow)
	if len(starts) == 0 {
		starts = b.firstStarts(waitRow)
	}
	if len(starts) == 0 {
		return chain{}
	}
	last := starts[len(starts)-1]
	for _, s := range starts {
		if !s.succeeded {
			last = s
		}
	}

	var links []link
	for s := last; s != nil && len(links) < maxLinks; {
		held, ok := s.heldBy()
		if !ok {
			links = append(links, link{s.wait.row, s.wait.from, s.at})
			break
		}
		g, closed := b.closedStretch(held, s.at)
		links = append(links, link{s.wait.row, closed.to, s.at})
		cause := opener(starts, s, held, closed)
		if cause != nil {
			closed.from = cause.at
		}
		if g != nil {
			links = append(links, link{g, closed.from, closed.to})
		} else {
			links[len(links)-1].from = closed.from
		}
		s = cause
	}
	slices.Reverse(links)
	return chain{links, last.succeeded}
}

// A start is how a row's waits first ended well, or else how they last ended.
type start struct {
	wait      *wait
	timedOut  *wait // the last timeout before it
	at        time.Duration
	succeeded bool
}

// firstStarts returns, in order, the start of each row of one kind that began to wait during the boot.
func (b *boot) firstStarts(kind rowKind) []*start {
	var all []*start
	for _, r := range b.rows {
		if len(r.waits) > 0 {
			all = append(all, firstStart(r))
		}
	}
	began := func(s *start) time.Duration { return s.wait.row.waits[0].from }
	slices.SortStableFunc(all, func(x, y *start) int { return cmp.Compare(began(x), began(y)) })
	var starts []*start
	var busyUntil time.Duration
	for i, s := range all {
		if i > 0 && began(s) > busyUntil+bootIsOver {
			break
		}
		busyUntil = max(busyUntil, s.at)
		if s.wait.row.kind == kind {
			starts = append(starts, s)
		}
	}
	slices.SortStableFunc(starts, func(x, y *start) int { return cmp.Compare(x.at, y.at) })
	return starts
}

func firstStart(r *row) *start {
	s := &start{}
	for _, w := range r.waits {
		s.wait, s.at = w, w.to
		if w.outcome == gate.WaitPassed {
			s.succeeded = true
			return s
		}
		if w.outcome == gate.WaitTimedOut {
			s.timedOut = w
		}
	}
	if r.settled != unsettled && r.settled >= s.at { // released late, with no wait on record since
		s.at, s.succeeded = r.settled, true
	}
	return s
}

// heldBy returns the last check that held the start, or else the last thing of any sort.
func (s *start) heldBy() (span, bool) {
	var other []span
	for _, w := range []*wait{s.wait, s.timedOut} {
		if w == nil {
			continue
		}
		for _, spent := range slices.Backward(w.spans) {
			if spent.to-spent.from < instant {
				continue
			}
			if spent.Phase == gate.PhaseCheck {
				return spent, true
			}
			other = append(other, spent)
		}
	}
	i := slices.IndexFunc(other, func(s span) bool { return s.Phase == gate.PhaseSettle })
	if i < 0 {
		return span{}, false
	}
	return other[i], true
}

// closedStretch returns the gate's row and its last closed stretch before a
// start. With no daemon a gate has no events, and the wait's span stands in.
func (b *boot) closedStretch(held span, before time.Duration) (*row, bar) {
	if g := b.byID[rowID{gateRow, string(held.Gate)}]; g != nil {
		for _, state := range slices.Backward(g.states) {
			if state.class == classClosed && state.from < before && state.to > held.from {
				state.to = min(state.to, before)
				return g, state
			}
		}
	}
	return nil, bar{from: held.from, to: held.to}
}

// opener returns the start that most likely led to a gate's opening: the last
// one before it, with a unit that is named like the gate preferred.
func opener(starts []*start, waiter *start, held span, closed bar) *start {
	name := held.Gate
	// What these kinds wait for comes from outside, whichever unit happened to start before it.
	kind, _, _ := strings.Cut(string(held.Check), ":")
	external := slices.Contains([]string{"file", "cert", "mount", "address", "hostname", "clock"}, kind)
	var last *start
	for _, s := range slices.Backward(starts) {
		if !s.succeeded || s.at >= closed.to || s.at >= waiter.at || slices.Contains(s.wait.gates, name) {
			continue
		}
		if strings.Contains(s.wait.row.name, string(name)) {
			return s
		}
		if last == nil && !external && s.at >= closed.from && waiter.succeeded {
			last = s
		}
	}
	return last
}

func (c chain) has(r *row) bool {
	return slices.ContainsFunc(c.links, func(l link) bool { return l.row == r })
}
