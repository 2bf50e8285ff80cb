package units

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/sys"
	"readygate/units/install"
	"readygate/units/systemd"
)

const syncTimeout = 30 * time.Second

// EarlyFailures counts as refused each start that fails before its wait could
// run, while one of its gates is closed. The cause is most likely the same: a
// user or a disk that comes later.
type EarlyFailures struct {
	Services Services
	Recorder *record.Recorder
	// Gates returns the config's gates, and a channel that is closed when they may have changed.
	Gates func() ([]gate.Gate, <-chan struct{})
	// Look runs the gates that hold a unit once, and returns a failed wait's record if one is closed.
	Look func(context.Context, gate.Unit) (wait gate.Event, closed bool)
	// Status describes gates as they were last seen.
	Status func([]gate.Name) ([]gate.Status, error)
	Record func(gate.Event)
}

// Watch does so until ctx ends, for the starts that have already failed too.
func (e *EarlyFailures) Watch(ctx context.Context) {
	// Each reload shows the old failures again. A gate that has closed since is not their cause.
	judged := map[gate.Unit]string{}
	found := func(start systemd.FailedStart) {
		if last, known := judged[start.Unit]; !known || last != start.Invocation || last == "" && !start.Inferred {
			judged[start.Unit] = start.Invocation
			e.judge(ctx, start)
		}
	}
	heldNow := func() ([]gate.Unit, <-chan struct{}) {
		gates, changed := e.Gates()
		return HeldServices(gates), changed
	}
	for ctx.Err() == nil {
		held, changed := heldNow()
		var retry <-chan time.Time
		if len(held) > 0 && !errors.Is(e.Services.FailedStarts(ctx, heldNow, found), systemd.ErrNoSystemd) {
			retry = time.After(retryPause)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// Stranded counts as refused the starts that failed because readygate itself was missing, once it is back.
func (e *EarlyFailures) Stranded(ctx context.Context) {
	for _, unit := range install.Stranded() {
		if e.Services.InForce(ctx, unit) != nil {
			continue
		}
		if start, failed, err := e.Services.FailedStart(ctx, unit); err == nil {
			if failed {
				e.judge(ctx, start)
			}
			install.Unstrand(unit)
		}
	}
}

func (e *EarlyFailures) judge(ctx context.Context, start systemd.FailedStart) {
	if !e.isNews(ctx, start) || ctx.Err() != nil || e.Services.InForce(ctx, start.Unit) != nil {
		return
	}
	event, closed := e.Look(ctx, start.Unit)
	switch {
	case e.Services.StoppedSinceStart(ctx, start.Unit):
		return
	case slices.Contains(install.Stranded(), start.Unit):
		event.Message = "readygate itself was missing"
	case closed:
		event.Message = gate.OneLine(fmt.Sprintf("%s; meanwhile %s", start.Reason, event.Message))
	case !start.Retrying && e.Recorder.Ledger().LateStarts[start.Unit] == 0 && e.mayHaveBeenClosed(event.Gates, start.Began):
		event.Message = start.Reason + "; its gates are open now, but may not have been then"
	default:
		return
	}
	_ = e.Services.TraceStops(ctx, start.Unit, start.Dependents) // the late start tries again, and says if it cannot
	event.Type, event.Wait.NeverRan, event.Wait.Took = gate.WaitTimedOut, true, 0
	event.Wait.Invocation, event.Wait.Dependents = start.Invocation, start.Dependents
	e.Record(event)
}

// mayHaveBeenClosed reports whether gates that would pass now may have held a start
// at that time: one has opened since, or has a check that nothing was running then.
func (e *EarlyFailures) mayHaveBeenClosed(names []gate.Name, at time.Duration) bool {
	if len(names) == 0 {
		return false
	}
	gates, _ := e.Status(names) // a gate that is gone holds nothing
	return slices.ContainsFunc(gates, func(g gate.Status) bool {
		unseen := slices.ContainsFunc(g.Checks, func(c gate.CheckStatus) bool { return c.StartOnly && !c.Advisory })
		return g.State != gate.Bypassed && (g.State != gate.Open || unseen || time.Since(g.Since) < sys.Uptime()-at)
	})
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
