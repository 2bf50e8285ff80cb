package probes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"

	"readygate/gate"
	"readygate/gate/option"
)

// Unit passes when a systemd unit is active.
type Unit struct {
	Name option.Unit `key:"name" doc:"The unit. A name with no type is a service."`

	mu     sync.Mutex // guards bus, since Close may come during a run
	bus    *systemd.Conn
	hangUp context.CancelFunc
}

// Validate implements option.Spec.
func (u *Unit) Validate() error {
	if u.Name == "" {
		return option.Errorf("name", "a unit check needs a name")
	}
	return nil
}

// Hints implements gate.Hinter.
func (u *Unit) Hints() gate.Hints { return gate.Hints{Units: []gate.Unit{gate.Unit(u.Name)}} }

// Pace implements gate.Pacer. The hint tells of a start and a stop, but not of
// the step from activating to active.
func (*Unit) Pace() gate.Pace { return gate.Pace{Retry: 100 * time.Millisecond} }

// Close implements io.Closer.
func (u *Unit) Close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.hangUp != nil {
		u.hangUp()
	}
	u.bus, u.hangUp = nil, nil
	return nil
}

// Check implements gate.Probe.
func (u *Unit) Check(ctx context.Context) error {
	gate.Doing(ctx, "asking systemd about "+string(u.Name))
	state, err := u.ask(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("cannot tell whether %s is active: systemd did not answer in time", u.Name)
	case err != nil:
		return fmt.Errorf("cannot tell whether %s is active: %s", u.Name, gate.OneLine(err.Error()))
	}
	return state.judge(u.Name)
}

// ask tries again on a new connection when systemd is silent, since it can
// leave a first message unread, and once after any other failure, since a kept
// connection dies with a daemon-reexec or a restart of D-Bus.
func (u *Unit) ask(ctx context.Context) (unitState, error) {
	const firstPatience = 250 * time.Millisecond
	for patience := firstPatience; ; patience *= 2 {
		try, cancel := context.WithTimeout(ctx, patience)
		state, err := u.state(try)
		silent := try.Err() != nil
		cancel()
		if err == nil || ctx.Err() != nil || !silent && patience > firstPatience {
			return state, err
		}
	}
}

// connect returns the connection, which outlives ctx once it is made.
func (u *Unit) connect(ctx context.Context) (*systemd.Conn, error) {
	u.mu.Lock()
	bus := u.bus
	u.mu.Unlock()
	if bus != nil {
		return bus, nil
	}
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil, errors.New("systemd is not running here")
	}
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	// Root's private socket works before D-Bus is up, and while it is down.
	var err error
	if os.Geteuid() == 0 {
		bus, err = systemd.NewSystemdConnectionContext(life)
	}
	if bus == nil {
		bus, err = systemd.NewSystemConnectionContext(life)
	}
	if err != nil {
		hangUp()
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.bus, u.hangUp = bus, hangUp
	return bus, nil
}

type unitState struct{ active, load, sub, result, skipped string }

func (s unitState) isActive() bool {
	return s.active == "active" || s.active == "reloading" || s.active == "refreshing"
}

func (u *Unit) state(ctx context.Context) (unitState, error) {
	bus, err := u.connect(ctx)
	if err != nil {
		return unitState{}, err
	}
	name := string(u.Name)
	properties, err := bus.GetUnitPropertiesContext(ctx, name)
	if err != nil {
		return unitState{}, errors.Join(err, u.Close())
	}
	var state unitState
	state.active, _ = properties["ActiveState"].(string)
	state.load, _ = properties["LoadState"].(string)
	state.sub, _ = properties["SubState"].(string)
	if tested, _ := properties["ConditionTimestamp"].(uint64); tested != 0 && properties["ConditionResult"] == false {
		state.skipped = "a Condition of it is not met"
	}
	if state.active == "failed" || state.sub == "auto-restart" {
		kind := name[strings.LastIndexByte(name, '.')+1:]
		// Not every type of unit has a result.
		if result, err := bus.GetUnitTypePropertyContext(ctx, name, strings.ToUpper(kind[:1])+kind[1:], "Result"); err == nil {
			state.result, _ = result.Value.Value().(string)
		}
	}
	return state, nil
}

func (s unitState) judge(name option.Unit) error {
	switch {
	case s.isActive():
		return nil
	case s.load == "not-found":
		return fmt.Errorf("%s is not found: systemd has no such unit", name)
	case s.load == "masked":
		return fmt.Errorf("%s is masked, want it active", name)
	case s.load != "loaded":
		return fmt.Errorf("%s could not be loaded (%s), want it active", name, s.load)
	}
	var details []string
	if s.sub != s.active {
		details = append(details, s.sub)
	}
	if s.result != "" {
		details = append(details, "result: "+s.result)
	}
	if s.skipped != "" {
		details = append(details, s.skipped)
	}
	if len(details) == 0 {
		return fmt.Errorf("%s is %s, want it active", name, s.active)
	}
	return fmt.Errorf("%s is %s (%s), want it active", name, s.active, strings.Join(details, ", "))
}
