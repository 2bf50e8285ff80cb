package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
)

const (
	// daemonPatience is how long a daemon may take to answer, or to restart.
	daemonPatience = 3 * time.Second
	// beatPatience is how late a heartbeat may be.
	beatPatience = 2 * time.Second
	// staleAfter is the age past which an answer no longer lets a wait pass.
	staleAfter = 3 * time.Second
	// leastPatience is left to a daemon however near the deadline is.
	leastPatience = 500 * time.Millisecond
	redial        = 50 * time.Millisecond
)

// errSilent means that the daemon took the connection and then said nothing.
var errSilent = errors.New("the daemon does not answer")

// errStale means that a pass lay unread while this process was stopped.
var errStale = errors.New("its answer is too old")

// askDaemon has the daemon run the wait, and follows it through restarts.
func (w *wait) askDaemon(ctx context.Context) (gate.Result, error) {
	var lostAt time.Time
	for {
		result, heard, err := w.follow(ctx)
		_, refused := errors.AsType[*api.RefusalError](err)
		switch {
		case err == nil:
			return result, nil
		case ctx.Err() != nil:
			return w.interrupted(), nil
		case refused, errors.Is(err, errSilent), errors.Is(err, api.ErrNoDaemon) && lostAt.IsZero():
			return gate.Result{}, err
		case heard || lostAt.IsZero():
			lostAt = time.Now()
		case time.Since(lostAt) > w.patience(lostAt, 0):
			return gate.Result{}, err
		}
		gate.Sleep(ctx, redial)
	}
}

// follow makes one connection. heard says that the daemon took the wait.
func (w *wait) follow(ctx context.Context) (result gate.Result, heard bool, err error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	req := api.WaitRequest{
		ID: w.id, Gates: w.gates, Timeout: w.timeout, Elapsed: time.Since(w.began), Spent: w.progress.spent(),
		StableFor: w.opts.stableFor, Once: w.opts.once, Unit: w.opts.unit, Invocation: w.invocation,
		Turn: w.opts.turn, Config: w.wantedConfig(),
	}

	var mu sync.Mutex // between the listener and the alarm; guards w
	var alarm *time.Timer
	var next, age time.Duration // of the last message
	last, over := time.Now(), false
	mu.Lock()
	alarm = time.AfterFunc(leastPatience, func() {
		mu.Lock()
		defer mu.Unlock()
		if over {
			return
		}
		// A silence well past the alarm was this process's own, as after ^Z.
		if time.Since(last) > w.patience(last, next)+time.Second {
			last = time.Now()
		}
		if w.timeout == 0 { // the gates' own may be short
			w.learnTimeout()
		}
		if more := w.patience(last, next) - time.Since(last); more > 0 {
			alarm.Reset(more)
		} else {
			giveUp(errSilent)
		}
	})
	mu.Unlock()

	err = w.daemon().Wait(ctx, req, func(message api.WaitMessage) {
		mu.Lock()
		defer mu.Unlock()
		last, heard, next, age = time.Now(), true, message.Next, boot.Uptime()-message.Uptime
		w.setTimeout(message.Timeout)
		alarm.Reset(w.patience(last, next))
		if message.Notice != "" {
			w.progress.sayOnce(message.Notice)
		}
		if message.Progress != nil {
			w.progress.note(*message.Progress)
		}
		if message.Result != nil {
			result = *message.Result
		}
	})
	mu.Lock()
	defer mu.Unlock()
	over = true
	alarm.Stop()
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		err = errSilent
	} else if result.Outcome == gate.Passed && age > staleAfter && age <= time.Since(w.began) {
		// An age beyond the wait's own is that of another time namespace's clock.
		err = errStale // so the daemon is asked again
	}
	return result, heard, err
}

// daemonAnswers is quick enough for what this process has seen to stay fresh.
func (w *wait) daemonAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*leastPatience)
	defer cancel()
	_, err := w.daemon().Unmet(ctx)
	return err == nil
}

// patience returns how long after last to give up on a daemon that promised its
// next message within next, or 0 if it has promised none. Near the deadline it
// is less, to leave time for running the checks here.
func (w *wait) patience(last time.Time, next time.Duration) time.Duration {
	most := max(daemonPatience, next+beatPatience)
	if w.timeout == 0 {
		return most
	}
	left := w.timeout - last.Sub(w.began)
	return min(most, max(left/2, max(min(left, next), 0)+leastPatience))
}

// fallBack announces that the wait goes on without the daemon, unless its refusal is final.
func (w *wait) fallBack(cause error) (daemonMayReturn bool, err error) {
	reason, text := gate.DaemonSilent, fmt.Sprintf("the daemon failed (%v)", cause)
	switch {
	case errors.Is(cause, api.ErrNoDaemon):
		reason, text = gate.NoDaemon, cause.Error()
	case errors.Is(cause, errSilent):
		text = cause.Error()
		w.recorder.skipDaemon = true
	case refusedAs(cause, api.OtherConfig):
		reason, text, w.otherConfig = gate.DaemonOutOfDate, cause.Error(), w.paths.Config
	case refusedAs(cause, api.UnknownGate):
		reason, text = gate.DaemonOutOfDate, cause.Error()+" at the daemon, which needs: systemctl reload readygate"
	case refusedAs(cause, api.BadRequest, api.Forbidden, api.TooLarge):
		return false, cause
	}
	// A misspelt gate is an error, not a fallback.
	if _, err := w.load(); err != nil {
		if refusal, ok := errors.AsType[*api.RefusalError](cause); ok && refusal.Code == api.UnknownGate && w.progress.cause().Cause == "" {
			return false, &gate.UnknownGateError{Name: refusal.Gate, Known: refusal.Known}
		}
		// The daemon may have a config that this user cannot read, such as the last good one.
		if reason == gate.DaemonSilent && w.local.noConfig && os.Geteuid() != 0 && !w.opts.once && w.progress.cause().Cause == "" {
			w.setTimeout(gate.DefaultTimeout)
			w.progress.note(gate.Span{Phase: gate.PhaseCheck, Gate: w.gates[0], Cause: text})
		}
		if w.progress.cause().Cause == "" {
			return false, err
		}
	}
	w.recorder.announce(w.fallback(reason, text+"; checking in this process"))
	return reason != gate.DaemonOutOfDate, nil
}

// interrupted returns the result of a wait that ended while the daemon had it.
func (w *wait) interrupted() gate.Result {
	return w.unfinished(gate.Cancelled, "the daemon has not said yet what is missing")
}

// unfinished returns a result made from what the wait was last told.
func (w *wait) unfinished(outcome gate.Outcome, otherwise string) gate.Result {
	result := gate.Result{Outcome: outcome, Cause: w.progress.cause()}
	if result.Cause.Cause == "" {
		result.Cause = gate.Span{Phase: gate.PhaseCheck, Gate: w.gates[0], Cause: otherwise}
	}
	for _, name := range w.names() {
		result.Gates = append(result.Gates, gate.Status{Name: name, State: gate.Closed, Since: w.began, Cause: result.Cause.Cause, Checks: []gate.CheckStatus{}})
	}
	return result
}
