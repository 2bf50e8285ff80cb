package probes

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"readygate/probes/machine"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestCommand(t *testing.T) {
	for _, name := range []string{"NOTIFY_SOCKET", "LISTEN_FDS", "WATCHDOG_USEC", "INVOCATION_ID", "KEPT"} {
		t.Setenv(name, "set")
	}
	playLocal(t, fixture.Dir(t), []localStep{
		{"", "command: 'true'", ""},
		{"", "command: [test, 'a b;$c', '=', 'a b;$c']", ""},
		{"", "command: cat", ""},
		{"", "command: ['false']", "false exited 1 with no output"},
		{"", "command: echo one; echo two >&2; exit 3", "echo exited 3: ‹one | two›"},
		{"", `command: printf 'a\033[2J\r\n\n\tb\0\377'; exit 1`, `printf exited 1: ‹a\x1b[2J | b\x00` + "\ufffd›"},
		{"", "command: seq 1000000; exit 1", "seq exited 1: ‹...… | 999999 | 1000000›"},
		{"", "command: kill -TERM $$", "kill was killed by SIGTERM with no output"},
		{"", "command: [no-such-program]", "cannot run no-such-program: executable file not found in $PATH"},
		{"touch f", "command: [@/f]", "cannot run f: permission denied"},
		{"", "command: ['curl -u a:secret']", "cannot run command: executable file not found in $PATH (in a list, each argument is an item of its own)"},
		{"", "command: {run: 'true', user: no-such-user}", "cannot run true: user no-such-user does not exist"},
		{"", "command: echo ${KEPT} $NOTIFY_SOCKET $LISTEN_FDS $WATCHDOG_USEC $INVOCATION_ID $(pwd) $PATH; exit 1", "echo exited 1: ‹/ /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin›"},
	})
	oneOff := localProbe(t, "command: echo ${KEPT} $NOTIFY_SOCKET $LISTEN_FDS $WATCHDOG_USEC $INVOCATION_ID; exit 1").(*machine.Command)
	oneOff.SetOneOff()
	probetest.Want(t, oneOff.Check(t.Context()), "echo exited 1: ‹set›")
}

func TestCommandOutputIsBounded(t *testing.T) {
	if err := localProbe(t, "command: seq 1000000 | tr -d '\\n'; exit 1").Check(t.Context()); err == nil || len(err.Error()) > 450 {
		t.Errorf("got %v", err)
	}
}

func TestCommandIDHidesArguments(t *testing.T) {
	seen := map[string]bool{}
	for text, program := range map[string]string{
		"curl -u a:secret":            "curl",
		"curl -u b:secret":            "curl",
		"[/usr/bin/curl, -u, secret]": "curl",
		"TOKEN=secret curl":           "sh",
	} {
		check, err := parseLocal("command: " + text)
		fixture.Must(t, err)
		id := string(check.ID)
		if !strings.HasPrefix(id, "command:"+program+"-") || strings.Contains(id, "secret") || seen[id] {
			t.Errorf("%s has the id %s", text, id)
		}
		seen[id] = true
	}
}

func TestCommandLeavesNoProcess(t *testing.T) {
	for name, c := range map[string]struct{ end, cause string }{
		"after an exit":  {"exit 0", probetest.Passes},
		"at the timeout": {"wait", "echo did not finish in time and was killed: ‹started›"},
	} {
		t.Run(name, func(t *testing.T) {
			pidFile := fixture.Dir(t) + "/pid"
			probe := localProbe(t, fmt.Sprintf("command: echo started; trap '' TERM; sleep 600 & echo $! >%s.new; mv %[1]s.new %[1]s; %s", pidFile, c.end))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			result := make(chan error)
			go func() { result <- probe.Check(ctx) }()
			var pid []byte
			fixture.Eventually(t, func() (err error) {
				pid, err = os.ReadFile(pidFile)
				return err
			})
			if c.cause != probetest.Passes {
				cancel()
			}
			probetest.Want(t, <-result, c.cause)
			fixture.Eventually(t, func() error {
				if stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
					return fmt.Errorf("the child lives: %s", stat)
				}
				return nil
			})
		})
	}
}

func TestCommandIsNotHeldByAChildInAnotherSession(t *testing.T) {
	// The child ends when the test's directory goes.
	playLocal(t, fixture.Dir(t), []localStep{
		{"", "command: setsid sh -c 'touch @/f; while test -e @/f; do sleep 0.1; done' & until test -e @/f; do sleep 0.01; done", ""},
	})
}
