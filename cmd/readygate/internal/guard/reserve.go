package guard

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

const (
	// lookEvery is the longest pause between two looks.
	lookEvery  = time.Second
	renewEvery = 10 * time.Second
	// leaderYields lets waiting followers go first, so that a round of restarts costs one change of leader, not three.
	leaderYields = 100 * time.Millisecond
)

// pauseAfter is short at first: most restarts and elections are, and the next master is waiting.
func pauseAfter(began time.Time) time.Duration {
	return min((lookEvery+time.Since(began))/20, lookEvery)
}

// pause is long behind another guard, since it then ends as soon as that is done.
func (r *run) pause(ctx context.Context, began time.Time) {
	ctx, cancel := context.WithTimeout(ctx, min(lookEvery, time.Until(r.deadline)))
	defer cancel()
	if r.holder == "" || !r.report.HasQuorum || r.Store.AwaitEnd(ctx, r.report, r.holder) != nil {
		gate.Sleep(ctx, pauseAfter(began))
	}
}

// reserve judges the latest report and etcd's reservations together and, if
// both allow it and there is a command, writes this guard's. closed is step 1's verdict.
func (r *run) reserve(ctx context.Context, closed error, again bool) error {
	stored, waitErr := r.read(ctx, again)
	spareErr := r.canSpare(ctx, stored)
	switch {
	case closed != nil && !isUnfinished(closed):
		return closed
	case spareErr != nil && !r.AllowOutage:
		return spareErr
	case closed != nil:
		return cmp.Or(waitErr, closed)
	}
	if r.Command != nil {
		if err := r.describe(ctx, again); err != nil {
			return err
		}
		if own, _ := r.report.OwnMember(); own.Leader && r.plan.Takes.Member && waitErr == nil && !again {
			gate.Sleep(ctx, leaderYields)
		}
		for waitErr == nil {
			if waitErr = r.write(ctx, stored.Revision); !errors.Is(waitErr, errOvertaken) {
				break
			}
			stored, waitErr = r.read(ctx, again)
		}
	}

	r.terms = "it has the turn"
	switch {
	case r.report.AlreadyDown(r.plan.Takes):
		r.terms = "it is already down"
	case waitErr == nil:
	case r.AllowOutage && r.report.Trouble != "" && r.holder == "": // etcd cannot take a reservation, and no guard is known to be the reason
		r.terms = "it goes without a turn"
	default:
		return waitErr
	}
	if spareErr != nil {
		r.terms += ", and --allow-outage overrides: " + spareErr.Error()
	}
	if waitErr != nil && r.Command != nil {
		// It waits for no one, but no one else is to begin while it may be coming up and going down.
		_ = r.write(ctx, anyRevision)
	}
	return nil
}

var errTurnLost = errors.New("the turn is lost: its key was deleted")

// read returns an error unless this guard may have the turn.
func (r *run) read(ctx context.Context, mustHaveIt bool) (Stored, error) {
	stored, err := r.Store.Read(ctx, r.report)
	if err != nil {
		return stored, err
	}
	if !r.onlyAsks() && !mustHaveIt {
		// With no daemon, nothing else ends an earlier guard's turn.
		stored.Reservations = r.follower.Look(ctx, r.Master, r.report, stored)
	}
	r.holder, r.report.Reservations = "", stored.Reservations.Shown()
	found := false
	for _, other := range stored.Reservations {
		switch own := r.owns(other, r.report); {
		case other.ID == r.reservation.ID:
			found = true
		case own && other.ID == r.Within: // this guard is a part of that one's work
		case own && other.Failed != "" && (r.Command != nil || r.Once): // it may be the mend
		case !other.holderIsRemoved(r.report):
			r.holder = other.ID
			return stored, other.refusal()
		}
	}
	if mustHaveIt && !found {
		return stored, errTurnLost
	}
	return stored, nil
}

// describe notes how things stand, so that it can be told later when they are back.
func (r *run) describe(ctx context.Context, fully bool) error {
	state, err := r.Node.State(ctx, r.Target)
	if err != nil && !r.report.AlreadyDown(r.plan.Takes) && !r.AllowOutage {
		return err
	}
	member, _ := r.report.OwnMember()
	server, _ := r.report.OwnAPIServer()
	res := &r.reservation
	res.Member, res.Run, res.Since = member.ID, state.Run, time.Now().UTC()
	// An apiserver may lose its only member with the target.
	res.Awaits = cluster.Parts{Member: r.plan.Takes.Member, APIServer: r.plan.Takes != (cluster.Parts{}) && server.State == cluster.Up}
	if res.Peers = nil; res.Awaits.Member {
		res.Peers = r.report.Peers()
	}
	if res.Beside = nil; fully && r.Target != WholeNode {
		res.Beside = r.Node.Running(ctx)
	}
	return nil
}

func (r *run) write(ctx context.Context, revision int64) error {
	err := r.Store.Write(ctx, r.report, r.reservation, revision)
	r.written, r.reserved = r.written || !errors.Is(err, errOvertaken), r.reserved || err == nil
	return err
}

// renew writes the reservation anew, unless it has been cleared. One that is overdue still counts, so a failure does no harm.
func (r *run) renew(ctx context.Context) {
	if r.report = r.Node.Observe(ctx); r.reserved {
		_ = r.write(ctx, ifItStands)
	} else {
		_ = r.write(ctx, anyRevision)
	}
}

// keepRenewing has the run to itself until stop returns.
func (r *run) keepRenewing(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for gate.Sleep(ctx, renewEvery) {
			r.renew(ctx)
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

func (r *run) release(ctx context.Context) (err error) {
	if r.written {
		err = r.Store.Delete(context.WithoutCancel(ctx), r.report, r.reservation.ID)
		r.written, r.reserved = err != nil, false
	}
	return err
}

// Clear ends every reservation, whoever has it, on the record. It returns those that it ended.
func (m Master) Clear(ctx context.Context, reason string) (cleared Reservations, _ error) {
	report := m.Node.Observe(ctx)
	stored, err := m.Store.Read(ctx, report)
	for _, res := range stored.Reservations {
		if err := m.Store.Delete(ctx, report, res.ID); err != nil {
			return cleared, err
		}
		m.Record(res.event(gate.GuardEnded, "the turn of %s was cleared: %s", res.holder(), reason))
		cleared = append(cleared, res)
	}
	return cleared, err
}

// Status returns the cluster as it is now, with its reservations if etcd tells them.
func (m Master) Status(ctx context.Context) cluster.Report {
	report := m.Node.Observe(ctx)
	if report.HasQuorum {
		stored, _ := m.Store.Read(ctx, report) // the report says what is wrong with etcd
		report.Reservations = stored.Reservations.Shown()
	}
	return report
}
