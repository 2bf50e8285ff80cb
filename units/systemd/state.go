package systemd

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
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
	properties // all of them; the fields are those that several rules go by

	name       gate.Unit // never an alias
	load       string
	active     activeState
	sub        string
	result     string
	invocation string
	hasJob     bool
	oneshot    bool
	began      time.Duration // when it last left rest
	ended      time.Duration // when it last ceased to be up

	mainPID    int
	mainBegan  time.Duration
	mainEnded  time.Duration
	mainStatus int // its exit code, or the signal that ended it

	needs   []gate.Unit // its start fails with theirs
	pullsIn []gate.Unit // started with it
}

// mainRanSince reports whether a main process was alive at some time from t on.
func (s state) mainRanSince(t time.Duration) bool {
	return s.mainBegan != 0 && (s.mainEnded == 0 || s.mainEnded >= t)
}

// retrying reports whether Restart= will start it again.
func (s state) retrying() bool { return strings.Contains(s.sub, "auto-restart") }

// over reports whether nothing is left of an invocation.
func (s state) over(invocation string) bool {
	return s.invocation != invocation || s.active.atRest() || s.retrying()
}

func unitPath(unit gate.Unit) dbus.ObjectPath {
	return managerPath + "/unit/" + dbus.ObjectPath(sddbus.PathBusEscape(string(unit)))
}

// state reads all of a unit's properties in one call, so that they agree.
func (m *Manager) state(ctx context.Context, unit gate.Unit) (state, error) {
	var p properties
	if err := m.call(ctx, unitPath(unit), propsInterface+".GetAll", "").Store(&p); err != nil {
		return state{}, fmt.Errorf("cannot read the state of %s: %w", unit, err)
	}
	return stateOf(p), nil
}

func stateOf(p properties) state {
	return state{
		properties: p,
		name:       gate.Unit(property[string](p, "Id")),
		load:       property[string](p, "LoadState"),
		active:     activeState(property[string](p, "ActiveState")),
		sub:        property[string](p, "SubState"),
		result:     property[string](p, "Result"),
		invocation: hex.EncodeToString(property[[]byte](p, "InvocationID")),
		hasJob:     p.jobID() != 0,
		oneshot:    property[string](p, "Type") == "oneshot",
		began:      p.time("InactiveExitTimestampMonotonic"),
		ended:      p.time("ActiveExitTimestampMonotonic"),
		mainPID:    int(property[uint32](p, "MainPID")),
		mainBegan:  p.time("ExecMainStartTimestampMonotonic"),
		mainEnded:  p.time("ExecMainExitTimestampMonotonic"),
		mainStatus: int(property[int32](p, "ExecMainStatus")),
		needs:      p.units("Requires", "BindsTo", "Requisite"),
		pullsIn:    p.units("Requires", "BindsTo", "Wants", "Upholds"),
	}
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

func (p properties) units(names ...string) (units []gate.Unit) {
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

func (p properties) jobID() (id uint32) {
	if job := property[[]any](p, "Job"); len(job) > 0 {
		id, _ = job[0].(uint32)
	}
	return id
}
