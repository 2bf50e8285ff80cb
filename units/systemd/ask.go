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

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/unitfile"
)

// oldestVersion is the first systemd that lets a wait extend its start timeout.
const oldestVersion = 236

// CanHold fails for a systemd that would ignore a drop-in's wait, or kill it.
func (m *Manager) CanHold(ctx context.Context) error {
	text, _ := managerProperty[string](ctx, m, "Version") // such as "252.39-1~deb12u1", "v243" or "systemd 208"
	var version int
	_, _ = fmt.Sscanf(strings.TrimLeftFunc(text, func(r rune) bool { return !unicode.IsDigit(r) }), "%d", &version)
	if 0 < version && version < oldestVersion { // one that does not say is judged by what it loads
		return fmt.Errorf("this is systemd %d, and a hold needs %d or later", version, oldestVersion)
	}
	return nil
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
	return Start{
		Timeout: s.time("TimeoutStartUSec"), Age: sys.Uptime() - s.began, TimedOut: s.result == "timeout",
		KillSignal: syscall.Signal(property[int32](s.properties, "KillSignal")), DropIns: property[[]string](s.properties, "DropInPaths"),
	}, err
}

// StartCommands returns the real name of a service or template, and the ExecStartPre= lines that systemd has loaded for it.
func (m *Manager) StartCommands(ctx context.Context, unit gate.Unit) (name gate.Unit, commands [][]string, loaded bool, err error) {
	s, err := m.state(ctx, anInstance(unit))
	return s.name, s.commands("ExecStartPre"), s.load == "loaded", err
}

// anInstance gives a template an instance, since systemd answers for no template.
func anInstance(unit gate.Unit) gate.Unit {
	return gate.Unit(strings.Replace(string(unit), "@.service", "@readygate.service", 1))
}

// State returns how far a service has come.
func (m *Manager) State(ctx context.Context, unit gate.Unit) (gate.RunState, error) {
	s, err := m.state(ctx, anInstance(unit))
	run := gate.RunState{Phase: gate.Stopped, Stopping: s.active == deactivating || s.active.up() && s.hasJob}
	restarts := int(property[uint32](s.properties, "NRestarts"))
	// Starts that a wait refused count as restarts too, so only a run of the service itself makes it a failure.
	failing := s.mainBegan >= s.began && s.mainBegan > 0 || s.mainEnded > 0 && sys.Uptime()-s.mainEnded < gate.StayedUp
	switch {
	case err != nil:
		return run, err
	case s.active.up():
		run.Phase, run.Run, run.Started = gate.Running, s.invocation, time.Now().Add(max(s.mainBegan, s.began)-sys.Uptime())
		failing = sys.Uptime()-s.mainBegan < gate.StayedUp
	case s.load != "loaded":
		run.Phase, failing = gate.NotInstalled, false
	case s.active == failed || s.retrying():
		run.Phase, restarts = gate.Failed, max(restarts, 1)
	case s.active == activating || s.hasJob:
		run.Phase = gate.Starting
	default:
		failing = false
	}
	if failing && restarts > 0 {
		run.Failures, run.LastError = restarts, m.lastError(ctx, s)
	}
	return run, nil
}

// Loaded returns what a service's next start will run, if that may differ from what its files say, and otherwise nil.
func (m *Manager) Loaded(ctx context.Context, unit gate.Unit) (*gate.Launch, error) {
	s, err := m.state(ctx, unit)
	p, commands := s.properties, s.commands("ExecStart")
	if err != nil || !property[bool](p, "NeedDaemonReload") || len(commands) == 0 {
		return nil, err
	}
	launch := &gate.Launch{
		Args: commands[0], Env: property[[]string](p, "Environment"), Dir: strings.TrimLeft(property[string](p, "WorkingDirectory"), "!-"),
		User: strings.TrimSuffix(property[string](p, "User")+":"+property[string](p, "Group"), ":"),
	}
	for _, file := range property[[][]any](p, "EnvironmentFiles") { // the pattern, and whether it may be missing
		pattern, _ := file[0].(string)
		assignments, _ := unitfile.ReadEnvironment("", pattern) // systemd itself fails a start that lacks one
		for name, value := range assignments {
			launch.Env = slices.DeleteFunc(launch.Env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
			launch.Env = append(launch.Env, name+"="+value)
		}
	}
	slices.Sort(launch.Env)
	return launch, nil
}

// ShuttingDown reports whether a shutdown or a reboot has begun.
func (m *Manager) ShuttingDown(ctx context.Context) (bool, error) {
	s, err := m.state(ctx, "shutdown.target")
	return s.hasJob || s.active.up(), err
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
	if s.time("ConditionTimestampMonotonic") != 0 && !property[bool](s.properties, "ConditionResult") {
		details = append(details, "a Condition of it is not met")
	}
	if len(details) == 0 {
		return fmt.Errorf("%s is %s, want it active", unit, s.active)
	}
	return fmt.Errorf("%s is %s (%s), want it active", unit, s.active, strings.Join(details, ", "))
}
