package systemd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	sddbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"readygate/gate"
)

type activeState string

const (
	active     activeState = "active"
	reloading  activeState = "reloading"
	refreshing activeState = "refreshing"
	activating activeState = "activating"
	inactive   activeState = "inactive"
	failed     activeState = "failed"
)

func (s activeState) atRest() bool { return s == inactive || s == failed }
func (s activeState) up() bool     { return s == active || s == reloading || s == refreshing }

// A state is a unit at one instant. Times are on the monotonic clock, 0 for never.
type state struct {
	name       gate.Unit // never an alias
	load       string
	active     activeState
	sub        string
	result     string
	invocation string
	hasJob     bool
	oneshot    bool
	skipped    bool          // by a Condition
	began      time.Duration // when it last left rest

	startTimeout time.Duration // or gate.Never

	controlPID, mainPID int
	mainBegan           time.Duration
	mainEnded           time.Duration
	mainStatus          int // its exit code, or the signal that ended it

	pullsIn   []gate.Unit // started with it
	neededBy  []gate.Unit // their starts fail with its start
	conflicts []gate.Unit // stopped by its start
}

// mainRanSince reports whether a main process was alive at some time from t on.
func (s state) mainRanSince(t time.Duration) bool {
	return s.mainBegan != 0 && (s.mainEnded == 0 || s.mainEnded >= t)
}

// ended reports whether nothing is left of an invocation.
func (s state) ended(invocation string) bool {
	return s.invocation != invocation || s.active.atRest() || strings.Contains(s.sub, "auto-restart")
}

func unitPath(unit gate.Unit) dbus.ObjectPath {
	return managerPath + "/unit/" + dbus.ObjectPath(sddbus.PathBusEscape(string(unit)))
}

func (m *Manager) state(ctx context.Context, unit gate.Unit) (state, error) {
	// One call for all interfaces, so that the parts agree.
	var p properties
	if err := m.call(ctx, unitPath(unit), propsInterface+".GetAll", "").Store(&p); err != nil {
		return state{}, fmt.Errorf("cannot read the state of %s: %w", unit, err)
	}
	return state{
		name:         gate.Unit(property[string](p, "Id")),
		load:         property[string](p, "LoadState"),
		active:       activeState(property[string](p, "ActiveState")),
		sub:          property[string](p, "SubState"),
		result:       property[string](p, "Result"),
		invocation:   hex.EncodeToString(property[[]byte](p, "InvocationID")),
		hasJob:       jobID(p) != 0,
		oneshot:      property[string](p, "Type") == "oneshot",
		skipped:      p.time("ConditionTimestampMonotonic") != 0 && !property[bool](p, "ConditionResult"),
		startTimeout: p.time("TimeoutStartUSec"),
		began:        p.time("InactiveExitTimestampMonotonic"),
		controlPID:   int(property[uint32](p, "ControlPID")),
		mainPID:      int(property[uint32](p, "MainPID")),
		mainBegan:    p.time("ExecMainStartTimestampMonotonic"),
		mainEnded:    p.time("ExecMainExitTimestampMonotonic"),
		mainStatus:   int(property[int32](p, "ExecMainStatus")),
		pullsIn:      p.units("Requires", "BindsTo", "Wants", "Upholds"),
		neededBy:     p.units("RequiredBy", "BoundBy", "RequisiteOf"),
		conflicts:    p.units("Conflicts", "ConflictedBy"),
	}, nil
}

type properties map[string]dbus.Variant

// property returns the zero value for one that this unit, or this systemd, does not have.
func property[T any](p properties, name string) T {
	value, _ := p[name].Value().(T)
	return value
}

func (p properties) time(name string) time.Duration {
	if microseconds := property[uint64](p, name); microseconds < uint64(gate.Never/time.Microsecond) {
		return time.Duration(microseconds) * time.Microsecond
	}
	return gate.Never
}

func (p properties) units(names ...string) []gate.Unit {
	var units []gate.Unit
	for _, name := range names {
		for _, unit := range property[[]string](p, name) {
			units = append(units, gate.Unit(unit))
		}
	}
	return units
}

func jobID(p properties) uint32 {
	var id uint32
	if job := property[[]any](p, "Job"); len(job) > 0 {
		id, _ = job[0].(uint32)
	}
	return id
}

// StartTimeout returns a service's TimeoutStartSec=, or gate.Never.
func (m *Manager) StartTimeout(ctx context.Context, unit gate.Unit) (time.Duration, error) {
	s, err := m.state(ctx, unit)
	return s.startTimeout, err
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
