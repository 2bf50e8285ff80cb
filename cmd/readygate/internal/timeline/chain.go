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

// findChain returns what decided the boot time, from the first cause to the last start, working back
// from there. The record does not say which unit opened a gate, so that step goes by the order of events.
func (b *boot) findChain() (links []bar) {
	starts := b.starts()
	var r *row
	for _, later := range starts {
		if r == nil || r.succeeded() || !later.succeeded() { // one that never passed comes before all
			r = later
		}
	}
	for r != nil && len(links) < maxLinks {
		links = append(links, *r.start)
		held := cmp.Or(r.lastWait(gate.PhaseCheck), r.lastWait(gate.PhaseSettle))
		if held == nil {
			break
		}
		// With no daemon a gate has no events, and the wait's own span stands in.
		closed := *cmp.Or(b.lastClosed(held), held)
		if closed.to = min(closed.to, r.start.to); closed.row != r {
			links[len(links)-1].from = closed.to
			links = append(links, closed)
		}
		if r = opener(starts, held, closed); r != nil {
			closed.from = r.start.to
		}
		links[len(links)-1].from = closed.from
	}
	slices.Reverse(links)
	return links
}

// starts returns the units that began to wait during the boot or, with none, the other waits, in the order of their starts.
func (b *boot) starts() []*row {
	waiters := slices.DeleteFunc(slices.Clone(b.rows), func(r *row) bool { return r.start == nil })
	slices.SortStableFunc(waiters, func(x, y *row) int { return cmp.Compare(x.start.from, y.start.from) })
	byKind, busyUntil := map[rowKind][]*row{}, time.Duration(0)
	for i, r := range waiters {
		if i > 0 && r.start.from > busyUntil+bootIsOver {
			break
		}
		byKind[r.kind], busyUntil = append(byKind[r.kind], r), max(busyUntil, r.start.to)
	}
	starts := byKind[unitRow]
	if len(starts) == 0 {
		starts = byKind[waitRow]
	}
	slices.SortStableFunc(starts, func(x, y *row) int { return cmp.Compare(x.start.to, y.start.to) })
	return starts
}

// lastWait returns the last stretch for which the row's start was held in that phase, or nil.
func (r *row) lastWait(phase gate.Phase) *bar {
	for _, b := range slices.Backward(r.bars) {
		if b.span.Phase == phase && b.to <= r.start.to && b.to-b.from >= instant {
			return b
		}
	}
	return nil
}

// lastClosed returns the last stretch for which the gate that held a start was closed, or nil.
func (b *boot) lastClosed(held *bar) *bar {
	for _, state := range slices.Backward(cmp.Or(b.byID[rowID{gateRow, string(held.span.Gate)}], &row{}).bars) {
		if state.class == gateClosed && state.from < held.row.start.to && state.to > held.from {
			return state
		}
	}
	return nil
}

// opener returns the start that most likely led to a gate's opening: the last
// one before it, with a unit that is named like the gate preferred.
func opener(starts []*row, held *bar, closed bar) (last *row) {
	// What these kinds wait for comes from outside, whichever unit happened to start before it.
	kind, _, _ := strings.Cut(string(held.span.Check), ":")
	external := slices.Contains([]string{"file", "cert", "mount", "address", "hostname", "clock"}, kind)
	for _, r := range slices.Backward(starts) {
		if !r.succeeded() || r.start.to >= closed.to || slices.Contains(r.gates, held.span.Gate) {
			continue
		}
		if strings.Contains(r.name, string(held.span.Gate)) {
			return r
		}
		if last == nil && !external && r.start.to >= closed.from && held.row.succeeded() {
			last = r
		}
	}
	return last
}
