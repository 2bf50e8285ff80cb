// Package cli parses readygate's command line and prints its answers, one file to a command.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/option"
)

// A command is one of readygate's verbs. Help, the man page and completion are made from these.
type command struct {
	name     string
	args     string // what follows the name in the usage line
	summary  string
	details  string
	examples string
	// operands are the fixed words that may follow, and takesGates says that gate names may.
	operands   []string
	takesGates bool
	// define adds the command's flags and returns what runs it.
	define func(flags *pflag.FlagSet) action
}

type action func(app *app, args []string) error

func commands() []command {
	return []command{
		waitCommand(), execCommand(), statusCommand(), historyCommand(), validateCommand(), initCommand(),
		unitsCommand(), bypassCommand(), serveCommand(), versionCommand(), helpCommand(), completionCommand(),
	}
}

// An app is what every command has at hand.
type app struct {
	stdout, stderr io.Writer
	paths          setup.Paths
	// configGiven is set if the user named the config, which the daemon must then share.
	configGiven bool
}

// Run runs the command line and returns the exit code.
func Run(args []string, stdout, stderr io.Writer) ExitCode {
	a := &app{stdout: stdout, stderr: stderr}
	return a.exit(a.dispatch(args))
}

func (a *app) dispatch(args []string) error {
	name, args := splitCommand(args)
	if name == "" {
		writeOverview(a.stderr)
		return usagef("name a command")
	}
	cmd, err := findCommand(name)
	if err != nil {
		return err
	}
	flags, run := cmd.flagSet()
	given := definePaths(flags)
	if err := checkValuesGiven(flags, args); err != nil {
		return err
	}
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		cmd.writeHelp(a.stdout)
		return nil
	} else if err != nil {
		return explainFlagError(cmd, flags, err)
	}
	if err := a.settlePaths(given); err != nil {
		return err
	}
	return run(a, flags.Args())
}

// splitCommand takes the command's name out of args. The path flags may come before it.
func splitCommand(args []string) (name string, rest []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-h" || arg == "--help":
			return "help", nil
		case arg == "--version":
			return "version", nil
		case arg == "--config" || arg == "--runtime-dir" || arg == "--state-dir":
			i++
		case !strings.HasPrefix(arg, "-"):
			return arg, append(args[:i:i], args[i+1:]...)
		}
	}
	return "", nil
}

func findCommand(name string) (command, error) {
	var names []string
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd, nil
		}
		names = append(names, cmd.name)
	}
	return command{}, usagef("unknown command %s%s", option.Quote(name), suggest(name, names, "commands"))
}

func (c command) flagSet() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	// --stable_for is the config's spelling of --stable-for.
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	return flags, c.define(flags)
}

func explainFlagError(cmd command, flags *pflag.FlagSet, err error) error {
	hint := ""
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		typed := unknown.GetSpecifiedName()
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			typed = short
		}
		if near, ok := option.Nearest(typed, names); ok {
			hint = "; did you mean --" + near + "?"
		}
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return usagef("--%s: %v", invalid.GetFlag().Name, invalid.Unwrap())
	}
	if hint == "" {
		hint = fmt.Sprintf("; see: readygate %s --help", cmd.name)
	}
	return usagef("%s%s", gate.OneLine(err.Error()), hint)
}

// suggest ends a message about an unknown word with the nearest valid one, or with all.
func suggest[T ~string](word T, valid []T, what string) string {
	const mostListed = 20
	words := make([]string, len(valid))
	for i, v := range valid {
		words[i] = string(v)
	}
	if near, ok := option.Nearest(string(word), words); ok {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	if len(words) == 0 {
		return "; there are no " + what
	}
	if len(words) > mostListed {
		words = append(words[:mostListed], "…")
	}
	return fmt.Sprintf("; the %s are: %s", what, strings.Join(words, ", "))
}

func definePaths(flags *pflag.FlagSet) *setup.Paths {
	var given setup.Paths
	d := setup.Defaults()
	parsedVar(flags, &given.Config, "config", parsePath, "the config `FILE`, read with conf.d/*.yaml beside it (default "+d.Config+", or READYGATE_CONFIG)")
	parsedVar(flags, &given.RuntimeDir, "runtime-dir", parsePath, "the `DIR` of the socket and the bypasses (default "+d.RuntimeDir+", or READYGATE_RUNTIME_DIR)")
	parsedVar(flags, &given.StateDir, "state-dir", parsePath, "the `DIR` of the history and the last good config (default "+d.StateDir+", or READYGATE_STATE_DIR)")
	return &given
}

func (a *app) settlePaths(given *setup.Paths) (err error) {
	choose := func(path *string, flag, variable string) bool {
		if flag == "" {
			flag = os.Getenv(variable)
		}
		if flag != "" && err == nil {
			*path, err = filepath.Abs(flag)
		}
		return flag != ""
	}
	a.paths = setup.Defaults()
	a.configGiven = choose(&a.paths.Config, given.Config, "READYGATE_CONFIG")
	choose(&a.paths.RuntimeDir, given.RuntimeDir, "READYGATE_RUNTIME_DIR")
	choose(&a.paths.StateDir, given.StateDir, "READYGATE_STATE_DIR")
	return err
}

func (a *app) daemon() api.Client { return api.Client{RuntimeDir: a.paths.RuntimeDir} }

// wantedConfig is the config that the daemon must be running to answer for this command.
func (a *app) wantedConfig() string {
	if a.configGiven {
		return a.paths.Config
	}
	return ""
}

// say writes a line to stderr.
func (a *app) say(format string, args ...any) {
	fmt.Fprintf(a.stderr, "readygate: %s\n", fmt.Sprintf(format, args...))
}

func printJSON[T any](w io.Writer, document T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

func noArguments(name string, args []string) error {
	if len(args) > 0 {
		return usagef("%s takes no argument, but got %s", name, option.Quote(args[0]))
	}
	return nil
}
