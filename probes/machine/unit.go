package machine

import (
	"context"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/systemd"
)

// Unit passes when a systemd unit is active.
type Unit struct {
	Name option.Unit `key:"name" required:"containerd.service" doc:"The unit. A name with no type is a service."`
}

// Describe implements gate.Describer. The hint tells of a start and a stop, but not of the step from activating to active.
func (u *Unit) Describe() gate.Traits {
	unit := gate.Unit(u.Name)
	return gate.Traits{Scope: gate.Scope{Unit: unit}, Hints: gate.Hints{Units: []gate.Unit{unit}}, Pace: gate.Pace{Retry: 100 * time.Millisecond}}
}

// Check implements gate.Probe.
func (u *Unit) Check(ctx context.Context) error {
	gate.Doing(ctx, "asking systemd about "+string(u.Name))
	return systemd.NewManager().Active(ctx, gate.Unit(u.Name))
}
