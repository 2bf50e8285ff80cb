package daemon

import (
	"context"
	"sync"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/history"
)

// maxOneOffNames bounds the metric series that users without root can add.
const maxOneOffNames = 128

// limitUser takes out of a user's event what could get a unit started or flood the metrics.
func (d *daemon) limitUser(ctx context.Context, peer api.Peer, event *gate.Event) {
	for _, name := range event.Gates {
		if _, err := d.host.Engine.Gate(name); err != nil && !d.names.admit(name) {
			recordAsAdhoc(event, name)
		}
	}
	if event.Wait == nil {
		event.Unit = ""
		return
	}
	event.Wait.Dependents = nil
	if !d.speaksFor(ctx, peer, event.Unit, event.Wait.Invocation) {
		event.Unit, event.Wait.Invocation, event.Wait.Hold = "", "", false
	} else if event.Type != gate.WaitPassed {
		ctx, cancel := context.WithTimeout(ctx, systemdTimeout)
		defer cancel()
		event.Wait.Dependents, _ = d.systemd.QueuedBehind(ctx, event.Unit) // without them the unit itself is still released
	}
}

// speaksFor reports whether peer may act as unit's start: root may, and so may
// the very process that systemd is running for that start.
func (d *daemon) speaksFor(ctx context.Context, peer api.Peer, unit gate.Unit, invocation string) bool {
	if history.Privileged(peer.UID) {
		return true
	}
	if unit == "" || invocation == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, systemdTimeout)
	defer cancel()
	is, err := d.systemd.IsStarting(ctx, unit, invocation, peer.PID)
	if err != nil && ctx.Err() != nil {
		d.log.warn("systemd did not say in time whether a wait is part of " + string(unit))
	}
	return is && err == nil
}

// oneOffNames are the names that users without root have given their one-offs.
type oneOffNames struct {
	mu    sync.Mutex
	names map[gate.Name]bool
}

func (n *oneOffNames) admit(name gate.Name) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.names == nil {
		n.names = map[gate.Name]bool{}
	}
	if len(n.names) < maxOneOffNames {
		n.names[name] = true
	}
	return n.names[name]
}
