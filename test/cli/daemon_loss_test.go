package cli

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
)

// TestLosingTheDaemon does each fault to the daemon under a waiter.
func TestLosingTheDaemon(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for name, fault := range map[string]struct {
		do, undo func(*host)
		fallback string // if it is sure to be taken
	}{
		"restarted":            {do: func(h *host) { h.stop(); h.serve() }},
		"killed and restarted": {do: func(h *host) { h.daemon.Kill(); h.serve() }},
		"stopped":              {(*host).stop, func(h *host) { h.serve() }, "no_daemon"},
		"killed":               {func(h *host) { h.daemon.Kill() }, func(h *host) { h.serve() }, "no_daemon"},
		"frozen":               {(*host).freeze, (*host).thaw, "daemon_unresponsive"},
	} {
		cases[name+"/the wait passes"] = func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			fault.do(h)
			h.touch("key")
			r := wait.end().exits(0)
			if fault.undo != nil {
				r.says("checking in this process")
				fault.undo(h)
				h.fellBack(fault.fallback)
			}
			h.only("passed")
			h.recorded(0, "interrupted")
		}
		cases[name+"/the wait times out once"] = func(t *testing.T) {
			h := newHost(t, keyGate+"    timeout: 6s\n").serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.write("config.yaml", keyGate+"    timeout: never\n") // a wait that began anew would never end
			fault.do(h)
			wait.end().exits(124).because(keyMissing)
			if fault.undo != nil {
				fault.undo(h)
			}
			time.Sleep(6 * time.Second) // the daemon steps in for a client after 5 s
			h.exposes(`wait_timeouts_total{gate="keys"} 1`, `gate_timed_out{gate="keys"} 1`, `waiters{gate="keys"} 0`)
			if took := h.only("timeout").Wait.Took; took < 6*time.Second {
				t.Errorf("it gave up after %v", took)
			}
			h.recorded(0, "interrupted")
		}
	}
	cases["frozen from the start"] = func(t *testing.T) {
		h := newHost(t, keyGate).serve()
		h.freeze()
		status := h.start("status")
		h.run("wait", "keys", short).exits(124).says("the daemon does not answer").because(keyMissing)
		status.end().exits(1).says("the daemon does not answer").prints(keyMissing)
		unmet := h.start("status", "--unmet")
		h.only("timeout")
		unmet.end().exits(1).prints(keyMissing)
		h.thaw()
		h.exposes(`wait_timeouts_total{gate="keys"} 1`, `fallbacks_total{reason="daemon_unresponsive"} 1`)
	}
	cases["killed, with no config left"] = func(t *testing.T) {
		h := newHost(t, keyGate).serve()
		wait := h.start("wait", "keys", "--timeout=6s").awaitSaying(keyMissing)
		h.remove("config.yaml")
		h.remove("state/last-good-config.json")
		h.daemon.Kill()
		wait.end().exits(124).endsSaying("this process cannot", keyMissing)
		h.only("timeout")
	}
	cases["a second daemon leaves the first alone"] = func(t *testing.T) {
		h := newHost(t, keyGate).serve()
		h.run("serve", "--metrics-listen=off").exits(125).endsSaying("already listens on DIR/run/readygate.sock")
		h.run("wait", "keys", "--once").exits(1).omits("no daemon")
	}
	together(t, cases)
}

func TestADaemonOutOfDescriptorsIsLeft(t *testing.T) {
	t.Parallel()
	h := newHost(t, "gates: {keys: {checks: [file: {path: DIR/key, matches: ready}]}}").serve()
	p := h.start("wait", "keys").awaitSaying(keyMissing)
	fixture.Must(t, unix.Prlimit(h.daemon.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: 3}, nil))
	h.write("key", "ready")
	p.end().exits(0).says("checking in this process")
}
