package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/bypass"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/gate/socket"
	"readygate/units"
)

// maxBypass keeps a bypass from standing in for a change of the config.
const maxBypass = 30 * 24 * time.Hour

func bypassCommand(a *app, flags *pflag.FlagSet) command {
	var length time.Duration
	cmdline.Var(flags, &length, "for", option.ParseDuration, "how long the bypass holds, a `DURATION` of at most 30d")
	reason := flags.String("reason", "", "the `TEXT` for the record")
	end := flags.Bool("clear", false, "end the bypass now")
	return command{
		args: "GATE|UNIT|pod/NAME (--for DURATION --reason TEXT | --clear)", takesGates: true,
		summary: "Treat a gate as open for a while, on the record",
		details: `For recovery, when a gate holds the very service that is needed to mend it. The
gate counts as open whatever it needs, and its turn is skipped. A bypass of a unit
or pod lets only that one through its gates. Only root may. A bypass always
expires, and is gone at reboot. It needs neither the daemon nor a valid config.`,
		examples: `readygate bypass etcd --for 30m --reason "NOSPACE; starting the apiserver to delete events"
readygate bypass pod/etcd --for 10m --reason "restoring a snapshot"
readygate bypass etcd --clear`,
		run: func([]string) error {
			switch {
			case len(a.gates) != 1 || a.gates[0] == gate.Adhoc:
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
				return a.clearBypass(a.gates[0])
			}
			return a.setBypass(a.gates[0], length, *reason)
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
	return a.printf("%s %s until %s, or the next reboot\n", subjectOf(b), effect, time.Now().Add(b.Left()).Format(time.DateTime))
}

func subjectOf(b bypass.Bypass) string { return cmp.Or(string(b.Unit), fmt.Sprintf("gate %q", b.Gate)) }

// bypassOf tells a gate from a unit, and catches a misspelt name where it can. unchecked is why it could not.
func (a *app) bypassOf(name gate.Name) (b bypass.Bypass, unchecked, err error) {
	cfg, refused := a.paths.LoadOrLastGood()
	b.Gate = name
	if unit, isUnit := name.AsUnit(); isUnit && !slices.Contains(cfg.Names(), name) {
		if b = (bypass.Bypass{Unit: units.RealName(unit)}); strings.HasSuffix(string(unit), "@.service") {
			return b, nil, usagef("%s is a template; name one of its instances", unit)
		}
	}
	if refused != nil && !inConfig(cfg, name) {
		return b, refused, nil
	}
	return b, nil, a.checkKnown(cfg, name, nil)
}

// inConfig reports whether name is a gate of cfg, or a unit that one holds.
func inConfig(cfg *config.Config, name gate.Name) bool {
	return cfg != nil && slices.Contains(cfg.Names(), units.Expand(cfg.Gates, []gate.Name{name})[0])
}

// checkKnown refuses a name that is neither in cfg nor among the others, unless the daemon still has a gate that the config has lost.
func (a *app) checkKnown(cfg *config.Config, name gate.Name, others []gate.Name) error {
	if inConfig(cfg, name) || slices.Contains(others, name) {
		return nil
	}
	if _, err := a.daemon().Status(a.within(statusTimeout), socket.StatusRequest{Gates: []gate.Name{name}}); err != nil {
		return &gate.UnknownGateError{Name: name, Known: slices.Compact(slices.Sorted(slices.Values(append(others, cfg.Names()...))))}
	}
	return nil
}

func (a *app) clearBypass(name gate.Name) error {
	named, _, unknown := a.bypassOf(name)
	dir := bypass.In(a.paths.RuntimeDir)
	active, _ := dir.List()
	i := slices.IndexFunc(active, func(b bypass.Bypass) bool { return b.Name() == named.Name() })
	if i < 0 && unknown != nil {
		return unknown
	} else if i < 0 {
		return a.printf("%s was not bypassed\n", subjectOf(named))
	}
	if err := dir.Clear(named.Name()); err != nil {
		return fmt.Errorf("cannot clear the bypass: %w", err)
	}
	a.publishBypass(active[i].Ended("it was cleared"))
	return a.printf("%s is no longer bypassed\n", subjectOf(active[i]))
}

// publishBypass records a change that is already in force, and tells the daemon, if it listens.
func (a *app) publishBypass(event gate.Event) *wait.Reporter {
	unreached := false
	r := &wait.Reporter{Paths: a.paths, Say: a.sayLine, DaemonSilent: func() bool { return unreached }}
	r.Record("bypass", event)
	if unreached = a.daemon().ReloadBypasses(a.within(time.Second)) != nil; unreached {
		a.say("the daemon was not reached; waits read the bypass themselves, but a unit that was refused needs systemctl start")
	}
	return r
}
