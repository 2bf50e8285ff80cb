package cli

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/probes"
	"readygate/units/notify"
)

func waitCommand() command {
	return command{
		name: "wait", args: "[GATE...] [FLAGS]", takesGates: true,
		summary: "Block until gates are open",
		details: `Exits 0 only when every check of the gates, and of those that they need, passes
on a run begun after the wait. A timeout exits 124, names its cause on the last
line of stderr, and goes on the record even if the exit code is ignored.

With no daemon, wait runs the checks itself. Each kind of check is also a flag,
for a one-off that needs no config; it takes the same value as in YAML.`,
		examples: `readygate wait etcd-certs
readygate wait --file /run/provision.done --timeout 20m || exit
readygate wait --cert '{path: /pki/etcd.crt, key: /pki/etcd.key, readable_by: etcd}'
readygate wait --once etcd-certs && systemctl restart etcd`,
		define: func(flags *pflag.FlagSet) action {
			opts := defineWaitFlags(flags)
			defineOneOffFlags(flags, opts)
			return func(a *app, args []string) error {
				_, err := a.wait(opts, args)
				return err
			}
		},
	}
}

type waitOptions struct {
	timeout   time.Duration // 0 if not given
	stableFor time.Duration
	once      bool
	json      bool
	name      gate.Name
	unit      gate.Unit
	oneOffs   []config.Flag
	exec      bool
	turn      bool
}

func defineWaitFlags(flags *pflag.FlagSet) *waitOptions {
	var o waitOptions
	parsedVar(flags, &o.timeout, "timeout", option.ParseTimeout, "give up after `DURATION`, or \"never\" (default: the longest of the gates' timeouts, else 10m)")
	durationVar(flags, &o.stableFor, "stable-for", "require all checks to pass for `DURATION` without a break, beside the gates' own stable_for")
	flags.BoolVar(&o.once, "once", false, "look once, exit 1 if closed, and record nothing")
	flags.BoolVar(&o.json, "json", false, "print the gates' state as JSON on stdout")
	parsedVar(flags, &o.name, "name", parseName, "record the one-off checks under `NAME` (default adhoc)")
	parsedVar(flags, &o.unit, "unit", option.ParseUnit, "the `UNIT` whose start this wait holds (default: the one that systemd runs it for)")
	return &o
}

func defineOneOffFlags(flags *pflag.FlagSet, o *waitOptions) {
	for _, kind := range probes.Kinds() {
		flags.Var(parsed(func(value string) error {
			o.oneOffs = append(o.oneOffs, config.Flag{Kind: kind.Name, Value: value})
			return nil
		}), setup.OneOffFlag(kind.Name), "a one-off `CHECK`. "+kind.Doc)
	}
}

// A wait is one run of wait or exec, wherever its checks come to run.
type wait struct {
	*app
	opts        *waitOptions
	id          gate.EventID
	began       time.Time
	gates       []gate.Name // of the config
	oneOff      *gate.Gate
	invocation  string
	otherConfig string        // set once the daemon has said that it runs another
	timeout     time.Duration // 0 until it is known
	progress    *progress
	recorder    *recorder
	local       *localGates // once loaded
}

