package cli

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/guard"
	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/socket"
	"readygate/units/systemd"
)

// A guarding is one run of guard.
type guarding struct {
	*app
	flags            *pflag.FlagSet
	req              guard.Request
	argv             []string
	manifest, reason string
	restart, clear   bool
}

func guardCommand(a *app, flags *pflag.FlagSet) command {
	g := &guarding{app: a, flags: flags}
	g.req = guard.Request{Timeout: gate.DefaultTimeout, Within: gate.EventID(os.Getenv(guard.WithinVariable))}
	cmdline.Var(flags, &g.req.Timeout, "timeout", option.ParseTimeout, "wait for `DURATION` until it is safe, and as long again for the target to be back (default 10m)")
	cmdline.Var(flags, &g.req.StableFor, "stable-for", option.ParseDuration, "keep the turn until the target has been back for `DURATION` without a break")
	flags.BoolVar(&g.req.Once, "once", false, "look once, and exit 1 if it is not safe")
	flags.BoolVar(&g.req.AllowOutage, "allow-outage", false, "go ahead even if the cluster cannot spare this master, as on a lone one")
	flags.BoolVar(&g.restart, "restart", false, "in place of COMMAND, restart the target gracefully")
	flags.StringVar(&g.manifest, "manifest", "", "judge the pod by `FILE`; with no COMMAND and no --once, install it, and undo that if the pod is not back")
	flags.BoolVar(&g.clear, "clear", false, "end the cluster's turn, whoever has it")
	flags.StringVar(&g.reason, "reason", "", "the `TEXT` for the record of --clear")
	flags.BoolVar(&a.asJSON, "json", false, "print the outcome as JSON on stdout, and COMMAND's output on stderr")
	return command{
		args: "UNIT|pod/NAME|node [FLAGS] [-- COMMAND...]", operands: []string{string(guard.WholeNode)},
		summary: "Restart or reboot when the cluster can spare this master",
		details: `Runs COMMAND once the gates that hold the target are open, etcd would keep its
quorum, another apiserver is ready, and no other master's guard has the turn. It
keeps the turn until the target is back; for "node", across the reboot. With no
COMMAND, --restart or --manifest it only waits until that would be safe. Only root
may, except with --once alone.

It exits 124 if COMMAND was not run, 3 if the target was not back in time, and
otherwise as COMMAND did. After exit 3 the other masters' guards refuse until the
target is back, or root runs --clear.`,
		examples: `readygate guard pod/etcd --restart
readygate guard pod/kube-apiserver --manifest /root/kube-apiserver.yaml
readygate guard node --timeout 15m -- systemctl reboot
readygate guard node --once
readygate guard --clear --reason "master-2 is being rebuilt"`,
		run: g.run,
	}
}

