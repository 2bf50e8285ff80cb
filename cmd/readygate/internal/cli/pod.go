package cli

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units/pod"
	"readygate/units/systemd"
)

// podRetry is the pause between looks at a hold that ends every wait at once.
const podRetry = 500 * time.Millisecond

// RunPlugin is the program when it is run by the name of a plugin.
func RunPlugin(stderr io.Writer) ExitCode {
	a := newApp(nil, stderr)
	a.stopOn(syscall.SIGTERM, syscall.SIGINT)
	err := pod.RunPlugin(a.ctx, warnJournal)
	if err != nil && !systemd.StderrIsJournal() { // containerd drops its plugins' output
		warnJournal(err.Error())
	}
	return a.exit(err)
}

// podCommand is "pod hook" and "pod wait", which containerd runs.
func podCommand(a *app, _ *pflag.FlagSet) command {
	return command{args: "(hook | wait) pod/NAME", run: func(args []string) error {
		a.stopOn(syscall.SIGTERM, syscall.SIGINT)
		switch {
		case len(args) >= 2 && args[0] == "hook": // during an upgrade, the old plugin adds more
			return pod.Hook(a.ctx, gate.Unit(args[1]), os.Stdin, a.podGates(gate.Unit(args[1])))
		case len(args) == 2 && args[0] == "wait":
			return pod.RunWaiter(a.ctx, gate.Unit(args[1]), a.podGates(gate.Unit(args[1])), warnJournal)
		}
		return usagef(`only containerd runs "pod"; to wait for a pod's gates: readygate wait pod/NAME`)
	}}
}

// podGates returns the hold of a pod. Nothing would start a pod late, so its wait goes on past its timeout.
func (a *app) podGates(unit gate.Unit) pod.Gates {
	look := func(ctx context.Context, launch gate.Launch, tell func(cause string)) bool {
		return a.holdPod(ctx, socket.WaitRequest{Unit: unit, Launch: &launch, Once: true}, tell) == gate.Passed
	}
	return pod.Gates{Look: look, Wait: func(ctx context.Context, launch gate.Launch, tell func(cause string)) bool {
		for timeout := time.Duration(0); ; {
			outcome := a.holdPod(ctx, socket.WaitRequest{Unit: unit, Launch: &launch, Timeout: timeout}, tell)
			if outcome == gate.Passed {
				return true
			}
			if outcome == gate.TimedOut || outcome == gate.Aborted { // which is on the record now
				timeout = gate.Never
			}
			// While a failure marker stands, each wait would end at once and be recorded. A look is not.
			for open := outcome == gate.TimedOut; !open; open = look(ctx, launch, tell) {
				if !gate.Sleep(ctx, podRetry) {
					return false
				}
			}
		}
	}}
}

// holdPod makes one wait. If it cannot be made, it has no outcome.
func (a *app) holdPod(ctx context.Context, req socket.WaitRequest, tell func(cause string)) gate.Outcome {
	req.ID, req.Hold, req.Config = gate.NewEventID(), true, a.paths.Config
	opts := wait.Options{Request: req, Paths: a.paths, Say: warnJournal, Show: func(_ []gate.Name, cause string, _ time.Duration) { tell(cause) }}
	if req.Once {
		opts.Say = func(string) {}
	}
	w, err := wait.Run(ctx, opts)
	if err != nil {
		tell(err.Error())
	} else if w.Result.Cause.Cause != "" {
		tell(w.Result.Cause.Cause)
	}
	return w.Result.Outcome
}

func warnJournal(text string) {
	_ = sys.DoWithin(sys.DiskGlance, "the journal", systemd.Warning(text).Journal) // there is no one else to tell
}
