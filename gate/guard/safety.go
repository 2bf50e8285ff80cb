package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// awaitSafety returns nil when the command may run, or else the last reason why not.
func (r *run) awaitSafety(ctx context.Context) error {
	cause := errors.New("it had not finished its first look")
	for began := time.Now(); ; {
		err := r.attempt(ctx)
		if err == nil && ctx.Err() == nil {
			return nil
		}
		_ = r.giveUpTurn(ctx) // the next attempt, or a follower, tries again
		if ctx.Err() != nil { // a look that was cut short shows nothing
			return cause
		}
		if cause = err; r.Once || time.Since(began) >= r.Timeout {
			return cause
		}
		r.Progress(UntilSafe, gate.OneLine(cause.Error()))
		r.pause(ctx, began)
	}
}

// pauseAfter is short at first: most restarts and elections are, and the next master is waiting.
func pauseAfter(began time.Time) time.Duration {
	return min((lookEvery+time.Since(began))/20, lookEvery)
}

// pause is long behind another guard, since it then ends as soon as that is done.
func (r *run) pause(ctx context.Context, began time.Time) {
	ctx, cancel := context.WithTimeout(ctx, min(lookEvery, r.Timeout-time.Since(began)))
	defer cancel()
	if r.holder == "" || !r.report.HasQuorum || r.Store.AwaitEnd(ctx, r.report, r.holder) != nil {
		gate.Sleep(ctx, pauseAfter(began))
	}
}

// attempt looks, takes the turn and looks at the cluster again: the master
// that had the turn until then may have left it otherwise than it was seen.
func (r *run) attempt(ctx context.Context) error {
	// The cluster is asked last, since it changes soonest.
	closed := r.wouldComeBack(ctx, r.plan.Holding)
	r.report = r.Node.Observe(ctx)
	if closed != nil && r.report.AlreadyDown(r.plan.Takes) {
		closed = r.wouldComeBack(ctx, r.plan.HoldingIfDown)
	}
	if err := r.pass(ctx, closed, false); err != nil || r.Command == nil {
		return err
	}
	r.report = r.Node.Observe(ctx)
	return r.pass(ctx, nil, true)
}

func (r *run) wouldComeBack(ctx context.Context, gates []gate.Name) error {
	start := r.Target
	if start == WholeNode { // a reboot ends every bypass
		start = ""
	}
	if err := r.Node.Open(ctx, gates, start); err != nil {
		return fmt.Errorf("it would not start again: %w", err)
	}
	return nil
}

// pass judges the latest report and the turns together and, if both allow it, writes the turn.
func (r *run) pass(ctx context.Context, closed error, again bool) error {
	spareErr := r.report.CanSpare(r.plan.Takes)
	unsafe := closed
	if !r.AllowOutage {
		unsafe = cmp.Or(closed, spareErr)
	}
	turns, turnErr := r.readTurns(ctx, again)
	if unsafe != nil {
		return unsafe
	}
	if r.Command != nil {
		if err := r.describeTurn(ctx); err != nil {
			return err
		}
		if own, _ := r.report.OwnMember(); own.Leader && r.plan.Takes.Member && turnErr == nil && !again {
			gate.Sleep(ctx, leaderYields)
		}
		for turnErr == nil {
			if turnErr = r.write(ctx, turns.Revision); !errors.Is(turnErr, errOvertaken) {
				break
			}
			turns, turnErr = r.readTurns(ctx, again)
		}
	}

	r.terms = "it has the turn"
	switch down := r.report.AlreadyDown(r.plan.Takes); {
	case down:
		r.terms = "it is already down"
	case turnErr == nil:
	case r.AllowOutage && r.report.Trouble != "" && r.holder == "": // etcd cannot give a turn, and no guard is known to be the reason
		r.terms = "it goes without a turn"
	default:
		return turnErr
	}
	if spareErr != nil {
		r.terms += ", and --allow-outage overrides: " + spareErr.Error()
	}
	if turnErr != nil && r.Command != nil {
		// It waits for no one, but no one else is to begin while it may be coming up and going down.
		_ = r.write(ctx, anyRevision)
	}
	return nil
}

var errTurnLost = errors.New("the turn is lost: its key was deleted")

// readTurns returns an error unless this guard may have the turn.
func (r *run) readTurns(ctx context.Context, mustHaveIt bool) (Turns, error) {
	turns, err := r.Store.Read(ctx, r.report)
	if err != nil {
		return turns, err
	}
	if !r.onlyAsks() && !mustHaveIt {
		// With no daemon, nothing else ends an earlier guard's turn. The next look shows the effect.
		r.follower.Look(ctx, r.Master, r.report, turns)
	}
	err = turns.keepOut(r.turn.ID, r.report)
	held, _ := errors.AsType[heldError](err)
	if r.holder = held.ID; err == nil && mustHaveIt && !turns.has(r.turn.ID) {
		err = errTurnLost
	}
	return turns, err
}

// describeTurn notes how things stand, so that it can be told later when the target is back.
func (r *run) describeTurn(ctx context.Context) error {
	state, err := r.Node.State(ctx, r.turn.Target)
	if err != nil && !r.report.AlreadyDown(r.plan.Takes) && !r.AllowOutage {
		return err
	}
	member, _ := r.report.OwnMember()
	server, _ := r.report.OwnAPIServer()
	r.turn.Member, r.turn.Run, r.turn.Since = member.ID, state.Run, time.Now().UTC()
	// An apiserver may lose its only member with the target.
	r.turn.Awaits = cluster.Parts{Member: r.plan.Takes.Member, APIServer: r.plan.Takes != (cluster.Parts{}) && server.State == cluster.Up}
	return nil
}

func (r *run) write(ctx context.Context, revision int64) error {
	err := r.Store.Write(ctx, r.report, r.turn, revision)
	r.written = r.written || !errors.Is(err, errOvertaken)
	return err
}

func (r *run) giveUpTurn(ctx context.Context) (err error) {
	if r.written {
		err = r.Store.Delete(context.WithoutCancel(ctx), r.report, r.turn.ID)
		r.written = err != nil
	}
	return err
}
