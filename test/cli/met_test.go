package cli

import (
	"strings"
	"syscall"
	"testing"
)

func TestOneRuleForMet(t *testing.T) {
	const namesake = "gates: {keys: {checks: [file: DIR/other-key]}}"
	together(t, map[string]func(*testing.T){
		"a namesake in another config does not meet a timeout": func(t *testing.T) {
			h := newHost(t, keyGate)
			h.write("other/config.yaml", namesake)
			h.run("wait", "keys", "--config", "DIR/other/config.yaml", "--timeout", "50ms").exits(124)
			h.touch("key")
			h.run("wait", "keys").exits(0)
			h.run("status", "--unmet").exits(1)
			h.serve().exposes(`gate_timed_out{gate="keys"} 0`, `gate_timed_out{gate="adhoc"} 1`)
			h.run("wait", "keys").exits(0)
			h.run("status", "--unmet").exits(1)
			h.touch("other-key")
			h.run("wait", "keys", "--config", "DIR/other/config.yaml").exits(0)
			h.run("status", "--unmet").exits(0)
		},
		"another config's timeout does not touch the daemon's gate": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.write("other/config.yaml", namesake)
			h.run("wait", "keys", "--config", "DIR/other/config.yaml", "--timeout", "50ms").exits(124)
			h.exposes(`gate_timed_out{gate="adhoc"} 1`, `gate_timed_out{gate="keys"} 0`, `wait_timeouts_total{gate="keys"} 0`)
		},
		"an instant pass does not meet a --stable-for": func(t *testing.T) {
			h := newHost(t, keyGate)
			h.run("wait", "keys", "--stable-for", "200ms", "--timeout", "250ms").exits(124)
			h.touch("key")
			h.run("wait", "keys").exits(0)
			h.run("status", "--unmet").exits(1)
			h.run("wait", "keys", "--stable-for", "200ms").exits(0)
			h.run("status", "--unmet").exits(0)
		},
		"a trial daemon is kept apart": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.run("wait", "keys", "--timeout", "50ms").exits(124)
			h.stop()
			h.write("other/config.yaml", namesake)
			h.touch("other-key")
			h.serve("--config", "DIR/other/config.yaml")
			h.run("wait", "keys", "--config", "DIR/other/config.yaml").exits(0)
			h.stop()
			h.write("config.yaml", "gates: [")
			h.serve().exposes(`gate_timed_out{gate="keys"} 1`, `gate_open{gate="keys"} 0`)
		},
		"only the closed gate of two is blamed": func(t *testing.T) {
			h := newHost(t, keyGate+"  fine: {checks: [file: DIR/config.yaml]}\n").serve()
			h.run("wait", "fine", "keys", short).exits(124)
			h.exposes(`gate_timed_out{gate="keys"} 1`, `gate_timed_out{gate="fine"} 0`)
		},
		"a timeout ends with its gate": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.run("wait", "keys", "--timeout", "50ms").exits(124)
			h.reload("gates: {}")
			h.exposes(`gate_timed_out{gate="keys"} 0`)
			h.run("status", "--unmet").exits(0)
		},
	})
}

func TestTheRecordShowsNoMoreThanItShould(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"a slip in a private config": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.writeMode("config.yaml", "gates: {keys: {checks: [file: DIR/key], timeout: curl -u admin:hunter2}}", 0o600)
			h.run("validate").exits(2).says("hunter2")
			h.daemon.Signal(syscall.SIGHUP)
			contains(t, "the refusal", h.only("reload-failed").Message, "config.yaml:1")
			h.run("status").omits("hunter2")
			h.stop()
			h.run("wait", "keys", "--timeout", "50ms").exits(124)
			h.run("history").exits(0).prints("last good config").omits("hunter2")
		},
		"escape codes in a path": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			const path = "DIR/\x1b[31m/config.yaml"
			h.run("wait", "keys", "--config", path).exits(2).says(`\x1b[31m`).omits("\x1b")
			h.write(strings.TrimPrefix(path, "DIR/"), keyGate)
			h.run("wait", "keys", "--config", path, "--timeout", "50ms").exits(124).omits("\x1b")
			h.run("history").exits(0).omits("\x1b")
		},
	})
}
