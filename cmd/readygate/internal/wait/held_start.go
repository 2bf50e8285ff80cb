// Package wait takes a wait from its start to its record. This file tells the story of a held start:
//
//  1. systemd runs "readygate wait --hold etcd.service" in ExecStartPre=, which calls Run. So does the waiter of a pod.
//  2. Run hands the wait to the daemon, where Server.Wait runs it. With no daemon to talk to, it runs the checks itself.
//  3. Either way a host.Host finds the gates that hold the unit now, and its gate.Engine runs their checks until all pass together.
//  4. Whoever ran the wait records its end. Run returns, and the start goes on or fails.
//  5. Server.FollowUp reads only the record. Once the gates of a refused unit open, it starts the unit late.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units/systemd"
)

// Run waits until the gates open, the deadline passes or ctx ends, and returns once
// that is on the record. An error means that there was nothing to wait for.
func Run(ctx context.Context, opts Options) (*Wait, error) {
	w := &Wait{Options: opts, daemon: socket.Client{RuntimeDir: opts.Paths.RuntimeDir}}
	reporter := &Reporter{Paths: opts.Paths, Say: opts.Say, Quiet: opts.Request.Once, DaemonSilent: func() bool { return w.daemonSilent }}
	defer reporter.Finish()
	here := host.New(host.Options{Paths: opts.Paths, OneOff: opts.OneOff, Record: reporter.Announce})
	w.here, w.announce = here, reporter.Announce

	// systemd's start timeout must not end the wait before its own does.
	if w.Start != nil {
		w.onFirstCause = func(timeout time.Duration) { w.Start.Protect(ctx, timeout) }
		w.Start.Begin()
		defer w.Start.Unprotect()
	}
	stopExtending := gate.Go(ctx, keepExtending)
	err := w.run(ctx)
	stopExtending()
	here.Close()
	switch outcome := w.Result.Outcome; {
	case w.Start == nil || !w.Waited():
	case outcome == gate.TimedOut || outcome == gate.Aborted:
		extend() // time to record it, though a reload came before any raise
	case outcome == gate.Cancelled && startTimedOut(systemd.NewManager(), w.Start.Unit):
		w.Result.Outcome, w.Result.Cause.Cause = gate.TimedOut, endedBySystemd(w.Result.Cause.Cause)
	}

	switch {
	case err != nil || w.Request.Once:
	case w.receipt != nil:
		reporter.tell("timeout", w.receipt.Err())
	case w.Result.Outcome == gate.Cancelled:
		reporter.Record("interrupted wait", w.event())
	default:
		reporter.Record("timeout", w.event())
	}
	return w, err
}

// run has the daemon run the wait if it can, and otherwise this process. Each takes over the time that is spent.
func (w *Wait) run(ctx context.Context) error {
	w.began = time.Now()
	w.sheet.Start(w.began)
	defer func() {
		w.Took = time.Since(w.began)
		w.sheet.Note(w.Result.Cause, time.Now())
	}()
	if w.OneOff == nil { // one-off checks run with the caller's rights
		err := w.askDaemon(ctx)
		if err == nil {
			return nil
		}
		if err := w.leaveDaemon(err); err != nil {
			return err
		}
	}
	return w.runHere(ctx)
}

