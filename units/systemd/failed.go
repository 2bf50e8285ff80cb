package systemd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/units/unitfile"
)

// gatherPause makes one look do for a burst of signals.
const gatherPause = 50 * time.Millisecond

// A FailedStart is a start that ended before the service's own command began.
type FailedStart struct {
	Unit       gate.Unit
	Invocation string        // empty if something that it needs failed first
	Began      time.Duration // that invocation or that failure, on the monotonic clock; 0 if unknown
	Reason     string
	Inferred   bool        // from what is left of it, so it may be long past
	Retrying   bool        // systemd will start it again by itself
	Dependents []gate.Unit // their starts failed with it
}

// FailedStarts calls found for each such start of the held services or templates, first for those that have
// failed already, until none is held, ctx ends or systemd fails. The channel is closed when others may be held.
// One watch lasts through such changes, since only systemd's signals tell whose starts failed together.
func (m *Manager) FailedStarts(ctx context.Context, heldNow func() ([]gate.Unit, <-chan struct{}), found func(FailedStart)) (err error) {
	w := m.watch()
	defer w.close()
	w.takeFailures()
	var names map[gate.Unit]bool
	for last := (<-chan struct{})(nil); ; {
		f := w.takeFailures()
		held, changed := heldNow()
		first := changed != last
		if last = changed; len(held) == 0 {
			return nil
		}
		if first || f.missed {
			var loaded []gate.Unit
			if names, loaded, err = m.loadedAs(ctx, held); err != nil {
				return err
			}
			f.units = append(f.units, loaded...)
		}
		for i, unit := range f.units {
			if !names[unit] && !names[unitfile.Template(unit)] || slices.Contains(f.units[:i], unit) {
				continue
			}
			s, _ := m.state(ctx, unit) // a systemd that was away announces its return, and all are read again
			w.addLostJobs(f)           // s may show a failure that is newer than f
			if start, failed := m.failedStart(ctx, s, f.lostJob, first); failed {
				found(start)
			}
		}
		select {
		case <-w.changed:
		case <-changed:
		case <-ctx.Done():
		}
		if !gate.Sleep(ctx, gatherPause) {
			return ctx.Err()
		}
	}
}

// loadedAs returns the real names of services and templates, and those units and instances.
func (m *Manager) loadedAs(ctx context.Context, held []gate.Unit) (names map[gate.Unit]bool, units []gate.Unit, err error) {
	names = map[gate.Unit]bool{}
	var patterns []string
	for _, unit := range held {
		s, err := m.state(ctx, anInstance(unit))
		if err != nil {
			return nil, nil, err
		}
		if unit != anInstance(unit) {
			s.name = unitfile.Template(s.name)
		}
		names[s.name], patterns = true, append(patterns, strings.Replace(string(s.name), "@.", "@*.", 1))
	}
	var rows [][]any
	err = m.call(ctx, managerPath, managerInterface+".ListUnitsByPatterns", []string{}, patterns).Store(&rows)
	for _, row := range rows {
		name, _ := row[0].(string)
		units = append(units, gate.Unit(name))
	}
	return names, units, err
}

// FailedStart reports whether a service is failed from such a start.
func (m *Manager) FailedStart(ctx context.Context, unit gate.Unit) (start FailedStart, failed bool, err error) {
	s, err := m.state(ctx, unit)
	return s.failedStart(), err == nil && s.failedEarly(), err
}

// failedEarly leaves out a start that a signal ended: that was an operator's doing.
func (s state) failedEarly() bool {
	down := s.active == failed && !s.hasJob || s.retrying()
	return down && s.invocation != "" && s.mainBegan < s.began && s.result != "signal" && s.result != "core-dump"
}

func (s state) failedStart() FailedStart {
	return FailedStart{
		Unit: s.name, Invocation: s.invocation, Began: s.began, Retrying: s.retrying(),
		Reason: fmt.Sprintf("systemd's result is %q; see: journalctl -u %s", s.result, s.name),
	}
}

// failedStart looks at one unit. lostJob holds those whose jobs have just failed
// with a dependency. The first look has seen no jobs, and goes by what is left.
func (m *Manager) failedStart(ctx context.Context, s state, lostJob map[gate.Unit]time.Duration, first bool) (FailedStart, bool) {
	start, unit := s.failedStart(), s.name
	switch lost := lostJob[unit]; {
	case s.active.atRest() && !s.hasJob && (lost > 0 || first && s.began == 0 && m.missedItsStart(ctx, s)):
		start.Invocation, start.Began, start.Inferred = "", lost, lost == 0
		start.Reason = "a unit that it requires failed to start; see: journalctl -u " + string(unit)
	case !s.failedEarly() || s.began < m.bootedAt(ctx):
		return start, false
	}
	start.Dependents = m.failedWith(ctx, unit, lostJob)
	return start, true
}

// failedWith returns those of the units that lost their jobs that need unit, nearest
// first. It asks them, since systemd has by now unloaded those that nothing else names.
func (m *Manager) failedWith(ctx context.Context, unit gate.Unit, lostJob map[gate.Unit]time.Duration) []gate.Unit {
	needs := map[gate.Unit][]gate.Unit{}
	for other := range lostJob {
		if other != unit {
			s, _ := m.state(ctx, other) // without its dependents the unit is still started
			needs[other] = s.needs
		}
	}
	chain := []gate.Unit{unit}
	for i := 0; i < len(chain); i++ {
		for _, other := range slices.Sorted(maps.Keys(needs)) {
			if slices.Contains(needs[other], chain[i]) {
				delete(needs, other)
				chain = append(chain, other)
			}
		}
	}
	return chain[1:]
}

// bootedAt returns when systemd began this boot. A unit stays failed through a soft reboot.
func (m *Manager) bootedAt(ctx context.Context) time.Duration {
	microseconds, _ := managerProperty[uint64](ctx, m, "UserspaceTimestampMonotonic") // if unsure, long ago
	return time.Duration(microseconds) * time.Microsecond                             //nolint:gosec // an uptime
}

// missedItsStart reports whether a unit that has never run was asked to, and needs one that failed and was not stopped.
func (m *Manager) missedItsStart(ctx context.Context, s state) bool {
	target, _ := m.state(ctx, wantedTarget(s.name)) // if unsure, it was not
	return target.active.up() && slices.ContainsFunc(s.needs, func(unit gate.Unit) bool {
		other, _ := m.state(ctx, unit)
		return other.active == failed && !m.StoppedSinceStart(ctx, unit)
	})
}
