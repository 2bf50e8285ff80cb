package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/sys"
)

var (
	errGoingDown = errors.New("it may still be on its way down")
	errNotSteady = errors.New("it works, but has yet to prove steady")
	errNoReboot  = errors.New("it has not rebooted")
	errLingers   = errors.New("a process that the command started still runs")
)

// settleTime is how long a program must work to count as back, unless it has
// restarted and a gate shows it healthy. A command such as kill returns before the
// target has begun to stop, and kubelet may take 20 s to read a manifest.
func settleTime(unit gate.Unit) time.Duration {
	if unit.IsPod() {
		return 25 * time.Second
	}
	return 3 * time.Second
}

// A returnWatch tells from a series of looks whether a target is back: healthy,
// steady and in the same cluster, with all that the command disturbed.
type returnWatch struct {
	rebootFailed bool      // so the node need not have rebooted
	worksSince   time.Time // zero unless all worked at the last look
	runs         string    // that worked then

	failures *int  // the target's count at the first look
	crashes  int   // since then
	failure  error // its last error, which does not show in the moments when it runs
	hasRun   bool  // the target has been started since the command
}

// look returns nil, and the report that shows it, if the target is back.
func (w *returnWatch) look(ctx context.Context, node Node, res Reservation) (report cluster.Report, err error) {
	since, first := cmp.Or(w.worksSince, time.Now()), w.worksSince.IsZero()
	worked, wanted, runs := time.Since(since), res.StableFor, ""
	w.worksSince = time.Time{}
	for i, before := range append([]Program{{Unit: res.Target, Run: res.Run}}, res.Beside...) {
		// The state comes first, so that what is then seen to work is the new run.
		state, err := node.State(ctx, before.Unit)
		if err != nil {
			return report, fmt.Errorf("%w: %w", errGoingDown, err)
		}
		if i == 0 {
			w.noteTarget(before, state)
		} else if before.Unit == res.Target || state.Phase == gate.NotInstalled || state.Run == before.Run && !state.Stopping && checksum(before.Manifest) == before.Sum {
			continue
		}
		settle, err := w.works(ctx, node, before, state)
		if err != nil {
			return report, err
		}
		wanted, runs = max(wanted, settle), runs+state.Run
	}
	report = node.Observe(ctx)
	if err := cmp.Or(report.Works(res.Awaits), report.Has(res.Peers)); err != nil {
		return report, err
	}
	if !first && runs != w.runs {
		return report, fmt.Errorf("%s, or a program beside it, has just restarted", res.Target)
	}
	if w.worksSince, w.runs = since, runs; worked < wanted {
		return report, fmt.Errorf("%w for %s", errNotSteady, gate.FormatDuration(wanted))
	}
	return report, nil
}

// noteTarget keeps what a later state of the target would no longer show.
func (w *returnWatch) noteTarget(before Program, now gate.RunState) {
	w.failures = cmp.Or(w.failures, &now.Failures)
	w.crashes = now.Failures - *w.failures
	w.failure = cmp.Or(lastError(before.Unit, now), w.failure)
	w.hasRun = w.hasRun || w.crashes > 0 || now.LastError != "" || now.Run != "" && now.Run != before.Run
}

// works returns how long one program must go on working, or why it does not.
func (w *returnWatch) works(ctx context.Context, node Node, before Program, now gate.RunState) (time.Duration, error) {
	restarted := now.Run != before.Run && now.Run != ""
	switch {
	case now.Stopping:
		return 0, fmt.Errorf("%w: %s is stopping", errGoingDown, before.Unit)
	case before.Unit == WholeNode && !restarted && !w.rebootFailed:
		return 0, errNoReboot
	}
	plan, err := node.Plan(before.Unit)
	if err == nil {
		err = node.Open(ctx, plan.Provided)
	}
	switch {
	case err != nil:
		return 0, err
	case now.Run == "" && (before.Run != "" || now.Phase == gate.Failed || now.Phase == gate.Starting):
		return 0, cmp.Or(lastError(before.Unit, now), fmt.Errorf("%s is not running", before.Unit))
	case restarted && len(plan.Provided) > 0:
		return 0, nil
	}
	return settleTime(before.Unit), nil
}

// lastError returns a failed program's own last word, or nil.
func lastError(unit gate.Unit, state gate.RunState) error {
	if state.LastError == "" {
		return nil
	}
	return fmt.Errorf("%s has failed: %s", unit, gate.Secret(state.LastError))
}

// explain returns a deeper cause than the last look's, if the target keeps crashing or a gate keeps it from starting.
func (r *run) explain(ctx context.Context, cause error, watch *returnWatch) error {
	// One crash may be the old run's way to stop.
	if watch.crashes > 1 && watch.failure != nil && !strings.Contains(cause.Error(), watch.failure.Error()) {
		cause = fmt.Errorf("%w; %w", watch.failure, cause)
	}
	state, err := r.Node.State(ctx, r.Target)
	plan, planErr := r.Node.Plan(r.Target)
	if err != nil || planErr != nil || state.Run != "" || errors.Is(cause, errGoingDown) {
		return cause
	}
	if err := r.Node.CanStart(ctx, r.Target, plan.HoldingIfDown, gate.DefaultCheckTimeout); err != nil && !isUnfinished(err) {
		return fmt.Errorf("it cannot start: %w", err)
	}
	return cause
}

// checksum is "" for no file.
func checksum(path string) string {
	if path == "" {
		return ""
	}
	text, _ := sys.ReadFile("", path) // one that is gone has changed
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
