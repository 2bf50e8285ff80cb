package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/turns"
	"readygate/probes"
	"readygate/units/systemd"
)

// clientGrace is how long a client has to report its own failure before the daemon does.
const clientGrace = 5 * time.Second

// Wait implements api.Service.
func (d *daemon) Wait(ctx context.Context, peer api.Peer, req api.WaitRequest, send func(api.WaitMessage) error) error {
	began := time.Now().Add(-req.Elapsed)
	notice := func(text string) { _ = send(api.WaitMessage{Notice: text}) } // a failure ends ctx
	var noTurn string
	if !d.speaksFor(ctx, peer, req.Unit, req.Invocation) {
		if req.Hold {
			return api.Errorf(api.Forbidden, "only root, or the start of %s, may wait as its hold", req.Unit)
		}
		if len(d.host.TurnsOf(req)) > 0 {
			noTurn = fmt.Sprintf("going on without a turn: this wait is not root's, and systemd does not confirm that it is the start of %s", req.Unit)
		}
		req.Unit, req.Invocation = "", ""
	}
	listed := &api.Waiting{Gates: req.Gates, Unit: req.Unit, Since: began}
	defer d.waits.remove(listed)
	queue := func(gates []gate.Gate) gate.Queue { return d.turns.Queue(gates, req, peer.PID, notice) }
	taken := false
	return d.host.WaitInTurn(ctx, req, queue, func(message api.WaitMessage) {
		req.Adopt(message)
		switch result := message.Result; {
		case result != nil && taken:
			d.waits.remove(listed)
			heard := result.Outcome != gate.Cancelled && send(message) == nil
			if event := req.Event(*result, time.Since(began)); !req.Once {
				event.UID, event.Wait.Spent, event.Wait.Config = peer.UID, gate.JoinSpans(req.Spent, result.Spent), d.opts.Paths.Config
				d.recordWait(event, heard, peer)
			}
		case result == nil && send(message) == nil: // a client that gave up on us before we began goes on alone
			if !taken && noTurn != "" {
				d.recorder.Record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.NoTurn, Gates: req.Gates, UID: peer.UID, Message: noTurn})
				notice(noTurn)
			}
			taken = true
			d.waits.note(listed, message)
		}
	})
}

// etcdOf returns the etcd in which a turn is kept.
func (d *daemon) etcdOf(turn api.HeldTurn) (turns.Etcd, error) {
	g, err := d.host.GateOfTurn(turn)
	if err != nil {
		return nil, err
	}
	for _, check := range g.Checks {
		if etcd, ok := check.Probe.(*probes.Etcd); ok {
			return etcd, nil
		}
	}
	return nil, fmt.Errorf("gate %q no longer has an etcd check", g.Name)
}

// recordWait records a pass. A failure is the client's to report, since it may
// have gone on without us; the daemon steps in only if it died.
func (d *daemon) recordWait(event gate.Event, heard bool, peer api.Peer) {
	switch {
	case event.Type == gate.WaitPassed && heard:
		d.recorder.Record(event)
	case event.Type == gate.WaitPassed || d.ctx.Err() != nil:
	case event.Type == gate.WaitTimedOut && heard && event.Wait.Invocation != "":
		d.expect(event, clientGrace+systemd.CallTimeout, turns.Process{}) // it first asks systemd for the dependents
	case event.Type == gate.WaitTimedOut && heard:
		d.expect(event, clientGrace, turns.Process{})
	default:
		client := turns.FindProcess(peer.PID)
		if event.Type == gate.WaitInterrupted {
			event.Message = fmt.Sprintf("it was killed while waiting: %s", event.Message)
		}
		d.noteStartTimeout(&event)
		d.expect(event, time.Second, client)
	}
}

// expect records draft after grace, unless its client has reported by then, or goes on as that process.
func (d *daemon) expect(draft gate.Event, grace time.Duration, client turns.Process) {
	d.recorder.Expect(draft, grace, func() bool {
		if client.Alive() {
			return true
		}
		// After a pause, the report may be far back in the socket's queue. This request comes behind it.
		ctx, cancel := context.WithTimeout(d.ctx, clientGrace)
		defer cancel()
		api.Client{RuntimeDir: d.opts.Paths.RuntimeDir}.Answers(ctx)
		return false
	})
}

// A waitList holds the waits in progress, for status and the metrics.
type waitList struct {
	mu    sync.Mutex
	waits map[*api.Waiting]bool
}

// note lists a wait, with the news in message.
func (l *waitList) note(w *api.Waiting, message api.WaitMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waits == nil {
		l.waits = map[*api.Waiting]bool{}
	}
	if l.waits[w] = true; message.Progress != nil {
		w.Cause = message.Progress.Cause
	}
	if message.Scope != nil {
		w.Gates = append([]gate.Name{}, message.Scope.Gates...)
	}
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
