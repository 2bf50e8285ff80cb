package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
	"readygate/gate/sys"
)

// ReleaseLate follows a refusal until the unit and its dependents have each
// been started or given up. It reports each once and the unit last, so that
// the unit's outcome settles the refusal. awaitOpen blocks until the unit's
// gates are open; it may be called more than once, and an error from it ends ReleaseLate.
func (m *Manager) ReleaseLate(ctx context.Context, r Refusal, awaitOpen func(context.Context) error, report func(Outcome)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &follower{m: m, Refusal: r, report: report, watch: m.watch(r.Unit, wantedTarget(r.Unit))}
	defer f.watch.close()
	f.Dependents = slices.DeleteFunc(slices.Clone(r.Dependents), func(d gate.Unit) bool { return d == r.Unit })
	for _, unit := range f.Dependents {
		f.watch.add(unit, wantedTarget(unit))
	}
	if err := f.traceStops(ctx); err != nil && ctx.Err() == nil && r.Warn != nil {
		r.Warn(err)
	}
	var opened chan error // nil unless awaitOpen is running
	for open := false; ; {
		wantsOpen, err := f.step(ctx, open)
		switch open = false; {
		case f.outcome != nil && len(f.Dependents) == 0:
			_ = os.Remove(r.Marker) // there may be none
			report(*f.outcome)
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errUnreachable):
			continue
		case err != nil:
			return err
		case wantsOpen && opened == nil:
			opened = make(chan error, 1)
			go func(result chan<- error) { result <- awaitOpen(ctx) }(opened)
		}
		var lingered <-chan time.Time
		if left := r.At + lingerLimit - sys.Uptime(); left >= 0 {
			lingered = time.After(left + time.Millisecond)
		}
		select {
		case <-f.watch.changed:
		case <-lingered:
		case <-ctx.Done():
		case err := <-opened:
			if open, opened = true, nil; err != nil {
				return err
			}
		}
	}
}

// A follower is one call of ReleaseLate.
type follower struct {
	Refusal // its Dependents are those not yet reported
	m       *Manager
	report  func(Outcome)
	watch   *watch
	outcome *Outcome // the unit's, once it is decided
}

// traceStops makes up for a wait that could not see TraceStops through, as when it was killed or systemd was away.
func (f *follower) traceStops(ctx context.Context) error {
	s, err := f.m.state(ctx, f.Unit)
	if err == nil && readMark(f.Unit).at <= s.began {
		err = f.m.TraceStops(ctx, f.Unit, nil)
	}
	for _, dependent := range f.Dependents {
		if err == nil && readMark(dependent).at == 0 {
			err = f.m.want(ctx, dependent, true)
		}
	}
	return err
}

// step reads the present state and does all that it allows. It reports whether only the gates are in the way.
func (f *follower) step(ctx context.Context, open bool) (wantsOpen bool, err error) {
	system, err := managerProperty[string](ctx, f.m, "SystemState")
	if system == "stopping" {
		f.abandon(reasonShutdown, reasonShutdown)
	}
	if err == nil {
		err = f.stepDependents(ctx, false)
	}
	if err == nil && f.outcome == nil {
		wantsOpen, err = f.stepUnit(ctx, open)
	}
	if err != nil || f.outcome == nil {
		return wantsOpen, err
	}
	// Their jobs queue behind the unit's, as they did the first time. The
	// unit's outcome waits for theirs, so this is seen through.
	return false, f.stepDependents(context.WithoutCancel(ctx), true)
}

func (f *follower) stepUnit(ctx context.Context, open bool) (wantsOpen bool, err error) {
	s, err := f.m.watchedState(ctx, f.watch, f.Unit)
	stopped, unsure := f.m.wasStopped(ctx, f.Unit)
	if err = errors.Join(err, unsure); err != nil {
		return false, err
	}
	reason := f.judge(s, stopped, sys.Uptime())
	if _, err := os.Lstat(f.Marker); err == nil && reason == reasonNotFailed && s.began <= f.At { // or the start was made too, and stopped
		reason = reasonOpen
	}
	switch {
	case reason == "" || reason == reasonOpen && !open:
		return reason == reasonOpen, nil
	case reason == reasonOpen:
		if reason, err = f.start(ctx, s); err != nil {
			return false, err
		}
	}
	switch reason {
	case "":
		f.outcome = &Outcome{Unit: f.Unit, Started: true, Reason: reasonOpen}
	case reasonStarted: // a later start got through, so its dependents can still follow
		f.outcome = &Outcome{Unit: f.Unit, Reason: reason}
	default:
		f.abandon(reason, needsReason(f.Unit))
	}
	return false, nil
}

