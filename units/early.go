package units

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/history"
	"readygate/units/dropin"
	"readygate/units/systemd"
)

const syncTimeout = 30 * time.Second

// EarlyFailures counts as refused each start that fails before its wait could
// run, while one of its gates is closed. The cause is most likely the same: a
// user or a disk that comes later.
type EarlyFailures struct {
	Services Services
	Recorder *history.Recorder
	// Gates returns the config's gates, and a channel that is closed when they may have changed.
	Gates func() ([]gate.Gate, <-chan struct{})
	// Look runs the gates that hold a unit once, and returns a failed wait's record if one is closed.
	Look   func(context.Context, gate.Unit) (wait gate.Event, closed bool)
	Record func(gate.Event)
}

// Watch does so until ctx ends, for the starts that have already failed too.
func (e *EarlyFailures) Watch(ctx context.Context) {
	// Each reload shows the old failures again. A gate that has closed since is not their cause.
	judged := map[gate.Unit]string{}
	found := func(start systemd.FailedStart) {
		if last, known := judged[start.Unit]; !known || last != start.Invocation || last == "" && !start.Inferred {
			judged[start.Unit] = start.Invocation
			e.judge(ctx, start, false)
		}
	}
	for ctx.Err() == nil {
		gates, changed := e.Gates()
		held := HeldServices(gates)
		watching, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			select {
			case <-changed:
			case <-watching.Done():
			}
		}()
		for len(held) > 0 {
			err := e.Services.FailedStarts(watching, held, found)
			if errors.Is(err, systemd.ErrNoSystemd) || !gate.Sleep(watching, retryPause) {
				break
			}
		}
		<-watching.Done()
	}
}

// Stranded counts as refused the starts that failed because readygate itself was missing, once it is back.
func (e *EarlyFailures) Stranded(ctx context.Context) {
	for _, unit := range dropin.Stranded() {
		if e.Services.InForce(ctx, unit) != nil {
			continue
		}
		if start, failed, err := e.Services.FailedStart(ctx, unit); err == nil {
			if dropin.Unstrand(unit); failed {
				e.judge(ctx, start, true)
			}
		}
	}
}

func (e *EarlyFailures) judge(ctx context.Context, start systemd.FailedStart, stranded bool) {
	if !e.isNews(ctx, start) || ctx.Err() != nil || e.Services.InForce(ctx, start.Unit) != nil {
		return
	}
	event, closed := e.Look(ctx, start.Unit)
	switch {
	case stranded:
		event.Message = "readygate itself was missing"
	case closed && !start.Stopped(): // as by "systemctl start x || systemctl stop x", while the checks ran
		event.Message = gate.OneLine(fmt.Sprintf("%s; meanwhile %s", start.Reason, event.Message))
	default:
		return
	}
	event.Type, event.Wait.NeverRan, event.Wait.Took = gate.WaitTimedOut, true, 0
	event.Wait.Invocation, event.Wait.Dependents = start.Invocation, start.Dependents
	e.Record(event)
}

// isNews reports whether the record says nothing of this start yet.
func (e *EarlyFailures) isNews(ctx context.Context, start systemd.FailedStart) bool {
	// A wait may have stored its end itself. Only a disk that stays silent is done without.
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for e.Recorder.Sync(ctx) != nil && gate.Sleep(ctx, retryPause) {
	}
	ledger := e.Recorder.Ledger()
	if start.Invocation != "" && ledger.LastWait[start.Unit] > start.Began { // its own wait ran, or a later start's
		return false
	}
	for unit, refusal := range ledger.Refused {
		if start.Invocation == "" && (unit == start.Unit || slices.Contains(refusal.Dependents, start.Unit)) {
			return false
		}
	}
	last, known := ledger.LastStart[start.Unit]
	return !known || !start.Inferred && (start.Invocation == "" || last != start.Invocation)
}
