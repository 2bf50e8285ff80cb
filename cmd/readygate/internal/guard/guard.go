// Package guard runs a disruptive command when the cluster can bear it, on one
// master at a time. This file tells the whole story:
//
//  1. The target would come back: its gates are open, and its next start destroys nothing.
//  2. The cluster can spare it.
//  3. This master takes the turn, by writing a reservation to etcd.
//  4. The command runs.
//  5. The target is back, with all that the command disturbed, and the reservation is deleted.
//
// Time never ends a reservation. So a guard that is killed, cut off or
// rebooted, or whose target stays broken, keeps the other masters out by doing
// nothing. The Follower on its master finishes its work.
package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A run is one guard in progress.
type run struct {
	Master
	Request
	plan        Plan
	reservation Reservation
	claim       *os.File
	report      cluster.Report // the latest
	deadline    time.Time      // of steps 1 to 3
	downs       downs
	follower    Follower

	written  bool         // etcd may have the reservation, if only from a write that was not answered
	reserved bool         // etcd has surely had it
	holder   gate.EventID // the reservation that kept this guard out when etcd last said
	terms    string       // on which the command may run
}

// Guard takes a request through its steps. With an error, the command did not start.
func (m Master) Guard(ctx context.Context, req Request) (Result, error) {
	r, err := m.newRun(req)
	if err != nil {
		return Result{}, err
	}
	if r.Command != nil {
		if r.claim, err = m.Claims.lock(r.reservation.ID); err != nil {
			return Result{}, err
		}
		defer r.leave()
	}
	if err := r.awaitSafety(ctx); err != nil {
		return r.refuse(ctx, err), nil
	} else if r.Command == nil {
		return r.result(Safe, nil), nil
	}
	exit, err := r.runCommand(ctx)
	if err != nil {
		r.end(ctx, "the command did not start")
		return Result{}, err
	}
	result := r.finish(ctx, exit)
	result.CommandExit = &exit.Code
	return result, nil
}

// awaitSafety repeats steps 1 to 3. It returns nil when the command may run, or else the last reason why not.
func (r *run) awaitSafety(ctx context.Context) error {
	var cause error
	for began := time.Now(); ; {
		err := r.attempt(ctx)
		late := !time.Now().Before(r.deadline)
		if err == nil && ctx.Err() == nil && !late {
			return nil
		}
		_ = r.release(ctx) // the next attempt, or a follower, tries again
		// A look that was cut short shows less than the one before it.
		if ctx.Err() == nil && err != nil && (cause == nil || !isUnfinished(err)) {
			cause = err
		}
		if cause == nil {
			return errors.New("it had not finished its first look")
		}
		if r.Once || late || ctx.Err() != nil {
			return cause
		}
		r.Progress("a safe moment to "+Disrupt(r.Target), gate.OneLine(cause.Error()))
		if r.pause(ctx, began); !time.Now().Before(r.deadline) {
			return cause
		}
	}
}

// attempt looks, reserves and looks at the cluster again: the master that had
// the turn until then may have left it otherwise than it was seen.
func (r *run) attempt(ctx context.Context) (err error) {
	if r.plan, err = r.Node.Plan(r.Target); err != nil {
		return err
	}
	// The cluster is asked last, since it changes soonest.
	closed := r.wouldComeBack(ctx, false)
	r.report = r.Node.Observe(ctx)
	if closed != nil && r.report.AlreadyDown(r.plan.Takes) {
		closed = r.wouldComeBack(ctx, true)
	}
	if err := r.reserve(ctx, closed, false); err != nil || r.Command == nil {
		return err
	}
	r.report = r.Node.Observe(ctx)
	return r.reserve(ctx, nil, true)
}

// wouldComeBack is step 1.
func (r *run) wouldComeBack(ctx context.Context, isDown bool) error {
	plan, err := r.Next.Plan(r.Target)
	if err != nil {
		return err
	}
	gates := plan.Holding
	if isDown {
		gates = plan.HoldingIfDown
	}
	if err := r.Next.CanStart(ctx, r.Target, gates, time.Until(r.deadline)); err != nil {
		return fmt.Errorf("%w: %w", errWouldNotStart, err)
	}
	return nil
}

