package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/bypass"
	"readygate/gate/host"
	"readygate/gate/option"
	"readygate/gate/wait"
	"readygate/units"
)

// maxBypass keeps a bypass from standing in for a change of the config.
const maxBypass = 30 * 24 * time.Hour

func bypassCommand() command {
	return command{
		name: "bypass", args: "GATE|UNIT|pod/NAME (--for DURATION --reason TEXT | --clear)", takesGates: true,
		summary: "Treat a gate as open for a while, on the record",
		details: `For recovery, when a gate holds the very service that is needed to mend it. The
gate counts as open whatever it needs, and its turn is skipped. A bypass of a unit
or pod lets only that one through its gates. Only root may. A bypass always
expires, and is gone at reboot. It needs neither the daemon nor a valid config.`,
		examples: `readygate bypass etcd --for 30m --reason "NOSPACE; starting the apiserver to delete events"
readygate bypass pod/etcd --for 10m --reason "restoring a snapshot"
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
	b, unchecked, err := a.bypassOf(name)
	if err != nil {
		return err
	}
	b.Reason = reason
	if b, err = bypass.In(a.paths.RuntimeDir).Set(b, length); errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("cannot bypass %s, because %s is full; make room, as with: mount -o remount,size=50%% /run", subjectOf(b), a.paths.RuntimeDir)
	} else if err != nil {
		return fmt.Errorf("cannot bypass %s: %w", subjectOf(b), err)
	}
	r := a.publishBypass(b.Event(b.ID, gate.BypassSet, fmt.Sprintf("for %s: %s", option.Duration(length), b.Reason)))
	if unchecked != nil {
		event := b.Event("", gate.FallbackTaken, "the name is taken on trust: "+host.Flatten(unchecked))
		event.Fallback = gate.BypassOnItsOwn
		r.Announce(event)
		r.Finish()
	}
	effect := "counts as open"
	if b.Unit != "" {
		effect = "may start whatever its gates say"
	} else if unchecked != nil {
		a.say("with no config, nothing says what this gate holds; to let a held unit start, bypass NAME.service or pod/NAME")
	}
	_, err = fmt.Fprintf(a.stdout, "%s %s until %s, or the next reboot\n", subjectOf(b), effect, time.Now().Add(b.Left()).Format(time.DateTime))
	return err
}

func subjectOf(b bypass.Bypass) string { return cmp.Or(string(b.Unit), fmt.Sprintf("gate %q", b.Gate)) }

// bypassOf tells a gate from a unit, and catches a misspelt name where it can. unchecked is why it could not.
func (a *app) bypassOf(name gate.Name) (b bypass.Bypass, unchecked, err error) {
	cfg, refused := a.paths.LoadOrLastGood()
	unit, isUnit := name.AsUnit()
	if b.Gate = name; slices.Contains(cfg.Names(), name) {
		return b, nil, nil
	}
	if isUnit {
		if b = (bypass.Bypass{Unit: units.RealName(unit)}); strings.HasSuffix(string(unit), "@.service") {
			return b, nil, usagef("%s is a template; name one of its instances", unit)
		}
	}
	if cfg != nil && !slices.Contains(units.Expand(cfg.Gates, []gate.Name{name}), name) {
		return b, nil, nil
	} else if refused != nil {
		return b, refused, nil
	}
	// The daemon may still have a gate that the config has lost.
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	if _, daemonErr := a.daemon().Status(ctx, api.StatusRequest{Gates: []gate.Name{name}}); daemonErr == nil {
		return b, nil, nil
	}
	return b, nil, &gate.UnknownGateError{Name: name, Known: cfg.Names()}
}

func (a *app) clearBypass(name gate.Name) error {
	named, _, unknown := a.bypassOf(name)
	dir := bypass.In(a.paths.RuntimeDir)
	active, _ := dir.List()
	for _, b := range active {
		if b.Name() != named.Name() {
			continue
		}
		if err := dir.Clear(b.Name()); err != nil {
			return fmt.Errorf("cannot clear the bypass: %w", err)
		}
		a.publishBypass(b.Ended("it was cleared"))
		_, err := fmt.Fprintf(a.stdout, "%s is no longer bypassed\n", subjectOf(b))
		return err
	}
	if unknown != nil {
		return unknown
	}
	_, err := fmt.Fprintf(a.stdout, "%s was not bypassed\n", subjectOf(named))
	return err
}

// publishBypass records a change that is already in force, and tells the daemon, if it listens.
func (a *app) publishBypass(event gate.Event) *wait.Reporter {
	unreached := false
	r := &wait.Reporter{Paths: a.paths, Say: a.sayLine, DaemonSilent: func() bool { return unreached }}
	r.Record("bypass", event)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if unreached = a.daemon().ReloadBypasses(ctx) != nil; unreached {
		a.say("the daemon was not reached; waits read the bypass themselves, but a unit that was refused needs systemctl start")
	}
	return r
}
