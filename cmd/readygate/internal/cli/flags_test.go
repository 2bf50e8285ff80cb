package cli

import (
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/inspect/traps"
	"readygate/cmd/readygate/internal/setup"
	"readygate/probes"
)

// In a hand-written wait, validate would take the value of a flag that it does not know for a gate.
func TestValidateKnowsWhichFlagsTakeAValue(t *testing.T) {
	known := traps.ValuedFlags()
	for _, kind := range probes.Kinds() {
		known = append(known, setup.OneOffFlag(kind.Name))
	}
	slices.Sort(known)
	for _, cmd := range []command{waitCommand(), execCommand()} {
		flags, _ := cmd.flagSet()
		definePaths(flags)
		var valued []string
		flags.VisitAll(func(f *pflag.Flag) {
			if f.NoOptDefVal == "" {
				valued = append(valued, f.Name)
			}
		})
		if slices.Sort(valued); !slices.Equal(valued, known) {
			t.Errorf("%s takes a value after %v, but validate expects one after %v", cmd.name, valued, known)
		}
	}
}
