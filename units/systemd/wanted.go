package systemd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

// The stop of a unit that is not running changes nothing in that unit. But it
// also stops the unit's "wanted" target, which is PartOf= it. So a stop shows
// afterwards, whether or not the daemon was there.
func wantedTarget(unit gate.Unit) gate.Unit { return "readygate-wanted@" + unit + ".target" }

// marksDir has a file for each unit whose target was started for a refusal:
// a target that was stopped looks like one that was never started.
const marksDir = "/run/readygate-wanted"

// A mark says when a unit was last refused, and whether it was enabled then.
type mark struct {
	at      time.Duration // 0 if there is none
	enabled bool
}

func readMark(unit gate.Unit) (m mark) {
	text, _ := os.ReadFile(filepath.Join(marksDir, string(unit))) // no file, no mark
	_, _ = fmt.Sscan(string(text), &m.at, &m.enabled)
	return m
}

func unmark(unit gate.Unit) { _ = os.Remove(filepath.Join(marksDir, string(unit))) } // there may be none

// want marks a unit, and starts its target if start is set.
func (m *Manager) want(ctx context.Context, unit gate.Unit, start bool) error {
	s, err := m.state(ctx, unit)
	if err == nil && start {
		err = m.startUnit(ctx, wantedTarget(unit))
	}
	if err != nil {
		return err
	}
	enabled := strings.HasPrefix(property[string](s.properties, "UnitFileState"), "enabled")
	return sys.WriteFile(filepath.Join(marksDir, string(unit)), fmt.Appendln(nil, int64(sys.Uptime()), enabled), 0o644)
}

// TraceStops makes any later stop of a refused unit, or of its dependents, leave a trace.
func (m *Manager) TraceStops(ctx context.Context, unit gate.Unit, dependents []gate.Unit) error {
	defer m.watch().close() // one connection for all the calls
	s, err := m.state(ctx, unit)
	if err != nil {
		return err
	}
	target, err := m.state(ctx, wantedTarget(unit))
	if err != nil {
		return err
	}
	// A drop-in has started the target with the unit. To do so again would hide a stop made since.
	err = m.want(ctx, unit, !target.active.up() && target.ended <= s.began)
	for _, dependent := range dependents {
		if failure := m.want(ctx, dependent, true); err == nil {
			err = failure
		}
	}
	return err
}

// wasStopped reports whether someone has stopped a unit since TraceStops.
func (m *Manager) wasStopped(ctx context.Context, unit gate.Unit) (bool, error) {
	if readMark(unit).at == 0 {
		return false, nil
	}
	return m.targetIsDown(ctx, unit)
}

// StoppedSinceStart reports whether someone has stopped a held unit since its last start. If unsure, no one has.
func (m *Manager) StoppedSinceStart(ctx context.Context, unit gate.Unit) bool {
	s, _ := m.state(ctx, unit)
	down, _ := m.targetIsDown(ctx, unit)
	return down && slices.Contains(s.pullsIn, wantedTarget(unit))
}

func (m *Manager) targetIsDown(ctx context.Context, unit gate.Unit) (bool, error) {
	target, err := m.state(ctx, wantedTarget(unit))
	return target.load == "loaded" && target.active.atRest() && !target.hasJob, err
}
