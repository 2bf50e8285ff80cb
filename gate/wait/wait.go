// Package wait takes one wait from its start to its record, wherever its checks come to run.
package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/api"
)

// retryPause is how often a wait that no one can run tries again.
const retryPause = time.Second

// A Checker runs a wait's checks. It calls hear for each message, and returns nil after the result.
type Checker interface {
	Wait(ctx context.Context, req api.WaitRequest, hear func(api.WaitMessage)) error
}

// A Daemon is the checker in another process. api.Client is one.
type Daemon interface {
	Checker
	Answers(context.Context) bool
}

// A Host is the checker in this process. *host.Host is one.
type Host interface {
	Checker
	// Timeout returns the timeout of a wait, or why this host cannot run it.
	Timeout(api.WaitRequest) (time.Duration, error)
}

// A Listener hears how a wait goes. It decides nothing.
type Listener interface {
	Notice(line string)
	Cause(span gate.Span, timeout time.Duration)
}

// A state is who runs a wait's checks now.
type state int

const (
	withDaemon state = iota
	onItsOwn
	retrying // the daemon is gone or silent, and this process cannot load the gates
	ended
)

// A Wait is one run of wait or exec. Only the goroutine that calls Run touches it.
type Wait struct {
	Request  api.WaitRequest
	OneOff   *gate.Gate // its own checks, which only Host has
	Config   string     // the path of Host's config
	Daemon   Daemon
	Host     Host
	Listener Listener
	Announce func(fallback gate.Event)

	began time.Time
	sheet gate.Timesheet
	cause gate.Span // the latest

	leftDaemon    bool // it has gone on by itself
	mayAskForTurn bool // and the daemon may be back by the time that it passes
	otherConfig   bool // the daemon runs another
	daemonSilent  bool
	recorded      bool // by the daemon

	result gate.Result
	took   time.Duration
	err    error
}

// Run waits until the gates open, the deadline passes or ctx ends. An error means that there was nothing to wait for.
func (w *Wait) Run(ctx context.Context) (gate.Result, error) {
	w.began = time.Now()
	w.sheet.Start(w.began)
	next := withDaemon
	if w.OneOff != nil {
		next = onItsOwn
	}
	for next != ended {
		switch next {
		case withDaemon:
			next = w.runWithDaemon(ctx)
		case onItsOwn:
			next = w.runOnItsOwn(ctx)
		default:
			next = w.retry(ctx)
		}
	}
	w.took = time.Since(w.began)
	w.sheet.Note(w.result.Cause, time.Now())
	return w.result, w.err
}

// Names returns all that is waited for.
func (w *Wait) Names() []gate.Name {
	if w.Request.Hold && len(w.Request.Gates) == 0 && w.result.Outcome != gate.Passed {
		return []gate.Name{gate.NoConfig}
	}
	if w.OneOff == nil {
		return w.Request.Gates
	}
	return append(slices.Clip(w.Request.Gates), w.OneOff.Name)
}

// TimedOutBySystemd turns the end of a wait that a signal cancelled into a timeout.
func (w *Wait) TimedOutBySystemd() gate.Result {
	w.result.Outcome = gate.TimedOut
	w.result.Cause.Cause = EndedBySystemd(w.result.Cause.Cause)
	return w.result
}

// EndedBySystemd returns the cause of such a timeout.
func EndedBySystemd(cause string) string {
	return gate.OneLine("systemd's start timeout ended the wait: " + cause)
}

// Waited reports whether anything held the wait.
func (w *Wait) Waited() bool { return w.cause.Cause != "" }

// Took returns how long Run did.
func (w *Wait) Took() time.Duration { return w.took }

func (w *Wait) runWithDaemon(ctx context.Context) state {
	err := w.askDaemon(ctx)
	switch {
	case err == nil:
		return ended
	case w.leftDaemon: // it came back only for its turn, and what it saw itself is old by now
		return onItsOwn
	case api.HasCode(err, api.BadRequest, api.Forbidden, api.TooLarge) && !w.Request.Hold: // a daemon from before an upgrade knows no holds
		return w.fail(err)
	}
	reason, text := w.explain(err)
	// A misspelt gate is an error, not a fallback. But a wait that has begun must leave a record.
	if cannot := w.learnTimeout(); cannot != nil && !w.Waited() {
		if unknown, ok := api.UnknownGateOf(err); ok {
			return w.fail(unknown)
		}
		// The daemon may have a config that this user cannot read, such as the last good one.
		if reason != gate.DaemonSilent || !api.HasCode(cannot, api.BadConfig) || os.Geteuid() == 0 || w.Request.Once {
			return w.fail(cannot)
		}
		w.hear(api.WaitMessage{Timeout: gate.DefaultTimeout, Progress: w.spanOf(text)})
	}
	w.Announce(w.Request.Fallback(reason, text+"; checking in this process"))
	w.leftDaemon, w.mayAskForTurn = true, reason != gate.DaemonOutOfDate
	return onItsOwn
}

