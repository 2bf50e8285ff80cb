package daemon

import (
	"cmp"
	"os"
	"sync"
	"time"

	"readygate/gate"
	"readygate/units/notify"
)

const (
	pulseLife = 250 * time.Millisecond
	// stallSlack is how far behind its schedule a check may be on a busy machine.
	stallSlack = 15 * time.Second
)

// feedWatchdog tells systemd that the daemon lives, for as long as its engine does.
func (d *daemon) feedWatchdog() {
	interval := notify.WatchdogInterval()
	for interval > 0 && gate.Sleep(d.ctx, interval/3) {
		if err := d.Stalled(); err != nil {
			d.log.warn("the engine is stalled: " + err.Error())
		} else {
			notify.Send(notify.Alive)
		}
	}
}

// A pulse is the latest finding on the engine's progress, which all waiters' heartbeats share.
type pulse struct {
	mu    sync.Mutex
	taken time.Time
	err   error
}

// Stalled implements api.Service.
func (d *daemon) Stalled() error {
	p := &d.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.taken) > pulseLife {
		p.err, p.taken = d.host.Engine.Stalled(stallSlack), time.Now()
		p.err = cmp.Or(p.err, canOpenFiles())
	}
	return p.err
}

// canOpenFiles fails in a daemon that is out of descriptors, whose checks would fail for that alone.
func canOpenFiles() error {
	file, err := os.Open("/")
	if err != nil {
		return err
	}
	return file.Close()
}
