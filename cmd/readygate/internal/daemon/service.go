package daemon

import (
	"cmp"
	"context"
	"os"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units/systemd"
)

// stallSlack is how far behind its schedule a check may be on a busy machine.
const stallSlack = 15 * time.Second

// Status implements socket.Service.
func (d *daemon) Status(ctx context.Context, req socket.StatusRequest) (socket.Status, error) {
	status, err := d.Host.Status(ctx, req)
	status.Waiting, status.Turns, status.Unmet = d.Waiting(), d.turns.Held(), d.Unmet()
	return status, err
}

// Reload implements socket.Service.
func (d *daemon) Reload() error {
	systemd.Notify(systemd.Reloading)
	defer func() { systemd.Notify(systemd.Ready, d.statusLine()) }()
	return d.Host.Reload()
}

// ReloadBypasses implements socket.Service.
func (d *daemon) ReloadBypasses() { d.Host.ReadBypasses() }

func (d *daemon) statusLine() systemd.Message {
	cfg, refused := d.Host.Config()
	if !d.Host.ConfigOK() {
		return systemd.Status("Using the last good config: " + host.Flatten(refused))
	}
	return systemd.Status("Watching " + host.CountGates(cfg))
}

// Unmet implements socket.Service.
func (d *daemon) Unmet() []gate.Event {
	_ = d.syncRecord(sys.DiskGlance) // the ledger has all that went through the daemon in any case
	return d.Recorder.Ledger().Unmet
}

// feedWatchdog tells systemd that the daemon lives, for as long as its engine does.
func (d *daemon) feedWatchdog() {
	interval := systemd.WatchdogInterval()
	for interval > 0 && gate.Sleep(d.ctx, interval/3) {
		if err := d.Stalled(); err != nil {
			d.log.warn("the engine is stalled: " + err.Error())
		} else {
			systemd.Notify(systemd.Alive)
		}
	}
}

// Stalled implements socket.Service.
func (d *daemon) Stalled() error {
	file, err := os.Open("/") // out of descriptors, the checks would fail for that alone
	if err == nil {
		err = file.Close()
	}
	return cmp.Or(d.Host.Engine.Stalled(stallSlack), err)
}
