package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/socket"
)

// retryPause is how often a wait that no one can run tries again.
const retryPause = time.Second

// A remoteChecker is the daemon, through socket.Client.
type remoteChecker interface {
	// Wait calls hear for each message, and returns nil if there was a result.
	Wait(ctx context.Context, req socket.WaitRequest, hear func(socket.WaitMessage)) error
	Unmet(context.Context) ([]gate.Event, error)
}

// A localChecker is a host.Host in this process.
type localChecker interface {
	Wait(ctx context.Context, req socket.WaitRequest, hear func(socket.WaitMessage)) error
	// Timeout returns the timeout of a wait, 0 if that is not settled yet, or why this host cannot run it.
	Timeout(socket.WaitRequest) (time.Duration, error)
}

// Options describe one run of wait or exec, or one hold of a pod.
type Options struct {
	Request socket.WaitRequest
	OneOff  *gate.Gate // its own checks
	Paths   host.Paths
	Start   *Start // if it is an Exec line of a service
	// Say hears of fallbacks and warnings, and Show of each new cause.
	Say  func(line string)
	Show func(gates []gate.Name, cause string, timeout time.Duration)
}

// A Wait is the client's side of a wait. Only the goroutine that calls Run touches it.
type Wait struct {
	Options
	Result gate.Result
	Took   time.Duration

	daemon       remoteChecker
	here         localChecker
	announce     func(fallback gate.Event)
	onFirstCause func(timeout time.Duration) // gets a goroutine of its own

	began   time.Time
	sheet   gate.Timesheet
	cause   gate.Span       // the latest
	receipt *socket.Receipt // if the daemon has recorded the end

	fallback     gate.Fallback // why it has gone on without the daemon, if it has
	otherConfig  bool          // the daemon runs another
	daemonSilent bool
}

// Names returns all that is waited for.
func (w *Wait) Names() []gate.Name {
	if w.Request.Hold && len(w.Request.Gates) == 0 && w.Result.Outcome != gate.Passed {
		return []gate.Name{gate.NoConfig}
	}
	if w.OneOff == nil {
		return w.Request.Gates
	}
	return append(slices.Clip(w.Request.Gates), w.OneOff.Name)
}

// Waited reports whether anything held the wait.
func (w *Wait) Waited() bool { return w.cause.Cause != "" }

// leaveDaemon announces that the wait goes on in this process after the daemon's err, or returns why it cannot.
func (w *Wait) leaveDaemon(err error) error {
	if socket.HasCode(err, socket.Forbidden, socket.TooLarge) && !w.Request.Hold {
		return err
	}
	reason, text := w.explain(err)
	// A misspelt gate is an error, not a fallback. But a wait that has begun must leave a record.
	if cannot := w.learnTimeout(); cannot != nil && !w.Waited() {
		if unknown, ok := socket.UnknownGateOf(err); ok {
			return unknown
		}
		// The daemon may have a config that this user cannot read, such as the last good one.
		if reason != gate.DaemonSilent || !socket.HasCode(cannot, socket.BadConfig) || os.Geteuid() == 0 || w.Request.Once {
			return cannot
		}
		w.hear(socket.WaitMessage{Progress: w.spanOf(text)})
	}
	w.fallback = reason
	w.announce(w.Request.Fallback(reason, text+"; checking in this process"))
	return nil
}

// explain says why the daemon does not run the wait.
func (w *Wait) explain(err error) (gate.Fallback, string) {
	w.daemonSilent, w.otherConfig = errors.Is(err, ErrSilent), socket.HasCode(err, socket.OtherConfig)
	switch {
	case errors.Is(err, socket.ErrNoDaemon):
		return gate.NoDaemon, err.Error()
	case w.daemonSilent:
		return gate.DaemonSilent, err.Error()
	case w.otherConfig:
		return gate.DaemonOutOfDate, err.Error()
	case socket.HasCode(err, socket.UnknownGate):
		return gate.DaemonOutOfDate, err.Error() + socket.NeedsReload
	}
	return gate.DaemonSilent, fmt.Sprintf("the daemon failed (%v)", err)
}

