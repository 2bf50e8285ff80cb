package traps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/probes"
)

// ValuedFlags returns the flags of wait and exec that take a value, other than
// the one-off checks. A test of package cli keeps the list true.
func ValuedFlags() []string {
	return []string{"config", "runtime-dir", "state-dir", "timeout", "stable-for", "name", "unit"}
}

// A Usage returns the error with which readygate would refuse args before it
// does anything. If partial, words that are not known have been left out.
type Usage func(args []string, partial bool) error

// A call is a run of readygate that someone wrote by hand.
type call struct {
	shell.Command
	verb     string
	gates    []*gate.Gate // the named ones, and one for its one-off checks
	unknown  []gate.Name
	timeout  time.Duration // 0 if it cannot be known
	switches []string      // the flags that take no value
	literal  []string      // the arguments, but for those that only running it would tell
}

func (c *call) waits() bool          { return c.verb == "wait" || c.verb == "exec" }
func (c *call) has(flag string) bool { return slices.Contains(c.switches, flag) }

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
	kinds := probes.Kinds()
	values := map[string]string{}
	var operands []string
	var oneOff []config.Flag
	for args := command.Argv[1:]; len(args) > 0; args = args[1:] {
		word := args[0]
		if !strings.HasPrefix(word, "-") {
			// After an unknown word, which may be a flag, this may be a value.
			if isLiteral(word) && (len(operands) == 0 || isLiteral(command.Argv[len(command.Argv)-len(args)-1])) {
				c.literal = append(c.literal, word)
			}
			operands = append(operands, strings.Split(args[0], ",")...)
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		name = strings.ReplaceAll(name, "_", "-")
		kind, isKind := kindOfFlag(name, kinds)
		if !isKind && !slices.Contains(ValuedFlags(), name) {
			if c.switches = append(c.switches, name); isLiteral(word) {
				c.literal = append(c.literal, word)
			}
			continue
		}
		words := args[:1]
		if !joined && len(args) > 1 {
			words, args = args[:2], args[1:]
			value = args[0]
		}
		if isLiteral(value) {
			c.literal = append(c.literal, words...)
		}
		if values[name] = value; isKind && shell.Known(value) {
			oneOff = append(oneOff, config.Flag{Kind: kind, Value: value})
		}
	}
	if len(operands) == 0 {
		return nil
	}
	c.verb = operands[0]
	ours := f.isOurConfig(cmp.Or(values["config"], command.Env["READYGATE_CONFIG"], setup.Defaults().Config))
	for _, name := range operands[1:] {
		if g := f.byName[gate.Name(name)]; ours && g != nil {
			c.gates, c.timeout = append(c.gates, g), max(c.timeout, g.Timeout)
		} else if ours && shell.Known(name) {
			c.unknown = append(c.unknown, gate.Name(name))
		}
	}
	if len(c.gates) == len(operands)-1 {
		c.timeout = cmp.Or(c.timeout, gate.DefaultTimeout)
	}
	if text, ok := values["timeout"]; ok {
		c.timeout, _ = option.ParseTimeout(text) // the wait itself refuses a bad one
	}
	if len(oneOff) > 0 {
		if g, err := setup.Loader(f.node.Root).OneOff(gate.Adhoc, oneOff); err == nil {
			c.gates = append(c.gates, &g)
		}
	}
	return c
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

// kindOfFlag returns the kind of a one-off check's flag.
func kindOfFlag(name string, kinds []option.Kind) (gate.Kind, bool) {
	for _, kind := range kinds {
		if setup.OneOffFlag(kind.Name) == name {
			return kind.Name, true
		}
	}
	return "", false
}

// isOurConfig reports whether a call that reads path sees the gates under examination.
func (f *finder) isOurConfig(path string) bool {
	return path == setup.Defaults().Config || slices.ContainsFunc(f.gates, func(g gate.Gate) bool {
		return g.Source.File == path || g.Source.File == f.node.Root+path
	})
}

func (f *finder) checkNames(at gate.Position, who string, c *call) {
	if len(c.unknown) == 0 {
		return
	}
	var valid []string
	for _, name := range slices.Sorted(maps.Keys(f.byName)) {
		valid = append(valid, string(name))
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
