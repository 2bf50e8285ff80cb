package units

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/sys"
	"readygate/units/install"
	"readygate/units/systemd"
)

// retryPause is the pause before a systemd that failed is asked again.
const retryPause = 2 * time.Second

// A LateStarter starts the units that a gate refused, once their gates are open.
// It knows only the record, so it does not matter which process saw the wait.
type LateStarter struct {
	Systemd    *systemd.Manager
	Recorder   *record.Recorder
	RuntimeDir string
	AwaitAgain record.AwaitAgain
	Record     func(gate.Event)
	Warn       func(string)
}

// Start follows refusals, and takes back raised start timeouts, until ctx ends.
func (l *LateStarter) Start(ctx context.Context) {
	for _, unit := range systemd.Raised() {
		go l.restoreTimeout(ctx, unit)
	}
	go l.follow(ctx)
}

func (l *LateStarter) follow(ctx context.Context) {
	type release struct {
		refusal gate.EventID
		stop    context.CancelFunc
	}
	releases, starts := map[gate.Unit]release{}, map[gate.Unit]string{}
	for ledger := range l.Recorder.Changes(ctx) {
		for unit, invocation := range ledger.LastStart {
			if starts[unit] != invocation && !unit.IsPod() {
				starts[unit] = invocation
				go l.restoreTimeout(ctx, unit)
			}
		}
		// A release is stopped only by a newer refusal: it may still be starting
		// dependents after the ledger has dropped its unit.
		for unit, refusal := range ledger.Refused {
			if old := releases[unit]; old.refusal != refusal.Event.ID {
				if old.stop != nil {
					old.stop()
				}
				releases[unit] = release{refusal.Event.ID, gate.Go(ctx, func(ctx context.Context) { l.release(ctx, refusal) })}
			}
		}
	}
}

func (l *LateStarter) restoreTimeout(ctx context.Context, unit gate.Unit) {
	if err := l.Systemd.RestoreTimeout(ctx, unit, install.Exists(unit)); err != nil && ctx.Err() == nil {
		l.Warn(fmt.Sprintf("the start timeout of %s stays raised until a daemon-reload: %v", unit, err))
	}
}

// release starts a refused unit, and what failed with it, once its gates are open.
func (l *LateStarter) release(ctx context.Context, r record.Refusal) {
	event := r.Event
	pause := latePause(l.Recorder.Ledger().LateStarts[event.Unit])
	awaitOpen := func(ctx context.Context) error {
		if !gate.Sleep(ctx, event.Uptime+pause-sys.Uptime()) {
			return ctx.Err()
		}
		_, err := l.AwaitAgain(ctx, event, gate.Request{StableFor: event.Wait.StableFor})
		return err
	}
	report := func(outcome systemd.Outcome) {
		done := gate.Event{Type: gate.UnitWithdrawn, Gates: event.Gates, Unit: outcome.Unit, Ref: event.ID, Message: gate.OneLine(outcome.Reason)}
		if outcome.Started {
			done.Type = gate.UnitReleased
		}
		l.Record(done)
	}
	for told := false; ; told = true {
		err := l.Systemd.ReleaseLate(ctx, systemd.Refusal{
			Unit: event.Unit, Invocation: event.Wait.Invocation, At: event.Uptime,
			Signalled: event.Type == gate.WaitInterrupted, NeverRan: event.Wait.NeverRan, Dependents: r.Dependents,
			Marker: filepath.Join(l.RuntimeDir, "releasing-"+string(event.ID)),
			Warn: func(err error) {
				l.Warn(fmt.Sprintf("a stop of %s will not call off its late start: %v", event.Unit, err))
			},
		}, awaitOpen, report)
		if errors.Is(err, systemd.ErrNoSystemd) {
			report(systemd.Outcome{Unit: event.Unit, Reason: err.Error()})
			return
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if !told {
			l.Warn(fmt.Sprintf("cannot follow %s for a late start, and will keep trying: %v", event.Unit, err))
		}
		var pending bool
		if r, pending = l.Recorder.Ledger().Refused[event.Unit]; !pending || !gate.Sleep(ctx, retryPause) {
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
