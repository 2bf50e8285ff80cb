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

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/bypass"
)

const (
	watchInterval = time.Second
	// statusPatience leaves the daemon its second for fresh results.
	statusPatience = daemonPatience + time.Second
	// settlePatience is how long a status with no daemon watches for a stable_for.
	settlePatience = 10 * time.Second
	clearScreen    = "\x1b[H\x1b[2J"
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
readygate status --unmet`,
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			watch := flags.Bool("watch", false, "keep looking, and show each change")
			unmet := flags.Bool("unmet", false, "list the timeouts of this boot that have not been met")
			return func(a *app, args []string) error {
				names, err := parseGates(args)
				switch {
				case err != nil:
					return err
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
	status, err := (&observer{app: a}).look(context.Background(), names)
	if err != nil {
		return err
	}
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
	engine      *gate.Engine
	configError string
}

func (o *observer) look(ctx context.Context, names []gate.Name) (api.Status, error) {
	asking, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	status, err := o.daemon().Status(asking, api.StatusRequest{Gates: names, Config: o.wantedConfig()})
	if err == nil || ctx.Err() != nil {
		return status, err
	}
	if o.engine == nil {
		if err := o.load(names, err); err != nil {
			return api.Status{}, err
		}
	}
	active, _ := bypass.In(o.paths.RuntimeDir).List()
	bypass.Apply(o.engine, active)
	if err := o.engine.Refresh(ctx, names); err != nil {
		return api.Status{}, err
	}
	status = api.Status{Bypasses: api.DescribeBypasses(active), ConfigError: o.configError}
	for start := time.Now(); ; time.Sleep(redial) {
		if status.Gates, err = o.engine.Status(names); err != nil {
			return api.Status{}, err
		}
		if time.Since(start) > settlePatience || ctx.Err() != nil || !slices.ContainsFunc(status.Gates, func(g gate.Status) bool { return g.Settling }) {
			break
		}
	}
	unmet, _ := o.unmetOnDisk() // --unmet reports a history that cannot be read
	status.Unmet = stillUnmet(unmet, status.Gates)
	return status, nil
}

func (o *observer) load(names []gate.Name, daemonErr error) error {
	cfg, refused := o.paths.LoadOrLastGood()
	if refusal, ok := errors.AsType[*api.RefusalError](daemonErr); cfg == nil && ok && refusal.Code == api.UnknownGate {
		return &gate.UnknownGateError{Name: refusal.Gate, Known: refusal.Known}
	} else if cfg == nil {
		return badConfig(refused)
	}
	engine := gate.New(gate.Options{})
	engine.Load(cfg.Gates)
	if err := engine.Knows(names); err != nil {
		return err
	}
	if refused != nil {
		o.configError = gate.OneLine(refused.Error())
	}
	if errors.Is(daemonErr, context.DeadlineExceeded) {
		daemonErr = errSilent
	} else if refusedAs(daemonErr, api.UnknownGate) {
		daemonErr = fmt.Errorf("%w at the daemon, which needs: systemctl reload readygate", daemonErr)
	}
	o.say("%v; checking in this process", daemonErr)
	o.engine = engine
	return nil
}
