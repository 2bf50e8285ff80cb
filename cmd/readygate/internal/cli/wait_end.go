package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/units"
	"readygate/units/notify"
)

// systemdPatience bounds a wait's question to systemd.
const systemdPatience = time.Second

// gatesDocument is what wait --json prints.
type gatesDocument struct {
	Gates   []gate.Status `json:"gates"`
	Outcome gate.Outcome  `json:"outcome"`
}

// conclude records a wait's end and then tells it, so that the cause is the last line.
func (w *wait) conclude(ctx context.Context, end ending) error {
	took := time.Since(w.began)
	if end.Outcome != gate.Passed {
		w.progress.book(end.Cause)
	}
	if !end.recorded && !w.opts.once {
		w.recorder.recordWait(w.event(end.Result, took))
	}
	w.recorder.finish()
	if w.opts.json {
		if err := printJSON(w.stdout, gatesDocument{end.Gates, end.Outcome}); err != nil {
			w.say("cannot print the JSON: %v", err)
		}
	}
	if end.Outcome == gate.Passed {
		w.tellPassed(end.Result, took)
		return nil
	}

	what, after := gate.DescribeGates(w.names()), gate.FormatDuration(took)
	headline, exit := fmt.Sprintf("%s timed out after %s", what, after), exitWith(exitTimeout)
	switch end.Outcome {
	case gate.NotOpen:
		headline, exit = what+" "+w.isAre()+" closed", exitWith(exitClosed)
	case gate.Aborted:
		headline = fmt.Sprintf("a failure marker ended the wait for %s after %s", what, after)
	case gate.Cancelled:
		signal, _ := signalOf(ctx)
		headline, exit = fmt.Sprintf("stopped by %s after waiting %s for %s", signal, after, what), signal.exit()
	default:
	}
	w.tellFailed(headline, end.Result)
	return exit
}

func (w *wait) isAre() string {
	if len(w.names()) == 1 {
		return "is"
	}
	return "are"
}

func (w *wait) event(result gate.Result, took time.Duration) gate.Event {
	event := result.Event(gate.Request{Gates: w.names(), StableFor: w.opts.stableFor}, took)
	event.ID, event.Unit, event.Wait.AskedTurn = w.id, w.opts.unit, w.opts.turn
	event.Wait.Spent, event.Wait.Invocation, event.Wait.OtherConfig = w.progress.spent(), w.invocation, w.otherConfig
	if w.oneOff != nil {
		event.Wait.OneOff, event.Wait.Checks = w.oneOff.Name, fingerprint(w.oneOff.Checks)
	}
	// Only now, while the unit's start is still running, can its dependents be seen.
	// Waiting for a systemd that is away costs nothing: it could not act on our
	// exit either. For a user without root, the daemon asks.
	if result.Outcome != gate.Passed && w.invocation != "" && os.Geteuid() == 0 {
		systemd := units.NewManager()
		defer systemd.Close()
		event.Wait.Dependents, _ = systemd.QueuedBehind(context.Background(), w.opts.unit) // without them the unit itself is still released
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

func (w *wait) tellPassed(result gate.Result, took time.Duration) {
	for _, g := range result.Gates {
		for _, check := range g.Checks {
			if check.Advisory && check.State == gate.Failing {
				w.say("advisory: %s", check.Message)
			}
		}
	}
	if len(result.Bypassed) > 0 {
		w.say("not checked, because bypassed: %s", gate.DescribeGates(result.Bypassed))
	}
	waited := w.progress.cause().Cause != ""
	if waited && !w.opts.once {
		w.say("%s opened after %s", gate.DescribeGates(w.names()), gate.FormatDuration(took))
	}
	// Also after no wait at all: the line of an earlier, refused start may still stand.
	notify.Send(notify.Status(""))
}

func (w *wait) tellFailed(headline string, result gate.Result) {
	total, failing := 0, 0
	for _, g := range result.Gates {
		for _, check := range g.Checks {
			if g.State != gate.Bypassed && !check.Advisory && (!check.StartOnly || slices.Contains(w.names(), g.Name)) {
				total++
				if check.State == gate.Failing {
					failing++
				}
			}
		}
	}
	cause := result.Cause
	switch {
	case cause.Phase == gate.PhaseTurn:
		headline += ", waiting for its turn"
	case failing > 0:
		headline += fmt.Sprintf("; %d of %d checks failing", failing, total)
	}
	if !slices.Equal(w.names(), []gate.Name{cause.Gate}) {
		headline += fmt.Sprintf("; the cause is in gate %q", cause.Gate)
	}
	notify.Send(notify.Status(fmt.Sprintf("readygate: %s: %s", headline, cause.Cause)))
	w.say("%s", headline)
	if len(w.gates) > 0 {
		fmt.Fprintf(w.stderr, "  see: readygate status %s\n", gate.Join(w.gates, " "))
	}
	w.say("cause: %s", cause.Cause)
}

// warnOfStartTimeout says so if systemd will kill this wait before its own timeout.
func (w *wait) warnOfStartTimeout(unit gate.Unit, timeout time.Duration) {
	if notify.Allowed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	systemd := units.NewManager()
	defer systemd.Close()
	limit, err := systemd.StartTimeout(ctx, unit)
	if err == nil && (limit == gate.Never || limit > timeout) {
		return
	}
	when := "at its start timeout"
	if err == nil {
		when = "after TimeoutStartSec=" + gate.FormatDuration(limit)
	}
	w.progress.say(fmt.Sprintf("warning: systemd will end this wait %s, because %s does not let it ask for more time; "+
		"set NotifyAccess=exec there, or name the unit in holds: and run readygate units sync", when, unit))
}