// runHere runs the checks in this process, and goes back to the daemon for what only that can do.
func (w *Wait) runHere(ctx context.Context) error {
	for mayAskForTurn := w.fallback != gate.DaemonOutOfDate; ; {
		skippedTurn := false
		err := w.here.Wait(ctx, w.request(), func(message socket.WaitMessage) {
			w.hear(message)
			skippedTurn = message.SkippedTurn
		})
		why := "there is no daemon for this config to hold it"
		switch {
		case err != nil && !w.Waited():
			return err
		case err != nil && w.awaitGates(ctx, err):
			continue
		case err != nil || w.Result.Outcome != gate.Passed || !skippedTurn:
			return nil
		case w.OneOff != nil:
			why = "a wait with one-off checks takes none"
		case mayAskForTurn && w.daemonAnswers(ctx): // only a daemon can see a turn to its end
			if mayAskForTurn = false; w.askDaemon(ctx) == nil {
				return nil
			}
			continue // what this process has seen is old by now
		}
		w.announce(w.Request.Fallback(gate.NoTurn, "going ahead without a turn: "+why))
		return nil
	}
}

// awaitGates goes on with a wait that neither the daemon nor this process can run. It
// returns true once this process can load the gates, or false once the wait has its result.
func (w *Wait) awaitGates(ctx context.Context, cannot error) bool {
	span := w.cause
	span.Cause = gate.OneLine("the daemon is not running this wait, and this process cannot (" + cannot.Error() + "); last seen: " + span.Cause)
	w.hear(socket.WaitMessage{Progress: &span})
	for {
		switch left := w.Request.Limit() - time.Since(w.began); {
		case left <= 0:
			w.giveUp(gate.TimedOut)
			return false
		case !gate.Sleep(ctx, min(left, retryPause)):
			w.giveUp(gate.Cancelled)
			return false
		case w.askDaemon(ctx) == nil:
			return false
		case w.learnTimeout() == nil:
			return true
		}
	}
}

// giveUp ends the wait with what it was last told.
func (w *Wait) giveUp(outcome gate.Outcome) {
	w.Result = gate.Result{Outcome: outcome, Cause: w.cause}
	if !w.Waited() {
		w.Result.Cause = *w.spanOf("the daemon has not said yet what is missing")
	}
	for _, name := range w.Names() {
		w.Result.Gates = append(w.Result.Gates, gate.Status{Name: name, State: gate.Closed, Since: w.began, Cause: w.Result.Cause.Cause, Checks: []gate.CheckStatus{}})
	}
}

func (w *Wait) spanOf(cause string) *gate.Span {
	return &gate.Span{Phase: gate.PhaseCheck, Gate: append(slices.Clip(w.Names()), gate.NoConfig)[0], Cause: cause}
}

// request returns the wait as another checker would take it over now.
func (w *Wait) request() socket.WaitRequest {
	req := w.Request
	req.Elapsed, req.Spent = time.Since(w.began), w.sheet.Spans(time.Now())
	return req
}

func (w *Wait) learnTimeout() error {
	timeout, err := w.here.Timeout(w.request())
	w.hear(socket.WaitMessage{Timeout: timeout})
	return err
}

// hear takes in a message from either checker.
func (w *Wait) hear(message socket.WaitMessage) {
	w.Request.Adopt(message)
	if message.Notice != "" {
		w.Say(message.Notice)
	}
	if message.Progress != nil {
		if !w.Waited() && w.onFirstCause != nil {
			go w.onFirstCause(cmp.Or(w.Request.Timeout, gate.Never)) // gates that are yet to be learnt may have any
		}
		w.cause = *message.Progress
		w.sheet.Note(w.cause, time.Now())
		w.Show(w.Names(), w.cause.Cause, w.Request.Limit())
	}
	if message.Result != nil {
		w.Result = *message.Result
	}
}
