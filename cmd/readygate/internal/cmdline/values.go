package cmdline

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/host"
	"readygate/gate/option"
)

// A parsed is a flag whose value a function reads.
type parsed func(string) error

func (p parsed) Set(text string) error { return p(text) }
func (parsed) String() string          { return "" }
func (parsed) Type() string            { return "string" }

// Var defines a flag whose value parse reads.
func Var[T any](flags *pflag.FlagSet, target *T, name string, parse func(string) (T, error), usage string) {
	flags.Var(parsed(func(text string) (err error) {
		*target, err = parse(text)
		return err
	}), name, usage)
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
			name, err := parseName(word)
			if _, isUnit := gate.Name(word).AsUnit(); isUnit {
				name, err = option.ParseTarget(word)
			}
			if err != nil {
				if strings.HasPrefix(word, "/") {
					return nil, Errorf("%s is not a gate's name; to wait for a file, use --file, and quote a glob", option.Quote(word))
				}
				return nil, Errorf("%v", err)
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
			if len(names) >= api.MaxGates {
				return nil, Errorf("too many gates; name fewer than %d, or one that needs them all", api.MaxGates)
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

// DefinePaths adds the flags of every command. A path that is not given stays empty.
func DefinePaths(flags *pflag.FlagSet) *host.Paths {
	var given host.Paths
	d := host.Defaults()
	Var(flags, &given.Config, "config", parsePath, "the config `FILE`, read with conf.d/*.yaml beside it (default "+d.Config+", or READYGATE_CONFIG)")
	Var(flags, &given.RuntimeDir, "runtime-dir", parsePath, "the `DIR` of the socket and the bypasses (default "+d.RuntimeDir+", or READYGATE_RUNTIME_DIR)")
	Var(flags, &given.StateDir, "state-dir", parsePath, "the `DIR` of the history and the last good config (default "+d.StateDir+", or READYGATE_STATE_DIR)")
	return &given
}
