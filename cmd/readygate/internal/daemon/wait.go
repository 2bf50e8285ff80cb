package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/units"
)

// clientGrace is how long a client has to report its own failure before the daemon does.
const clientGrace = 5 * time.Second

// Wait implements api.Service.
func (d *daemon) Wait(ctx context.Context, peer api.Peer, req api.WaitRequest, send func(api.WaitMessage) error) error {
	began := time.Now().Add(-req.Elapsed)
	if err := d.requireConfig(req.Config); err != nil {
		return err
	}
	// Both may have changed while the daemon was stopped, and both decide what may pass.
	d.ReloadBypasses()
	d.followHostname()
	if err := d.engine.Knows(req.Gates); err != nil {
		return err
	}
	notice := func(text string) { _ = send(api.WaitMessage{Notice: text}) } // a failure ends ctx
	if !d.speaksFor(ctx, peer, req.Unit, req.Invocation) {
		if denied, _ := d.turns.queueFor(peer, req, notice); denied != nil { // the error is of --turn, which is root's
			text := fmt.Sprintf("going on without a turn: this wait is not root's, and systemd does not confirm that it is the start of %s", req.Unit)
			d.recorder.Record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.NoTurn, Gates: req.Gates, UID: peer.UID, Message: text})
			notice(text)
		}
		req.Unit, req.Invocation = "", ""
	}
	queue, err := d.turns.queueFor(peer, req, notice)
	if err != nil {
		return err
	}
	if req.Timeout == 0 {
		req.Timeout = d.engine.Timeout(req.Gates)
	}
	first := api.WaitMessage{Timeout: req.Timeout}
	if cfg, refused := d.currentConfig(); refused != nil {
		first.Notice = "the daemon is using the last good config: " + flatten(refused)
	} else if d.editedSince(cfg) {
		first.Notice = "warning: the config " + api.AwaitsReload
	}
	if send(first) != nil {
		return nil // the client gave up on us before we began, and goes on alone
	}

	listed := d.waits.add(req, began)
	request := gate.Request{
		Gates: req.Gates, Timeout: max(req.Timeout-time.Since(began), min(setup.LeastLook, req.Timeout)),
		StableFor: req.StableFor, Once: req.Once, Queue: queue,
		Progress: func(span gate.Span) {
			d.waits.note(listed, span.Cause)
			_ = send(api.WaitMessage{Progress: &span}) // a failure ends ctx
		},
	}
	result, err := d.engine.Wait(ctx, request)
	d.waits.remove(listed)
	if err != nil {
		return nil // a reload has just taken the gate away; the client asks again and is told
	}
	heard := result.Outcome != gate.Cancelled && send(api.WaitMessage{Result: &result}) == nil
	if req.Once {
		return nil
	}
	event := result.Event(request, time.Since(began))
	event.ID, event.UID, event.Unit, event.Wait.Invocation = req.ID, peer.UID, req.Unit, req.Invocation
	event.Wait.Spent, event.Wait.AskedTurn = gate.JoinSpans(req.Spent, event.Wait.Spent), req.Turn
	d.recordWait(event, heard, peer)
	return nil
}

// recordWait records a pass. A failure is the client's to report, since it may
// have gone on without us; the daemon steps in only if it died.
func (d *daemon) recordWait(event gate.Event, heard bool, peer api.Peer) {
	switch {
	case event.Type == gate.WaitPassed && heard:
		d.recorder.Record(event)
	case event.Type == gate.WaitPassed || d.ctx.Err() != nil:
	case event.Type == gate.WaitTimedOut && heard && event.Wait.Invocation != "":
		d.recorder.Expect(event, clientGrace+units.CallTimeout, nil) // it first asks systemd for the dependents
	case event.Type == gate.WaitTimedOut && heard:
		d.recorder.Expect(event, clientGrace, nil)
	default:
		client := findProcess(peer.PID)
		if event.Type == gate.WaitInterrupted {
			event.Message = fmt.Sprintf("it was killed while waiting: %s", event.Message)
		}
		d.recorder.Expect(event, time.Second, client.alive)
	}
}

// A waitList holds the waits in progress, for status and the metrics.
type waitList struct {
	mu    sync.Mutex
	waits map[*api.Waiting]bool
}

func (l *waitList) add(req api.WaitRequest, began time.Time) *api.Waiting {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waits == nil {
		l.waits = map[*api.Waiting]bool{}
	}
	w := &api.Waiting{Gates: req.Gates, Unit: req.Unit, Since: began}
	l.waits[w] = true
	return w
}

func (l *waitList) note(w *api.Waiting, cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.Cause = cause
}

func (l *waitList) remove(w *api.Waiting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waits, w)
}

// list returns the waits, oldest first.
func (l *waitList) list() []api.Waiting {
	l.mu.Lock()
	defer l.mu.Unlock()
	waits := make([]api.Waiting, 0, len(l.waits))
	for w := range l.waits {
		waits = append(waits, *w)
	}
	slices.SortFunc(waits, func(a, b api.Waiting) int { return a.Since.Compare(b.Since) })
	return waits
}
