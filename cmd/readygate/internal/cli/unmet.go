package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
	"readygate/gate/history"
	"readygate/gate/wait"
	"readygate/units"
)

func (a *app) showUnmet(names []gate.Name, asJSON bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), wait.DaemonTimeout)
	defer cancel()
	unmet, err := a.daemon().Unmet(ctx)
	if err != nil {
		if unmet, err = a.unmetOnDisk(); err != nil {
			return fmt.Errorf("cannot tell what timed out: %w", err)
		}
	}
	if len(names) > 0 {
		if err := a.checkNamesKnown(ctx, names, unmet); err != nil {
			return err
		}
		names = a.withHolders(names)
		unmet = slices.DeleteFunc(unmet, func(timeout gate.Event) bool { return !concerns(timeout, names) })
	}
	status := api.Status{Gates: []gate.Status{}, Unmet: append([]gate.Event{}, unmet...)}
	// Their gates may have opened with no daemon to see it, or a moment ago.
	if slices.ContainsFunc(unmet, history.MetByOpening) {
		quiet := *a
		quiet.stderr = io.Discard
		if now, err := (&observer{app: &quiet}).look(context.Background(), nil); err == nil {
			status.Gates, status.Unmet = now.Gates, history.StillUnmet(unmet, now.Gates)
		}
	}
	if asJSON {
		err = printJSON(a.stdout, status)
	} else {
		err = writeUnmet(a.stdout, status.Unmet)
	}
	if err == nil && len(status.Unmet) > 0 {
		return exitWith(exitClosed)
	}
	return err
}

// checkNamesKnown refuses a name that is neither a gate's nor on this boot's
// record, as a one-off's is: misspelt, it would report that all is well.
func (a *app) checkNamesKnown(ctx context.Context, names []gate.Name, unmet []gate.Event) error {
	cfg, _ := a.paths.LoadOrLastGood() // one-offs need no config
	known := cfg.Names()
	events, _, _ := a.readHistory(boot.ID()) // a name that cannot be found is refused
	for _, event := range slices.Concat(events, unmet) {
		if known = append(known, event.Gates...); event.Unit != "" {
			known = append(known, gate.Name(event.Unit))
		}
	}
	slices.Sort(known)
	if cfg != nil {
		names = units.Expand(cfg.Gates, names)
	}
	for _, name := range names {
		if name == gate.Adhoc || slices.Contains(known, name) {
			continue
		}
		if _, err := a.daemon().Status(ctx, api.StatusRequest{Gates: []gate.Name{name}}); err != nil {
			return &gate.UnknownGateError{Name: name, Known: slices.Compact(known)}
		}
	}
	return nil
}

func writeUnmet(w io.Writer, unmet []gate.Event) error {
	text := ""
	if len(unmet) == 0 {
		text = "no wait of this boot has timed out unmet\n"
	}
	for _, timeout := range unmet {
		text += fmt.Sprintf("%s  %s\n", timeout.Time.Local().Format(timeLayout), timeout)
	}
	_, err := io.WriteString(w, text)
	return err
}

func (a *app) unmetOnDisk() ([]gate.Event, error) {
	events, _, err := a.readHistory(boot.ID())
	for _, event := range events {
		event.Wait.NoteConfig(a.paths.Config)
	}
	return history.NewLedger(events).Unmet, err
}
