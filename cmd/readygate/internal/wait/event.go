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

// event returns the record of a wait that the daemon did not see to its end.
func (w *Wait) event() gate.Event {
	req := w.Request
	req.Gates = w.Names()
	event := req.Event(w.Result, w.Took)
	event.Wait.Spent, event.Wait.Config = w.sheet.Spans(time.Now()), req.Config
	if len(w.Request.Gates) == 0 && !req.Hold {
		event.Wait.Config = "" // one-off checks are the same under any
	} else if w.fallback != "" || w.OneOff != nil {
		event.Wait.Config = w.Paths.Config
	}
	if w.otherConfig {
		event.Wait.OtherConfig = w.Paths.Config
	}
	if w.OneOff != nil {
		event.Wait.OneOff, event.Wait.Checks = w.OneOff.Name, fingerprint(w.OneOff.Checks)
	}
	if os.Geteuid() == 0 { // for any other user, the daemon asks
		event.Wait.Dependents = dependentsOf(systemd.NewManager(), event)
	}
	return event
}

// dependentsOf returns the units whose starts will fail with a wait. They can be seen only while its unit's start
// is running. Waiting for a systemd that is away costs nothing: it could not act on the wait's exit either.
func dependentsOf(manager *systemd.Manager, event gate.Event) []gate.Unit {
	if event.Type == gate.WaitPassed || event.Wait.Invocation == "" {
		return nil
	}
	dependents, _ := manager.QueuedBehind(context.Background(), event.Unit) // without them the unit itself is still released
	return dependents
}

func endedBySystemd(cause string) string {
	return gate.OneLine("systemd's start timeout ended the wait: " + cause)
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
