package daemon

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/history"
	"readygate/units"
	"readygate/units/notify"
)

// releaseLate starts a refused unit, and what failed with it, once its gates are open.
func (d *daemon) releaseLate(ctx context.Context, r history.Refusal) {
	event := r.Event
	defer d.unwatched.settle(event.ID)
	pause := latePause(d.recorder.Ledger().LateStarts[event.Unit])
	awaitOpen := func(ctx context.Context) error {
		if !gate.Sleep(ctx, event.Uptime+pause-boot.Uptime()) {
			return ctx.Err()
		}
		_, err := d.awaitOpen(ctx, gate.Request{Gates: event.Gates, StableFor: event.Wait.StableFor})
		return err
	}
	report := func(outcome units.Outcome) {
		done := gate.Event{Type: gate.UnitWithdrawn, Gates: event.Gates, Unit: outcome.Unit, Ref: event.ID, Message: gate.OneLine(outcome.Reason)}
		if outcome.Started {
			done.Type = gate.UnitReleased
		}
		d.record(done)
	}
	for told := false; ; told = true {
		err := d.systemd.ReleaseLate(ctx, units.Refusal{
			Unit: event.Unit, Invocation: event.Wait.Invocation, At: event.Uptime,
			Signalled: event.Type == gate.WaitInterrupted, Dependents: r.Dependents,
			Marker:   filepath.Join(d.opts.Paths.RuntimeDir, "releasing-"+string(event.ID)),
			Watching: func() { d.unwatched.settle(event.ID) },
		}, awaitOpen, report)
		if errors.Is(err, units.ErrNoSystemd) {
			report(units.Outcome{Unit: event.Unit, Reason: err.Error()})
			return
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if !told {
			d.log.write(notify.Warning(fmt.Sprintf("cannot follow %s for a late start, and will keep trying: %v", event.Unit, err)))
		}
		var pending bool
		if r, pending = d.recorder.Ledger().Refused[event.Unit]; !pending || !gate.Sleep(ctx, followRetry) {
			return
		}
	}
}

// latePause spaces out the late starts of a unit that is refused again and
// again though its gates open, since each of them clears its start limit.
func latePause(earlier int) time.Duration {
	const free, doublings = 3, 8
	if earlier < free {
		return 0
	}
	return time.Second << min(earlier-free, doublings)
}

// unwatchedRefusals lets a refused wait, or the daemon's start, be kept from
// ending until the daemon listens to systemd: the stop in "systemctl start x ||
// systemctl stop x" would otherwise come before that, and be missed.
type unwatchedRefusals struct {
	mu      sync.Mutex
	watched map[gate.EventID]context.CancelFunc
}

// add returns a channel that is closed by settle, or after systemdPatience.
func (u *unwatchedRefusals) add(id gate.EventID) <-chan struct{} {
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.watched == nil {
		u.watched = map[gate.EventID]context.CancelFunc{}
	}
	u.watched[id] = cancel
	return ctx.Done()
}

func (u *unwatchedRefusals) settle(id gate.EventID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if cancel := u.watched[id]; cancel != nil {
		cancel()
		delete(u.watched, id)
	}
}
