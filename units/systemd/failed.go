package systemd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
	"readygate/units/unitfile"
)

// gatherPause lets systemd fail the jobs of a failed unit's dependents too.
const gatherPause = 50 * time.Millisecond

// A FailedStart is a start that ended before the service's own command began.
type FailedStart struct {
	Unit       gate.Unit
	Invocation string        // empty if something that it needs failed first
	Began      time.Duration // that invocation, on the monotonic clock
	Reason     string
	Inferred   bool        // from what is left of it, so it may be long past
	Dependents []gate.Unit // their starts failed with it
	// Stopped reports whether someone has stopped the unit since. Only FailedStarts sets it, for the length of its call.
	Stopped func() bool
}

// FailedStarts calls found for each such start of the services or templates,
// first for those that have failed already, until ctx ends or systemd fails.
func (m *Manager) FailedStarts(ctx context.Context, held []gate.Unit, found func(FailedStart)) error {
	w := m.watch()
	defer w.close()
	w.collectFailures()
	names, units, err := m.loadedAs(ctx, held)
	w.catchUp()
	lostJob := map[gate.Unit]bool{}
	for sweep := true; err == nil; sweep = false {
		for _, unit := range units {
			if !names[unit] && !names[unitfile.Template(unit)] {
				continue
			}
			if start, failed := m.failedStart(ctx, unit, lostJob, sweep); failed {
				start.Stopped = func() bool { return w.sawStop(unit) }
				found(start)
			}
		}
		if err = w.next(ctx); err == nil {
			gate.Sleep(ctx, gatherPause)
			var missed bool
			if units, lostJob, missed = w.takeFailures(); missed {
				var loaded []gate.Unit
				names, loaded, err = m.loadedAs(ctx, held)
				units = append(units, slices.DeleteFunc(loaded, func(u gate.Unit) bool { return slices.Contains(units, u) })...)
			}
		}
	}
	return err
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
	units, err = m.list(ctx, []string{}, patterns)
	return names, units, err
}

// FailedStart reports whether a service is failed from such a start.
func (m *Manager) FailedStart(ctx context.Context, unit gate.Unit) (start FailedStart, failed bool, err error) {
	s, err := m.state(ctx, unit)
	return s.failedStart(), err == nil && s.failedEarly(), err
}

// failedEarly leaves out a start that a signal ended: that was an operator's doing.
func (s state) failedEarly() bool {
	down := s.active == failed && !s.hasJob || strings.Contains(s.sub, "auto-restart")
	return down && s.invocation != "" && s.mainBegan < s.began && s.result != "signal" && s.result != "core-dump"
}

func (s state) failedStart() FailedStart {
	return FailedStart{Unit: s.name, Invocation: s.invocation, Began: s.began, Reason: fmt.Sprintf("systemd's result is %q; see: journalctl -u %s", s.result, s.name)}
}

// failedStart looks at one unit. lostJob holds those whose jobs have just failed
// with a dependency. A sweep has seen no jobs, and goes by what is left.
func (m *Manager) failedStart(ctx context.Context, unit gate.Unit, lostJob map[gate.Unit]bool, sweep bool) (FailedStart, bool) {
	s, err := m.state(ctx, unit)
	start := s.failedStart()
	switch {
	case err != nil:
		return start, false
	case s.active.atRest() && !s.hasJob && (lostJob[unit] || sweep && s.began == 0 && m.missedItsStart(ctx, s)):
		start.Inferred = !lostJob[unit]
		start.Invocation, start.Reason = "", "a unit that it requires failed to start; see: journalctl -u "+string(unit)
	case !s.failedEarly() || s.began < m.bootedAt(ctx):
		return start, false
	}
	start.Dependents = m.failedWith(ctx, unit, lostJob)
	return start, true
}

// failedWith returns those of the units that lost their jobs that need unit, nearest
// first. It asks them, since systemd has by now unloaded those that nothing else names.
func (m *Manager) failedWith(ctx context.Context, unit gate.Unit, lostJob map[gate.Unit]bool) []gate.Unit {
	needs := map[gate.Unit][]gate.Unit{}
	for other, lost := range lostJob {
		if lost && other != unit {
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
	var microseconds uint64
	_ = m.call(ctx, managerPath, propsInterface+".Get", managerInterface, "UserspaceTimestampMonotonic").Store(&microseconds) // if unsure, long ago
	return time.Duration(microseconds) * time.Microsecond                                                                     //nolint:gosec // an uptime
}

// missedItsStart reports whether a unit that has never run was wanted by one that has, and needs one that failed.
func (m *Manager) missedItsStart(ctx context.Context, s state) bool {
	some := func(units []gate.Unit, is func(state) bool) bool {
		return slices.ContainsFunc(units, func(unit gate.Unit) bool {
			other, err := m.state(ctx, unit)
			return err == nil && is(other)
		})
	}
	return some(s.needs, func(o state) bool { return o.active == failed }) &&
		some(s.wantedBy, func(o state) bool { return o.active.up() || o.hasJob })
}

// failures is what a watch has heard of all units' jobs.
type failures struct {
	units   []gate.Unit // in the order that they failed
	lostJob map[gate.Unit]bool
	missed  bool // there may have been more
}

func (w *watch) collectFailures() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = &failures{lostJob: map[gate.Unit]bool{}}
}

func (w *watch) takeFailures() (units []gate.Unit, lostJob map[gate.Unit]bool, missed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.failures
	w.failures = &failures{lostJob: map[gate.Unit]bool{}}
	traces := w.units
	w.units = map[dbus.ObjectPath]*jobTrace{}
	for _, unit := range f.units {
		w.units[unitPath(unit)] = traces[unitPath(unit)]
	}
	return f.units, f.lostJob, f.missed
}

func (d dispatcher) jobFailed(unit gate.Unit, withDependency bool) {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	for w := range d.m.watches {
		w.mu.Lock()
		if f := w.failures; f != nil {
			if _, known := f.lostJob[unit]; !known {
				f.units = append(f.units, unit)
			}
			f.lostJob[unit], w.units[unitPath(unit)] = withDependency, &jobTrace{}
			w.wake()
		}
		w.mu.Unlock()
	}
}
