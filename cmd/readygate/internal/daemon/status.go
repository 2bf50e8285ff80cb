package daemon

import (
	"context"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/disk"
	"readygate/gate/history"
	"readygate/gate/metrics"
)

// Status implements api.Service.
func (d *daemon) Status(ctx context.Context, req api.StatusRequest) (api.Status, error) {
	status, err := d.host.Status(ctx, req)
	status.Waiting, status.Turns, status.Unmet = d.waits.list(), d.turns.Held(), d.Unmet()
	return status, err
}

// Unmet implements api.Service.
func (d *daemon) Unmet() []gate.Event {
	_ = d.syncRecord(disk.Glance) // the ledger has all that went through the daemon in any case
	return append([]gate.Event{}, d.recorder.Ledger().Unmet...)
}

func (d *daemon) snapshot() metrics.Snapshot {
	_ = d.syncRecord(disk.Glance)         // as in Unmet
	gates, _ := d.host.Engine.Status(nil) // no name, so no unknown one
	s := metrics.Snapshot{
		Gates: gates, Ledger: d.recorder.Ledger(), Expiries: d.host.Engine.Expiries(), ConfigOK: d.host.ConfigOK(),
		Holds: d.host.Runtimes.Holds(d.ctx, gates), Bypasses: d.host.Bypasses(), Cluster: d.cluster.seen.Load(),
		Waiters: map[gate.Name]int{}, Waiting: map[history.Hold]bool{},
	}
	for _, w := range d.waits.list() {
		for _, name := range w.Gates {
			s.Waiters[name]++
			if w.Unit != "" {
				s.Waiting[history.Hold{Unit: w.Unit, Gate: name}] = true
			}
		}
	}
	return s
}
