package units

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/turn"
	"readygate/units/install"
	"readygate/units/pod"
	"readygate/units/systemd"
)

// askTimeout bounds all that one status or one cause asks of a Runtime.
const askTimeout = time.Second

// A Runtime runs what is held: systemd the units, and containerd the pods.
type Runtime interface {
	turn.Runtime
	State(ctx context.Context, unit gate.Unit) (gate.RunState, error)
	// InForce returns nil if the unit's next start will come to its gates, and otherwise why not.
	InForce(ctx context.Context, unit gate.Unit) error
}

// Runtimes are those of one node.
type Runtimes struct {
	Services Runtime
	Pods     *pod.Runtime
}

// Of returns the one that runs unit.
func (r Runtimes) Of(unit gate.Unit) Runtime {
	if unit.IsPod() && r.Pods != nil {
		return r.Pods
	}
	return r.Services
}

// Services is the Runtime of systemd's units, for holds that come to the gates of Config.
type Services struct {
	*systemd.Manager
	Config        string
	DefaultConfig string // that of a drop-in that names none
}

// InForce implements Runtime. It trusts what systemd has loaded, not the files.
func (s Services) InForce(ctx context.Context, unit gate.Unit) error {
	unit, commands, loaded, err := s.StartCommands(ctx, unit)
	switch {
	case errors.Is(err, systemd.ErrNoSystemd):
		return err
	case err != nil:
		return fmt.Errorf("systemd does not say: %w", err)
	}
	for _, argv := range commands {
		if config, isHold := install.ConfigOf(argv); isHold && cmp.Or(config, s.DefaultConfig) == s.Config {
			return nil
		} else if isHold {
			return fmt.Errorf("its drop-in is for the config %s; run: readygate units sync", cmp.Or(config, s.DefaultConfig))
		}
	}
	switch {
	case !install.Exists(unit):
		return errors.New("it has no drop-in; run: readygate units sync")
	case !loaded: // masked or not installed yet, so it cannot start unheld either
		return nil
	}
	return errors.New("systemd has not loaded the wait in its drop-in; run: readygate units sync")
}

// Holds tells of each hold of gates whether it is in force.
func (r Runtimes) Holds(ctx context.Context, gates []gate.Status) (holds []socket.Hold) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	known := map[gate.Unit]socket.Hold{}
	for _, g := range gates {
		for _, unit := range g.Holds {
			hold, asked := known[unit]
			if !asked {
				state, _ := r.Of(unit).State(ctx, unit) // what is not known has not failed
				hold = socket.Hold{Unit: unit, Failures: state.Failures}
				if err := r.Of(unit).InForce(ctx, unit); err != nil {
					hold.Fault = gate.OneLine(err.Error())
				}
				known[unit] = hold
			}
			hold.Gate, hold.Enforced = g.Name, hold.Fault == "" && !g.Observe
			holds = append(holds, hold)
		}
	}
	return holds
}

// Provider says what a closed gate's provider is doing, or "" if that cannot be
// told. heldBy returns the gates that would hold a start of it now.
func (r Runtimes) Provider(ctx context.Context, unit gate.Unit, heldBy func() []gate.Name) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	state, err := r.Of(unit).State(ctx, unit)
	if err != nil {
		return ""
	}
	if state.Phase == gate.Starting || state.Phase == gate.Failed {
		if closed := heldBy(); len(closed) > 0 {
			return fmt.Sprintf("%s is itself held by %s", unit, gate.DescribeGates(closed))
		}
	}
	var why string
	if state.LastError != "" {
		why = ", last with: " + gate.Secret(state.LastError)
	}
	switch {
	case state.Phase == gate.NotInstalled && unit.IsPod():
		return fmt.Sprintf("%s has no manifest", unit)
	case state.Failures == 1:
		return fmt.Sprintf("%s was released, and has failed once%s", unit, why)
	case state.Failures > 1:
		return fmt.Sprintf("%s was released, and has failed %d times%s", unit, state.Failures, why)
	}
	return string(unit) + map[gate.RunPhase]string{
		gate.NotInstalled: " is not installed, or is masked", gate.Stopped: " has not been asked to start",
		gate.Starting: " is starting", gate.Running: " is running", gate.Failed: " has failed",
	}[state.Phase]
}
