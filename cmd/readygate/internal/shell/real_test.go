//go:build system

package shell

import (
	"os/exec"
	"path/filepath"
	"testing"

	"readygate/test/fixture"
)

func TestBashAgreesOnTheFates(t *testing.T) {
	dir := fixture.Dir(t)
	fixture.WriteFile(t, filepath.Join(dir, "w"), "#!/bin/sh\nexit 124\n", 0o755)
	for script, fate := range fates() {
		bash := exec.Command(fixture.Tool(t, "bash"), "-c", script)
		bash.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		if out, err := bash.CombinedOutput(); (err == nil) != fate.Lost() {
			t.Errorf("%s: bash gives %v, %q, but its fate is %q", script, err, out, fate)
		}
	}
}

func TestBashAgreesOnTheSplits(t *testing.T) {
	dir := fixture.Dir(t)
	fixture.WriteFile(t, filepath.Join(dir, "p"), "#!/bin/sh\nIFS='|'; printf %s \"$*\"\n", 0o755)
	for script, want := range splits() {
		bash := exec.Command(fixture.Tool(t, "bash"), "-c", script)
		bash.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		if out, err := bash.CombinedOutput(); err != nil || Known(want) && string(out) != want {
			t.Errorf("%s: bash gives %v, %q, want %q", script, err, out, want)
		}
	}
}
