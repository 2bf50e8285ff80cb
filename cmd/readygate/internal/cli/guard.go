package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/guard"
	"readygate/gate/host"
	"readygate/gate/option"
	"readygate/units/systemd"
)

func guardCommand() command {
	return command{
		name: "guard", args: "UNIT|pod/NAME|node [FLAGS] [-- COMMAND...]", operands: []string{string(guard.WholeNode)},
		summary: "Restart or reboot when the cluster can spare this master",
		details: `Runs COMMAND once the gates that hold the target are open, etcd would keep its
quorum, another apiserver is ready, and no other master's guard has the turn. It
keeps the turn until the target is back; for "node", across the reboot. With no
COMMAND it only waits until that would be safe. Only root may, except with --once
and no COMMAND.

It exits 124 if COMMAND was not run, 3 if the target was not back in time, and
otherwise as COMMAND did.`,
		examples: `readygate guard etcd -- systemctl restart etcd
readygate guard node --timeout 15m -- systemctl reboot
readygate guard node --once`,
		define: func(flags *pflag.FlagSet) action {
			req := guard.Request{Timeout: gate.DefaultTimeout}
			cmdline.Var(flags, &req.Timeout, "timeout", option.ParseTimeout, "wait for `DURATION` until it is safe, and as long again for the target to be back (default 10m)")
			flags.BoolVar(&req.Once, "once", false, "look once, and exit 1 if it is not safe")
			flags.BoolVar(&req.AllowOutage, "allow-outage", false, "go ahead even if the cluster cannot spare this master, as on a lone one")
			asJSON := flags.Bool("json", false, "print the outcome as JSON on stdout, and COMMAND's output on stderr")
			return func(a *app, args []string) (err error) {
				var argv []string
				if dash := flags.ArgsLenAtDash(); dash == len(args) {
					return usagef(`"--" needs a command after it`)
				} else if dash >= 0 {
					args, argv = args[:dash], args[dash:]
				}
				if len(args) != 1 {
					return usagef(`name one unit, pod/NAME or "node", and put "--" before the command`)
				}
				if req.Target, err = guard.ParseTarget(args[0]); err != nil {
					return usagef("%v", err)
				}
				return a.guard(req, argv, *asJSON)
			}
		},
	}
}

