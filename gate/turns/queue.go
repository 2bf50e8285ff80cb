package turns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/disk"
	"readygate/gate/lock"
)

// queueSilence is when news of the holder, which comes each second, is out of date.
const queueSilence = 2500 * time.Millisecond

// A queue is the locks that one wait must hold to pass.
type queue struct {
	turns  *Turns
	claims []claim // in the order to take them
	notice func(string)
}

// A place is a wait's progress through its queue. Its goroutine owns the
// claims until Keep hands them on.
type place struct {
	*queue
	claims  []*claim
	changed func()
	leave   context.CancelFunc

	mu    sync.Mutex // guards the rest
	held  bool
	kept  bool
	cause gate.Span
	heard time.Time // when etcd told the cause, if it did
}

// Join implements gate.Queue.
func (q *queue) Join(bypassed []gate.Name, changed func()) gate.Place {
	ctx, cancel := context.WithCancel(q.turns.ctx)
	p := &place{queue: q, changed: changed, leave: cancel}
	for _, c := range q.claims {
		sameLock := func(other *claim) bool { return other.Lock == c.Lock }
		if !slices.Contains(bypassed, c.Gate) && !slices.ContainsFunc(p.claims, sameLock) && !q.turns.alreadyHas(c) {
			p.claims = append(p.claims, &c)
		}
	}
	p.cause = gate.Span{Phase: gate.PhaseTurn, Gate: q.claims[0].Gate, Cause: "asking etcd for the turn"}
	q.turns.working.Go(func() { p.run(ctx) })
	return p
}

func (p *place) run(ctx context.Context) {
	for ctx.Err() == nil {
		if p.takeAll(ctx) {
			p.update(func() { p.held = true })
			p.awaitLoss(ctx)
		}
		kept := false
		p.update(func() { kept, p.held = p.kept, false })
		if kept {
			return
		}
		for _, c := range p.claims {
			p.turns.letGo(c)
		}
	}
}

func (p *place) takeAll(ctx context.Context) bool {
	for _, c := range p.claims {
		pause := claimRetry
		for err := p.take(ctx, c); err != nil; err = p.take(ctx, c) {
			if ctx.Err() != nil {
				return false
			}
			p.explain(c, "cannot queue for the turn: "+err.Error(), time.Time{})
			p.turns.letGo(c)
			if !gate.Sleep(ctx, pause) {
				return false
			}
			pause = min(2*pause, longestRetry) // each attempt may cost etcd a lease
		}
	}
	return true
}

// take returns nil once c holds its turn or, with no ticket, if etcd is too full to give one.
func (p *place) take(ctx context.Context, c *claim) error {
	saved, err := disk.ReadJSON[claim](p.turns.path(c))
	if resume := err == nil && saved.Taken == ""; resume {
		c.Lease = saved.Lease
		c.ticket, _ = p.turns.connect(ctx, c, true) // failing that, it joins at the back
	}
	if c.ticket == nil {
		if c.ticket, err = p.turns.connect(ctx, c, false); errors.Is(err, lock.ErrFull) {
			return nil
		} else if err != nil {
			return err
		}
	}
	c.Lease = c.ticket.Saved()
	p.turns.save(c)
	err = c.ticket.Await(ctx, func(ahead lock.Ahead) { p.explain(c, describeAhead(ahead), time.Now()) })
	if errors.Is(err, lock.ErrFull) {
		p.turns.letGo(c)
		return nil
	}
	return err
}

// awaitLoss returns when a lease is lost or ctx ends.
func (p *place) awaitLoss(ctx context.Context) {
	ctx, lost := context.WithCancel(ctx)
	defer lost()
	p.mu.Lock()
	for _, c := range p.claims {
		if !p.kept && c.ticket != nil {
			gone := c.ticket.Lost()
			go func() {
				select {
				case <-gone:
					lost()
				case <-ctx.Done():
				}
			}()
		}
	}
	p.mu.Unlock()
	<-ctx.Done()
}

func (p *place) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	p.changed()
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

func (p *place) explain(c *claim, cause string, heard time.Time) {
	p.update(func() {
		p.cause, p.heard = gate.Span{Phase: gate.PhaseTurn, Gate: c.Gate, Cause: gate.OneLine(cause)}, heard
	})
}

func describeAhead(ahead lock.Ahead) string {
	text := fmt.Sprintf("%s has had the turn for %s and is still starting", ahead.Holder.Node, ahead.HeldFor.Round(time.Second))
	if ahead.Holder.Unit != "" {
		text += " " + string(ahead.Holder.Unit)
	}
	if ahead.Waiting > 0 {
		text += fmt.Sprintf("; %d more ahead of this node", ahead.Waiting)
	}
	return text
}

// Keep implements gate.Place.
func (p *place) Keep() bool {
	p.mu.Lock()
	p.kept = p.held
	kept := p.kept
	p.mu.Unlock()
	p.leave()
	if !kept {
		return false
	}
	for _, c := range p.claims {
		event := gate.Event{ID: gate.NewEventID(), Type: gate.TurnTaken, Gates: []gate.Name{c.Gate}, Unit: c.Unit}
		if c.ticket == nil {
			event.Type, event.Fallback = gate.FallbackTaken, gate.NoTurn
			event.Message = fmt.Sprintf("etcd is out of space (NOSPACE) and refuses lock %q; starting without a turn", c.Lock)
			p.turns.node.Record(event)
			p.notice(event.Message)
			continue
		}
		c.Taken, c.TakenAt = event.ID, boot.Uptime()
		p.turns.save(c)
		p.turns.node.Record(event)
		p.turns.keep(c)
	}
	return true
}

// Leave implements gate.Place.
func (p *place) Leave() { p.leave() }
