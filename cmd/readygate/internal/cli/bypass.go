package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/bypass"
	"readygate/gate/option"
	"readygate/gate/wait"
)

// maxBypass keeps a bypass from standing in for a change of the config.
const maxBypass = 30 * 24 * time.Hour

func bypassCommand() command {
	return command{
		name: "bypass", args: "GATE (--for DURATION --reason TEXT | --clear)", takesGates: true,
		summary: "Treat a gate as open for a while, on the record",
		details: `For recovery, when a gate holds the very service that is needed to mend it. The
gate counts as open whatever it needs, and its turn is skipped. Only root may.
A bypass always expires, and is gone at reboot. It needs neither the daemon nor
a valid config.`,
		examples: `readygate bypass etcd --for 30m --reason "NOSPACE; starting the apiserver to delete events"
readygate bypass etcd --clear`,
		define: func(flags *pflag.FlagSet) action {
			var length time.Duration
			cmdline.Var(flags, &length, "for", option.ParseDuration, "how long the bypass holds, a `DURATION` of at most 30d")
			reason := flags.String("reason", "", "the `TEXT` for the record")
			end := flags.Bool("clear", false, "end the bypass now")
			return func(a *app, args []string) error {
				names, err := cmdline.Gates(args)
				switch {
				case err != nil:
					return err
				case len(names) != 1 || names[0] == gate.Adhoc:
					return usagef("name one gate to bypass")
				case *end && (flags.Changed("for") || *reason != ""):
					return usagef("--clear goes with neither --for nor --reason")
				case !*end && (length <= 0 || length > maxBypass):
					return usagef("a bypass always expires: give --for a duration above 0 and at most %s", option.Duration(maxBypass))
				case !*end && strings.TrimSpace(*reason) == "":
					return usagef("a bypass goes on the record: give a --reason")
				case os.Geteuid() != 0:
					return errors.New("only root may bypass a gate")
				case *end:
					return a.clearBypass(names[0])
				}
				return a.setBypass(names[0], length, *reason)
			}
		},
	}
}

func (a *app) setBypass(name gate.Name, length time.Duration, reason string) error {
	unchecked, err := a.checkGateExists(name)
	if err != nil {
		return err
	}
	b, err := bypass.In(a.paths.RuntimeDir).Set(name, length, reason)
	if err != nil {
		return fmt.Errorf("cannot bypass gate %q: %w", name, err)
	}
	message := fmt.Sprintf("for %s: %s", option.Duration(length), b.Reason)
	r := a.publishBypass(gate.Event{ID: b.ID, Type: gate.BypassSet, Gates: []gate.Name{name}, Message: message})
	if unchecked != nil {
		r.Announce(gate.Event{
			Type: gate.FallbackTaken, Fallback: gate.BypassOnItsOwn, Gates: []gate.Name{name},
			Message: gate.OneLine("the gate's name is taken on trust: " + unchecked.Error()),
		})
		r.Finish()
	}
	_, err = fmt.Fprintf(a.stdout, "gate %q counts as open until %s, or the next reboot\n", name, time.Now().Add(b.Left()).Format(time.DateTime))
	return err
}

// checkGateExists catches a misspelt name where it can. unchecked is why it could not.
func (a *app) checkGateExists(name gate.Name) (unchecked, err error) {
	cfg, refused := a.paths.LoadOrLastGood()
	if cfg == nil {
		return refused, nil
	}
	if slices.ContainsFunc(cfg.Gates, func(g gate.Gate) bool { return g.Name == name }) {
		return nil, nil
	} else if refused != nil {
		return refused, nil
	}
	// The daemon may still have a gate that the config has lost.
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	if _, daemonErr := a.daemon().Status(ctx, api.StatusRequest{Gates: []gate.Name{name}}); daemonErr == nil {
		return nil, nil
	}
	return nil, &gate.UnknownGateError{Name: name, Known: cfg.Names()}
}

func (a *app) clearBypass(name gate.Name) error {
	dir := bypass.In(a.paths.RuntimeDir)
	active, _ := dir.List()
	for _, b := range active {
		if b.Gate != name {
			continue
		}
		if err := dir.Clear(name); err != nil {
			return fmt.Errorf("cannot clear the bypass: %w", err)
		}
		a.publishBypass(b.Ended("it was cleared"))
		_, err := fmt.Fprintf(a.stdout, "gate %q is no longer bypassed\n", name)
		return err
	}
	if _, err := a.checkGateExists(name); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "gate %q was not bypassed\n", name)
	return err
}

// publishBypass records a change that is already in force, and tells the daemon, if it listens.
func (a *app) publishBypass(event gate.Event) *wait.Reporter {
	unreached := false
	r := &wait.Reporter{Paths: a.paths, Say: func(line string) { a.say("%s", line) }, DaemonSilent: func() bool { return unreached }}
	r.Record("bypass", event)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if unreached = a.daemon().ReloadBypasses(ctx) != nil; unreached {
		a.say("the daemon was not reached; waits read the bypass themselves, but a unit that was refused needs systemctl start")
	}
	return r
}
