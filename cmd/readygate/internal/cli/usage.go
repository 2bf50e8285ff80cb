package cli

import (
	"errors"
	"io"

	"github.com/spf13/pflag"

	"readygate/gate/config"
)

// checkUsage returns the error with which a command line would be refused, and
// runs nothing. If partial, words are missing, so none can be missed.
func checkUsage(args []string, partial bool) error {
	name, args := splitCommand(args)
	if name == "" {
		return nil
	}
	cmd, err := findCommand(name)
	if err != nil {
		return err
	}
	var opts *waitOptions
	if define := map[string]func(*pflag.FlagSet) *waitOptions{"wait": defineWaitFlags, "exec": defineExecFlags}[name]; define != nil {
		// The command keeps its options to itself.
		cmd.define = func(flags *pflag.FlagSet) action {
			opts = define(flags)
			defineOneOffFlags(flags, opts)
			return nil
		}
	}
	flags, _ := cmd.flagSet()
	definePaths(flags)
	if err := checkValuesGiven(flags, args); err != nil {
		return err
	}
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return explainFlagError(cmd, flags, err)
	}
	gates := flags.Args()
	switch dash := flags.ArgsLenAtDash(); {
	case opts == nil:
		return nil
	case partial:
		// A stand-in for the check that a missing word may be.
		opts.turn, opts.oneOffs = false, append(opts.oneOffs, config.Flag{Kind: "file", Value: "/stand-in"})
	case opts.exec && (dash < 0 || dash == len(gates)):
		return errNoCommand
	case opts.exec:
		gates = gates[:dash]
	}
	_, err = (&app{stdout: io.Discard, stderr: io.Discard}).newWait(opts, gates)
	return err
}
