package daemon

import (
	"cmp"
	"context"
	"os"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
	"readygate/gate/disk"
	"readygate/gate/history"
	"readygate/gate/wait"
	"readygate/units/dropin"
)

// systemdTimeout bounds a question to systemd on behalf of a client.
const systemdTimeout = time.Second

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
