package wait

import (
	"cmp"
	"context"
	"errors"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
)

const (
	// DaemonTimeout is how long a daemon may take to answer, or to restart.
	DaemonTimeout = 3 * time.Second
	// beatSlack is how late a heartbeat may be.
	beatSlack = 2 * time.Second
	// staleAfter is the age past which an answer no longer lets a wait pass.
	staleAfter = 3 * time.Second
	// leastSilence is allowed a daemon however near the deadline is.
	leastSilence = 500 * time.Millisecond
	redialPause  = 50 * time.Millisecond
	// A wait leaves a daemon that keeps dying under its stable_for: mostLosses times running, each within shortLife.
	mostLosses = 3
	shortLife  = 15 * time.Second
)

// ErrSilent means that the daemon took the connection and then said nothing.
var ErrSilent = errors.New("the daemon does not answer")

// errStale means that a pass lay unread while this process was stopped.
var errStale = errors.New("its answer is too old")

// askDaemon has the daemon run the wait, and follows it through restarts. With nil, the wait has its result.
func (w *Wait) askDaemon(ctx context.Context) error {
	var lostAt time.Time
	for losses := 0; ; {
		dialed := time.Now()
		heard, err := w.connect(ctx)
		if time.Since(dialed) > shortLife {
			losses = 0
		}
		if heard {
			losses++
		}
		_, turnedDown := errors.AsType[*socket.Error](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			w.giveUp(gate.Cancelled)
			return nil
		case turnedDown, errors.Is(err, ErrSilent), errors.Is(err, socket.ErrNoDaemon) && lostAt.IsZero():
			return err
		case losses >= mostLosses && w.cause.Phase == gate.PhaseSettle && w.learnTimeout() == nil:
			return errors.New("it keeps restarting")
		case heard || lostAt.IsZero():
			lostAt = time.Now()
		case time.Since(lostAt) > w.allowedSilence(lostAt, 0):
			return err
		}
		gate.Sleep(ctx, redialPause)
	}
}

// connect follows one connection. heard says that the daemon took the wait.
func (w *Wait) connect(ctx context.Context) (heard bool, err error) {
	req, messages, done := w.request(), make(chan socket.WaitMessage), make(chan error, 1)
	defer gate.Go(ctx, func(ctx context.Context) {
		done <- w.daemon.Wait(ctx, req, func(message socket.WaitMessage) {
			select {
			case messages <- message:
			case <-ctx.Done():
			}
		})
	})()
	alarm := time.NewTimer(leastSilence)
	defer alarm.Stop()
	last, promised := time.Now(), time.Duration(0)
	for {
		select {
		case err := <-done:
			return heard, cmp.Or(err, ctx.Err())
		case message := <-messages:
			// An age beyond the wait's own is that of another time namespace's clock.
			age := sys.Uptime() - message.Uptime
			if message.Result != nil && message.Result.Outcome == gate.Passed && age > staleAfter && age <= time.Since(w.began) {
				return true, errStale
			}
			if w.hear(message); message.Result != nil {
				w.receipt = w.awaitReceipt(messages, done)
				return true, nil
			}
			last, promised, heard = time.Now(), message.Next, true
		case <-alarm.C:
			// A silence well past the alarm was this process's own, as after ^Z.
			if time.Since(last) > w.allowedSilence(last, promised)+time.Second {
				last = time.Now()
			}
			if w.Request.Timeout == 0 {
				_ = w.learnTimeout() // the gates' own may be short
			}
			if time.Since(last) >= w.allowedSilence(last, promised) {
				return heard, ErrSilent
			}
		}
		alarm.Reset(w.allowedSilence(last, promised) - time.Since(last))
	}
}

// awaitReceipt stays until the daemon has recorded the result. With nil, this process must.
func (w *Wait) awaitReceipt(messages <-chan socket.WaitMessage, done <-chan error) *socket.Receipt {
	if w.Result.Outcome == gate.Passed || w.Request.Once { // no start waits for a disk
		return &socket.Receipt{}
	}
	for {
		select {
		case message := <-messages: // heartbeats go on while the daemon asks systemd
			if message.Receipt != nil {
				return message.Receipt
			}
		case <-done:
			return nil
		case <-time.After(DaemonTimeout):
			w.daemonSilent = true
			return nil
		}
	}
}

// daemonAnswers is quick enough for what this process has seen to stay fresh.
func (w *Wait) daemonAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*leastSilence)
	defer cancel()
	_, err := w.daemon.Unmet(ctx)
	return err == nil
}

// allowedSilence returns how long after last to give up on a daemon that promised
// its next message within next, or 0 if it has promised none. Near the deadline
// it is less, to leave time for running the checks here.
func (w *Wait) allowedSilence(last time.Time, next time.Duration) time.Duration {
	most := max(DaemonTimeout, next+beatSlack)
	if w.Request.Timeout == 0 {
		return most
	}
	left := w.Request.Timeout - last.Sub(w.began)
	return min(most, max(left/2, max(min(left, next), 0)+leastSilence))
}
