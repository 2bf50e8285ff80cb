package guard

import (
	"context"
	"errors"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A Follower finishes the work of this node's guards that were killed,
// interrupted, rebooted or out of time, and tells of other masters' reservations
// that are overdue. It is not for concurrent use.
type Follower struct {
	known map[gate.EventID]*followed
}

type followed struct {
	returnWatch
	renewed time.Time
	told    bool
	own     bool
}

// Look looks once at each reservation, and returns those that it has not ended.
// While one is this node's, call it about once a second.
func (f *Follower) Look(ctx context.Context, m Master, report cluster.Report, stored Stored) (left Reservations) {
	known := f.known
	f.known = map[gate.EventID]*followed{}
	for _, res := range stored.Reservations {
		state := known[res.ID]
		if state == nil {
			state = &followed{renewed: time.Now(), told: res.Failed != ""}
		}
		f.known[res.ID] = state
		if state.isOver(ctx, m, report, &res) && m.Store.Delete(ctx, report, res.ID) == nil {
			m.Claims.remove(res.ID)
		} else {
			left = append(left, res)
		}
	}
	return left
}

// Targets sorts what Look has just returned: the targets that this node has reserved, and those of any master that are late.
func (f *Follower) Targets(left Reservations) (own, late []gate.Unit) {
	for _, res := range left {
		if f.known[res.ID].own {
			own = append(own, res.Target)
		}
		if res.isLate() {
			late = append(late, res.Target)
		}
	}
	return own, late
}

func (s *followed) isOver(ctx context.Context, m Master, report cluster.Report, res *Reservation) bool {
	claimed, locked := m.Claims.look(res.ID)
	s.own = claimed || m.owns(*res, report)
	switch {
	case locked:
		// The command may have outlived its guard.
		if time.Since(s.renewed) >= renewEvery && m.Store.Write(ctx, report, *res, ifItStands) == nil {
			s.renewed = time.Now()
		}
	case res.holderIsRemoved(report):
		m.Record(res.event(gate.GuardEnded, "%s is no longer a member", res.holder()))
		return true
	case s.own && !claimed && res.Boot == m.Boot && res.Claims == m.Claims:
		return true // its guard has ended it, and a restored snapshot has brought it back
	// With another runtime directory, a guard that still runs shows only by its renewals.
	case claimed || s.own && (res.Boot != m.Boot || res.Overdue):
		return s.isBack(ctx, m, report, res)
	case res.Overdue && res.Failed == "":
		s.tell(m, res.event(gate.GuardExpired, "%s has not ended its turn within %s", res.holder(), gate.FormatDuration(res.Timeout)))
	}
	return false
}

// isBack is step 5 for a reservation whose guard and command are gone.
func (s *followed) isBack(ctx context.Context, m Master, report cluster.Report, res *Reservation) bool {
	s.rebootFailed = res.Failed != ""
	_, err := s.look(ctx, m.Node, *res)
	switch {
	case ctx.Err() != nil:
		return false
	case err == nil:
		m.Record(res.event(gate.GuardEnded, "it is back"))
		return true
	case errors.Is(err, cluster.ErrOtherMembers): // which no wait would mend
	case !res.Overdue || res.Failed != "" || errors.Is(err, errNotSteady):
		return false
	}
	s.tell(m, res.notBack(err))
	if errors.Is(err, errNoReboot) {
		return true // so nothing has been broken
	}
	if !errors.Is(err, errGoingDown) {
		res.fail(err)
		_ = m.Store.Write(ctx, report, *res, ifItStands) // the next look tries again
	}
	return false
}

func (s *followed) tell(m Master, expired gate.Event) {
	if !s.told {
		s.told = true
		m.Record(expired)
	}
}