func (a *app) guard(req guard.Request, argv []string, asJSON bool) error {
	if os.Geteuid() != 0 && (argv != nil || !req.Once) {
		return errors.New("only root may guard; anyone may ask with --once and no command")
	}
	ctx := untilSignal(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	surviveClosedPipes()
	if argv != nil {
		// Found out later, this would cost the others a turn.
		if _, err := exec.LookPath(argv[0]); err != nil {
			return cannotRun(argv[0], err)
		}
		req.Command = func(inherit *os.File) (guard.Exit, error) { return runGuarded(ctx, argv, inherit, asJSON) }
	}
	began := time.Now()
	result, err := a.runGuard(ctx, req)
	if signal, ok := signalOf(ctx); ok && err != nil {
		a.say("stopped by %s; the command was not run", signal)
		return signal.exit()
	} else if err != nil {
		return err
	}
	if asJSON {
		if err := printJSON(a.stdout, result); err != nil {
			a.say("cannot print the JSON: %v", err)
		}
	}
	return a.tellGuarded(ctx, req, result, time.Since(began))
}

func (a *app) runGuard(ctx context.Context, req guard.Request) (guard.Result, error) {
	if os.Geteuid() != 0 { // who cannot read the keys that the checks need
		answer, err := a.daemon().Cluster(ctx, api.ClusterRequest{Target: req.Target, AllowOutage: req.AllowOutage, Config: a.wantedConfig()})
		if !a.goesOnAlone(ctx, err) {
			result := guard.Result{Target: req.Target, Outcome: guard.Refused, Cause: answer.Cause, Cluster: answer.Cluster}
			if answer.Safe {
				result.Outcome = guard.Safe
			}
			return result, err
		}
	}
	shown := a.newProgress(nil, false)
	defer shown.stop()
	req.Say, req.Progress = shown.Notice, func(step guard.Step, cause string) {
		what := "a safe moment to " + disrupt(req.Target)
		if step == guard.UntilBack {
			what = string(req.Target) + " to be back"
		}
		shown.show(what, cause, req.Timeout)
	}
	if command := req.Command; command != nil {
		req.Command = func(inherit *os.File) (guard.Exit, error) {
			shown.pause()
			defer shown.pause() // the wait that follows has a clock of its own
			return command(inherit)
		}
	}
	master, done, err := a.thisMaster(shown.Notice)
	if err != nil {
		return guard.Result{}, err
	}
	defer done()
	return master.Guard(ctx, req)
}

// thisMaster returns this node under the config on disk, which is the one that a reboot would use.
func (a *app) thisMaster(say func(string)) (_ guard.Master, done func(), _ error) {
	cfg, refused := a.paths.LoadOrLastGood()
	if cfg == nil {
		return guard.Master{}, nil, badConfig(refused)
	} else if refused != nil {
		say("the config is refused, so the last good one is in use: " + host.Flatten(refused))
	}
	manager := systemd.NewManager()
	here := host.New(host.Options{Paths: a.paths, Systemd: manager})
	here.Start(cfg, refused)
	reporter := a.reporter(say)
	master, err := guard.NewMaster(guard.Options{
		Host: here, Paths: a.paths, Systemd: manager,
		Record: func(event gate.Event) { reporter.Record("guard", event) },
	})
	return master, here.Close, err
}

func disrupt(target gate.Unit) string {
	if target == guard.WholeNode {
		return "reboot this node"
	}
	return "restart " + string(target)
}

func (a *app) tellGuarded(ctx context.Context, req guard.Request, result guard.Result, took time.Duration) error {
	code, ran := exitOK, "not run"
	if result.CommandExit != nil {
		code, ran = ExitCode(*result.CommandExit), "run"
	}
	switch signal, _ := signalOf(ctx); {
	case result.Outcome == guard.Interrupted:
		code = exitSignal + ExitCode(signal.signal)
		a.say("stopped by %s; the command was %s", signal, ran)
	case result.Outcome == guard.Refused && req.Once:
		code = exitClosed
		a.say("it is not safe to %s", disrupt(req.Target))
	case result.Outcome == guard.Refused:
		code = exitTimeout
		a.say("it is not safe to %s; gave up after %s", disrupt(req.Target), gate.FormatDuration(took))
	case result.Outcome == guard.NotBack:
		a.say("the command exited %d, but %s was not back in time", code, req.Target)
		code = exitNotBack
	case result.Outcome == guard.Rebooting:
		a.say("the other masters wait until this node is back from its reboot")
	case result.Outcome == guard.Back && code != exitOK:
		a.say("%s works, but the command exited %d", req.Target, code)
	case result.Outcome == guard.Back:
		a.say("%s is back", req.Target)
	}
	if result.Cause != "" {
		a.sayCause(result.Cause, result.Try)
	}
	return exitWith(code)
}

// runGuarded runs the command to its end, and passes on the signal that ends ctx.
func runGuarded(ctx context.Context, argv []string, inherit *os.File, stdoutTaken bool) (guard.Exit, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, []*os.File{inherit}
	if stdoutTaken {
		cmd.Stdout = os.Stderr
	}
	cmd.Cancel = func() error {
		signal, _ := signalOf(ctx)
		return cmd.Process.Signal(signal.signal)
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return guard.Exit{}, cannotRun(argv[0], err)
	}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return guard.Exit{Code: int(exitSignal) + int(status.Signal()), Killed: true}, nil
	}
	return guard.Exit{Code: cmd.ProcessState.ExitCode()}, nil
}