// explain says why the daemon does not run the wait.
func (w *Wait) explain(err error) (gate.Fallback, string) {
	w.daemonSilent, w.otherConfig = errors.Is(err, ErrSilent), api.HasCode(err, api.OtherConfig)
	switch {
	case errors.Is(err, api.ErrNoDaemon):
		return gate.NoDaemon, err.Error()
	case w.daemonSilent:
		return gate.DaemonSilent, err.Error()
	case w.otherConfig:
		return gate.DaemonOutOfDate, err.Error()
	case api.HasCode(err, api.UnknownGate):
		return gate.DaemonOutOfDate, err.Error() + api.NeedsReload
	}
	return gate.DaemonSilent, fmt.Sprintf("the daemon failed (%v)", err)
}

func (w *Wait) runOnItsOwn(ctx context.Context) state {
	skippedTurn := false
	err := w.Host.Wait(ctx, w.request(), func(message api.WaitMessage) {
		w.hear(message)
		skippedTurn = message.SkippedTurn
	})
	why := "there is no daemon for this config to hold it"
	switch {
	case err != nil && !w.Waited():
		return w.fail(err)
	case err != nil:
		span := w.cause
		span.Cause = gate.OneLine("the daemon is not running this wait, and this process cannot (" + err.Error() + "); last seen: " + span.Cause)
		w.hear(api.WaitMessage{Progress: &span})
		return retrying
	case w.result.Outcome != gate.Passed || !skippedTurn:
		return ended
	case w.OneOff != nil:
		why = "a wait with one-off checks takes none"
	case w.mayAskForTurn && w.daemonAnswers(ctx): // only a daemon can see a turn to its end
		w.mayAskForTurn = false
		return withDaemon
	}
	w.Announce(w.Request.Fallback(gate.NoTurn, "going ahead without a turn: "+why))
	return ended
}

func (w *Wait) retry(ctx context.Context) state {
	left := w.Request.Timeout - time.Since(w.began)
	switch {
	case left <= 0:
		w.giveUp(gate.TimedOut)
	case !gate.Sleep(ctx, min(left, retryPause)):
		w.giveUp(gate.Cancelled)
	case w.askDaemon(ctx) == nil:
	case w.learnTimeout() == nil:
		return onItsOwn
	default:
		return retrying
	}
	return ended
}

func (w *Wait) fail(err error) state {
	w.err = err
	return ended
}

// giveUp ends the wait with what it was last told.
func (w *Wait) giveUp(outcome gate.Outcome) {
	w.result = gate.Result{Outcome: outcome, Cause: w.cause}
	if !w.Waited() {
		w.result.Cause = *w.spanOf("the daemon has not said yet what is missing")
	}
	for _, name := range w.Names() {
		w.result.Gates = append(w.result.Gates, gate.Status{Name: name, State: gate.Closed, Since: w.began, Cause: w.result.Cause.Cause, Checks: []gate.CheckStatus{}})
	}
}

func (w *Wait) spanOf(cause string) *gate.Span {
	return &gate.Span{Phase: gate.PhaseCheck, Gate: append(slices.Clip(w.Names()), gate.NoConfig)[0], Cause: cause}
}

// request returns the wait as another checker would take it over now.
func (w *Wait) request() api.WaitRequest {
	req := w.Request
	req.Elapsed, req.Spent = time.Since(w.began), w.sheet.Spans(time.Now())
	return req
}

func (w *Wait) learnTimeout() error {
	timeout, err := w.Host.Timeout(w.Request)
	w.hear(api.WaitMessage{Timeout: timeout})
	return err
}

// hear takes in a message from either checker. The first timeout stands.
func (w *Wait) hear(message api.WaitMessage) {
	w.Request.Adopt(message)
	w.Request.Timeout = cmp.Or(w.Request.Timeout, message.Timeout)
	if message.Notice != "" {
		w.Listener.Notice(message.Notice)
	}
	if message.Progress != nil {
		w.cause = *message.Progress
		w.sheet.Note(w.cause, time.Now())
		w.Listener.Cause(w.cause, w.Request.Timeout)
	}
	if message.Result != nil {
		w.result = *message.Result
	}
}
