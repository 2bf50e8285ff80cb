package units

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
	"readygate/units/systemd"
)

const (
	// retryPause is the pause before a systemd that failed is asked again.
	retryPause = 2 * time.Second
	// watchTimeout is how long anyone is kept waiting until a refusal is watched.
	watchTimeout = time.Second
)

// A LateStarter starts the units that a gate refused, once their gates are open.
// It knows only the record, so it does not matter which process saw the wait.
type LateStarter struct {
	Systemd    *systemd.Manager
	Recorder   *history.Recorder
	RuntimeDir string
	AwaitAgain history.AwaitAgain
	Record     func(gate.Event)
	Warn       func(string)

	mu        sync.Mutex // guards unwatched
	unwatched map[gate.EventID]context.CancelFunc
}

// Start follows refusals until ctx ends. It returns once the earlier ones are
// watched, so that a stop made after the daemon has reported ready is seen.
func (l *LateStarter) Start(ctx context.Context) {
	for _, refusal := range l.Recorder.Ledger().Refused {
		defer l.Expect(refusal.Event.ID)()
	}
	go l.follow(ctx)
}

func (l *LateStarter) follow(ctx context.Context) {
	type release struct {
		refusal gate.EventID
		stop    context.CancelFunc
	}
	releases := map[gate.Unit]release{}
	for ledger := range l.Recorder.Changes(ctx) {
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

// release starts a refused unit, and what failed with it, once its gates are open.
func (l *LateStarter) release(ctx context.Context, r history.Refusal) {
	event := r.Event
	defer l.watched(event.ID)
	pause := latePause(l.Recorder.Ledger().LateStarts[event.Unit])
	awaitOpen := func(ctx context.Context) error {
		if !gate.Sleep(ctx, event.Uptime+pause-boot.Uptime()) {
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
			Marker:   filepath.Join(l.RuntimeDir, "releasing-"+string(event.ID)),
			Watching: func() { l.watched(event.ID) },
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

// Expect is called before a refusal is recorded. Its result blocks until the
// unit is watched: the stop in "systemctl start x || systemctl stop x" would
// otherwise come before that, and be missed.
func (l *LateStarter) Expect(refusal gate.EventID) (awaitWatched func()) {
	ctx, cancel := context.WithTimeout(context.Background(), watchTimeout)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unwatched == nil {
		l.unwatched = map[gate.EventID]context.CancelFunc{}
	}
	l.unwatched[refusal] = cancel
	return func() {
		<-ctx.Done()
		l.watched(refusal)
	}
}

func (l *LateStarter) watched(refusal gate.EventID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cancel := l.unwatched[refusal]; cancel != nil {
		cancel()
		delete(l.unwatched, refusal)
	}
}
