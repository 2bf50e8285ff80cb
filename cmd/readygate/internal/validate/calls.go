package validate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/gate/option"
)

// A Usage returns the error with which readygate would refuse args before it
// does anything. If partial, the words that are not known have been left out.
type Usage func(args []string, partial bool) error

// A call is a run of readygate that someone wrote by hand.
type call struct {
	shell.Command
	at      gate.Position
	who     string // runs it
	verb    string
	names   []string     // the operands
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
	return "`" + strings.Join(append([]string{"readygate", c.verb}, c.names...), " ") + "`"
}

// isLiteral reports whether words are free of what the shell, a template or readygate itself fills in on the node.
func isLiteral(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !shell.Known(word) || strings.Contains(word, "${") })
}

// parseCall returns nil unless command runs a command of readygate.
func parseCall(b *boot, command shell.Command, at gate.Position, who string) *call {
	if command.Program() != "readygate" {
		return nil
	}
	c := &call{Command: command, at: at, who: who}
	flags := cmdline.NewFlagSet("wait") // which lacks only --turn, and that takes no value
	wait, paths := cmdline.DefineWait(flags), cmdline.DefinePaths(flags)
	var operands []string
	for _, item := range cmdline.Split(flags, command.Argv[1:]) {
		if isLiteral(item.Words) {
			c.literal = append(c.literal, item.Words...)
		}
		if item.Flag == "" {
			operands = append(operands, strings.Split(item.Value, ",")...)
		} else if c.flags = append(c.flags, item.Flag); shell.Known(item.Value) || item.Flag == "config" {
			_ = flags.Set(item.Flag, item.Value) // checkUsage reports a bad one
		}
	}
	if len(operands) == 0 || !shell.Known(operands[0]) {
		return nil
	}
	c.verb = operands[0]
	file := cmp.Or(paths.Config, command.Env["READYGATE_CONFIG"], host.Defaults().Config)
	seesOurGates := file == host.Defaults().Config || slices.ContainsFunc(b.config.Gates, func(g gate.Gate) bool { return g.Source.File == file || g.Source.File == b.Root+file })
	for _, name := range operands[1:] {
		if !seesOurGates || !shell.Known(name) || !c.waits() {
			continue
		}
		c.names = append(c.names, name)
		if g := b.gates[gate.Name(name)]; g != nil {
			c.gates = append(c.gates, g)
		} else if holders := b.holdersOf(gate.Unit(name)); len(holders) > 0 {
			c.gates = append(c.gates, holders...)
		} else {
			c.unknown = append(c.unknown, gate.Name(name))
		}
	}
	if c.timeout = longestTimeout(c.gates); c.has("timeout") {
		c.timeout = wait.Request.Timeout
	} else if len(operands) == 1 {
		c.timeout = gate.DefaultTimeout
	}
	if len(wait.OneOffs) > 0 {
		if g, err := host.Loader(b.Root).OneOff(gate.Adhoc, wait.OneOffs); err == nil {
			c.gates = append(c.gates, &g)
		}
	}
	return c
}

// checkUsage reports whether readygate would refuse the call.
func checkUsage(b *boot, c *call) (refused bool) {
	partial := !isLiteral(c.Argv) || c.verb != "exec" && !isLiteral(c.Rest)
	if b.usage == nil || partial && !c.waits() { // which flags take a value is known only for the waits
		return false
	}
	err := b.usage(slices.Concat(c.literal, c.Rest), partial)
	if err != nil {
		// Its operands are left out: they may be the values of misspelt flags.
		b.warn(c.at, fmt.Sprintf("`readygate %s` in %s will exit 2 at once, and record nothing: %s", c.verb, c.who, strings.ReplaceAll(err.Error(), "\n", "; ")),
			"correct the command; `readygate status --unmet` does not report such a failure")
	}
	return err != nil
}

func checkNames(b *boot, c *call) {
	if len(c.unknown) == 0 {
		return
	}
	advice := "define the gate, or take the wait out"
	if near, ok := nearest(b, c.unknown[0], b.gates); ok {
		advice = fmt.Sprintf("did you mean %q?", near)
	}
	b.warn(c.at, fmt.Sprintf("%s waits for %s, which the config does not define: the wait will exit 2", c.who, gate.QuoteNames(c.unknown)), advice)
}

// nearest suggests a valid name. Each search reads all of them, so only the first findings get one.
func nearest[K ~string, V any](b *boot, word K, valid map[K]V) (K, bool) {
	if len(b.findings) >= 20 {
		return "", false
	}
	names := strings.Fields(gate.Join(slices.Sorted(maps.Keys(valid)), " "))
	near, ok := option.Nearest(string(word), names)
	return K(near), ok
}