// Wait runs a client's wait in the daemon. It implements socket.Service.
func (s *Server) Wait(ctx context.Context, peer socket.Peer, req socket.WaitRequest, send func(socket.WaitMessage) error) error {
	began := time.Now().Add(-req.Elapsed)
	notice := func(text string) { _ = send(socket.WaitMessage{Notice: text}) } // a failure ends ctx

	// Only root, or the unit's own start, may wait in a unit's name: a timeout gets that unit started later.
	var noTurn string
	if !s.speaksFor(ctx, peer, req.Unit, req.Invocation) {
		if req.Hold {
			return socket.Errorf(socket.Forbidden, "only root, or the start of %s, may wait as its hold", req.Unit)
		}
		if len(s.Host.TurnsOf(req)) > 0 {
			noTurn = fmt.Sprintf("going on without a turn: this wait is not root's, and systemd does not confirm that it is the start of %s", req.Unit)
		}
		req.Unit, req.Invocation = "", ""
	}
	if req.Hold && req.Unit.IsPod() && !req.Once {
		go s.Host.Runtimes.Pods.CountFailures(ctx, req.Unit)
	}

	// The host judges the gates, and then has the wait queue for its turn, if one of them has one_at_a_time.
	var result *gate.Result
	taken, service := false, isSystemService(peer)
	listed := socket.Waiting{Unit: req.Unit, Since: began}
	queue := func(gates []gate.Gate) gate.Queue { return s.Queue(gates, req, peer.PID, notice) }
	err := s.Host.WaitInTurn(ctx, req, queue, func(message socket.WaitMessage) {
		req.Adopt(message)
		if result = message.Result; result != nil || send(message) != nil {
			return
		}
		if !taken && noTurn != "" {
			s.Recorder.Record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.NoTurn, Gates: req.Gates, UID: peer.UID, Message: noTurn})
			notice(noTurn)
		}
		taken, listed.Gates = true, append([]gate.Name{}, req.Gates...)
		if message.Progress != nil {
			listed.Cause = message.Progress.Cause
		}
		s.waits.Store(&listed, listed)
	})
	s.waits.Delete(&listed)
	if result == nil || !taken { // a client that gave up on us before we began goes on alone
		return err
	}

	// The daemon records what its client has heard, and the end of a client that was killed.
	// One that said goodbye goes on by itself, and records its own end.
	event := sys.Stamp(req.Event(*result, time.Since(began)))
	event.UID, event.Wait.Service = peer.UID, service
	event.Wait.Spent, event.Wait.Config = gate.JoinSpans(req.Spent, result.Spent), s.Config
	heard := result.Outcome != gate.Cancelled && send(socket.WaitMessage{Result: result}) == nil
	if heard && !req.Once && event.Type != gate.WaitPassed {
		// The starts that will fail with the client's own can be seen only while it stays for the receipt.
		event.Wait.Dependents = dependentsOf(s.Systemd, event)
		heard = send(socket.WaitMessage{}) == nil
	}
	switch {
	case req.Once:
	case heard && event.Type == gate.WaitPassed:
		s.Recorder.Record(event)
	case heard:
		receipt := s.store(event)
		_ = send(socket.WaitMessage{Receipt: &receipt}) // without it, the client's copy counts as the same event
	case event.Type != gate.WaitPassed:
		if <-ctx.Done(); errors.Is(context.Cause(ctx), socket.ErrKilled) {
			s.store(s.ofKilled(event))
		}
	}
	return nil
}

// store records the end of a wait, whoever ran it.
func (s *Server) store(event gate.Event) socket.Receipt {
	stored := s.Recorder.Record(event)
	if event.Type == gate.WaitPassed { // its client is holding up a start
		return socket.Receipt{}
	}
	select {
	case err := <-stored:
		if err != nil {
			return socket.Receipt{StoreError: err.Error()}
		}
		return socket.Receipt{}
	case <-time.After(storeTimeout):
		return socket.Receipt{StoreError: "the state directory has not taken it yet"}
	}
}

// FollowUp makes good what timed out, until ctx ends. It goes by the ledger of this boot,
// so it does not matter which process ran a wait, or whether a daemon was there at the time.
func (s *Server) FollowUp(ctx context.Context) {
	// A timeout is met once its gates open. Until then it alerts, and fails "status --unmet".
	go s.Recorder.FollowTimeouts(ctx, s.Host.AwaitAgain)
	// A start that fails before it comes to its wait, as for want of its user, is recorded as refused too.
	go s.Early.Watch(ctx)
	// A refused unit waits again, with no deadline, for whatever holds it by now. Unless an operator
	// has stopped it meanwhile, it is then started, with the units whose starts failed with it.
	s.Late.Start(ctx)
}
