package config

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"readygate/gate"
)

// FuzzParse checks that any text gives either gates that can close, or readable errors.
func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte("env_files: -/a\nx-a: &a {file: /${HOSTNAME}}\ngates: {g: {checks: [<<: *a, *a, clock, command: [a, b]]}}"))
	f.Add([]byte("\xff\xfeg\x00:\x00\r\x00\n\x00"))
	underRoot := Loader{Kinds: loader.Kinds, Root: f.TempDir()} // so that env_files finds nothing of the host's
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := underRoot.Parse("c.yaml", text)
		if err != nil {
			errs, ok := errors.AsType[*Errors](err)
			if !ok || len(errs.List) == 0 || strings.Count(err.Error(), "\n") > len(errs.List) {
				t.Fatalf("unreadable error: %q", err)
			}
			return
		}
		for _, g := range config.Gates {
			if len(g.Needs) == 0 && !slices.ContainsFunc(g.Checks, isBinding) {
				t.Errorf("nothing could close %s", g.Name)
			}
		}
		if again, err := underRoot.Restore(config.Sources); err != nil || meaning(again) != meaning(config) {
			t.Errorf("the copy differs: %v", err)
		}
	})
}

func FuzzOneOff(f *testing.F) {
	for i, seed := range []string{"{path: a, mode: 600}", "[a, b]", "[::1]:80", "[ -e a ]"} {
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, index uint8, value string) {
		kind := loader.Kinds[int(index)%len(loader.Kinds)].Name
		g, err := loader.OneOff(gate.Adhoc, []Flag{{kind, value}})
		if err == nil && (len(g.Checks) != 1 || g.Checks[0].Kind != kind) || err != nil && err.Error() == "" {
			t.Errorf("--%s %q gives %+v, %v", kind, value, g, err)
		}
	})
}