// canSpare is step 2.
func (r *run) canSpare(ctx context.Context, stored Stored) error {
	err := r.downs.steady(r.report, r.holder != "").CanSpare(r.plan.Takes)
	if err == nil && !r.report.AlreadyDown(r.plan.Takes) {
		err = r.canSparePrograms(ctx, stored.Outages)
	}
	if err != nil {
		return err
	}
	return r.Node.CanSpareOtherClusters(ctx, r.plan, r.report.Cluster)
}

// runCommand is step 4. It renews the reservation meanwhile, so that the timeout does not count that time.
func (r *run) runCommand(ctx context.Context) (Exit, error) {
	started := r.reservation.event(gate.GuardStarted, "%s", r.terms)
	r.Record(started)
	r.Say(started.String())
	if r.plan.Takes.Member && (r.StepDown || r.Target == WholeNode) {
		if err := r.Store.StepDown(ctx, r.report); err != nil {
			r.Say(gate.OneLine(fmt.Sprintf("etcd is left to elect a leader by itself: %v", err)))
		}
	}
	defer r.keepRenewing(ctx)()
	return r.Command(Claim{ID: r.reservation.ID, File: r.claim})
}

// finish is step 5.
func (r *run) finish(ctx context.Context, exit Exit) Result {
	switch {
	// A command that is killed may have been killed by the very shutdown that it asked for.
	case r.Target == WholeNode && (exit.Code == 0 || exit.Killed):
		return r.result(Rebooting, nil)
	case exit.Lingers:
		r.Record(r.reservation.notBack(errLingers))
		return r.result(NotBack, errLingers)
	}
	watch := &returnWatch{rebootFailed: r.Target == WholeNode}
	cause := r.awaitReturn(ctx, watch)
	switch {
	case cause == nil:
		r.end(ctx, "it is back")
		return r.result(Back, nil)
	case ctx.Err() != nil:
		return r.result(Interrupted, cause)
	}

	cause = r.explain(ctx, cause, watch)
	r.Record(r.reservation.notBack(cause))
	undone := r.Undo != nil && r.undo(ctx, watch)
	if undone {
		r.end(ctx, "it is back, with its old manifest")
	} else if !errors.Is(cause, errGoingDown) {
		// The reservation stays, so that a roll-out stops at the first master that it breaks.
		r.reservation.fail(cause)
		r.renew(ctx)
	}
	r.report = r.Node.Observe(ctx)
	result := r.result(NotBack, cause)
	result.Undone = undone
	return result
}

// awaitReturn returns nil once the target is back, or else the last reason why it is not.
func (r *run) awaitReturn(ctx context.Context, watch *returnWatch) error {
	cause := errors.New("it had not been looked at")
	for began := time.Now(); ctx.Err() == nil; gate.Sleep(ctx, pauseAfter(began)) {
		report, err := watch.look(ctx, r.Node, r.reservation)
		if ctx.Err() != nil {
			break
		}
		if cause = err; err == nil {
			r.report = report
			break
		}
		// A target that came up in time is given the time that it needs to prove steady.
		late := time.Since(began) >= r.reservation.Timeout && !errors.Is(err, errNotSteady)
		if late || errors.Is(err, cluster.ErrOtherMembers) || r.Undo != nil && watch.crashes >= crashesToUndo {
			break
		}
		r.Progress(string(r.Target)+" to be back", gate.OneLine(err.Error()))
	}
	return cause
}

// end deletes the reservation. The record comes first, so that the next master's start is never before this end.
func (r *run) end(ctx context.Context, why string) {
	r.Record(r.reservation.event(gate.GuardEnded, "%s", why))
	if err := r.release(ctx); err != nil {
		r.Say(gate.OneLine(fmt.Sprintf("the daemon is left to end the turn: %v", err)))
	} else if stored, err := r.Store.Read(ctx, r.report); err == nil {
		r.follower.Look(ctx, r.Master, r.report, stored) // this may have mended what an earlier guard broke
	}
}

func (r *run) refuse(ctx context.Context, cause error) Result {
	result := r.result(Refused, cause)
	if ctx.Err() != nil {
		result.Outcome = Interrupted
	}
	// A reboot daemon may ask every minute, and that is no refusal of anything.
	if !r.onlyAsks() {
		r.Record(r.reservation.event(gate.GuardRefused, "%v", cause))
	}
	return result
}
