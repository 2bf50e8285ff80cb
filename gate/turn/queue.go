package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
)

// queueSilence is when news of the holder, which comes at every beat, is out of date.
const queueSilence = 2500 * time.Millisecond

// A queue is the locks that one wait must hold to pass.
type queue struct {
	turns  *Turns
	claims []claim // in the order to take them
	notice func(string)
}

// Queue returns the queue for the turns of gates, for the wait of process pid.
func (t *Turns) Queue(gates []gate.Gate, req socket.WaitRequest, pid int, notice func(string)) gate.Queue {
	q := &queue{turns: t, notice: notice}
	for _, g := range gates {
		c := claim{
			Version: claimVersion, Boot: sys.BootID(), Wait: req.ID, Gate: g.Name, Unit: req.Unit, Invocation: req.Invocation,
			Lock: g.Turn.Lock, Until: g.Turn.Until, MaxTurn: g.Turn.MaxTurn,
		}
		if req.Turn {
			c.Command = FindProcess(pid)
		}
		q.claims = append(q.claims, c)
	}
	// Every master takes several locks in the same order, or two could block each other.
	slices.SortStableFunc(q.claims, func(a, b claim) int { return cmp.Compare(a.Lock, b.Lock) })
	return q
}

// A place is a wait's progress through its queue.
type place struct {
	*queue
	changed func()
	leave   context.CancelFunc

	mu    sync.Mutex // guards the rest
	taken []*claim   // by the present attempt, which lets go of what Keep has not taken away
	held  bool
	cause gate.Span
	heard time.Time // when etcd told the cause, if it did
}

// Join implements gate.Queue.
func (q *queue) Join(bypassed []gate.Name, changed func()) gate.Place {
	var wanted []claim
	for _, c := range q.claims {
		sameLock := func(other claim) bool { return other.Lock == c.Lock }
		if !slices.Contains(bypassed, c.Gate) && !slices.ContainsFunc(wanted, sameLock) && !q.turns.alreadyHas(c) {
			wanted = append(wanted, c)
		}
	}
	ctx, cancel := context.WithCancel(q.turns.ctx)
	p := &place{queue: q, changed: changed, leave: cancel}
	p.cause = gate.Span{Phase: gate.PhaseTurn, Gate: q.claims[0].Gate, Cause: "asking etcd for the turn"}
	q.turns.working.Go(func() {
		for pause := retry; ctx.Err() == nil; pause = min(2*pause, longestRetry) { // each attempt may cost etcd a lease
			p.attempt(ctx, wanted)
			gate.Sleep(ctx, pause)
		}
	})
	return p
}

// attempt takes each lock in turn, and returns when one is refused or lost, or the wait leaves.
// A claim is left with no ticket if etcd is too full to give one.
func (p *place) attempt(waiting context.Context, wanted []claim) {
	ctx, lose := context.WithCancel(waiting)
	defer lose()
	defer p.update(func() {
		for _, c := range p.taken {
			c.letGo()
		}
		p.taken, p.held = nil, false
	})
	for _, c := range wanted {
		if saved, err := sys.ReadJSON[claim](p.turns.path(&c)); err == nil && saved.Taken == "" {
			c.Lease = saved.Lease // the previous daemon's place
		}
		err := p.turns.take(ctx, &c, func(ahead string) { p.explain(c.Gate, ahead, time.Now()) })
		p.update(func() { p.taken = append(p.taken, &c) })
		if errors.Is(err, rpctypes.ErrNoSpace) {
			continue
		} else if err == nil {
			defer context.AfterFunc(c.ticket.alive, lose)()
			select {
			case <-c.ticket.first:
				continue
			case <-ctx.Done():
				err = cmp.Or(context.Cause(c.ticket.alive), errLost)
			}
		}
		if waiting.Err() == nil {
			p.explain(c.Gate, "cannot queue for the turn: "+err.Error(), time.Time{})
		}
		return
	}
	p.update(func() { p.held = ctx.Err() == nil })
	<-ctx.Done()
}

func (p *place) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	p.changed()
}

func (p *place) explain(name gate.Name, cause string, heard time.Time) {
	p.update(func() { p.cause.Gate, p.cause.Cause, p.heard = name, gate.OneLine(cause), heard })
}

// Standing implements gate.Place.
func (p *place) Standing() (bool, gate.Span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cause := p.cause
	if silent := time.Since(p.heard); !p.heard.IsZero() && silent > queueSilence {
		cause.Cause = gate.OneLine(fmt.Sprintf("etcd has given no news of the queue for %s; before that: %s", gate.FormatDuration(silent), cause.Cause))
	}
	return p.held, cause
}

// Keep implements gate.Place.
func (p *place) Keep() bool {
	defer p.leave()
	p.mu.Lock()
	held, kept := p.held, p.taken
	if held {
		p.taken = nil
	}
	p.mu.Unlock()
	if !held {
		return false
	}
	for _, c := range kept {
		event := gate.Event{ID: gate.NewEventID(), Type: gate.TurnTaken, Gates: []gate.Name{c.Gate}, Unit: c.Unit}
		if c.ticket == nil {
			event.Type, event.Fallback = gate.FallbackTaken, gate.NoTurn
			event.Message = fmt.Sprintf("etcd is out of space (NOSPACE) and refuses lock %q; starting without a turn", c.Lock)
			p.turns.node.Record(event)
			p.notice(event.Message)
			continue
		}
		c.Taken, c.TakenAt = event.ID, sys.Uptime()
		p.turns.save(c)
		p.turns.node.Record(event)
		p.turns.keep(c)
	}
	return true
}

// Leave implements gate.Place.
func (p *place) Leave() { p.leave() }
