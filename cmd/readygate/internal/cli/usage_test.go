package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// validateScript returns what validate says of a script, and of a unit that has the same line.
func validateScript(t *testing.T, line string, inUnit bool) string {
	dir := t.TempDir()
	args := []string{
		"validate", "--root", dir, "--runtime-dir", dir, "--state-dir", dir,
		"--config", fixture.WriteFile(t, filepath.Join(dir, "config.yaml"), "gates: {g: {timeout: 1m, checks: [{file: /x}]}}", 0o644),
	}
	if inUnit {
		fixture.WriteFile(t, filepath.Join(dir, "etc/systemd/system/app.service"), "[Service]\nExecStartPre=/usr/bin/readygate "+line, 0o644)
	} else {
		args = append(args, fixture.WriteFile(t, filepath.Join(dir, "user-data"), "#!/bin/sh\nreadygate "+line+"\nreadygate status --unmet\n", 0o644))
	}
	var stdout, stderr strings.Builder
	if code := Run(args, &stdout, &stderr); code != exitOK {
		t.Errorf("%s: exit %d: %s", line, code, &stderr)
	}
	return stderr.String()
}

func TestValidateFindsCallsThatWouldBeRefused(t *testing.T) {
	for _, c := range []struct {
		bad, good, want string
		inUnit          bool
	}{
		{bad: "wait g --timeout 0", good: "wait g --timeout never", want: "--timeout"},
		{bad: "wait g --timeout 5M", good: "wait g --timeout $T", want: "--timeout"},
		{bad: "wait g --timout 5m", good: "wait g --timeout 5m", want: "did you mean --timeout?"},
		{bad: `wait --mount "{path: /, lable: x}"`, good: `wait --mount "{path: /, label: x}"`, want: "lable"},
		{bad: `wait $G --mont /`, good: `wait --name n --mount "{path: /, label: $L}"`, want: "did you mean --mount?"},
		{bad: "wait g --timeout 1m --stable-for 2m", good: "wait g --timeout 3m --stable-for 2m", want: "cannot pass"},
		{bad: "wait", good: "wait $GATES", want: "nothing to wait for"},
		{bad: "exec g", good: "exec g --turn -- app --timout $X", want: `needs "--"`},
		{bad: "wiat g", good: "$VERB g", want: `did you mean "wait"?`},
		{bad: "units sync --rot /a", good: "units sync --root $A", want: "did you mean --root?"},
		{bad: "wait g --timout 5s", good: "wait g --timeout ${LATE}", want: "did you mean --timeout?", inUnit: true},
	} {
		if got := validateScript(t, c.bad, c.inUnit); strings.Count(got, "warning:") != 1 || !strings.Contains(got, "will exit 2 at once") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want one warning with %q", c.bad, got, c.want)
		}
		if got := validateScript(t, c.good, c.inUnit); got != "" {
			t.Errorf("%s: got %q, want nothing", c.good, got)
		}
	}
}
