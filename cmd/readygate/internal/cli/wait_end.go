package cli

import (
	"context"
	"fmt"
	"slices"

	"readygate/gate"
	"readygate/gate/wait"
	"readygate/units/notify"
)

// gatesDocument is what wait --json prints.
type gatesDocument struct {
	Gates   []gate.Status `json:"gates"`
	Outcome gate.Outcome  `json:"outcome"`
}

func (a *app) tellPassed(w *wait.Wait, result gate.Result) {
	for _, g := range result.Gates {
		for _, check := range g.Checks {
			if check.Advisory && check.State == gate.Failing {
				a.say("advisory: %s", check.Message)
			}
		}
	}
	if len(result.Bypassed) > 0 {
		a.say("not checked, because bypassed: %s", gate.DescribeGates(result.Bypassed))
	}
	if w.Request.Hold && len(w.Names())+len(result.Bypassed) == 0 {
		a.say("no gate enforces a hold on %s", w.Request.Unit)
	} else if w.Waited() && !w.Request.Once && len(w.Names()) > 0 {
		a.say("%s opened after %s", gate.DescribeGates(w.Names()), gate.FormatDuration(w.Took()))
	}
	// Also after no wait at all: the line of an earlier, refused start may still stand.
	notify.Send(notify.Status(""))
}

// tellFailed ends with the cause, and returns the exit.
func (a *app) tellFailed(ctx context.Context, w *wait.Wait, result gate.Result) error {
	what, after := gate.DescribeGates(w.Names()), gate.FormatDuration(w.Took())
	headline, exit := fmt.Sprintf("%s timed out after %s", what, after), exitWith(exitTimeout)
	switch result.Outcome {
	case gate.NotOpen:
		if headline, exit = what+" are closed", exitWith(exitClosed); len(w.Names()) == 1 {
			headline = what + " is closed"
		}
	case gate.Aborted:
		headline = fmt.Sprintf("a failure marker ended the wait for %s after %s", what, after)
	case gate.Cancelled:
		signal, _ := signalOf(ctx)
		headline, exit = fmt.Sprintf("stopped by %s after waiting %s for %s", signal, after, what), signal.exit()
	default:
	}
	total, failing := 0, 0
	for _, g := range result.Gates {
		for _, check := range g.Checks {
			if g.State != gate.Bypassed && !check.Advisory && (!check.StartOnly || slices.Contains(w.Names(), g.Name)) {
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
	if !slices.Equal(w.Names(), []gate.Name{cause.Gate}) {
		headline += fmt.Sprintf("; the cause is in gate %q", cause.Gate)
	}
	notify.Send(notify.Status(fmt.Sprintf("readygate: %s: %s", headline, cause.Cause)))
	a.say("%s", headline)
	if len(w.Request.Gates) > 0 && cause.Gate != gate.NoConfig {
		fmt.Fprintf(a.stderr, "  see: readygate status %s\n", gate.Join(w.Request.Gates, " "))
	}
	a.sayCause(cause.Cause, result.NextStep())
	return exit
}
