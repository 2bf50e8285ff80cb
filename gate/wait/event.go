package wait

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/units/systemd"
)

// DaemonSilent reports whether the daemon has failed to answer this wait.
func (w *Wait) DaemonSilent() bool { return w.daemonSilent }

// Record puts the end of the wait on the record, unless the daemon has.
func (w *Wait) Record(r *Reporter) {
	switch {
	case w.recorded || w.Request.Once || w.err != nil:
		r.Finish()
	case w.result.Outcome == gate.Cancelled:
		r.Record("interrupted wait", w.event())
	default:
		r.Record("timeout", w.event())
	}
}

func (w *Wait) event() gate.Event {
	req := w.Request
	req.Gates = w.Names()
	event := req.Event(w.result, w.took)
	event.Wait.Spent, event.Wait.Config = w.sheet.Spans(time.Now()), req.Config
	if len(w.Request.Gates) == 0 && !req.Hold {
		event.Wait.Config = "" // one-off checks are the same under any
	} else if w.leftDaemon || w.OneOff != nil {
		event.Wait.Config = w.Config
	}
	if w.otherConfig {
		event.Wait.OtherConfig = w.Config
	}
	if w.OneOff != nil {
		event.Wait.OneOff, event.Wait.Checks = w.OneOff.Name, fingerprint(w.OneOff.Checks)
	}
	// Only now, while the unit's start is still running, can its dependents be seen.
	// Waiting for a systemd that is away costs nothing: it could not act on our
	// exit either. For a user without root, the daemon asks.
	if event.Type != gate.WaitPassed && w.Request.Invocation != "" && os.Geteuid() == 0 {
		event.Wait.Dependents, _ = systemd.NewManager().QueuedBehind(context.Background(), event.Unit) // without them the unit itself is still released
	}
	return event
}

// fingerprint is the same for the same checks in any order.
func fingerprint(checks []gate.Check) string {
	var all []string
	for _, check := range checks {
		all = append(all, fmt.Sprint(check.Fingerprint, check.Advisory))
	}
	slices.Sort(all)
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(strings.Join(slices.Compact(all), " "))))
}
