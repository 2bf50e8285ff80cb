package systemd

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"syscall"
	"time"

	sddbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"readygate/gate"
)

type activeState string

const (
	active       activeState = "active"
	reloading    activeState = "reloading"
	refreshing   activeState = "refreshing"
	activating   activeState = "activating"
	deactivating activeState = "deactivating"
	inactive     activeState = "inactive"
	failed       activeState = "failed"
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
	killSignal   syscall.Signal
	restarts     int
	dropIns      []string
	startPre     [][]string // the command lines

	controlPID, mainPID int
	mainBegan           time.Duration
	mainEnded           time.Duration
	mainStatus          int // its exit code, or the signal that ended it

	needs     []gate.Unit // its start fails with theirs
	wantedBy  []gate.Unit // their starts start it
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
		killSignal:   syscall.Signal(property[int32](p, "KillSignal")),
		restarts:     int(property[uint32](p, "NRestarts")),
		dropIns:      property[[]string](p, "DropInPaths"),
		startPre:     p.commands("ExecStartPre"),
		needs:        p.units("Requires", "BindsTo", "Requisite"),
		wantedBy:     p.units("WantedBy", "RequiredBy"),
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

func (p properties) commands(name string) (commands [][]string) {
	for _, command := range property[[][]any](p, name) { // the path, the arguments, and how it last ran
		if len(command) > 1 {
			argv, _ := command[1].([]string)
			commands = append(commands, argv)
		}
	}
	return commands
}

func jobID(p properties) uint32 {
	var id uint32
	if job := property[[]any](p, "Job"); len(job) > 0 {
		id, _ = job[0].(uint32)
	}
	return id
}
