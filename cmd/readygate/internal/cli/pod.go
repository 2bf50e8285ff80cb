package cli

import (
	"context"
	"io"
	"syscall"
	"time"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/memory"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/disk"
	"readygate/gate/host"
	"readygate/gate/wait"
	"readygate/units/notify"
	"readygate/units/pod"
)

// podRetry is the pause between looks at a hold that ends every wait at once.
const podRetry = 500 * time.Millisecond

// RunPlugin is the program when it is run by the name pod.PluginName.
func RunPlugin(stderr io.Writer) ExitCode {
	a := &app{stderr: stderr}
	err := pod.RunPlugin(untilSignal(syscall.SIGTERM, syscall.SIGINT), warnJournal, memory.Release)
	if err != nil && !notify.StderrIsJournal() { // containerd drops its plugins' output
		warnJournal(err.Error())
	}
	return a.exit(err)
}

// runPodRole runs "pod hook" or "pod wait". Only readygate itself writes those, so help leaves them out.
func (a *app) runPodRole(args []string) error {
	flags := cmdline.NewFlagSet(pod.Command)
	given := cmdline.DefinePaths(flags)
	if err := cmdline.Parse(flags, args); err != nil {
		return err
	}
	if err := a.settlePaths(given); err != nil {
		return err
	}
	ctx := untilSignal(syscall.SIGTERM, syscall.SIGINT)
	switch args := flags.Args(); {
	case len(args) >= 4 && args[0] == "hook":
		unit := gate.Unit(args[1])
		return pod.Hook(ctx, unit, args[2], pod.Volumes{Fingerprint: args[3], Paths: args[4:]}, a.podWait(unit))
	case len(args) == 2 && args[0] == "wait":
		return pod.RunWaiter(ctx, a.podWait(gate.Unit(args[1])), warnJournal)
	}
	return usagef(`only containerd runs "pod"; to wait for a pod's gates: readygate wait pod/NAME`)
}

// podWait returns the hold of a pod. Nothing would start a pod late, so it goes on past its timeout.
func (a *app) podWait(unit gate.Unit) pod.Wait {
	return func(ctx context.Context, tell func(cause string)) bool {
		req := api.WaitRequest{Hold: true, Unit: unit, Config: a.paths.Config}
		for {
			req.ID = gate.NewEventID()
			outcome := a.holdPod(ctx, req, tell)
			if outcome == gate.Passed {
				return true
			}
			if outcome == gate.TimedOut || outcome == gate.Aborted { // which is on the record now
				req.Timeout = gate.Never
			}
			// While a failure marker stands, each wait would end at once and be recorded. A look is not.
			look := req
			for look.Once = true; outcome != gate.TimedOut && outcome != gate.Passed; outcome = a.holdPod(ctx, look, tell) {
				if !gate.Sleep(ctx, podRetry) {
					return false
				}
			}
		}
	}
}

// holdPod makes one wait. If it cannot be made, it has no outcome.
func (a *app) holdPod(ctx context.Context, req api.WaitRequest, tell func(cause string)) gate.Outcome {
	w := &wait.Wait{Request: req, Config: a.paths.Config, Daemon: a.daemon(), Listener: podListener(tell)}
	reporter := &wait.Reporter{Paths: a.paths, Say: warnJournal, Quiet: req.Once, DaemonSilent: w.DaemonSilent}
	if req.Once {
		reporter.Say = func(string) {}
	}
	here := host.New(host.Options{Paths: a.paths, Role: host.Wait, Record: reporter.Announce})
	w.Host, w.Announce = here, reporter.Announce
	result, err := w.Run(ctx)
	here.Close()
	w.Record(reporter)
	if err != nil {
		tell(err.Error())
	} else if result.Cause.Cause != "" {
		tell(result.Cause.Cause)
	}
	return result.Outcome
}

// A podListener passes a wait's causes on to the hooks.
type podListener func(cause string)

func (podListener) Notice(string)                           {} // fallbacks are on the record
func (l podListener) Cause(span gate.Span, _ time.Duration) { l(span.Cause) }

func warnJournal(text string) {
	_ = disk.DoWithin(disk.Glance, "the journal", notify.Warning(text).Journal) // there is no one else to tell
}
