// Package timeline draws the events of one boot as a picture.
package timeline

import (
	"cmp"
	"slices"
	"time"

	"readygate/gate"
)

// A class is what a bar or a mark shows, and its name in the style sheet.
type class string

const (
	classClosed   class = "closed"
	classOpen     class = "open"
	classBypassed class = "bypassed"
	classCheck    class = "check"
	classSettle   class = "settle"
	classQueued   class = "queued"
	classTurn     class = "turn"
	classRefused  class = "refused" // from a unit's timeout to its next start

	classPassed      class = "passed"
	classTimeout     class = "timeout"
	classInterrupted class = "interrupted"
	classExpired     class = "expired"
	classReleased    class = "released"
	classNote        class = "note"
)

// A bar is a stretch of time on a row.
type bar struct {
	from, to time.Duration
	class    class
	label    string
}

// A mark is a moment on a row.
type mark struct {
	at    time.Duration
	class class
	label string
}

type rowKind string

const (
	gateRow   rowKind = "gate"
	unitRow   rowKind = "unit"
	waitRow   rowKind = "wait" // waits that are not part of a unit's start
	daemonRow rowKind = ""
)

type rowID struct {
	kind rowKind
	name string
}

type row struct {
	rowID
	states []bar // of a gate, end to end
	bars   []bar
	marks  []mark
	waits  []*wait
	// settled is when the gate first opened or the wait first passed. Rows in
	// this order make a staircase.
	settled time.Duration
}

type wait struct {
	row      *row
	from, to time.Duration
	outcome  gate.EventType
	gates    []gate.Name
	cause    string
	spans    []span
}

type span struct {
	gate.Span
	from, to time.Duration
}

// A boot is the events, sorted into rows.
type boot struct {
	rows       []*row
	byID       map[rowID]*row
	waits      []*wait // in the order in which they ended
	start, end time.Duration
	clock      time.Time // at the last event, by when it is most likely right
}

const unsettled = time.Duration(1<<63 - 1)

// maxUptime keeps the times of a damaged record from overflowing.
const maxUptime = 50 * 365 * 24 * time.Hour

func newBoot(events []gate.Event) *boot {
	events = slices.Clone(events)
	for i := range events {
		events[i].Uptime = min(max(events[i].Uptime, 0), maxUptime)
	}
	slices.SortStableFunc(events, func(a, b gate.Event) int { return cmp.Compare(a.Uptime, b.Uptime) })
	b := &boot{byID: map[rowID]*row{}}
	if len(events) == 0 {
		return b
	}
	last := events[len(events)-1]
	b.start, b.end, b.clock = events[0].Uptime, last.Uptime, last.Time.Add(-last.Uptime)

	reader := eventReader{boot: b, running: map[runningID]int{}, turns: map[gate.EventID]*row{}}
	for _, event := range events {
		reader.read(event)
	}
	slices.SortStableFunc(b.rows, func(x, y *row) int { return cmp.Compare(x.settled, y.settled) })
	return b
}

func (b *boot) row(kind rowKind, name string) *row {
	id := rowID{kind, name}
	if b.byID[id] == nil {
		b.byID[id] = &row{rowID: id, settled: unsettled}
		b.rows = append(b.rows, b.byID[id])
	}
	return b.byID[id]
}

// waiter returns the row of the unit or command that an event is about.
func (b *boot) waiter(e gate.Event) *row {
	if e.Unit != "" {
		return b.row(unitRow, string(e.Unit))
	}
	return b.row(waitRow, gate.Join(e.Gates, ", "))
}

type runningID struct {
	row   *row
	class class
}

type eventReader struct {
	*boot
	running map[runningID]int // the index of each bar whose end has not come
	turns   map[gate.EventID]*row
}

func (r eventReader) begin(on *row, c class, at time.Duration, label string) {
	r.finish(on, c, at)
	r.running[runningID{on, c}] = len(on.bars)
	on.bars = append(on.bars, bar{at, unsettled, c, label})
}

func (r eventReader) finish(on *row, c class, at time.Duration) {
	if i, ok := r.running[runningID{on, c}]; ok {
		on.bars[i].to = max(at, on.bars[i].from)
		delete(r.running, runningID{on, c})
	}
}

