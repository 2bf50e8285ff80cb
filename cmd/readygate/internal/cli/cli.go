// Package cli parses readygate's command line and prints its answers, one file to a command.
package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/host"
	"readygate/gate/option"
	"readygate/gate/wait"
	"readygate/units/pod"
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
		waitCommand(), execCommand(), guardCommand(), statusCommand(), historyCommand(), validateCommand(), initCommand(),
		unitsCommand(), bypassCommand(), serveCommand(), versionCommand(), helpCommand(), completionCommand(),
	}
}

// An app is what every command has at hand.
type app struct {
	stdout, stderr io.Writer
	paths          host.Paths
	// configGiven is set if the user named the config, which the daemon must then share.
	configGiven bool
}

// Run runs the command line and returns the exit code.
func Run(args []string, stdout, stderr io.Writer) ExitCode {
	a := &app{stdout: stdout, stderr: stderr}
	return a.exit(a.dispatch(args))
}

func (a *app) dispatch(args []string) error {
	name, args := cmdline.Command(args)
	if name == "" {
		writeOverview(a.stderr)
		return usagef("name a command")
	}
	if name == pod.Command {
		return a.runPodRole(args)
	}
	cmd, err := findCommand(name)
	if err != nil {
		return err
	}
	flags, run := cmd.flagSet()
	given := cmdline.DefinePaths(flags)
	if err := cmdline.Parse(flags, args); errors.Is(err, pflag.ErrHelp) {
		cmd.writeHelp(a.stdout)
		return nil
	} else if err != nil {
		return err
	}
	if err := a.settlePaths(given); err != nil {
		return err
	}
	return run(a, flags.Args())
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
	flags := cmdline.NewFlagSet(c.name)
	return flags, c.define(flags)
}

// checkUsage returns the error with which a command line would be refused, and
// runs nothing. If partial, words are missing, so none can be missed.
func checkUsage(args []string, partial bool) error {
	name, args := cmdline.Command(args)
	cmd, err := findCommand(cmp.Or(name, "help"))
	if name == "wait" || name == "exec" {
		err = cmdline.CheckWait(name, args, partial)
	} else if err == nil {
		flags, _ := cmd.flagSet()
		cmdline.DefinePaths(flags)
		err = cmdline.Parse(flags, args)
	}
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	}
	return err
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

func (a *app) settlePaths(given *host.Paths) (err error) {
	choose := func(path *string, flag, variable string) bool {
		if flag == "" {
			flag = os.Getenv(variable)
		}
		if flag != "" && err == nil {
			*path, err = filepath.Abs(flag)
		}
		return flag != ""
	}
	a.paths = host.Defaults()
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
	fmt.Fprintf(a.stderr, "readygate: %s\n", gate.Printable(fmt.Sprintf(format, args...)))
}

// sayCause ends a failure: the step that mends it, if there is one, and then the cause.
func (a *app) sayCause(cause, step string) {
	if step != "" {
		fmt.Fprintf(a.stderr, "  try: %s\n", step)
	}
	a.say("cause: %s", cause)
}

// sayLine is say for those who take a function of one line.
func (a *app) sayLine(line string) { a.say("%s", line) }

// reporter records the events of a command that has not yet asked the daemon anything.
func (a *app) reporter(say func(string)) *wait.Reporter {
	return &wait.Reporter{Paths: a.paths, Say: say, DaemonSilent: func() bool { return false }}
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
