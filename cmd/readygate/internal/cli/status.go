package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/history"
	"readygate/gate/host"
	"readygate/gate/wait"
	"readygate/units"
)

const (
	watchInterval = time.Second
	// statusTimeout leaves the daemon its second for fresh results.
	statusTimeout = wait.DaemonTimeout + time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

func statusCommand() command {
	return command{
		name: "status", args: "[GATE...] [FLAGS]", takesGates: true,
		summary: "Show gates and checks, causes first",
		details: `Looks at the named gates, or all, and exits 1 if one is closed. With --unmet it
lists instead the waits of this boot that timed out and have not been met since,
and exits 1 if there is one: the last line for a provisioning script.`,
		examples: `readygate status
readygate status apiserver --watch
readygate status --unmet
readygate status --cluster`,
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			watch := flags.Bool("watch", false, "keep looking, and show each change")
			unmet := flags.Bool("unmet", false, "list the timeouts of this boot that have not been met")
			whole := flags.Bool("cluster", false, "show every etcd member and apiserver, and exit 1 unless all are up")
			return func(a *app, args []string) error {
				names, err := cmdline.Gates(args)
				switch {
				case err != nil:
					return err
				case *whole && (*unmet || *watch || len(args) > 0):
					return usagef("--cluster goes with no gate, and not with --unmet or --watch")
				case *whole:
					return a.showCluster(*asJSON)
				case *unmet && *watch:
					return usagef("--unmet does not go with --watch")
				case *unmet:
					return a.showUnmet(names, *asJSON)
				case *watch:
					return a.watchStatus(names, *asJSON)
				}
				return a.showStatus(names, *asJSON)
			}
		},
	}
}

func (a *app) showStatus(names []gate.Name, asJSON bool) error {
	warnOfDrift := a.lookForDrift()
	status, err := (&observer{app: a}).look(context.Background(), names)
	if err != nil {
		return err
	}
	defer warnOfDrift(status.Gates)
	if asJSON {
		err = printJSON(a.stdout, status)
	} else {
		_, err = a.stdout.Write(renderStatus(status, time.Now()))
	}
	if err == nil && anyClosed(status.Gates, names) {
		return exitWith(exitClosed)
	}
	return err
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

func (a *app) watchStatus(names []gate.Name, asJSON bool) error {
	ctx := untilSignal(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	redraw := !asJSON && terminalOf(a.stdout) != nil
	o := &observer{app: a}
	var shown []byte
	for {
		status, err := o.look(ctx, names)
		if signal, ok := signalOf(ctx); ok {
			return signal.exit()
		} else if err != nil {
			return err
		}
		text := renderStatus(status, time.Now())
		gist := durations().ReplaceAll(text, nil)
		switch {
		case redraw:
			_, err = fmt.Fprintf(a.stdout, "%s%s", clearScreen, text)
		case bytes.Equal(gist, shown):
		case asJSON:
			err = printJSON(a.stdout, status)
		default:
			_, err = fmt.Fprintf(a.stdout, "== %s\n%s", time.Now().Format(time.DateTime), text)
		}
		if shown = gist; err != nil {
			return err
		}
		gate.Sleep(ctx, watchInterval)
	}
}

// An observer looks at gates through the daemon or, failing that, by itself.
type observer struct {
	*app
	here *host.Host // once the daemon has failed
}

func (o *observer) look(ctx context.Context, names []gate.Name) (api.Status, error) {
	asking, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := o.daemon().Status(asking, api.StatusRequest{Gates: names, Config: o.wantedConfig()})
	if err == nil || ctx.Err() != nil {
		return status, err
	}
	daemonErr, first := err, o.here == nil
	if first {
		o.here = host.New(host.Options{Paths: o.paths})
	}
	status, err = o.here.Status(ctx, api.StatusRequest{Gates: names})
	if unknown, ok := api.UnknownGateOf(daemonErr); ok && api.HasCode(err, api.BadConfig) {
		return status, unknown
	} else if ok {
		daemonErr = fmt.Errorf("%w%s", daemonErr, api.NeedsReload)
	} else if errors.Is(daemonErr, context.DeadlineExceeded) {
		daemonErr = wait.ErrSilent
	}
	if err == nil && first {
		o.say("%v; checking in this process", daemonErr)
	}
	unmet, _ := o.unmetOnDisk() // --unmet reports a history that cannot be read
	status.Unmet = history.StillUnmet(unmet, status.Gates)
	return status, err
}
