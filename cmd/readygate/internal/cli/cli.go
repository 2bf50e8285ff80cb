// Package cli parses readygate's command line and prints its answers, one file to a command.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/socket"
	"readygate/units/pod"
)

// A command is one of readygate's verbs. Help, the man page and completion are made from these.
type command struct {
	args     string // what follows the name in the usage line
	summary  string
	details  string
	examples string
	// operands are the fixed words that may follow, and takesGates says that gate names may.
	operands   []string
	takesGates bool
	wait       *cmdline.Wait // of wait and exec, which read their own operands
	run        func(args []string) error

	// A verb fills in these.
	name  string
	flags *pflag.FlagSet
}

// A verb is a command's name, and the function that adds its flags and describes it.
type verb struct {
	name   string
	define func(*app, *pflag.FlagSet) command
}

func verbs() []verb {
	return []verb{
		{"wait", waitCommand}, {"exec", execCommand}, {"guard", guardCommand}, {"status", statusCommand}, {"history", historyCommand},
		{"validate", validateCommand}, {"init", initCommand}, {"units", unitsCommand}, {"bypass", bypassCommand}, {"dismiss", dismissCommand},
		{"serve", serveCommand}, {"version", versionCommand}, {"help", helpCommand}, {"completion", completionCommand},
	}
}

// bind returns the command, whose flags and run work on a.
func (v verb) bind(a *app) command {
	flags := cmdline.NewFlagSet(v.name)
	cmd := v.define(a, flags)
	cmd.name, cmd.flags = v.name, flags
	return cmd
}

func commandNames() (names []string) {
	for _, v := range verbs() {
		names = append(names, v.name)
	}
	return names
}

func (a *app) findCommand(name string) (command, error) {
	if i := slices.Index(commandNames(), name); i >= 0 {
		return verbs()[i].bind(a), nil
	}
	return command{}, usagef("unknown command %s%s", option.Quote(name), suggest(name, commandNames(), "commands"))
}

// An app is one run of readygate.
type app struct {
	stdout, stderr io.Writer
	ctx            context.Context // ends at the signals given to stopOn
	stop           context.CancelCauseFunc
	paths          host.Paths
	configGiven    bool         // the user named the config, which the daemon must then share
	here           *host.Host   // looks at gates once the daemon has failed to
	hosts          []*host.Host // all that the command made, whose checks must not outlive the command

	// Several commands have these operands and flags.
	gates  []gate.Name
	asJSON bool
	root   rootDir
	binary string
}

func newApp(stdout, stderr io.Writer) *app {
	ctx, stop := context.WithCancelCause(context.Background())
	return &app{stdout: stdout, stderr: stderr, ctx: ctx, stop: stop}
}

// Run runs the command line and returns the exit code.
func Run(args []string, stdout, stderr io.Writer) ExitCode {
	a := newApp(stdout, stderr)
	err := a.dispatch(args)
	for _, here := range a.hosts {
		here.Close()
	}
	return a.exit(err)
}

// parse finds the command that args name, and sets its flags and the paths.
func (a *app) parse(args []string) (cmd command, err error) {
	name, args := cmdline.Command(args)
	if name == "" {
		return cmd, usagef("name a command: %s; see: readygate --help", strings.Join(commandNames(), ", "))
	} else if name == pod.Command { // only readygate itself writes it, so it is in no list
		cmd = verb{name, podCommand}.bind(a)
	} else if cmd, err = a.findCommand(name); err != nil {
		return cmd, err
	}
	given := cmdline.DefinePaths(cmd.flags)
	if err := cmdline.Parse(cmd.flags, args); errors.Is(err, pflag.ErrHelp) {
		return a.parse([]string{"help", name})
	} else if err != nil {
		return cmd, usagef("%v", err)
	}
	return cmd, a.settlePaths(given)
}

func (a *app) dispatch(args []string) error {
	cmd, err := a.parse(args)
	switch {
	case err != nil:
		return err
	case cmd.wait != nil:
		err = cmd.wait.Finish()
	case cmd.takesGates:
		a.gates, err = cmdline.Gates(cmd.flags.Args())
	case cmd.flags.NArg() > 0 && (cmd.args == "" || cmd.args == "[FLAGS]"):
		err = fmt.Errorf("%s takes no argument, but got %s", cmd.name, option.Quote(cmd.flags.Arg(0)))
	}
	if err != nil {
		return usagef("%v", err)
	}
	return cmd.run(cmd.flags.Args())
}

// checkUsage returns the error with which a command line would be refused, and
// runs nothing. If partial, words are missing, so only its flags are judged.
func checkUsage(args []string, partial bool) error {
	cmd, err := new(app).parse(args)
	if err == nil && cmd.wait != nil && !partial {
		return cmd.wait.Finish()
	}
	return err
}

// suggest ends a message about an unknown word with the nearest valid one, or with all.
func suggest[T ~string](word T, valid []T, what string) string {
	if near, ok := option.Nearest(string(word), valid); ok {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return fmt.Sprintf("; the %s are: %s", what, cmp.Or(gate.OneLine(gate.Join(valid, ", ")), "none"))
}

func (a *app) settlePaths(given *host.Paths) (err error) {
	choose := func(path *string, flag, variable string) bool {
		chosen := cmp.Or(flag, os.Getenv(variable))
		if chosen != "" && err == nil {
			*path, err = filepath.Abs(chosen)
		}
		return chosen != ""
	}
	a.paths = host.Defaults()
	a.configGiven = choose(&a.paths.Config, given.Config, "READYGATE_CONFIG")
	choose(&a.paths.RuntimeDir, given.RuntimeDir, "READYGATE_RUNTIME_DIR")
	choose(&a.paths.StateDir, given.StateDir, "READYGATE_STATE_DIR")
	return err
}

func (a *app) daemon() socket.Client { return socket.Client{RuntimeDir: a.paths.RuntimeDir} }

// within returns the context of a request that may take limit.
func (a *app) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(a.ctx, limit)
	context.AfterFunc(ctx, cancel)
	return ctx
}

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

// sayLine is say for those who take a function of one line.
func (a *app) sayLine(line string) { a.say("%s", line) }

// sayCause ends a failure: the step that mends it, if there is one, and then the cause.
func (a *app) sayCause(cause, step string) {
	if step != "" {
		fmt.Fprintf(a.stderr, "  try: %s\n", step)
	}
	a.say("cause: %s", cause)
}

// reporter records the events of a command that has not yet asked the daemon anything.
func (a *app) reporter(say func(string)) *wait.Reporter {
	return &wait.Reporter{Paths: a.paths, Say: say, DaemonSilent: func() bool { return false }}
}

func (a *app) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(a.stdout, format, args...)
	return err
}

// print writes the document with --json, and otherwise the text.
func (a *app) print(document any, text string) error {
	if !a.asJSON {
		return a.printf("%s", text)
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// printOutcome prints the JSON of a command whose exit code must not depend on its stdout.
func (a *app) printOutcome(document any) {
	if !a.asJSON {
		return
	}
	if err := a.print(document, ""); err != nil {
		a.say("cannot print the JSON: %v", err)
	}
}
