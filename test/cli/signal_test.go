package cli

import (
	"os"
	"syscall"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestSignals(t *testing.T) {
	scenarios := map[string]scenario{
		"nohup": {keyGate, func(h *host) {
			wait := h.with(through(h.t, "sh", "-c", `trap "" HUP; exec "$@"`, "sh")).start("wait", "keys").awaitSaying(keyMissing)
			wait.Signal(syscall.SIGHUP)
			h.touch("key")
			wait.end().exits(0)
		}},
		"a stopped wait does not pass on what it missed": {keyGate, func(h *host) {
			wait := h.start("wait", "keys", "--timeout=8s").awaitSaying(keyMissing)
			wait.freeze()
			h.touch("key")
			time.Sleep(5 * time.Second)
			h.remove("key")
			wait.Signal(syscall.SIGCONT)
			wait.end().exits(124).because(keyMissing)
			h.run("status", "--unmet").exits(1)
		}},
		"a reader that has gone": {keyGate, func(h *host) {
			reader, writer, err := os.Pipe()
			fixture.Must(h.t, err)
			defer writer.Close()
			fixture.Must(h.t, reader.Close())
			cmd := h.command("wait", "keys", "--json", short)
			cmd.Stdout, cmd.Stderr = writer, writer
			_ = cmd.Run()
			equal(h.t, "the exit code", cmd.ProcessState.ExitCode(), 124)
			equal(h.t, "the recorded cause", h.only("timeout").Message, keyMissing)
		}},
	}
	for name, signal := range map[string]syscall.Signal{"SIGHUP": 1, "SIGINT": 2, "SIGQUIT": 3, "SIGTERM": 15} {
		scenarios[name] = scenario{keyGate, func(h *host) {
			wait := h.start("wait", "keys", "--json").awaitSaying(keyMissing)
			wait.Signal(signal)
			r := wait.end().exits(128 + int(signal)).says("stopped by " + name).because(keyMissing)
			document := decode[gatesDocument](r)
			equal(h.t, "the document", []string{document.Outcome, document.Gates[0].State, document.Gates[0].Cause}, []string{"cancelled", "closed", keyMissing})
			equal(h.t, "the recorded cause", h.only("interrupted").Message, keyMissing)
		}}
	}
	bothWays(t, scenarios)
}

func TestTheDaemonRecordsAKilledWait(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate).serve()
	wait := h.start("wait", "keys").awaitSaying(keyMissing)
	h.exposes(`waiters{gate="keys"} 1`)
	wait.Kill()
	equal(t, "the recorded cause", h.only("interrupted").Message, "it was killed while waiting: "+keyMissing)
	h.exposes(`waiters{gate="keys"} 0`, `wait_timeouts_total{gate="keys"} 0`)
}