// stepDependents gives up those that an operator has dealt with, and those whose
// start would start one of them all the same. If start is set, it starts the rest.
func (f *follower) stepDependents(ctx context.Context, start bool) error {
	states := map[gate.Unit]state{}
	for _, unit := range f.Dependents {
		s, err := f.m.state(ctx, unit)
		if states[unit] = s; err != nil {
			return err
		}
	}
	for _, unit := range slices.Clone(f.Dependents) {
		if !slices.Contains(f.Dependents, unit) {
			continue
		}
		stopped, err := f.m.wasStopped(ctx, unit)
		reason := f.judgeDependent(states[unit], stopped)
		if err == nil && reason == "" && start {
			reason, err = f.start(ctx, states[unit])
		}
		switch {
		case err != nil:
			return err
		case reason == reasonStarted && !start:
			f.settle(Outcome{Unit: unit, Reason: reason})
		case reason == reasonStarted || reason == "" && start: // the first was pulled in by one before it
			f.settle(Outcome{Unit: unit, Started: true, Reason: fmt.Sprintf("its start had failed with that of %s", f.Unit)})
		case reason != "":
			f.withdraw(unit, reason, states)
		}
	}
	return nil
}

func (f *follower) withdraw(unit gate.Unit, reason string, states map[gate.Unit]state) {
	f.settle(Outcome{Unit: unit, Reason: reason})
	for other, s := range states {
		if slices.Contains(f.Dependents, other) && slices.Contains(s.pullsIn, unit) {
			f.withdraw(other, needsReason(unit), states)
		}
	}
}

// start clears a unit's failure and start limit and queues its start, or says why not.
func (f *follower) start(ctx context.Context, s state) (obstacle string, err error) {
	if obstacle, err = f.obstacle(ctx, s); obstacle != "" || err != nil {
		return obstacle, err
	}
	// A reset with no start after it would later pass for an operator's.
	ctx = context.WithoutCancel(ctx)
	if f.outcome == nil { // a dependent need not be failed to be started
		_ = os.WriteFile(f.Marker, nil, 0o600) // the start matters more
	}
	if err = f.m.call(ctx, unitPath(s.name), busName+".Unit.ResetFailed").Err; err == nil {
		err = f.m.startUnit(ctx, s.name)
	}
	if err == nil {
		_ = os.Remove(f.Marker)
	}
	if refused, ok := errors.AsType[dbus.Error](err); ok && !errors.Is(err, errUnreachable) {
		return "systemd refused to start it: " + refused.Error(), nil
	}
	return "", err
}

// obstacle returns what forbids a start although the unit's own state allows it, or "".
func (f *follower) obstacle(ctx context.Context, s state) (string, error) {
	// systemd acts on a mask only after a reload. A unit with no file has no such state.
	var onDisk string
	err := f.m.call(ctx, managerPath, managerInterface+".GetUnitFileState", string(s.name)).Store(&onDisk)
	switch {
	case errors.Is(err, errUnreachable):
		return "", err
	case strings.HasPrefix(onDisk, "masked"):
		return reasonMasked, nil
	case onDisk == "disabled" && readMark(s.name).enabled:
		return reasonDisabled, nil
	}
	conflicts, partOf := s.units("Conflicts", "ConflictedBy"), s.units("PartOf")
	for _, unit := range slices.Concat(conflicts, partOf) {
		switch other, err := f.m.state(ctx, unit); {
		case err != nil:
			return "", err
		case slices.Contains(conflicts, unit) && !other.active.atRest():
			return fmt.Sprintf("starting it would stop %s", unit), nil
		// systemd passes no stop on through a unit that is down.
		case slices.Contains(partOf, unit) && strings.HasSuffix(string(unit), ".target") && other.active == inactive && other.ended > f.At:
			return fmt.Sprintf("it is part of %s, which was stopped", unit), nil
		}
	}
	if stopped, err := f.m.wasStopped(ctx, s.name); stopped || err != nil { // the above took a while
		return reasonStopped, err
	}
	return "", ctx.Err()
}

// settle reports a dependent.
func (f *follower) settle(outcome Outcome) {
	f.Dependents = slices.DeleteFunc(f.Dependents, func(d gate.Unit) bool { return d == outcome.Unit })
	unmark(outcome.Unit) // or a stop from before its next refusal would pass for one after it
	f.report(outcome)
}

func (f *follower) abandon(unitReason, dependentReason string) {
	if f.outcome == nil {
		f.outcome = &Outcome{Unit: f.Unit, Reason: unitReason}
	}
	for len(f.Dependents) > 0 {
		f.settle(Outcome{Unit: f.Dependents[0], Reason: dependentReason})
	}
}

func needsReason(unit gate.Unit) string {
	return fmt.Sprintf("it depends on %s, which will not be started", unit)
}
