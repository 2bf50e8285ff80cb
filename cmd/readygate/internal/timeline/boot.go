// Package timeline draws the events of one boot as a picture.
package timeline

import (
	"cmp"
	"slices"
	"time"

	"readygate/gate"
)

// A bar is a stretch of time on a row. A mark is a bar that begins and ends at once.
type bar struct {
	row      *row
	from, to time.Duration
	class    *class
	label    string
	span     gate.Span // of a wait, which it shows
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
	bars    []*bar
	running map[*class]*bar // those whose end has not come
	// settled is when the gate first opened or the wait first passed. Rows in
	// this order make a staircase.
	settled time.Duration
	middle  float64 // its y in the picture

	// A row that waits has a start, which runs from its first wait to the first that passed, or else the last.
	start *bar        // its class says how it ended
	gates []gate.Name // that it waited for
}

// A boot is the events, sorted into rows.
type boot struct {
	rows       []*row
	byID       map[rowID]*row
	turns      map[gate.EventID]*row
	timeouts   []bar
	start, end time.Duration
	clock      time.Time // at the last event, by when it is most likely right
}

const (
	never = time.Duration(1<<63 - 1)
	// maxUptime keeps the times of a damaged record from overflowing.
	maxUptime = 50 * 365 * 24 * time.Hour
)

func newBoot(events []gate.Event) *boot {
	b := &boot{byID: map[rowID]*row{}, turns: map[gate.EventID]*row{}, start: never}
	for _, e := range slices.SortedStableFunc(slices.Values(events), func(x, y gate.Event) int { return cmp.Compare(x.Uptime, y.Uptime) }) {
		e.Uptime = min(max(e.Uptime, 0), maxUptime)
		b.start, b.end, b.clock = min(b.start, e.Uptime), e.Uptime, e.Time.Add(-e.Uptime)
		if does, shown := effects[e.Type]; shown {
			b.read(e, does)
		}
	}
	slices.SortStableFunc(b.rows, func(x, y *row) int { return cmp.Compare(x.settled, y.settled) })
	return b
}

func (b *boot) row(kind rowKind, name string) *row {
	id := rowID{kind, name}
	if b.byID[id] == nil {
		b.byID[id] = &row{rowID: id, settled: never, running: map[*class]*bar{}}
		b.rows = append(b.rows, b.byID[id])
	}
	return b.byID[id]
}

func (r *row) succeeded() bool { return r.start.class == passed || r.start.class == released }

// An effect is what an event does to its row: it ends a bar, begins one, or leaves a mark.
type effect struct {
	kind                rowKind
	ends, begins, marks *class
}

// effects lacks the events that show in the rows that they change.
var effects = map[gate.EventType]effect{
	gate.GateOpened:      {kind: gateRow, ends: gateClosed, begins: gateOpen},
	gate.GateClosed:      {kind: gateRow, ends: gateOpen, begins: gateClosed},
	gate.BypassSet:       {kind: gateRow, ends: bypassed, begins: bypassed},
	gate.BypassEnded:     {kind: gateRow, ends: bypassed},
	gate.FileRepaired:    {kind: gateRow, marks: other},
	gate.WaitPassed:      {kind: unitRow, marks: passed},
	gate.WaitTimedOut:    {kind: unitRow, marks: timedOut, begins: refused},
	gate.WaitInterrupted: {kind: unitRow, marks: interrupted},
	gate.TurnTaken:       {kind: unitRow, ends: inTurn, begins: inTurn},
	gate.TurnEnded:       {kind: unitRow, ends: inTurn},
	gate.TurnExpired:     {kind: unitRow, ends: inTurn, marks: expired},
	gate.UnitReleased:    {kind: unitRow, ends: refused, marks: released},
	gate.UnitWithdrawn:   {kind: unitRow, ends: refused, marks: other},
	gate.FallbackTaken:   {kind: daemonRow, marks: other},
	gate.ConfigRefused:   {kind: daemonRow, marks: other},
}

func (b *boot) read(e gate.Event, does effect) {
	r := b.turns[e.Ref]
	switch {
	case does.kind == gateRow:
		for _, name := range e.Gates {
			b.row(gateRow, string(name)).apply(e, does)
		}
		return
	case does.kind == daemonRow:
		r = b.row(daemonRow, "fallbacks, bad reloads")
	case r != nil && (e.Type == gate.TurnEnded || e.Type == gate.TurnExpired):
	case e.Unit != "":
		r = b.row(unitRow, string(e.Unit))
	default:
		r = b.row(waitRow, gate.Join(e.Gates, ", "))
	}
	switch e.Type {
	case gate.TurnTaken:
		b.turns[e.ID] = r
	case gate.WaitPassed, gate.WaitTimedOut, gate.WaitInterrupted:
		b.readWait(r, e)
	default:
	}
	r.apply(e, does)
}

func (r *row) apply(e gate.Event, does effect) {
	r.finish(does.ends, e.Uptime)
	// A restarted daemon says again what it finds, and only a unit is refused.
	if does.begins != nil && r.running[does.begins] == nil && (does.begins != refused || r.kind == unitRow) {
		r.running[does.begins] = r.add(does.begins, e.Uptime, never, e.Message)
	}
	if does.marks != nil {
		r.add(does.marks, e.Uptime, e.Uptime, sentence(string(e.Type), cmp.Or(e.Message, string(e.Fallback))))
	}
	if r.start != nil && r.start.class != passed && slices.Contains([]*class{passed, timedOut, interrupted, released}, does.marks) {
		r.start.class, r.start.to = does.marks, e.Uptime
	}
}

func (r *row) add(c *class, from, to time.Duration, label string) *bar {
	if c == gateOpen || c == passed || c == released {
		r.settled = min(r.settled, from)
	}
	r.bars = append(r.bars, &bar{row: r, from: from, to: to, class: c, label: label})
	return r.bars[len(r.bars)-1]
}

func (r *row) finish(c *class, at time.Duration) {
	if b := r.running[c]; b != nil {
		b.to, r.running[c] = max(at, b.from), nil
	}
}

// readWait adds what a wait that has ended spent its time on.
func (b *boot) readWait(r *row, e gate.Event) {
	record := cmp.Or(e.Wait, &gate.WaitRecord{})
	at := e.Uptime - min(max(record.Took, 0), e.Uptime)
	b.start = min(b.start, at)
	r.finish(refused, at)
	if r.start == nil {
		r.start, r.gates = &bar{row: r, from: at}, e.Gates
	}
	if e.Type == gate.WaitTimedOut {
		b.timeouts = append(b.timeouts, bar{row: r, from: at, to: e.Uptime, label: e.Message})
	}
	for _, spent := range record.Spent {
		c := cmp.Or(map[gate.Phase]*class{gate.PhaseSettle: settling, gate.PhaseTurn: queued}[spent.Phase], checking)
		s := r.add(c, at, at+min(max(spent.Took, 0), e.Uptime-at), cmp.Or(spent.Cause, string(spent.Gate)))
		s.span, at = spent, s.to
	}
	if e.Uptime-at >= instant { // the record does not say on what
		r.add(checking, at, e.Uptime, gate.Join(e.Gates, ", "))
	}
}
