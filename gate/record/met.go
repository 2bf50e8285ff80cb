package record

import (
	"context"
	"slices"

	"readygate/gate"
)

// meets is the one rule for when a timeout is made good: a wait passes that
// proves all that the timeout wanted. Gates that open count as such a wait.
func meets(pass, timeout gate.Event) bool {
	p, t := pass.Wait, timeout.Wait
	unproven := func(name gate.Name) bool { return !slices.Contains(pass.ConfiguredGates(), name) }
	sameHold := p.Hold && t.Hold && pass.Unit == timeout.Unit // whatever its gates are called by now
	return (pass.UID == timeout.UID || pass.UID == 0) &&      // a user's word does not clear another's timeout
		(sameHold || !slices.ContainsFunc(timeout.ConfiguredGates(), unproven)) &&
		sameConfig(p, t) && p.StableFor >= t.StableFor &&
		(t.OneOff == "" || p.OneOff == t.OneOff && p.Checks == t.Checks) &&
		(!t.Queued || pass.Unit == timeout.Unit && (p.AskedTurn || !t.AskedTurn))
}

// sameConfig takes a wait that does not name its config for the daemon's.
func sameConfig(a, b *gate.WaitRecord) bool {
	if a.Config != "" && b.Config != "" {
		return a.Config == b.Config
	}
	return a.OtherConfig == b.OtherConfig
}

// MetByOpening reports whether a timeout is met once its gates are open. One
// with checks of its own, or one that only lacked its turn, needs a wait that passes.
func MetByOpening(timeout gate.Event) bool {
	return meets(gate.Event{Gates: timeout.Gates, Wait: &gate.WaitRecord{StableFor: gate.Never}}, timeout)
}

// StillUnmet leaves out the timeouts that a wait would pass now.
func StillUnmet(unmet []gate.Event, gates []gate.Status) []gate.Event {
	now := gate.Event{Wait: &gate.WaitRecord{}}
	for _, g := range gates {
		if g.State != gate.Closed && g.Obstacle() == "" {
			now.Gates = append(now.Gates, g.Name)
		}
	}
	return slices.DeleteFunc(append([]gate.Event{}, unmet...), func(timeout gate.Event) bool { return meets(now, timeout) })
}

// metEvent returns the unstamped event that says that a timeout has been made good.
func metEvent(timeout gate.Event, how string) gate.Event {
	return gate.Event{
		ID: "met-" + timeout.ID, Type: gate.TimeoutMet, Ref: timeout.ID,
		Gates: timeout.Gates, Unit: timeout.Unit, UID: timeout.UID, Message: how,
	}
}

// Dismissal returns the unstamped event with which root marks a timeout as seen.
func Dismissal(timeout gate.Event, reason string) gate.Event {
	return gate.Event{Type: gate.TimeoutDismissed, Ref: timeout.ID, Gates: timeout.Gates, Unit: timeout.Unit, Message: gate.OneLine(reason)}
}

// An AwaitAgain waits with no deadline for what a failed wait wanted, and fails
// only if ctx ends. Its result has no gates if the config no longer has any of them.
// An Idle request leads to no start, so after a wait that lacked only its turn it lasts while a turn is needed.
type AwaitAgain func(ctx context.Context, failed gate.Event, request gate.Request) (gate.Result, error)

// FollowTimeouts marks each timeout as met once its gates open, until ctx ends.
// It knows only the record, so it does not matter which process saw the wait.
func (r *Recorder) FollowTimeouts(ctx context.Context, awaitOpen AwaitAgain) {
	following := map[gate.EventID]context.CancelFunc{}
	for ledger := range r.Changes(ctx) {
		unmet := map[gate.EventID]bool{}
		for _, timeout := range ledger.Unmet {
			if unmet[timeout.ID] = true; following[timeout.ID] == nil && timeout.Wait.DaemonCanRepeat() {
				following[timeout.ID] = gate.Go(ctx, func(ctx context.Context) { r.followTimeout(ctx, timeout, awaitOpen) })
			}
		}
		for id, stop := range following {
			if !unmet[id] {
				stop()
				delete(following, id)
			}
		}
	}
}

func (r *Recorder) followTimeout(ctx context.Context, timeout gate.Event, awaitOpen AwaitAgain) {
	request := gate.Request{Idle: true}
	if Privileged(timeout.UID) { // a user's endless --stable-for must not keep the checks busy
		request.StableFor = timeout.Wait.StableFor
	}
	switch passed, err := awaitOpen(ctx, timeout, request); {
	case err != nil:
	case len(passed.Bypassed) > 0:
		r.Record(metEvent(timeout, "by the bypass of "+gate.DescribeGates(passed.Bypassed)))
	case len(passed.Gates) == 0 || timeout.Wait.Queued:
		r.Record(metEvent(timeout, "the config no longer asks for it"))
	default:
		r.Record(metEvent(timeout, "it is open now"))
	}
}
