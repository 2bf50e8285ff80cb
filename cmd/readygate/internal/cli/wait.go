package cli

import (
	"cmp"
	"context"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/host"
	"readygate/gate/wait"
	"readygate/units/notify"
)

func waitCommand() command {
	return command{
		name: "wait", args: "[GATE...] [FLAGS]", takesGates: true,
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
		define: func(flags *pflag.FlagSet) action {
			line := cmdline.DefineWait(flags)
			return func(a *app, _ []string) error {
				_, err := a.wait(line)
				return err
			}
		},
	}
}

// wait returns nil, and the context that a signal ends, if the gates are open.
func (a *app) wait(line *cmdline.Wait) (context.Context, error) {
	if err := line.Finish(); err != nil {
		return nil, err
	}
	req, own := line.Request, notify.OwnUnit()
	req.ID, req.Unit, req.Config = gate.NewEventID(), cmp.Or(req.Unit, own), a.wantedConfig()
	if req.Hold { // a daemon with another config would answer that nothing holds the unit
		req.Config = a.paths.Config
	}
	if id := notify.InvocationOf(req.Unit); req.Unit != "" && api.IsToken(id) {
		req.Invocation = id
	}
	// Every other kind of check is a flag of its own name, so this is an easy slip.
	if req.Unit != "" && req.Invocation == "" && len(req.Gates) == 0 && !req.Hold {
		a.say("warning: --unit only names the unit that a wait holds; to wait for it, use --unit-active %s", req.Unit)
	}

	w := &wait.Wait{Request: req, OneOff: line.OneOff, Config: a.paths.Config, Daemon: a.daemon()}
	shown := a.newProgress(w.Names, req.Once)
	reporter := &wait.Reporter{Paths: a.paths, Say: shown.Notice, Quiet: req.Once, DaemonSilent: w.DaemonSilent}
	role := host.Wait
	if req.Once {
		role = host.Look
	}
	here := host.New(host.Options{Paths: a.paths, Role: role, OneOff: line.OneOff, Record: reporter.Announce})
	w.Host, w.Listener, w.Announce = here, shown, reporter.Announce

	ctx, stopOn := untilSignals()
	stopOn(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	var start *wait.Start
	if own != "" && !line.IsExec() && !req.Once {
		start = &wait.Start{Unit: own, Say: shown.Notice, StopOn: func(signal syscall.Signal) { stopOn(signal) }}
		shown.onFirstCause = func(timeout time.Duration) { start.Protect(ctx, timeout) }
		start.Begin()
		defer start.Unprotect()
	}
	surviveClosedPipes()
	stopExtending := gate.Go(ctx, wait.ExtendStart)
	result, err := w.Run(ctx)
	stopExtending()
	if start != nil && w.Waited() && start.End(result.Outcome) {
		result = w.TimedOutBySystemd()
	}
	shown.stop()
	here.Close()
	w.Record(reporter) // before the end is told, so that the cause is the last line
	if err != nil {
		return nil, err
	}
	if line.JSON {
		if err := printJSON(a.stdout, gatesDocument{result.Gates, result.Outcome}); err != nil {
			a.say("cannot print the JSON: %v", err)
		}
	}
	if result.Outcome != gate.Passed {
		return nil, a.tellFailed(ctx, w, result)
	}
	a.tellPassed(w, result)
	return ctx, nil
}
