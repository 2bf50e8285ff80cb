package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
	"readygate/gate/history"
	"readygate/gate/wait"
	"readygate/units"
	"readygate/units/dropin"
	"readygate/units/systemd"
	"readygate/units/unitfile"
)

const (
	// reloadTimeout allows for a daemon-reload on a busy machine.
	reloadTimeout = time.Minute
	// longestSettle is the longest stable_for that units sync sees through.
	longestSettle = 15 * time.Second
	settlePoll    = 250 * time.Millisecond
)

func (r *report) reloadDaemon() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*statusTimeout)
	defer cancel()
	err := r.daemon().Reload(ctx)
	switch {
	case err == nil:
	case api.HasCode(err, api.Forbidden):
		return err
	case errors.Is(err, api.ErrNoDaemon):
		r.warn("%v; held units will check for themselves, with no turns and no late start", err)
	default:
		r.warn("the daemon was not reloaded: %v", err)
	}
	return nil
}

// reloadSystemd covers every waiting unit first, since the wait of an earlier release does not cover itself.
func (r *report) reloadSystemd() error {
	ctx, cancel := context.WithTimeout(context.Background(), reloadTimeout)
	defer cancel()
	manager, timeout := systemd.NewManager(), gate.DefaultTimeout
	if cfg, _ := r.paths.LoadOrLastGood(); cfg != nil {
		for _, g := range cfg.Gates {
			timeout = max(timeout, g.Timeout)
		}
	}
	waiting, _ := manager.Waiting(ctx, dropin.IsWait) // the reload says what is wrong with systemd
	for unit, start := range waiting {
		if err := dropin.ByReload.Write(unit, wait.StartLimit(start.Timeout, timeout)); err != nil {
			r.warn("the reload may end the wait of %s: %v", unit, err)
		}
	}
	if err := manager.Reload(ctx); err != nil && !errors.Is(err, systemd.ErrNoSystemd) {
		return fmt.Errorf("run systemctl daemon-reload, which failed here: %w", err)
	}
	return nil
}

// warnOfRefused names the units that stay down though their drop-ins are gone. To start them
// would turn a "remove" that a "sync" follows into a way past a closed gate.
func (r *report) warnOfRefused(removed []dropin.Change) {
	events, _, _ := r.readHistory(boot.ID()) // it is only advice
	for _, unit := range slices.Sorted(maps.Keys(history.NewLedger(events).Refused)) {
		if slices.ContainsFunc(removed, func(c dropin.Change) bool { return c.Unit == unit || c.Unit == unitfile.Template(unit) }) {
			r.warn("%s was refused and is still down; to start it whatever its gates say: systemctl start %[1]s", unit)
		}
	}
}

// confirmHolds asks systemd whether it has taken each drop-in.
func (r *report) confirmHolds(gates []gate.Gate) error {
	var faults []error
	services := r.paths.Services(nil)
	for _, unit := range units.HeldServices(gates) {
		if err := services.InForce(context.Background(), unit); err != nil && !errors.Is(err, systemd.ErrNoSystemd) {
			faults = append(faults, fmt.Errorf("%s is not held; see systemctl cat %[1]s: %w", unit, err))
		}
	}
	return errors.Join(faults...)
}

// awaitSettled gives new gates their stable_for, so that a healthy node's status is good at once.
func (r *report) awaitSettled(gates []gate.Gate) {
	if !slices.ContainsFunc(gates, func(g gate.Gate) bool { return 0 < g.StableFor && g.StableFor <= longestSettle }) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestSettle+statusTimeout)
	defer cancel()
	for {
		status, _ := r.daemon().Status(ctx, api.StatusRequest{}) // with no daemon, status settles by itself
		if !slices.ContainsFunc(status.Gates, func(g gate.Status) bool { return g.Settling }) || !gate.Sleep(ctx, settlePoll) {
			return
		}
	}
}
