package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
)

// traceTimeout is how long a wait that is past its deadline stays for TraceStops. Each of its calls may queue behind a reload.
const traceTimeout = 2 * time.Second

// QueuedBehind returns the units whose queued starts will fail if unit's
// running start does, nearest first. A refusing wait calls it before it exits, so
// it also calls TraceStops: "systemctl start x || systemctl stop x" leaves no later time.
func (m *Manager) QueuedBehind(ctx context.Context, unit gate.Unit) ([]gate.Unit, error) {
	defer m.watch().close() // one connection for all the calls
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	var jobs []struct {
		ID                uint32
		Unit, Type, State string
		Path, UnitPath    dbus.ObjectPath
	}
	if err := m.call(ctx, managerPath, managerInterface+".ListJobs").Store(&jobs); err != nil {
		return nil, fmt.Errorf("cannot list systemd's jobs: %w", err)
	}
	queued := map[gate.Unit]bool{}
	for _, job := range jobs {
		if job.Type == "start" && job.State == "waiting" {
			queued[gate.Unit(job.Unit)] = true
		}
	}
	chain := []gate.Unit{unit}
	for i := 0; i < len(chain) && len(queued) > 0; i++ {
		s, err := m.state(ctx, chain[i])
		if err != nil {
			return nil, err
		}
		if !s.hasJob {
			continue
		}
		for _, dependent := range slices.Sorted(slices.Values(s.units("RequiredBy", "BoundBy", "RequisiteOf"))) {
			if queued[dependent] {
				delete(queued, dependent)
				chain = append(chain, dependent)
			}
		}
	}
	ctx, cancel = context.WithTimeout(ctx, traceTimeout)
	defer cancel()
	_ = m.TraceStops(ctx, unit, chain[1:]) // the daemon tries again, and says if it cannot
	return chain[1:], nil
}

// IsStarting reports whether pid is the control or main process of that
// invocation of unit, which only systemd can have made it.
func (m *Manager) IsStarting(ctx context.Context, unit gate.Unit, invocation string, pid int) (bool, error) {
	s, err := m.state(ctx, unit)
	controlPID := int(property[uint32](s.properties, "ControlPID"))
	return pid > 0 && !s.over(invocation) && (pid == controlPID || pid == s.mainPID), err
}

// AwaitStarted returns nil once that invocation is past ExecStartPre=, or at once with no systemd.
// If it never gets there, only AwaitEnded returns.
func (m *Manager) AwaitStarted(ctx context.Context, unit gate.Unit, invocation string) error {
	err := m.await(ctx, unit, func(s state) bool {
		// Under Type=forking the main process is known only later.
		return s.invocation == invocation && (s.mainRanSince(s.began) || s.active.up() || s.sub == "start" || s.sub == "start-post")
	})
	if errors.Is(err, ErrNoSystemd) {
		return nil
	}
	return err
}

// AwaitEnded returns nil once that invocation has failed, stopped or been replaced.
func (m *Manager) AwaitEnded(ctx context.Context, unit gate.Unit, invocation string) error {
	return m.await(ctx, unit, func(s state) bool { return s.over(invocation) })
}

func (m *Manager) await(ctx context.Context, unit gate.Unit, reached func(state) bool) error {
	w := m.watch(unit)
	defer w.close()
	for {
		switch s, err := m.watchedState(ctx, w, unit); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errUnreachable):
		case err != nil || reached(s):
			return err
		default:
			w.changed.Await(ctx, gate.Never)
		}
	}
}

// watchedState is state for a unit that w follows. Signals use a unit's real
// name, so for an alias it follows that one too.
func (m *Manager) watchedState(ctx context.Context, w *watch, unit gate.Unit) (state, error) {
	s, err := m.state(ctx, unit)
	if err != nil || s.name == unit {
		return s, err
	}
	w.add(s.name)
	return m.state(ctx, s.name)
}
