package turns

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/lock"
	"readygate/units/systemd"
)

// processPoll is how often the command of exec --turn is looked for.
const processPoll = 50 * time.Millisecond

// An ending is why a turn is over.
type ending struct {
	event  gate.EventType
	reason string
}

// keep holds a turn until it is over.
func (t *Turns) keep(c *claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held[c] = true
	t.working.Go(func() {
		if end, over := t.awaitEnding(c); over {
			t.node.Record(gate.Event{Type: end.event, Gates: []gate.Name{c.Gate}, Unit: c.Unit, Ref: c.Taken, Message: gate.OneLine(end.reason)})
			_ = os.Remove(t.path(c)) // also where there is no ticket to let go
		}
		t.mu.Lock()
		delete(t.held, c)
		t.mu.Unlock()
		t.letGo(c)
	})
}

// awaitEnding returns false if the daemon stops first.
func (t *Turns) awaitEnding(c *claim) (ending, bool) {
	ctx, cancel := context.WithTimeout(t.ctx, c.MaxTurn-(boot.Uptime()-c.TakenAt))
	defer cancel()
	leaseLost := ending{gate.TurnExpired, "its lease in etcd ran out, so another master may be starting too"}
	for c.ticket == nil && ctx.Err() == nil {
		var err error
		if c.ticket, err = t.connect(ctx, c, true); errors.Is(err, lock.ErrExpired) {
			return leaseLost, true
		} else if err != nil {
			gate.Sleep(ctx, claimRetry)
		}
	}
	var lost <-chan struct{}
	if c.ticket != nil {
		lost = c.ticket.Lost()
	}
	var cause atomic.Pointer[string]
	ended := make(chan string, 2)
	go func() { ended <- t.awaitReady(ctx, c, &cause) }()
	go func() { ended <- t.awaitExit(ctx, c) }()
	select {
	case <-lost:
		return leaseLost, t.ctx.Err() == nil
	case reason := <-ended:
		if ctx.Err() == nil {
			return ending{gate.TurnEnded, reason}, true
		}
	}
	reason := fmt.Sprintf("gate %q did not open within max_turn (%s)", c.Until, gate.FormatDuration(c.MaxTurn))
	if last := cause.Load(); last != nil {
		reason += ": " + *last
	}
	return ending{gate.TurnExpired, reason}, t.ctx.Err() == nil
}

// awaitReady returns when until opens on runs begun after the service started, or ctx ends.
func (t *Turns) awaitReady(ctx context.Context, c *claim, cause *atomic.Pointer[string]) string {
	for c.isStart() && c.Command.PID == 0 {
		err := t.node.Runtimes.Of(c.Unit).AwaitStarted(ctx, c.Unit, c.Invocation)
		if errors.Is(err, systemd.ErrEnded) {
			return "the service failed or was stopped before it started"
		}
		if err == nil || errors.Is(err, systemd.ErrNoSystemd) || !gate.Sleep(ctx, claimRetry) {
			break
		}
	}
	until := t.node.AwaitUntil(ctx, c.turn(), gate.Request{
		IgnoreBypass: true, Started: true,
		Progress: func(span gate.Span) { cause.Store(&span.Cause) },
	})
	return fmt.Sprintf("gate %q opened", until)
}

// awaitExit returns when the service fails or stops, or ctx ends.
func (t *Turns) awaitExit(ctx context.Context, c *claim) string {
	switch {
	case c.Command.Started != "":
		for c.Command.Alive() && gate.Sleep(ctx, processPoll) {
		}
		return "the command exited"
	case c.isStart():
		for t.node.Runtimes.Of(c.Unit).AwaitEnded(ctx, c.Unit, c.Invocation) != nil && gate.Sleep(ctx, longestRetry) {
		}
	default:
		<-ctx.Done()
	}
	return "the service failed or was stopped"
}
