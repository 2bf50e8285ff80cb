package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/gate/socket"
	"readygate/probes"
)

// A Wait is a command line of wait or exec.
type Wait struct {
	Request socket.WaitRequest
	JSON    bool
	OneOffs []config.Flag
	// Finish sets these two.
	OneOff  *gate.Gate
	Command []string // of exec

	flags *pflag.FlagSet
	name  gate.Name
	held  gate.Unit
}

// DefineWait adds the flags of wait or, if that is the name of flags, of exec.
func DefineWait(flags *pflag.FlagSet) *Wait {
	w := &Wait{flags: flags}
	r := &w.Request
	Var(flags, &r.Timeout, "timeout", option.ParseTimeout, "give up after `DURATION`, or \"never\" (default: the longest of the gates' timeouts, else 10m)")
	Var(flags, &r.StableFor, "stable-for", option.ParseDuration, "require all checks to pass for `DURATION` without a break, beside the gates' own stable_for")
	flags.BoolVar(&r.Once, "once", false, "look once, exit 1 if closed, and record nothing")
	flags.BoolVar(&w.JSON, "json", false, "print the gates' state as JSON on stdout")
	Var(flags, &w.name, "name", option.ParseName, "record the one-off checks under `NAME` (default adhoc)")
	Var(flags, &r.Unit, "unit", option.ParseUnit, "the `UNIT` whose start this wait holds (default: the one that systemd runs it for)")
	if w.IsExec() {
		flags.BoolVar(&r.Turn, "turn", false, "take the turn of a gate with one_at_a_time (root only)")
	} else {
		Var(flags, &w.held, "hold", option.ParseOneHeld, "be the start of `UNIT`: wait for whatever gates hold it, as its drop-in does")
	}
	for _, kind := range probes.Kinds() {
		name := string(kind.Name)
		if name == "unit" { // --unit names the held unit
			name = "unit-active"
		}
		flags.Func(name, "a one-off `CHECK`. "+kind.Doc, func(value string) error {
			w.OneOffs = append(w.OneOffs, config.Flag{Kind: kind.Name, Value: value})
			return nil
		})
	}
	return w
}

// IsExec tells exec from wait.
func (w *Wait) IsExec() bool { return w.flags.Name() == "exec" }

// Finish reads the operands once the flags are parsed, and refuses what does not go together.
func (w *Wait) Finish() (err error) {
	r, operands := &w.Request, w.flags.Args()
	if dash := w.flags.ArgsLenAtDash(); w.IsExec() {
		if dash < 0 || dash == len(operands) {
			return errors.New(`exec needs "--" and then a command`)
		}
		operands, w.Command = operands[:dash], operands[dash:]
	}
	r.Gates, err = Gates(operands)
	name := cmp.Or(w.name, gate.Adhoc)
	switch {
	case err != nil:
		return err
	case w.held != "" && (len(r.Gates) > 0 || len(w.OneOffs) > 0 || r.Once || r.Unit != "" || w.name != ""):
		return fmt.Errorf("--hold takes its gates from the config; to look at them, use: readygate wait --once %s", w.held)
	case w.held != "":
		r.Unit, r.Hold = w.held, true
		return nil
	case len(r.Gates) == 0 && len(w.OneOffs) == 0 && r.Unit != "":
		return fmt.Errorf("nothing to wait for: --unit names the unit that a wait holds; to wait for a unit, use --unit-active %s", r.Unit)
	case len(r.Gates) == 0 && len(w.OneOffs) == 0:
		return errors.New("nothing to wait for: name a gate, or give a check such as --file PATH")
	case w.name != "" && len(w.OneOffs) == 0:
		return errors.New("--name names one-off checks, but none is given")
	case r.Turn && (r.Once || len(w.OneOffs) > 0):
		return errors.New("--turn needs a gate with one_at_a_time, and does not go with --once or one-off checks")
	case r.Timeout != 0 && r.StableFor >= r.Timeout:
		return fmt.Errorf("--stable-for %s cannot pass within --timeout %s", option.Duration(r.StableFor), option.Duration(r.Timeout))
	case len(w.OneOffs) == 0:
		return nil
	case slices.Contains(r.Gates, name):
		return fmt.Errorf("%q names both a gate and the one-off checks; give another --name", name)
	}
	oneOff, err := host.Loader("").OneOff(name, w.OneOffs)
	if err != nil {
		return err
	}
	w.OneOff = &oneOff
	return nil
}
