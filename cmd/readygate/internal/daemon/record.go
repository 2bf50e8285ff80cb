package daemon

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
	"readygate/gate/disk"
	"readygate/gate/history"
	"readygate/gate/wait"
	"readygate/units/dropin"
)

const (
	// systemdTimeout bounds a question to systemd on behalf of a client.
	systemdTimeout = time.Second
	// maxOneOffNames bounds the metric series that users without root can add.
	maxOneOffNames = 128
)

// record puts one of the daemon's own events on the record. It does not block.
func (d *daemon) record(event gate.Event) {
	event.UID = uint32(os.Geteuid())
	d.recorder.Record(event)
}

func (d *daemon) onEvent(event gate.Event, own bool) {
	if own { // whoever stored the others has told the journal
		d.log.writeEvent(event)
	}
	d.cluster.hear(event)
	if event.Type.EndsWait() {
		d.metrics.ObserveWait(event)
		if event.Wait.Invocation != "" && boot.Uptime()-event.Uptime < time.Minute { // not the history of an earlier start
			go dropin.ByReload.Remove(event.Unit)
		}
	}
}

func (d *daemon) onDiskTrouble(err error) {
	d.record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.HistoryInRuntime, Message: gate.OneLine("cannot write the history: " + err.Error())})
}

func (d *daemon) syncRecord(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return d.recorder.Sync(ctx)
}

// Record implements api.Service.
func (d *daemon) Record(ctx context.Context, peer api.Peer, event gate.Event) api.Receipt {
	if event.Wait != nil && len(event.ConfiguredGates()) > 0 && event.Wait.OtherConfig == "" {
		event.Wait.Config = cmp.Or(event.Wait.Config, d.opts.Paths.Config)
		event.Wait.NoteConfig(d.opts.Paths.Config)
	}
	if event.Wait != nil && event.Wait.OneOff != "" {
		// Under a gate's name it would keep that gate's alert firing, open or not.
		if _, err := d.host.Engine.Gate(event.Wait.OneOff); err == nil {
			recordAsAdhoc(&event, event.Wait.OneOff)
		}
	}
	if !history.Privileged(peer.UID) {
		d.limitUser(ctx, peer, &event)
	}
	if d.noteStartTimeout(&event); history.IsRefusal(event) {
		defer d.late.Expect(event.ID)()
	}
	stored := d.recorder.RecordReported(event)
	if event.Type == gate.WaitPassed { // its client is holding up a start
		return api.Receipt{}
	}
	select {
	case err := <-stored:
		if err != nil {
			return api.Receipt{StoreError: err.Error()}
		}
		return api.Receipt{}
	case <-time.After(2 * disk.Glance):
		return api.Receipt{StoreError: d.opts.Paths.StateDir + " has not taken it yet"}
	}
}

// noteStartTimeout makes a timeout of a wait that systemd's start timeout ended and
// that could not say so: it was killed outright, or is of an earlier release.
func (d *daemon) noteStartTimeout(event *gate.Event) {
	if event.Type != gate.WaitInterrupted || event.Wait.Invocation == "" {
		return
	}
	ctx, cancel := context.WithTimeout(d.ctx, systemdTimeout)
	defer cancel()
	if start, _ := d.systemd.Start(ctx, event.Unit); start.TimedOut { // if unsure, it was stopped
		event.Type, event.Message = gate.WaitTimedOut, wait.EndedBySystemd(event.Message)
	}
}

func recordAsAdhoc(event *gate.Event, name gate.Name) {
	rename := func(names []gate.Name) {
		for i := range names {
			if names[i] == name {
				names[i] = gate.Adhoc
			}
		}
	}
	if rename(event.Gates); event.Wait == nil {
		return
	}
	if rename(event.Wait.Closed); event.Wait.OneOff == name {
		event.Wait.OneOff = gate.Adhoc
	}
}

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
