package traps

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/gate/host"
	"readygate/gate/option"
)

// A Usage returns the error with which readygate would refuse args before it
// does anything. If partial, words that are not known have been left out.
type Usage func(args []string, partial bool) error

// A call is a run of readygate that someone wrote by hand.
type call struct {
	shell.Command
	verb    string
	gates   []*gate.Gate // the named ones, and one for its one-off checks
	unknown []gate.Name
	timeout time.Duration // 0 if it cannot be known
	flags   []string
	literal []string // the arguments, but for those that only running it would tell
}

func (c *call) waits() bool          { return c.verb == "wait" || c.verb == "exec" }
func (c *call) has(flag string) bool { return slices.Contains(c.flags, flag) }

// String returns the call without its flags, whose values may be secrets.
func (c *call) String() string {
	words := []string{"readygate", c.verb}
	for _, g := range c.gates {
		if g.Name != gate.Adhoc {
			words = append(words, string(g.Name))
		}
	}
	for _, name := range c.unknown {
		words = append(words, string(name))
	}
	return "`" + strings.Join(words, " ") + "`"
}

// parseCall returns nil unless command runs readygate.
func (f *finder) parseCall(command shell.Command) *call {
	if command.Program() != "readygate" {
		return nil
	}
	c := &call{Command: command}
	flags := cmdline.NewFlagSet("wait") // which lacks only --turn, and that takes no value
	wait, paths := cmdline.DefineWait(flags), cmdline.DefinePaths(flags)
	var operands []string
	mayBeValue, timed := false, false // an unknown word may be a flag
	for _, item := range cmdline.Split(flags, command.Argv[1:]) {
		literal := isLiteral(strings.Join(item.Words, " "))
		if literal && (item.Flag != "" || !mayBeValue || len(operands) == 0) {
			c.literal = append(c.literal, item.Words...)
		}
		mayBeValue, timed = !literal, timed || item.Flag == "timeout"
		if item.Flag == "" {
			operands = append(operands, strings.Split(item.Value, ",")...)
		} else if c.flags = append(c.flags, item.Flag); shell.Known(item.Value) || item.Flag == "config" {
			_ = flags.Set(item.Flag, item.Value) // checkUsage reports a bad one
		}
	}
	if len(operands) == 0 {
		return nil
	}
	c.verb = operands[0]
	ours := f.isOurConfig(cmp.Or(paths.Config, command.Env["READYGATE_CONFIG"], host.Defaults().Config))
	for _, name := range operands[1:] {
		if gates := f.gatesCalled(name); ours && len(gates) > 0 {
			c.gates = append(c.gates, gates...)
		} else if ours && shell.Known(name) {
			c.unknown = append(c.unknown, gate.Name(name))
		}
	}
	if c.timeout = (hold{gates: c.gates}).timeout(); len(operands) == 1 {
		c.timeout = gate.DefaultTimeout
	}
	if timed {
		c.timeout = wait.Request.Timeout
	}
	if len(wait.OneOffs) > 0 {
		if g, err := host.Loader(f.node.Root).OneOff(gate.Adhoc, wait.OneOffs); err == nil {
			c.gates = append(c.gates, &g)
		}
	}
	return c
}

// gatesCalled returns the gate of that name, or else those that hold NAME.service or pod/NAME.
func (f *finder) gatesCalled(name string) []*gate.Gate {
	if g := f.byName[gate.Name(name)]; g != nil {
		return []*gate.Gate{g}
	}
	return f.holdersOf(gate.Unit(name))
}

// isLiteral reports whether a word is free of what the shell, a template or
// readygate itself fills in on the node.
func isLiteral(word string) bool { return shell.Known(word) && !strings.Contains(word, "${") }

// checkUsage reports whether readygate would refuse the call.
func (f *finder) checkUsage(at gate.Position, who string, c *call) (refused bool) {
	partial := len(c.literal) < len(c.Argv)-1 || c.verb != "exec" && !isLiteral(strings.Join(c.Rest, " "))
	// Which flags take a value is known only for the waits.
	if f.usage == nil || partial && !c.waits() {
		return false
	}
	args := c.literal
	if !partial {
		args = slices.Concat(args, c.Rest)
	}
	err := f.usage(args, partial)
	if err == nil {
		return false
	}
	c.unknown = nil // they may be the values of misspelt flags
	f.warn(at, fmt.Sprintf("%s in %s will exit 2 at once, and record nothing: %s", c, who, strings.ReplaceAll(err.Error(), "\n", "; ")),
		"correct the command; `readygate status --unmet` does not report such a failure")
	return true
}

// isOurConfig reports whether a call that reads path sees the gates under examination.
func (f *finder) isOurConfig(path string) bool {
	return path == host.Defaults().Config || slices.ContainsFunc(f.gates, func(g gate.Gate) bool {
		return g.Source.File == path || g.Source.File == f.node.Root+path
	})
}

func (f *finder) checkNames(at gate.Position, who string, c *call) {
	if len(c.unknown) == 0 {
		return
	}
	var valid []string
	if f.maySuggest() {
		for _, g := range f.gates {
			valid = append(valid, string(g.Name))
		}
	}
	advice := "define the gate, or take the wait out"
	if near, ok := option.Nearest(string(c.unknown[0]), valid); ok {
		advice = fmt.Sprintf("did you mean %q?", near)
	}
	f.warn(at, fmt.Sprintf("%s waits for %s, which the config does not define: the wait will exit 2", who, gate.QuoteNames(c.unknown)), advice)
}

// lossOf says how a script loses a failure.
func lossOf(fate shell.Fate) string {
	switch fate {
	case shell.Ignored:
		return "what follows its `||` succeeds"
	case shell.Unheeded:
		return "the branch that its `if` then takes does not end the script with a failure (after `if !`, $? is 0)"
	case shell.Piped:
		return "its pipeline has the status of the last command"
	case shell.Substituted:
		return "the command around its `$(…)` drops the status, which only a bare assignment keeps"
	case shell.Background:
		return "it runs in the background"
	default:
		return "the script goes on, and ends with the status of a later command"
	}
}
