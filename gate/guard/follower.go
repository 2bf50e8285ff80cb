package guard

import (
	"context"
	"errors"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A Follower finishes the work of this node's guards that were killed,
// interrupted or rebooted, and tells of other masters' turns that are overdue.
// It is not for concurrent use.
type Follower struct {
	turns map[gate.EventID]*followed
}

type followed struct {
	returnWatch
	renewed time.Time
	told    bool
}

// Look looks once at each turn, and returns the targets of those that this
// node still has. While there is one, call it about once a second.
func (f *Follower) Look(ctx context.Context, m Master, report cluster.Report, turns Turns) (own []gate.Unit) {
	known := f.turns
	f.turns = map[gate.EventID]*followed{}
	for _, turn := range turns.List {
		state := known[turn.ID]
		if state == nil {
			state = &followed{renewed: time.Now()}
		}
		f.turns[turn.ID] = state
		switch claimed, locked := m.Claims.look(turn.ID); {
		case locked:
			// The command may have outlived its guard.
			if time.Since(state.renewed) >= renewEvery && m.Store.Renew(ctx, report, turn) == nil {
				state.renewed = time.Now()
			}
			own = append(own, turn.Target)
		case claimed || m.lostClaimTo(turn, report):
			if !state.finish(ctx, m, turn, report) {
				own = append(own, turn.Target)
			}
		case turn.Overdue:
			state.tell(m, turn.event(gate.GuardExpired, "%s has not ended its turn within %s", turn.Node, gate.FormatDuration(turn.Timeout)))
			if _, listed := turn.memberIn(report); !listed {
				_ = m.Store.Delete(ctx, report, turn.ID) // it would never count again
			}
		}
	}
	return own
}

// lostClaimTo reports whether a turn with no claim is this node's all the same:
// one from before a reboot, or one that no guard here renews. It goes by the
// member where there is one, since hostnames may be alike, or change.
func (m Master) lostClaimTo(turn Turn, report cluster.Report) bool {
	member, _ := report.OwnMember()
	return (turn.Boot != m.Boot || turn.Overdue) && turn.Member == member.ID && (turn.Member != 0 || turn.Node == m.Hostname)
}

// finish ends a turn whose guard and command are gone, if it is time to.
func (s *followed) finish(ctx context.Context, m Master, turn Turn, report cluster.Report) (ended bool) {
	_, err := s.look(ctx, m.Node, turn)
	late := turn.Overdue && err != nil && !errors.Is(err, errNotSteady)
	switch {
	case ctx.Err() != nil:
		return false
	case late:
		s.tell(m, turn.notBack(err))
	case err == nil:
		m.Record(turn.event(gate.GuardEnded, "it is back"))
	}
	if err != nil && (!late || errors.Is(err, errGoingDown)) {
		return false
	}
	if err = m.Store.Delete(ctx, report, turn.ID); err == nil {
		m.Claims.remove(turn.ID)
	}
	return err == nil
}

func (s *followed) tell(m Master, expired gate.Event) {
	if !s.told {
		s.told = true
		m.Record(expired)
	}
}
