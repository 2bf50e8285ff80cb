package daemon

import (
	"context"
	"time"

	"readygate/gate"
	"readygate/gate/history"
)

// followRetry is the pause before a follow-up tries a gate that the config
// lacks, or a systemd that failed, again.
const followRetry = 2 * time.Second

// startFollowUp returns once the units that were refused earlier are watched, so
// that a stop made after the daemon has reported ready is seen.
func (d *daemon) startFollowUp() {
	var watched []<-chan struct{}
	for _, refusal := range d.recorder.Ledger().Refused {
		watched = append(watched, d.unwatched.add(refusal.Event.ID))
	}
	go d.followUp()
	for _, done := range watched {
		<-done
	}
}

// followUp keeps one goroutine on each unmet timeout and each refused unit in
// the ledger. All that they know comes from the record, so it makes no
// difference whether this daemon, an earlier one or none saw the wait.
func (d *daemon) followUp() {
	type release struct {
		refusal gate.EventID
		stop    context.CancelFunc
	}
	timeouts := map[gate.EventID]context.CancelFunc{}
	releases := map[gate.Unit]release{}
	for {
		ledger := d.recorder.Ledger()
		unmet := map[gate.EventID]context.CancelFunc{}
		for _, timeout := range ledger.Unmet {
			if unmet[timeout.ID] = timeouts[timeout.ID]; unmet[timeout.ID] == nil {
				unmet[timeout.ID] = d.spawn(func(ctx context.Context) { d.followTimeout(ctx, timeout) })
			}
			delete(timeouts, timeout.ID)
		}
		for _, stop := range timeouts {
			stop()
		}
		timeouts = unmet

		// A release is stopped only by a newer refusal: it may still be starting
		// dependents after the ledger has dropped its unit.
		for unit, refusal := range ledger.Refused {
			if old := releases[unit]; old.refusal != refusal.Event.ID {
				if old.stop != nil {
					old.stop()
				}
				releases[unit] = release{refusal.Event.ID, d.spawn(func(ctx context.Context) { d.releaseLate(ctx, refusal) })}
			}
		}
		select {
		case <-d.ledgerChanged:
		case <-d.ctx.Done():
			return
		}
	}
}

func (d *daemon) spawn(work func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(d.ctx)
	go work(ctx)
	return cancel
}

// followTimeout marks a timeout as met once its gates open.
func (d *daemon) followTimeout(ctx context.Context, timeout gate.Event) {
	if !history.MetByOpening(timeout) {
		return
	}
	request := gate.Request{Gates: timeout.Gates, Patient: true}
	if history.Privileged(timeout.UID) { // a user's endless --stable-for must not keep the checks busy
		request.StableFor = timeout.Wait.StableFor
	}
	switch passed, err := d.awaitOpen(ctx, request); {
	case err != nil:
	case len(passed.Bypassed) > 0:
		d.recorder.Record(history.Met(timeout, "by the bypass of "+gate.DescribeGates(passed.Bypassed)))
	default:
		d.recorder.Record(history.Met(timeout, "it is open now"))
	}
}

// awaitOpen waits without a deadline, even for a gate that only a later config has.
func (d *daemon) awaitOpen(ctx context.Context, request gate.Request) (gate.Result, error) {
	request.Timeout = gate.Never
	for {
		result, err := d.engine.Wait(ctx, request)
		if err == nil && result.Outcome == gate.Passed {
			return result, nil
		}
		if !gate.Sleep(ctx, followRetry) { // a failure marker may be taken away again
			return result, ctx.Err()
		}
	}
}
