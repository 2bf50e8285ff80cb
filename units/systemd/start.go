package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
)

// ErrEnded means that a start failed or was stopped before its main process began.
var ErrEnded = errors.New("the unit's start ended before its main process began")

// QueuedBehind returns the units whose queued starts will fail if unit's
// running start does, nearest first.
func (m *Manager) QueuedBehind(ctx context.Context, unit gate.Unit) ([]gate.Unit, error) {
	defer m.use()()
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
		for _, dependent := range slices.Sorted(slices.Values(s.neededBy)) {
			if queued[dependent] {
				delete(queued, dependent)
				chain = append(chain, dependent)
			}
		}
	}
	return chain[1:], nil
}

// IsStarting reports whether pid is the control or main process of that
// invocation of unit, which only systemd can have made it.
func (m *Manager) IsStarting(ctx context.Context, unit gate.Unit, invocation string, pid int) (bool, error) {
	s, err := m.state(ctx, unit)
	if err != nil {
		return false, err
	}
	return pid > 0 && !s.ended(invocation) && (pid == s.controlPID || pid == s.mainPID), nil
}

// AwaitStarted returns nil once that invocation is past ExecStartPre=, and
// ErrEnded if it never gets there.
func (m *Manager) AwaitStarted(ctx context.Context, unit gate.Unit, invocation string) error {
	started := func(s state) bool {
		// Under Type=forking the main process is known only later.
		return s.invocation == invocation && (s.mainRanSince(s.began) || s.active.up() || s.sub == "start" || s.sub == "start-post")
	}
	s, err := m.await(ctx, unit, func(s state) bool { return started(s) || s.ended(invocation) })
	if err == nil && !started(s) {
		return ErrEnded
	}
	return err
}

// AwaitEnded returns nil once that invocation has failed, stopped or been replaced.
func (m *Manager) AwaitEnded(ctx context.Context, unit gate.Unit, invocation string) error {
	_, err := m.await(ctx, unit, func(s state) bool { return s.ended(invocation) })
	return err
}

func (m *Manager) await(ctx context.Context, unit gate.Unit, reached func(state) bool) (state, error) {
	w := m.watch(unit)
	defer w.close()
	for {
		s, err := m.watchedState(ctx, w, unit)
		switch {
		case errors.Is(err, errUnreachable):
			continue
		case ctx.Err() != nil:
			return s, ctx.Err()
		case err != nil || reached(s):
			return s, err
		}
		if err := w.next(ctx); err != nil {
			return s, err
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
