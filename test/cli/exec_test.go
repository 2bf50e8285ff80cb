package cli

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func pidLine(p *process) string { return fmt.Sprintln(p.PID()) }

func TestExec(t *testing.T) {
	bothWays(t, map[string]scenario{
		"becomes the command": {keyGate, func(h *host) {
			p := h.start("exec", "keys", "--", "sh", "-c", "echo $$; exit 7").awaitSaying(keyMissing)
			h.touch("key")
			p.end().exits(7).printsOnly(pidLine(p))
			h.only("passed")
		}},
		"passes on arguments and stdin, and no descriptor": {keyGate, func(h *host) {
			h.touch("key")
			h.run("exec", "keys", "--", "printf", "[%s]", "--timeout", "a b", "", "--", "--help").exits(0).printsOnly("[--timeout][a b][][--][--help]")
			h.with(func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader("input") }).
				run("exec", "keys", "--command", "cat", "--", "cat").exits(0).printsOnly("input")
			inherited := fixture.Start(h.t, exec.Command("ls", "/proc/self/fd")).Wait(h.t).Stdout
			h.run("exec", "keys", "--", "ls", "/proc/self/fd").exits(0).printsOnly(inherited)
		}},
		"the command gets the signals": {keyGate, func(h *host) {
			h.touch("key")
			p := h.start("exec", "keys", "--", "sh", "-c", "echo running >&2; exec sleep 100").awaitSaying("running")
			p.Signal(syscall.SIGTERM)
			p.end().exits(143).endsSaying("running")
		}},
		"leaves no check running": {keyGate, func(h *host) {
			h.run("exec", "--file={path: DIR/check, not_empty: true}", `--command={run: "echo $$ > DIR/check; sleep 100", advisory: true, timeout: 90s}`,
				"--", "sh", "-c", `! test -e /proc/$(cat DIR/check)`).exits(0)
		}},
		"never after a failure": {keyGate, func(h *host) {
			h.run("exec", "keys", short, "--", "touch", "ran").exits(124).because(keyMissing)
			h.run("exec", "keys", "--once", "--", "touch", "ran").exits(1).because(keyMissing)
			p := h.start("exec", "keys", "--", "touch", "ran").awaitSaying(keyMissing)
			p.Signal(syscall.SIGTERM)
			p.end().exits(143).because(keyMissing)
			equal(h.t, "whether the command ran", h.exists("ran"), false)
		}},
	})
}

func TestExecFindsItsCommand(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	h.write("bin/plain", "#!/bin/sh\n")
	h.writeMode("garbage", "\x00\x01", 0o755)
	h.writeMode("orphan", "#!/no/such/shell\n", 0o755)
	onPath := h.with(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "PATH="+h.path("bin")) })
	for _, c := range []struct {
		command string
		code    int
		why     string
	}{
		{"no-such-program", 127, "not found"},
		{"DIR/absent", 127, "no such file"},
		{"DIR/bin/plain", 126, "permission denied"},
		{"plain", 126, "permission denied"},
		{"DIR/bin", 126, "is a directory"},
		{"./garbage", 126, "exec format error"},
		{"./orphan", 126, "its interpreter or loader does not exist"},
	} {
		onPath.run("exec", "--file", "DIR/bin", "--", c.command).exits(c.code).endsSaying("cannot run", c.command, c.why)
	}

	late := h.start("exec", "--file", "DIR/late", "--", "DIR/late").awaitSaying("DIR/late does not exist")
	h.writeMode("late", "#!/bin/sh\necho here\n", 0o755)
	late.end().exits(0).printsOnly("here\n")
}
