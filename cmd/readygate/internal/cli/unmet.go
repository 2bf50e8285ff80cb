package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/gate/sys"
)

// unmet returns the unmet timeouts of the named gates and units, or all.
func (a *app) unmet() ([]gate.Event, error) {
	unmet, err := a.daemon().Unmet(a.within(wait.DaemonTimeout))
	if err != nil {
		if unmet, err = a.unmetOnDisk(); err != nil {
			return nil, fmt.Errorf("cannot tell what timed out: %w", err)
		}
	}
	if len(a.gates) > 0 {
		err = a.checkNamesKnown(unmet)
	}
	concerns := a.concernsGates()
	return slices.DeleteFunc(unmet, func(timeout gate.Event) bool { return !concerns(timeout) }), err
}

func (a *app) showUnmet() error {
	unmet, err := a.unmet()
	if err != nil {
		return err
	}
	status := socket.Status{Gates: []gate.Status{}, Unmet: append([]gate.Event{}, unmet...)}
	// Their gates may have opened with no daemon to see it, or a moment ago.
	if slices.ContainsFunc(unmet, record.MetByOpening) {
		if now, err := a.look(nil, func(string) {}); err == nil {
			status.Gates, status.Unmet = now.Gates, record.StillUnmet(unmet, now.Gates)
		}
	}
	text := ""
	for _, timeout := range status.Unmet {
		text += fmt.Sprintf("%s  %s\n", timeout.Time.Local().Format(timeLayout), timeout)
	}
	return cmp.Or(a.print(status, cmp.Or(text, "no wait of this boot has timed out unmet\n")), exitIf(text != "", exitClosed))
}

// checkNamesKnown refuses a name that is neither a gate's nor on this boot's
// record, as a one-off's is: misspelt, it would report that all is well.
func (a *app) checkNamesKnown(unmet []gate.Event) error {
	cfg, _ := a.paths.LoadOrLastGood()          // one-offs need no config
	events, _, _ := a.readHistory(sys.BootID()) // a name that cannot be found is refused
	var recorded []gate.Name
	for _, event := range slices.Concat(events, unmet) {
		if recorded = append(recorded, event.Gates...); event.Unit != "" {
			recorded = append(recorded, gate.Name(event.Unit))
		}
	}
	for _, name := range a.gates {
		if name == gate.Adhoc {
			continue
		}
		if err := a.checkKnown(cfg, name, recorded); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) unmetOnDisk() ([]gate.Event, error) {
	events, _, err := a.readHistory(sys.BootID())
	for _, event := range events {
		event.Wait.NoteConfig(a.paths.Config)
	}
	return record.UnmetFor(uint32(os.Geteuid()), record.NewLedger(events).Unmet), err
}
