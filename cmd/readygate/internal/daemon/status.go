package daemon

import (
	"context"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/bypass"
	"readygate/gate/metrics"
)

// refreshPatience is how long status waits for fresh results. A slower check shows its last one.
const refreshPatience = time.Second

// Status implements api.Service.
func (d *daemon) Status(ctx context.Context, req api.StatusRequest) (api.Status, error) {
	if err := d.requireConfig(req.Config); err != nil {
		return api.Status{}, err
	}
	d.ReloadBypasses()
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	if err := d.engine.Refresh(ctx, req.Gates); err != nil {
		return api.Status{}, err
	}
	gates, err := d.engine.Status(req.Gates)
	active, _ := bypass.In(d.opts.Paths.RuntimeDir).List()
	status := api.Status{
		Gates: gates, Waiting: d.waits.list(), Turns: d.turns.list(),
		Bypasses: api.DescribeBypasses(active), Unmet: d.Unmet(),
	}
	if cfg, refused := d.currentConfig(); refused != nil {
		status.ConfigError = flatten(refused)
	} else {
		status.ConfigChanged = d.editedSince(cfg)
	}
	return status, err
}

// Unmet implements api.Service.
func (d *daemon) Unmet() []gate.Event {
	_ = d.syncRecord(diskGlance) // the ledger has all that went through the daemon in any case
	return append([]gate.Event{}, d.recorder.Ledger().Unmet...)
}

func (d *daemon) snapshot() metrics.Snapshot {
	_ = d.syncRecord(diskGlance)     // as in Unmet
	gates, _ := d.engine.Status(nil) // no name, so no unknown one
	_, refused := d.currentConfig()
	s := metrics.Snapshot{
		Gates: gates, Ledger: d.recorder.Ledger(), Expiries: d.engine.Expiries(), ConfigOK: refused == nil,
		Waiters: map[gate.Name]int{}, Waiting: map[metrics.Hold]bool{},
	}
	for _, w := range d.waits.list() {
		for _, name := range w.Gates {
			s.Waiters[name]++
			if w.Unit != "" {
				s.Waiting[metrics.Hold{Unit: w.Unit, Gate: name}] = true
			}
		}
	}
	return s
}
