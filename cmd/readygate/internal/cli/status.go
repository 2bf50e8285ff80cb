package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/guard"
	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/validate"
	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units"
)

const (
	watchInterval = time.Second
	// statusTimeout leaves the daemon its second for fresh results.
	statusTimeout = wait.DaemonTimeout + time.Second
	// driftTimeout keeps a dead disk under a service's files from hanging status.
	driftTimeout = 2 * time.Second
	clearScreen  = "\x1b[H\x1b[2J"
)

func statusCommand(a *app, flags *pflag.FlagSet) command {
	flags.BoolVar(&a.asJSON, "json", false, "print JSON")
	watch := flags.Bool("watch", false, "keep looking, and show each change")
	unmet := flags.Bool("unmet", false, "list the timeouts of this boot that have not been met")
	whole := flags.Bool("cluster", false, "show every etcd member and apiserver, and exit 1 unless all are up")
	return command{
		args: "[GATE...] [FLAGS]", takesGates: true,
		summary: "Show gates and checks, causes first",
		details: `Looks at the named gates, or all, and exits 1 if one is closed. With --unmet it
lists instead the waits of this boot that timed out and have not been met since,
and exits 1 if there is one: the last line for a provisioning script.`,
		examples: `readygate status
readygate status apiserver --watch
readygate status --unmet
readygate status --cluster`,
		run: func(args []string) error {
			switch {
			case *whole && (*unmet || *watch || len(args) > 0):
				return usagef("--cluster goes with no gate, and not with --unmet or --watch")
			case *whole:
				return a.showCluster()
			case *unmet && *watch:
				return usagef("--unmet does not go with --watch")
			case *unmet:
				return a.showUnmet()
			case *watch:
				return a.watchStatus()
			}
			return a.showStatus()
		},
	}
}

func (a *app) showStatus() error {
	status, err := a.look(a.gates, a.sayLine)
	if err != nil {
		return err
	}
	err = a.print(status, renderStatus(status, len(a.gates) > 0))
	if len(a.gates) == 0 {
		a.warnOfOldFiles()
	}
	a.warnOfDrift(status.Gates)
	return cmp.Or(err, exitIf(anyClosed(status.Gates, a.gates), exitClosed))
}

// anyClosed looks at the named gates, or all. What a bypassed gate needs may well be closed.
func anyClosed(gates []gate.Status, names []gate.Name) bool {
	var holds []gate.Gate
	for _, g := range gates {
		holds = append(holds, gate.Gate{Name: g.Name, Holds: g.Holds})
	}
	names = units.Expand(holds, names)
	return slices.ContainsFunc(gates, func(g gate.Status) bool {
		return g.State == gate.Closed && (len(names) == 0 || slices.Contains(names, g.Name))
	})
}

// warnOfOldFiles names each program that runs on a file that was since replaced.
func (a *app) warnOfOldFiles() {
	needed := guard.RestartsNeeded(a.ctx, a.paths.Runtimes(nil))
	for _, unit := range slices.Sorted(maps.Keys(needed)) {
		if files := needed[unit]; len(files) > 0 {
			a.say("warning: %s still runs on an older version of %s; run: readygate guard %[1]s --restart", unit, gate.OneLine(strings.Join(files, ", ")))
		}
	}
}

// warnOfDrift names what the held programs use and the shown gates do not check.
func (a *app) warnOfDrift(shown []gate.Status) {
	findings, err := sys.Within(driftTimeout, "the disk with the held services' files", func() (findings []validate.Finding, _ error) {
		// To say what cannot be read is validate's job.
		if cfg, err := a.paths.Load(); err == nil && slices.ContainsFunc(cfg.Gates, holdsAny) {
			findings, _ = validate.Drift(cfg.Gates)
		}
		return findings, nil
	})
	if err != nil {
		a.say("warning: %v, so drift is not shown", err)
	}
	for _, f := range findings {
		if slices.ContainsFunc(shown, func(g gate.Status) bool { return g.Name == f.Gate }) {
			a.newReport().note(f)
		}
	}
}

func holdsAny(g gate.Gate) bool { return len(g.Holds) > 0 }

func (a *app) watchStatus() error {
	a.stopOn(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	for shown := ""; ; gate.Sleep(a.ctx, watchInterval) {
		status, err := a.look(a.gates, a.sayLine)
		if signal, ok := a.stopped(); ok {
			return signal.exit()
		} else if err != nil {
			return err
		}
		text := renderStatus(status, len(a.gates) > 0)
		gist := durations().ReplaceAllString(text, "")
		if !a.asJSON && terminalOf(a.stdout) != nil {
			err = a.printf("%s%s", clearScreen, text)
		} else if gist != shown {
			err = a.print(status, "== "+time.Now().Format(time.DateTime)+"\n"+text)
		}
		if shown = gist; err != nil {
			return err
		}
	}
}

// look gets the status of gates from the daemon or, failing that, in this process. It says so the first time.
func (a *app) look(names []gate.Name, say func(string)) (socket.Status, error) {
	status, daemonErr := a.daemon().Status(a.within(statusTimeout), socket.StatusRequest{Gates: names, Config: a.wantedConfig()})
	if daemonErr == nil || a.ctx.Err() != nil {
		return status, daemonErr
	}
	first := a.here == nil
	if first {
		a.here = host.New(host.Options{Paths: a.paths})
		a.hosts = append(a.hosts, a.here)
	}
	status, err := a.here.Status(a.ctx, socket.StatusRequest{Gates: names})
	if unknown, ok := socket.UnknownGateOf(daemonErr); ok && socket.HasCode(err, socket.BadConfig) {
		return status, unknown
	} else if ok {
		daemonErr = fmt.Errorf("%w%s", daemonErr, socket.NeedsReload)
	} else if errors.Is(daemonErr, context.DeadlineExceeded) {
		daemonErr = wait.ErrSilent
	}
	if err == nil && first {
		say(daemonErr.Error() + "; checking in this process")
	}
	unmet, _ := a.unmetOnDisk() // --unmet reports a history that cannot be read
	status.Unmet = record.StillUnmet(unmet, status.Gates)
	return status, err
}
