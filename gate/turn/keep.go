package turn

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

// processPoll is how often the command of exec --turn is looked for.
const processPoll = 50 * time.Millisecond

// keep holds a turn until it is over.
func (t *Turns) keep(c *claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held[c] = true
	t.working.Go(func() {
		if event, reason := t.awaitEnding(c); t.ctx.Err() == nil {
			t.node.Record(gate.Event{Type: event, Gates: []gate.Name{c.Gate}, Unit: c.Unit, Ref: c.Taken, Message: gate.OneLine(reason)})
			_ = os.Remove(t.path(c)) // also where there is no ticket to let go
		}
		t.mu.Lock()
		delete(t.held, c)
		t.mu.Unlock()
		c.letGo()
	})
}

// awaitEnding returns why the turn is over, unless the daemon stops first.
func (t *Turns) awaitEnding(c *claim) (gate.EventType, string) {
	ctx, cancel := context.WithTimeout(t.ctx, c.MaxTurn-(sys.Uptime()-c.TakenAt))
	defer cancel()
	overdue := fmt.Sprintf("gate %q did not open within max_turn (%s)", c.Until, gate.FormatDuration(c.MaxTurn))
	// The previous daemon's turn has no ticket yet.
	for c.ticket == nil && t.take(ctx, c, func(string) {}) != nil {
		if !gate.Sleep(ctx, retry) {
			return gate.TurnExpired, overdue
		}
	}
	var cause atomic.Pointer[string]
	ended := make(chan string, 2)
	for first := c.ticket.first; ctx.Err() == nil; {
		select {
		case <-first:
			first = nil
			go func() { ended <- t.awaitReady(ctx, c, &cause) }()
			go func() { ended <- t.awaitExit(ctx, c) }()
		case <-c.ticket.alive.Done():
			return gate.TurnExpired, "its lease in etcd ran out, so another master may be starting too"
		case reason := <-ended:
			if ctx.Err() == nil {
				return gate.TurnEnded, reason
			}
		case <-ctx.Done():
		}
	}
	if last := cause.Load(); last != nil {
		overdue += ": " + *last
	}
	return gate.TurnExpired, overdue
}

// awaitReady returns when until opens on runs begun after the service started, or ctx ends.
func (t *Turns) awaitReady(ctx context.Context, c *claim, cause *atomic.Pointer[string]) string {
	if c.isStart() && c.Command.PID == 0 {
		for t.node.RuntimeOf(c.Unit).AwaitStarted(ctx, c.Unit, c.Invocation) != nil && gate.Sleep(ctx, retry) {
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
		for t.node.RuntimeOf(c.Unit).AwaitEnded(ctx, c.Unit, c.Invocation) != nil && gate.Sleep(ctx, longestRetry) {
		}
	default:
		<-ctx.Done()
	}
	return "the service failed or was stopped"
}
