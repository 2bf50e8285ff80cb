// Package cmdline is the one grammar of readygate's flags, for running a command and for reading one that someone wrote.
package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/socket"
)

// NewFlagSet returns the empty flag set of a command.
func NewFlagSet(command string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	// --stable_for is the config's spelling of --stable-for.
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	return flags
}

// Var defines a flag whose value parse reads.
func Var[T any](flags *pflag.FlagSet, target *T, name string, parse func(string) (T, error), usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

// parsePath refuses what an unset variable leaves, which must not stand for the default.
func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty")
	}
	return text, nil
}

// Gates reads gate names, given apart or with commas, each once.
func Gates(args []string) ([]gate.Name, error) {
	var names []gate.Name
	for _, arg := range args {
		for word := range strings.SplitSeq(arg, ",") {
			switch name, err := option.ParseTarget(word); {
			case strings.HasPrefix(word, "/"):
				return nil, fmt.Errorf("%s is not a gate's name; to wait for a file, use --file, and quote a glob", option.Quote(word))
			case err != nil:
				return nil, err
			case !slices.Contains(names, name):
				names = append(names, name)
			}
			if len(names) >= socket.MaxGates {
				return nil, fmt.Errorf("too many gates; name fewer than %d, or one that needs them all", socket.MaxGates)
			}
		}
	}
	return names, nil
}

// DefinePaths adds the flags of every command. A path that is not given stays empty.
func DefinePaths(flags *pflag.FlagSet) *host.Paths {
	var given host.Paths
	d := host.Defaults()
	Var(flags, &given.Config, "config", parsePath, "the config `FILE`, read with conf.d/*.yaml beside it (default "+d.Config+", or READYGATE_CONFIG)")
	Var(flags, &given.RuntimeDir, "runtime-dir", parsePath, "the `DIR` of the socket and the bypasses (default "+d.RuntimeDir+", or READYGATE_RUNTIME_DIR)")
	Var(flags, &given.StateDir, "state-dir", parsePath, "the `DIR` of the history and the last good config (default "+d.StateDir+", or READYGATE_STATE_DIR)")
	return &given
}

// An Item is an operand, or a flag with its value.
type Item struct {
	Words []string // as written
	Flag  string   // empty for an operand
	Value string
}

// Split cuts args, up to any "--", into items. A flag that flags lacks takes no value.
func Split(flags *pflag.FlagSet, args []string) []Item {
	var items []Item
	for len(args) > 0 && args[0] != "--" {
		item := Item{Words: args[:1], Value: args[0]}
		if strings.HasPrefix(args[0], "-") {
			name, value, joined := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
			item.Flag, item.Value = cmp.Or(name, "-"), value
			if f := flags.Lookup(name); f != nil {
				if item.Flag = f.Name; f.NoOptDefVal == "" && !joined && len(args) > 1 {
					item.Words, item.Value = args[:2], args[1]
				}
			}
		}
		items, args = append(items, item), args[len(item.Words):]
	}
	return items
}

// Command takes the command's name out of args. The path flags may come before it.
func Command(args []string) (name string, rest []string) {
	paths, at := NewFlagSet(""), 0
	DefinePaths(paths)
	for _, item := range Split(paths, args) {
		switch item.Flag {
		case "h", "help":
			return "help", nil
		case "version":
			return "version", nil
		case "":
			return item.Value, slices.Concat(args[:at], args[at+1:])
		}
		at += len(item.Words)
	}
	return "", nil
}

// Parse sets flags from args. Any error but pflag.ErrHelp is bad usage.
func Parse(flags *pflag.FlagSet, args []string) error {
	// In "--file $UNSET --once", the wait would be for a file called --once.
	for _, item := range Split(flags, args) {
		if len(item.Words) == 2 && strings.HasPrefix(item.Value, "--") {
			return fmt.Errorf("--%s needs a value, but got the flag %s; if that is its value, write --%[1]s=VALUE", item.Flag, option.Quote(item.Value))
		}
	}
	err := flags.Parse(args)
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return err
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	hint := fmt.Sprintf("see: readygate %s --help", flags.Name())
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if near, ok := option.Nearest(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), names); ok {
			hint = "did you mean --" + near + "?"
		}
	}
	return fmt.Errorf("%s; %s", gate.OneLine(err.Error()), hint)
}