func (r eventReader) read(e gate.Event) {
	switch e.Type {
	case gate.GateOpened, gate.GateClosed, gate.BypassSet, gate.BypassEnded, gate.FileRepaired:
		for _, name := range e.Gates {
			r.readGate(r.row(gateRow, string(name)), e)
		}
	case gate.WaitPassed, gate.WaitTimedOut, gate.WaitInterrupted:
		r.readWait(e)
	case gate.TurnTaken:
		r.turns[e.ID] = r.waiter(e)
		r.begin(r.turns[e.ID], classTurn, e.Uptime, "has the turn")
	case gate.TurnEnded, gate.TurnExpired:
		holder := r.turns[e.Ref]
		if holder == nil {
			holder = r.waiter(e)
		}
		r.finish(holder, classTurn, e.Uptime)
		if e.Type == gate.TurnExpired {
			holder.marks = append(holder.marks, mark{e.Uptime, classExpired, describe(e)})
		}
	case gate.UnitReleased, gate.UnitWithdrawn:
		unit, c := r.waiter(e), classNote
		if e.Type == gate.UnitReleased {
			c, unit.settled = classReleased, min(unit.settled, e.Uptime)
		}
		r.finish(unit, classRefused, e.Uptime)
		unit.marks = append(unit.marks, mark{e.Uptime, c, describe(e)})
	case gate.FallbackTaken, gate.ConfigRefused:
		daemon := r.row(daemonRow, "fallbacks, bad reloads")
		daemon.marks = append(daemon.marks, mark{e.Uptime, classNote, describe(e)})
	default: // the others show in the rows that they change
	}
}

func describe(e gate.Event) string {
	if detail := cmp.Or(e.Message, string(e.Fallback)); detail != "" {
		return string(e.Type) + ": " + detail
	}
	return string(e.Type)
}

func (r eventReader) readGate(g *row, e gate.Event) {
	switch e.Type {
	case gate.BypassSet:
		r.begin(g, classBypassed, e.Uptime, "bypassed: "+e.Message)
	case gate.BypassEnded:
		r.finish(g, classBypassed, e.Uptime)
	case gate.FileRepaired:
		g.marks = append(g.marks, mark{e.Uptime, classNote, describe(e)})
	default:
		state := bar{e.Uptime, unsettled, classClosed, e.Message}
		if e.Type == gate.GateOpened {
			state.class, g.settled = classOpen, min(g.settled, e.Uptime)
		}
		if last := len(g.states) - 1; last >= 0 {
			if g.states[last].class == state.class {
				return // a restarted daemon says again what it finds
			}
			g.states[last].to = e.Uptime
		}
		g.states = append(g.states, state)
	}
}

func (r eventReader) readWait(e gate.Event) {
	var record gate.WaitRecord
	if e.Wait != nil {
		record = *e.Wait
	}
	on := r.waiter(e)
	w := &wait{row: on, from: e.Uptime - min(max(record.Took, 0), e.Uptime), to: e.Uptime, outcome: e.Type, gates: e.Gates, cause: e.Message}
	r.waits, on.waits, r.start = append(r.waits, w), append(on.waits, w), min(r.start, w.from)
	r.finish(on, classRefused, w.from)

	at := w.from
	for i, spent := range record.Spent {
		s := span{spent, at, at + min(max(spent.Took, 0), w.to-at)}
		if i == len(record.Spent)-1 {
			s.to = w.to
		}
		w.spans, on.bars, at = append(w.spans, s), append(on.bars, s.bar()), s.to
	}
	if len(w.spans) == 0 && w.to-w.from >= instant {
		on.bars = append(on.bars, bar{w.from, w.to, classCheck, gate.Join(e.Gates, ", ")})
	}

	end := mark{e.Uptime, classInterrupted, describe(e)}
	switch e.Type {
	case gate.WaitPassed:
		end.class, on.settled = classPassed, min(on.settled, e.Uptime)
	case gate.WaitTimedOut:
		end.class = classTimeout
		if on.kind == unitRow {
			r.begin(on, classRefused, e.Uptime, "not started")
		}
	default:
	}
	on.marks = append(on.marks, end)
}

func (s span) bar() bar {
	switch s.Phase {
	case gate.PhaseSettle:
		return bar{s.from, s.to, classSettle, "stable_for"}
	case gate.PhaseTurn:
		return bar{s.from, s.to, classQueued, cmp.Or(s.Cause, "queued")}
	default:
		return bar{s.from, s.to, classCheck, string(s.Gate) + ": " + s.Cause}
	}
}
