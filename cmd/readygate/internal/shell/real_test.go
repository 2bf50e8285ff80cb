//go:build system

package shell

import (
	"os/exec"
	"path/filepath"
	"testing"

	"readygate/test/fixture"
)

// bashWith returns a function that runs a script in bash, with one more program on its PATH.
func bashWith(t *testing.T, name, program string) func(script string) ([]byte, error) {
	t.Helper()
	dir := fixture.Dir(t)
	fixture.WriteFile(t, filepath.Join(dir, name), "#!/bin/sh\n"+program+"\n", 0o755)
	return func(script string) ([]byte, error) {
		bash := exec.Command(fixture.Tool(t, "bash"), "-c", script)
		bash.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		return bash.CombinedOutput()
	}
}

func TestBashAgreesOnTheFates(t *testing.T) {
	bash := bashWith(t, "w", "exit 124")
	for script, fate := range fates() {
		if out, err := bash(script); (err == nil) != fate.Lost() {
			t.Errorf("%s: bash gives %v, %q, but its fate is %q", script, err, out, fate)
		}
	}
}

func TestBashAgreesOnTheSplits(t *testing.T) {
	bash := bashWith(t, "p", `IFS='|'; printf %s "$*"`)
	for script, want := range splits() {
		if out, err := bash(script); err != nil || Known(want) && string(out) != want {
			t.Errorf("%s: bash gives %v, %q, want %q", script, err, out, want)
		}
	}
}