func (g *guarding) run(args []string) (err error) {
	if g.clear || g.flags.Changed("reason") {
		return g.clearTurn(args)
	}
	if dash := g.flags.ArgsLenAtDash(); dash == len(args) {
		return usagef(`"--" needs a command after it`)
	} else if dash >= 0 {
		args, g.argv = args[:dash], args[dash:]
	}
	if len(args) != 1 {
		return usagef(`name one unit, pod/NAME or "node", and put "--" before the command`)
	}
	switch g.req.Target, err = guard.ParseTarget(args[0]); {
	case err != nil:
		return usagef("%v", err)
	case g.restart && (g.argv != nil || g.manifest != ""):
		return usagef("--restart goes with neither a command nor --manifest")
	case g.flags.Changed("manifest") && (g.manifest == "" || !g.req.Target.IsPod()):
		return usagef("--manifest needs a FILE, and a target of the form pod/NAME")
	case os.Geteuid() != 0 && (g.argv != nil || g.restart || g.manifest != "" || !g.req.Once):
		return errors.New("only root may guard; anyone may ask with --once and no command")
	}
	g.stopOn(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	surviveClosedPipes()
	began := time.Now()
	result, err := g.guard()
	if _, stopped := g.stopped(); stopped && err != nil {
		result = guard.Result{Target: g.req.Target, Outcome: guard.Interrupted}
	} else if err != nil {
		return err
	}
	g.printOutcome(result)
	return g.tell(result, time.Since(began))
}

func (g *guarding) clearTurn(args []string) error {
	switch {
	case !g.clear || strings.TrimSpace(g.reason) == "" || len(args) > 0 || g.restart || g.manifest != "" || g.req.Once:
		return usagef("to end the cluster's turn, give --clear and a --reason for the record, and nothing else")
	case os.Geteuid() != 0:
		return errors.New("only root may clear the turn")
	}
	master, err := g.thisMaster(g.sayLine, nil)
	if err != nil {
		return err
	}
	cleared, err := master.Clear(g.ctx, g.reason)
	for _, res := range cleared.Shown() {
		g.say("ended the turn of %s for %s", res.Node, res.Target)
	}
	if err == nil && len(cleared) == 0 {
		g.say("no master has the turn")
	}
	return err
}

func (g *guarding) guard() (result guard.Result, err error) {
	req := &g.req
	if answer, asked, err := g.askAboutCluster(socket.ClusterRequest{Target: req.Target, AllowOutage: req.AllowOutage}); asked {
		result = guard.Result{Target: req.Target, Outcome: guard.Refused, Cause: answer.Cause, Cluster: answer.Cluster}
		if answer.Safe {
			result.Outcome = guard.Safe
		}
		return result, err
	}
	shown := g.newProgress(false)
	defer shown.stop()
	req.Say, req.Progress = shown.Notice, func(what, cause string) { shown.show(what, cause, req.Timeout) }
	var manifest *guard.Manifest
	if g.manifest != "" {
		if manifest, err = guard.ReadManifest(req.Target, g.manifest); err != nil {
			return result, err
		}
		next, err := g.thisMaster(func(string) {}, manifest)
		if err != nil {
			return result, err
		}
		req.Next = next.Node
	}
	if err := g.chooseCommand(manifest); err != nil {
		return result, err
	}
	if command := req.Command; command != nil {
		req.Command = func(claim guard.Claim) (guard.Exit, error) {
			shown.pause()
			defer shown.pause() // the wait that follows has a clock of its own
			return command(claim)
		}
	}
	master, err := g.thisMaster(shown.Notice, nil)
	if err != nil {
		return result, err
	}
	return master.Guard(g.ctx, *req)
}

// chooseCommand fills in what the guard is to run, if anything.
func (g *guarding) chooseCommand(manifest *guard.Manifest) error {
	req, argv := &g.req, g.argv
	switch req.StepDown = g.restart || manifest != nil; {
	case g.restart && req.Target.IsPod():
		req.Command = func(guard.Claim) (guard.Exit, error) {
			// The stop may have begun all the same, so the turn must last.
			if err := g.paths.Runtimes(nil).Pods.Stop(g.ctx, req.Target); err != nil {
				g.say("%v", err)
				return guard.Exit{Code: int(exitFailure)}, nil
			}
			return guard.Exit{}, nil
		}
	case g.restart && req.Target == guard.WholeNode:
		argv = []string{"systemctl", "reboot"}
	case g.restart:
		argv = []string{"systemctl", "restart", "--", string(req.Target)}
	case manifest != nil && argv == nil && !req.Once:
		req.Undo = manifest.Undo
		req.Command = func(guard.Claim) (guard.Exit, error) {
			return guard.Exit{}, manifest.Install(g.paths.StateDir, g.sayLine)
		}
	}
	if argv == nil {
		return nil
	}
	// Found out later, this would cost the others a turn.
	if _, err := exec.LookPath(argv[0]); err != nil {
		return cannotRun(argv[0], err)
	}
	cmd := exec.CommandContext(g.ctx, argv[0], argv[1:]...)
	if cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr; g.asJSON {
		cmd.Stdout = os.Stderr
	}
	cmd.Cancel = func() error {
		signal, _ := g.stopped()
		return cmd.Process.Signal(signal.signal)
	}
	req.Command = func(claim guard.Claim) (exit guard.Exit, err error) {
		if exit, err = guard.Run(cmd, claim, req.Timeout, g.sayLine); err != nil {
			err = cannotRun(argv[0], err)
		}
		return exit, err
	}
	return nil
}

// thisMaster returns this node under the config on disk, which is the one that a reboot would use.
func (a *app) thisMaster(say func(string), standIn *guard.Manifest) (guard.Master, error) {
	cfg, refused := a.paths.LoadOrLastGood()
	if cfg == nil {
		return guard.Master{}, badConfig(refused)
	} else if refused != nil {
		say("the config is refused, so the last good one is in use: " + host.Flatten(refused))
	}
	manager := systemd.NewManager()
	here := host.New(host.Options{Paths: a.paths, Systemd: manager})
	a.hosts = append(a.hosts, here)
	here.Start(cfg, refused)
	reporter := a.reporter(say)
	return guard.NewMaster(guard.Options{
		Host: here, Paths: a.paths, Systemd: manager, Manifest: standIn,
		Record: func(event gate.Event) { reporter.Record("guard", event) },
	})
}

func (g *guarding) tell(result guard.Result, took time.Duration) ExitCode {
	code, ran := exitOK, "not run"
	if result.CommandExit != nil {
		code, ran = ExitCode(*result.CommandExit), "run"
	}
	switch signal, _ := g.stopped(); {
	case result.Outcome == guard.Interrupted:
		code = signal.exit()
		g.say("stopped by %s; the command was %s", signal, ran)
	case result.Outcome == guard.Refused && g.req.Once:
		code = exitClosed
		g.say("it is not safe to %s", guard.Disrupt(g.req.Target))
	case result.Outcome == guard.Refused:
		code = exitTimeout
		g.say("it is not safe to %s; gave up after %s", guard.Disrupt(g.req.Target), gate.FormatDuration(took))
	case result.Undone:
		code = exitNotBack
		g.say("%s did not work with the new manifest, and is back with the old one", g.req.Target)
	case result.Outcome == guard.NotBack:
		g.say("the command exited %d, but %s was not back in time", code, g.req.Target)
		g.say("the other masters' guards refuse until it is back, or root runs: %s", guard.ClearCommand)
		code = exitNotBack
	case result.Outcome == guard.Rebooting:
		g.say("the other masters wait until this node is back from its reboot")
	case result.Outcome == guard.Back && code != exitOK:
		g.say("%s works, but the command exited %d", g.req.Target, code)
	case result.Outcome == guard.Back:
		g.say("%s is back", g.req.Target)
	}
	if result.Outcome == guard.Refused && result.Cluster.Trouble != "" { // the command may be the cure
		if !g.req.AllowOutage {
			g.say("etcd is in trouble as a whole; if the command is to mend that, add --allow-outage")
		}
		if result.WouldNotStart && g.req.Target == guard.WholeNode {
			g.say("no bypass outlasts a reboot; to reboot behind a closed gate, do it without guard")
		} else if result.WouldNotStart {
			g.say("to let it start all the same: readygate bypass %s --for 30m --reason TEXT", g.req.Target)
		}
	}
	if result.Cause != "" {
		g.sayCause(result.Cause, result.Try)
	}
	return code
}
