package cli

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/option"
)

// A parsed is a flag whose value a function reads.
type parsed func(string) error

func (p parsed) Set(text string) error { return p(text) }
func (parsed) String() string          { return "" }
func (parsed) Type() string            { return "string" }

func parsedVar[T any](flags *pflag.FlagSet, target *T, name string, parse func(string) (T, error), usage string) {
	flags.Var(parsed(func(text string) (err error) {
		*target, err = parse(text)
		return err
	}), name, usage)
}

func durationVar(flags *pflag.FlagSet, target *time.Duration, name, usage string) {
	parsedVar(flags, target, name, option.ParseDuration, usage)
}

// parsePath refuses what an unset variable leaves, which must not stand for the default.
func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty")
	}
	return text, nil
}

// checkValuesGiven keeps a flag from taking the next one as its value, as in
// "--file $UNSET --once", which would wait for a file called --once.
func checkValuesGiven(flags *pflag.FlagSet, args []string) error {
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		name, isFlag := strings.CutPrefix(args[i], "--")
		if f := flags.Lookup(name); isFlag && f != nil && f.NoOptDefVal == "" && strings.HasPrefix(args[i+1], "--") {
			return usagef("--%s needs a value, but got the flag %s; if that is its value, write --%[1]s=VALUE", f.Name, option.Quote(args[i+1]))
		}
	}
	return nil
}

// parseGates reads gate names, given apart or with commas, each once.
func parseGates(args []string) ([]gate.Name, error) {
	var names []gate.Name
	for _, arg := range args {
		for word := range strings.SplitSeq(arg, ",") {
			name, err := parseName(word)
			if err != nil {
				if strings.HasPrefix(word, "/") {
					return nil, usagef("%s is not a gate's name; to wait for a file, use --file, and quote a glob", option.Quote(word))
				}
				return nil, usagef("%v", err)
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
			if len(names) >= api.MaxGates {
				return nil, usagef("too many gates; name fewer than %d, or one that needs them all", api.MaxGates)
			}
		}
	}
	return names, nil
}

func parseName(word string) (gate.Name, error) {
	if word == string(gate.Adhoc) {
		return gate.Adhoc, nil
	}
	return option.ParseName(word)
}
