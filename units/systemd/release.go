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
	"readygate/gate/boot"
)

// ReleaseLate follows a refusal until the unit and its dependents have each
// been started or given up. It reports each once and the unit last, so that
// the unit's outcome settles the refusal. awaitOpen blocks until the unit's
// gates are open; it is called while the unit is failed from the refused
// invocation, perhaps more than once, and an error from it ends ReleaseLate.
func (m *Manager) ReleaseLate(ctx context.Context, r Refusal, awaitOpen func(context.Context) error, report func(Outcome)) error {
	f := &follower{m: m, refusal: r, report: report, gates: opening{await: awaitOpen}}
	f.refusal.Dependents = nil
	if _, err := os.Lstat(r.Marker); err == nil {
		f.cleared = true
	}
	for _, unit := range r.Dependents {
		if unit != r.Unit && !slices.Contains(f.refusal.Dependents, unit) {
			f.refusal.Dependents = append(f.refusal.Dependents, unit)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.watch = m.watchStops(ctx, append([]gate.Unit{r.Unit}, r.Dependents...)...)
	defer f.watch.close()
	defer f.gates.forget()
	for {
		err := f.step(ctx)
		if f.outcome != nil && len(f.refusal.Dependents) == 0 {
			f.unmark()
			report(*f.outcome)
			return nil
		}
		if err == nil {
			err = f.pause(ctx)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !errors.Is(err, errUnreachable) {
			return err
		}
	}
}

// A follower is one call of ReleaseLate.
type follower struct {
	m       *Manager
	refusal Refusal // its Dependents are those not yet reported
	report  func(Outcome)
	watch   *watch
	gates   opening

	cleared bool     // the unit's failure was reset here, not by an operator
	outcome *Outcome // the unit's, once it is decided
}

// step reads the present state and does all that it allows.
func (f *follower) step(ctx context.Context) error {
	var system dbus.Variant
	if err := f.m.call(ctx, managerPath, propsInterface+".Get", managerInterface, "SystemState").Store(&system); err != nil {
		return err
	}
	f.watch.catchUp()
	if version, err := f.m.version(ctx); err == nil {
		f.watch.expectVersion(version)
	}
	if watching := f.refusal.Watching; watching != nil {
		f.refusal.Watching = nil
		watching()
	}
	if system.Value() == "stopping" {
		f.abandon(reasonShutdown, reasonShutdown)
		return nil
	}
	if err := f.pruneDependents(ctx); err != nil {
		return err
	}
	if f.outcome == nil {
		if err := f.stepUnit(ctx); err != nil || f.outcome == nil {
			return err
		}
	}
	// Their jobs queue behind the unit's, as they did the first time. The
	// unit's outcome waits for theirs, so this is seen through.
	ctx = context.WithoutCancel(ctx)
	for len(f.refusal.Dependents) > 0 {
		if err := f.startDependent(ctx, f.refusal.Dependents[0]); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) stepUnit(ctx context.Context) error {
	unit := f.refusal.Unit
	s, err := f.m.watchedState(ctx, f.watch, unit)
	if err != nil {
		return err
	}
	verdict, reason := f.refusal.judge(s, f.watch.sawStop(s.name), boot.Uptime())
	if f.cleared && reason == reasonNotFailed && s.began <= f.refusal.At { // or the start was made too, and stopped
		verdict = releasable
	}
	switch {
	case verdict == undecided:
		f.gates.forget()
		return nil
	case verdict == overtaken:
		f.finish(Outcome{Unit: unit, Reason: reason})
		return nil
	case verdict == releasable && !f.gates.justOpened(ctx):
		return nil
	case verdict == releasable:
		if reason, err = f.start(ctx, s); err != nil {
			return err
		}
	}
	if reason == "" {
		f.finish(Outcome{Unit: unit, Started: true, Reason: reasonOpen})
	} else {
		f.abandon(reason, needsReason(unit))
	}
	return nil
}

// pruneDependents gives up those that an operator has dealt with since.
func (f *follower) pruneDependents(ctx context.Context) error {
	for _, unit := range slices.Clone(f.refusal.Dependents) {
		s, err := f.m.state(ctx, unit)
		if err != nil {
			return err
		}
		switch reason := f.refusal.judgeDependent(s, f.watch.sawStop(unit)); reason {
		case "":
		case reasonStarted:
			f.finish(Outcome{Unit: unit, Reason: reason})
		default:
			if err := f.withdraw(ctx, unit, reason); err != nil {
				return err
			}
		}
	}
	return nil
}

// withdraw gives up a dependent, and those whose start would start it all the same.
func (f *follower) withdraw(ctx context.Context, unit gate.Unit, reason string) error {
	pullsIn := map[gate.Unit][]gate.Unit{}
	for _, other := range f.refusal.Dependents {
		s, err := f.m.state(ctx, other)
		if err != nil {
			return err
		}
		pullsIn[other] = s.pullsIn
	}
	f.finish(Outcome{Unit: unit, Reason: reason})
	for gone := []gate.Unit{unit}; len(gone) > 0; gone = gone[1:] {
		for _, other := range slices.Clone(f.refusal.Dependents) {
			if slices.Contains(pullsIn[other], gone[0]) {
				f.finish(Outcome{Unit: other, Reason: needsReason(gone[0])})
				gone = append(gone, other)
			}
		}
	}
	return nil
}

func (f *follower) startDependent(ctx context.Context, unit gate.Unit) error {
	s, err := f.m.state(ctx, unit)
	if err != nil {
		return err
	}
	reason, err := f.start(ctx, s)
	if err != nil {
		return err
	}
	if reason != "" {
		return f.withdraw(ctx, unit, reason)
	}
	f.finish(Outcome{Unit: unit, Started: true, Reason: fmt.Sprintf("its start had failed with that of %s", f.refusal.Unit)})
	return nil
}

// start clears a unit's failure and start limit and queues its start, or says why not.
func (f *follower) start(ctx context.Context, s state) (obstacle string, err error) {
	if obstacle, err = f.m.obstacle(ctx, s); obstacle != "" || err != nil {
		return obstacle, err
	}
	if f.watch.sawStop(s.name) {
		return reasonStopped, nil
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	// A reset with no start after it would later pass for an operator's.
	ctx = context.WithoutCancel(ctx)
	if f.outcome == nil { // a dependent need not be failed to be started
		f.mark()
	}
	err = f.m.call(ctx, unitPath(s.name), busName+".Unit.ResetFailed").Err
	if err == nil {
		// Mode "fail" replaces no queued job, be it a stop or the shutdown.
		err = f.m.call(ctx, managerPath, managerInterface+".StartUnit", string(s.name), "fail").Err
	}
	if err == nil {
		f.unmark()
	}
	if refused, ok := errors.AsType[dbus.Error](err); ok && !errors.Is(err, errUnreachable) {
		return "systemd refused to start it: " + refused.Error(), nil
	}
	return "", err
}

func (f *follower) mark() {
	if f.cleared = true; f.refusal.Marker != "" {
		_ = os.WriteFile(f.refusal.Marker, nil, 0o600) // the start matters more
	}
}

func (f *follower) unmark() {
	if f.refusal.Marker != "" {
		_ = os.Remove(f.refusal.Marker) // there may be none
	}
}

// obstacle returns what forbids a start although the unit's own state allows it, or "".
func (m *Manager) obstacle(ctx context.Context, s state) (string, error) {
	// systemd acts on a mask only after a reload. A unit with no file has no such state.
	var onDisk string
	err := m.call(ctx, managerPath, managerInterface+".GetUnitFileState", string(s.name)).Store(&onDisk)
	if errors.Is(err, errUnreachable) {
		return "", err
	}
	if strings.HasPrefix(onDisk, "masked") {
		return reasonMasked, nil
	}
	for _, unit := range s.conflicts {
		rival, err := m.state(ctx, unit)
		if err != nil {
			return "", err
		}
		if !rival.active.atRest() {
			return fmt.Sprintf("starting it would stop %s", unit), nil
		}
	}
	return "", nil
}

// finish settles a unit, unless that has been done.
func (f *follower) finish(outcome Outcome) {
	if i := slices.Index(f.refusal.Dependents, outcome.Unit); i >= 0 {
		f.refusal.Dependents = slices.Delete(f.refusal.Dependents, i, i+1)
		f.report(outcome)
	} else if outcome.Unit == f.refusal.Unit && f.outcome == nil {
		f.outcome = &outcome
	}
}

func (f *follower) abandon(unitReason, dependentReason string) {
	f.finish(Outcome{Unit: f.refusal.Unit, Reason: unitReason})
	for len(f.refusal.Dependents) > 0 {
		f.finish(Outcome{Unit: f.refusal.Dependents[0], Reason: dependentReason})
	}
}

func needsReason(unit gate.Unit) string {
	return fmt.Sprintf("it depends on %s, which will not be started", unit)
}

// pause waits for a reason to take another step.
func (f *follower) pause(ctx context.Context) error {
	var lingered <-chan time.Time
	if left := f.refusal.At + lingerLimit - boot.Uptime(); left >= 0 {
		lingered = time.After(left + time.Millisecond)
	}
	select {
	case <-f.watch.changed:
	case <-lingered:
	case err := <-f.gates.result:
		return f.gates.ended(err)
	case <-ctx.Done():
	}
	return ctx.Err()
}
