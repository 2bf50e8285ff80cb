package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
	"readygate/gate/boot"
)

// oldestVersion is the first systemd that lets a wait extend its start timeout.
const oldestVersion = 236

// CanHold fails for a systemd that would ignore a drop-in's wait, or kill it.
func (m *Manager) CanHold(ctx context.Context) error {
	if version, _ := m.version(ctx); 0 < version && version < oldestVersion { // one that does not say is judged by what it loads
		return fmt.Errorf("this is systemd %d, and a hold needs %d or later", version, oldestVersion)
	}
	return nil
}

// version returns systemd's major version, or 0 if it does not begin with one.
func (m *Manager) version(ctx context.Context) (major int, err error) {
	var version dbus.Variant
	if err := m.call(ctx, managerPath, propsInterface+".Get", managerInterface, "Version").Store(&version); err != nil {
		return 0, err
	}
	text, _ := version.Value().(string) // such as "252.39-1~deb12u1", "v243" or "systemd 208"
	_, _ = fmt.Sscanf(strings.TrimLeftFunc(text, func(r rune) bool { return !unicode.IsDigit(r) }), "%d", &major)
	return major, nil
}

// A Start is what a wait needs to know of the service that runs it.
type Start struct {
	Timeout    time.Duration // TimeoutStartSec=, or gate.Never
	Age        time.Duration // with its earlier Exec lines
	KillSignal syscall.Signal
	DropIns    []string
	TimedOut   bool // systemd is ending it for that timeout
}

// Start describes a service's running start.
func (m *Manager) Start(ctx context.Context, unit gate.Unit) (Start, error) {
	s, err := m.state(ctx, unit)
	return Start{Timeout: s.startTimeout, Age: boot.Uptime() - s.began, KillSignal: s.killSignal, DropIns: s.dropIns, TimedOut: s.result == "timeout"}, err
}

// StartCommands returns the real name of a service or template, and the ExecStartPre= lines that systemd has loaded for it.
func (m *Manager) StartCommands(ctx context.Context, unit gate.Unit) (name gate.Unit, commands [][]string, loaded bool, err error) {
	s, err := m.state(ctx, anInstance(unit))
	return s.name, s.startPre, s.load == "loaded", err
}

// anInstance gives a template an instance, since systemd answers for no template.
func anInstance(unit gate.Unit) gate.Unit {
	return gate.Unit(strings.Replace(string(unit), "@.service", "@readygate.service", 1))
}

// State returns how far a service has come.
func (m *Manager) State(ctx context.Context, unit gate.Unit) (gate.RunState, error) {
	s, err := m.state(ctx, anInstance(unit))
	run := gate.RunState{Phase: gate.Stopped, Stopping: s.active == deactivating || s.active.up() && s.hasJob}
	// Starts that a wait refused count as restarts too, so only a run of the service itself makes it a failure.
	ran := s.mainBegan >= s.began && s.mainBegan > 0 || s.mainEnded > 0 && boot.Uptime()-s.mainEnded < gate.StayedUp
	switch {
	case err != nil:
		return run, err
	case s.active.up():
		if run.Phase, run.Run = gate.Running, s.invocation; boot.Uptime()-s.mainBegan < gate.StayedUp {
			run.Failures = s.restarts
		}
		return run, nil
	case s.load != "loaded":
		run.Phase = gate.NotInstalled
		return run, nil
	case s.active == failed || strings.Contains(s.sub, "auto-restart"):
		run.Phase, run.Failures = gate.Failed, max(s.restarts, 1)
	case s.active == activating || s.hasJob:
		run.Phase, run.Failures = gate.Starting, s.restarts
	}
	if !ran {
		run.Failures = 0
	}
	return run, nil
}

// ShuttingDown reports whether a shutdown or a reboot has begun.
func (m *Manager) ShuttingDown(ctx context.Context) (bool, error) {
	s, err := m.state(ctx, "shutdown.target")
	return s.hasJob || s.active.up(), err
}

// Waiting returns the services that are in an ExecStartPre= line now, and have one for which isWait holds.
func (m *Manager) Waiting(ctx context.Context, isWait func(argv []string) bool) (map[gate.Unit]Start, error) {
	defer m.use()()
	starting, err := m.list(ctx, []string{"start-pre"}, []string{"*.service"})
	waiting := map[gate.Unit]Start{}
	for _, unit := range starting {
		if s, err := m.state(ctx, unit); err == nil && slices.ContainsFunc(s.startPre, isWait) {
			waiting[unit] = Start{Timeout: s.startTimeout}
		}
	}
	return waiting, err
}

// list returns the loaded units that are in one of states and match one of patterns.
func (m *Manager) list(ctx context.Context, states, patterns []string) (units []gate.Unit, err error) {
	var rows [][]any
	err = m.call(ctx, managerPath, managerInterface+".ListUnitsByPatterns", states, patterns).Store(&rows)
	for _, row := range rows {
		name, _ := row[0].(string)
		units = append(units, gate.Unit(name))
	}
	return units, err
}

// Active returns nil if the unit is active, and otherwise what it is instead.
func (m *Manager) Active(ctx context.Context, unit gate.Unit) error {
	s, err := m.state(ctx, unit)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("cannot tell whether %s is active: systemd did not answer in time", unit)
	case err != nil:
		return fmt.Errorf("cannot tell whether %s is active: %w", unit, errors.Unwrap(err))
	case s.active.up():
		return nil
	case s.load == "not-found":
		return fmt.Errorf("%s is not found: systemd has no such unit", unit)
	case s.load == "masked":
		return fmt.Errorf("%s is masked, want it active", unit)
	case s.load != "loaded":
		return fmt.Errorf("%s could not be loaded (%s), want it active", unit, s.load)
	}
	var details []string
	if s.sub != string(s.active) {
		details = append(details, s.sub)
	}
	if s.result != "" && (s.active == failed || s.sub == "auto-restart") {
		details = append(details, "result: "+s.result)
	}
	if s.skipped {
		details = append(details, "a Condition of it is not met")
	}
	if len(details) == 0 {
		return fmt.Errorf("%s is %s, want it active", unit, s.active)
	}
	return fmt.Errorf("%s is %s (%s), want it active", unit, s.active, strings.Join(details, ", "))
}