// wait returns nil, and the context that a signal ends, if the gates are open.
func (a *app) wait(opts *waitOptions, args []string) (context.Context, error) {
	w, err := a.newWait(opts, args)
	if err != nil {
		return nil, err
	}
	ctx := untilSignal(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	surviveClosedPipes()
	w.progress.start()
	result, err := w.run(ctx)
	w.progress.stop()
	if w.local != nil {
		w.local.close()
	}
	if err != nil {
		w.recorder.finish()
		return nil, err
	}
	return ctx, w.conclude(ctx, result)
}

func (a *app) newWait(opts *waitOptions, args []string) (*wait, error) {
	w := &wait{app: a, opts: opts, id: gate.NewEventID(), began: time.Now(), timeout: opts.timeout}
	var err error
	if w.gates, err = parseGates(args); err != nil {
		return nil, err
	}
	switch {
	case len(w.gates) == 0 && len(opts.oneOffs) == 0 && opts.unit != "":
		return nil, usagef("nothing to wait for: --unit names the unit that a wait holds; to wait for a unit, use --unit-active %s", opts.unit)
	case len(w.gates) == 0 && len(opts.oneOffs) == 0:
		return nil, usagef("nothing to wait for: name a gate, or give a check such as --file PATH")
	case opts.name != "" && len(opts.oneOffs) == 0:
		return nil, usagef("--name names one-off checks, but none is given")
	case opts.turn && (opts.once || len(opts.oneOffs) > 0):
		return nil, usagef("--turn needs a gate with one_at_a_time, and does not go with --once or one-off checks")
	case opts.timeout != 0 && opts.stableFor >= opts.timeout:
		return nil, usagef("--stable-for %s cannot pass within --timeout %s", option.Duration(opts.stableFor), option.Duration(opts.timeout))
	}
	if len(opts.oneOffs) > 0 {
		if opts.name == "" {
			opts.name = gate.Adhoc
		}
		if slices.Contains(w.gates, opts.name) {
			return nil, usagef("%q names both a gate and the one-off checks; give another --name", opts.name)
		}
		oneOff, err := setup.Loader("").OneOff(opts.name, opts.oneOffs)
		if err != nil {
			return nil, badConfig(err)
		}
		w.oneOff = &oneOff
	}
	own := notify.OwnUnit()
	if opts.unit == "" {
		opts.unit = own
	}
	if id := notify.InvocationOf(opts.unit); opts.unit != "" && api.IsToken(id) {
		w.invocation = id
	}
	terminal := terminalOf(a.stderr)
	a.stderr = &impatientWriter{out: a.stderr}
	w.progress = newProgress(a.stderr, terminal, w.names(), w.began, opts.once)
	w.progress.setTimeout(w.timeout)
	w.recorder = &recorder{app: a, say: w.progress.say, silent: opts.once}
	// Every other kind of check is a flag of its own name, so this is an easy slip.
	if opts.unit != "" && w.invocation == "" && len(w.gates) == 0 {
		w.say("warning: --unit only names the unit that a wait holds; to wait for it, use --unit-active %s", opts.unit)
	}
	if own != "" && !opts.exec && !opts.once {
		w.progress.onFirstCause = func(timeout time.Duration) { w.warnOfStartTimeout(own, timeout) }
	}
	return w, nil
}

// names returns all that is waited for.
func (w *wait) names() []gate.Name {
	if w.oneOff == nil {
		return w.gates
	}
	return append(slices.Clone(w.gates), w.oneOff.Name)
}

// An ending is a wait's result, and whether the daemon has recorded it.
type ending struct {
	gate.Result
	recorded bool
}

// run has the daemon answer if it can, and otherwise runs the checks here.
func (w *wait) run(ctx context.Context) (ending, error) {
	daemonMayReturn := true
	if w.oneOff == nil {
		result, err := w.askDaemon(ctx)
		if err == nil {
			return ending{result, result.Outcome == gate.Passed}, nil
		}
		if daemonMayReturn, err = w.fallBack(err); err != nil {
			return ending{}, err
		}
	}
	result, err := w.checkHere(ctx)
	if err != nil || result.Outcome != gate.Passed || !w.needsTurn(result) {
		return ending{Result: result}, err
	}

	// Only a daemon can see a turn to its end, and there may be one by now.
	why := "there is no daemon for this config to hold it"
	if w.oneOff != nil {
		why = "a wait with one-off checks takes none"
	} else if daemonMayReturn && w.daemonAnswers(ctx) {
		if result, err = w.askDaemon(ctx); err == nil {
			return ending{result, result.Outcome == gate.Passed}, nil
		}
		// What was seen here is old by now.
		if result, err = w.checkHere(ctx); err != nil || result.Outcome != gate.Passed {
			return ending{Result: result}, err
		}
	}
	w.recorder.announce(w.fallback(gate.NoTurn, "going ahead without a turn: "+why))
	return ending{Result: result}, nil
}

func (w *wait) fallback(reason gate.Fallback, message string) gate.Event {
	return gate.Event{Type: gate.FallbackTaken, Fallback: reason, Gates: w.gates, Unit: w.opts.unit, Message: gate.OneLine(message)}
}

func (w *wait) setTimeout(timeout time.Duration) {
	if w.timeout == 0 {
		w.timeout = timeout
		w.progress.setTimeout(timeout)
	}
}

// left returns the time to the deadline, which must be known.
func (w *wait) left() time.Duration { return w.timeout - time.Since(w.began) }
