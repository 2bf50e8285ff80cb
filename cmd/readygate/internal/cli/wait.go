package cli

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/socket"
	"readygate/units/systemd"
)

func waitCommand(a *app, flags *pflag.FlagSet) command {
	line := cmdline.DefineWait(flags)
	return command{
		args: "[GATE...] [FLAGS]", takesGates: true, wait: line,
		summary: "Block until gates are open",
		details: `Exits 0 only when every check of the gates, and of those that they need, passes
on a run begun after the wait. A timeout exits 124, names its cause on the last
line of stderr, and goes on the record even if the exit code is ignored.

With no daemon, wait runs the checks itself. Each kind of check is also a flag,
for a one-off that needs no config; it takes the same value as in YAML.`,
		examples: `readygate wait etcd-certs
readygate wait --file /run/provision.done --timeout 20m || exit
readygate wait --cert '{path: /pki/etcd.crt, key: /pki/etcd.key, readable_by: etcd}'
readygate wait --once etcd.service`,
		run: func([]string) error { return a.wait(line) },
	}
}

// wait returns nil if the gates are open.
func (a *app) wait(line *cmdline.Wait) error {
	req, own := line.Request, systemd.OwnUnit()
	req.ID, req.Unit, req.Config = gate.NewEventID(), cmp.Or(req.Unit, own), a.wantedConfig()
	if req.Hold { // a daemon with another config would answer that nothing holds the unit
		req.Config = a.paths.Config
	}
	if id := systemd.InvocationOf(req.Unit); req.Unit != "" && socket.IsToken(id) {
		req.Invocation = id
	}
	// Every other kind of check is a flag of its own name, so this is an easy slip.
	if req.Unit != "" && req.Invocation == "" && len(req.Gates) == 0 && !req.Hold {
		a.say("warning: --unit only names the unit that a wait holds; to wait for it, use --unit-active %s", req.Unit)
	}

	shown := a.newProgress(req.Once)
	opts := wait.Options{Request: req, OneOff: line.OneOff, Paths: a.paths, Say: shown.Notice}
	opts.Show = func(gates []gate.Name, cause string, timeout time.Duration) {
		shown.show(gate.DescribeGates(gates), cause, timeout)
	}

	a.stopOn(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	if own != "" && !line.IsExec() && !req.Once {
		opts.Start = &wait.Start{Unit: own, Say: shown.Notice, StopOn: func(signal syscall.Signal) { a.stopOn(signal) }}
	}
	surviveClosedPipes()
	w, err := wait.Run(a.ctx, opts) // which records the end before it is told, so that the cause is the last line
	shown.stop()
	if err != nil {
		return err
	}
	a.asJSON = line.JSON
	a.printOutcome(gatesDocument{w.Result.Gates, w.Result.Outcome})
	if w.Result.Outcome != gate.Passed {
		return a.tellFailed(w)
	}
	a.tellPassed(w)
	return nil
}

// gatesDocument is what wait --json prints.
type gatesDocument struct {
	Gates   []gate.Status `json:"gates"`
	Outcome gate.Outcome  `json:"outcome"`
}

func (a *app) tellPassed(w *wait.Wait) {
	for _, g := range w.Result.Gates {
		for _, check := range g.Checks {
			if check.Advisory && check.State == gate.Failing {
				a.say("advisory: %s", check.Message)
			}
		}
	}
	if len(w.Result.Bypassed) > 0 {
		a.say("not checked, because bypassed: %s", gate.DescribeGates(w.Result.Bypassed))
	}
	if w.Request.Hold && len(w.Names())+len(w.Result.Bypassed) == 0 {
		a.say("no gate enforces a hold on %s", w.Request.Unit)
	} else if w.Waited() && !w.Request.Once && len(w.Names()) > 0 {
		a.say("%s opened after %s", gate.DescribeGates(w.Names()), gate.FormatDuration(w.Took))
	}
	// Also after no wait at all: the line of an earlier, refused start may still stand.
	systemd.Notify(systemd.Status(""))
}

// tellFailed ends with the cause, and returns the exit.
func (a *app) tellFailed(w *wait.Wait) ExitCode {
	what, after := gate.DescribeGates(w.Names()), gate.FormatDuration(w.Took)
	headline, exit := fmt.Sprintf("%s timed out after %s", what, after), exitTimeout
	switch w.Result.Outcome {
	case gate.NotOpen:
		if headline, exit = what+" are closed", exitClosed; len(w.Names()) == 1 {
			headline = what + " is closed"
		}
	case gate.Aborted:
		headline = fmt.Sprintf("a failure marker ended the wait for %s after %s", what, after)
	case gate.Cancelled:
		signal, _ := a.stopped()
		headline, exit = fmt.Sprintf("stopped by %s after waiting %s for %s", signal, after, what), signal.exit()
	default:
	}
	total, failing := 0, 0
	for _, g := range w.Result.Gates {
		for _, check := range g.Checks {
			if g.State != gate.Bypassed && !check.Advisory && (!check.StartOnly || slices.Contains(w.Names(), g.Name)) {
				total++
				if check.State == gate.Failing {
					failing++
				}
			}
		}
	}
	cause := w.Result.Cause
	switch {
	case cause.Phase == gate.PhaseTurn:
		headline += ", waiting for its turn"
	case failing > 0:
		headline += fmt.Sprintf("; %d of %d checks failing", failing, total)
	}
	if !slices.Equal(w.Names(), []gate.Name{cause.Gate}) {
		headline += fmt.Sprintf("; the cause is in gate %q", cause.Gate)
	}
	systemd.Notify(systemd.Status(fmt.Sprintf("readygate: %s: %s", headline, cause.Cause)))
	a.say("%s", headline)
	if len(w.Request.Gates) > 0 && cause.Gate != gate.NoConfig {
		fmt.Fprintf(a.stderr, "  see: readygate status %s\n", gate.Join(w.Request.Gates, " "))
	}
	a.sayCause(cause.Cause, w.Result.NextStep())
	return exit
}
