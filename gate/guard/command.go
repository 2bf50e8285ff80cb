package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// runCommand is all that follows once it is safe.
func (r *run) runCommand(ctx context.Context, claim *os.File) (Result, error) {
	started := r.turn.event(gate.GuardStarted, "%s", r.terms)
	r.Record(started)
	r.Say(started.String())

	exit, err := r.runRenewing(ctx, claim)
	if err != nil {
		r.end(ctx, r.turn.event(gate.GuardEnded, "the command did not start"))
		return Result{}, err
	}
	outcome, cause := Rebooting, error(nil)
	// A command that is killed may have been killed by the very shutdown that it asked for.
	if r.Target != WholeNode || exit.Code != 0 && !exit.Killed {
		outcome, cause = r.awaitReturn(ctx)
	}
	result := r.result(outcome, cause)
	result.CommandExit = &exit.Code
	return result, nil
}

// runRenewing runs the command, and renews the turn so that its timeout does not count that time.
func (r *run) runRenewing(ctx context.Context, claim *os.File) (Exit, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer cancel()
	renewing.Go(func() {
		for gate.Sleep(ctx, renewEvery) {
			_ = r.Store.Write(ctx, r.Node.Observe(ctx), r.turn, anyRevision) // a turn that is overdue still counts
		}
	})
	return r.Command(claim)
}

// awaitReturn ends the turn once the target is back.
func (r *run) awaitReturn(ctx context.Context) (Outcome, error) {
	watch := returnWatch{rebootFailed: r.Target == WholeNode}
	cause := errors.New("it had not been looked at")
	for began := time.Now(); ctx.Err() == nil; {
		report, err := watch.look(ctx, r.Node, r.turn)
		if ctx.Err() != nil {
			break
		}
		if cause = err; err == nil {
			r.report = report
			r.end(ctx, r.turn.event(gate.GuardEnded, "it is back"))
			return Back, nil
		}
		// A target that came up in time is given the time that it needs to prove steady.
		if time.Since(began) >= r.turn.Timeout && !errors.Is(err, errNotSteady) {
			if r.report = r.Node.Observe(ctx); errors.Is(err, errGoingDown) {
				r.Record(r.turn.notBack(err))
			} else {
				r.end(ctx, r.turn.notBack(err))
			}
			return NotBack, err
		}
		r.Progress(UntilBack, gate.OneLine(err.Error()))
		gate.Sleep(ctx, pauseAfter(began))
	}
	return Interrupted, cause
}

// end deletes the turn. The record comes first, so that the next master's start is never before this end.
func (r *run) end(ctx context.Context, event gate.Event) {
	r.Record(event)
	if err := r.giveUpTurn(ctx); err != nil {
		r.Say(gate.OneLine(fmt.Sprintf("the daemon is left to end the turn: %v", err)))
	}
}

var (
	errGoingDown = errors.New("it may still be on its way down")
	errNotSteady = errors.New("it works, but has not been seen to restart, and a stop may yet come")
	errNoReboot  = errors.New("it has not rebooted")
)

// steadyFor is how long a target that has not restarted must work to count as
// back. A command such as kill returns before the target has begun to stop, and
// kubelet may take 20 s to read a manifest.
func steadyFor(target gate.Unit) time.Duration {
	if target.IsPod() {
		return 25 * time.Second
	}
	return 3 * time.Second
}

// A returnWatch tells from a series of looks whether a target is back.
type returnWatch struct {
	rebootFailed bool      // so the node need not have rebooted
	worksSince   time.Time // zero unless it worked at the last look
}

// look returns nil, and the report that shows it, if the target works and has either restarted or been steady.
func (w *returnWatch) look(ctx context.Context, node Node, turn Turn) (report cluster.Report, err error) {
	since := cmp.Or(w.worksSince, time.Now())
	steady := time.Since(since) >= steadyFor(turn.Target)
	w.worksSince = time.Time{}
	// The state comes first, so that what is then seen to work is the new run.
	state, err := node.State(ctx, turn.Target)
	restarted := state.Run != turn.Run && state.Run != ""
	switch {
	case err != nil:
		return report, fmt.Errorf("%w: %w", errGoingDown, err)
	case state.Stopping:
		return report, fmt.Errorf("%w: %s is stopping", errGoingDown, turn.Target)
	case turn.Target == WholeNode && !restarted && !w.rebootFailed:
		return report, errNoReboot
	}
	plan, err := node.Plan(turn.Target)
	if err == nil {
		err = node.Open(ctx, plan.Provided, "")
	}
	if err != nil {
		return report, err
	}
	if state.Run == "" && turn.Run != "" {
		return report, fmt.Errorf("%s is not running", turn.Target)
	}
	report = node.Observe(ctx)
	if err := report.Works(turn.Awaits); err != nil {
		return report, err
	}
	if w.worksSince = since; !restarted && !steady {
		return report, errNotSteady
	}
	return report, nil
}
