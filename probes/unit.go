package probes

import (
	"context"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/systemd"
)

// Unit passes when a systemd unit is active.
type Unit struct {
	Name option.Unit `key:"name" doc:"The unit. A name with no type is a service."`
}

// Validate implements option.Spec.
func (u *Unit) Validate() error {
	if u.Name == "" {
		return option.Errorf("name", "a unit check needs a name")
	}
	return nil
}

func (u *Unit) scope() Scope { return Scope{Unit: gate.Unit(u.Name)} }

// Hints implements gate.Hinter.
func (u *Unit) Hints() gate.Hints { return gate.Hints{Units: []gate.Unit{gate.Unit(u.Name)}} }

// Pace implements gate.Pacer. The hint tells of a start and a stop, but not of
// the step from activating to active.
func (*Unit) Pace() gate.Pace { return gate.Pace{Retry: 100 * time.Millisecond} }

// Check implements gate.Probe.
func (u *Unit) Check(ctx context.Context) error {
	gate.Doing(ctx, "asking systemd about "+string(u.Name))
	return systemd.NewManager().Active(ctx, gate.Unit(u.Name))
}
