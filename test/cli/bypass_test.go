//go:build system

package cli

import (
	"testing"
)

func (h *host) bypass(name, length string) result {
	h.t.Helper()
	return h.run("bypass", name, "--for", length, "--reason", "the CA is down")
}

func TestBypass(t *testing.T) {
	const config = keyGate + "  app: {needs: [keys], checks: [file: DIR/app]}\n"
	bothWays(t, map[string]scenario{
		"releases a waiter, on the record": {config, func(h *host) {
			wait := h.start("wait", "app").awaitSaying(keyMissing)
			h.bypass("app", "1h").exits(0).prints(`gate "app" counts as open until`)
			wait.end().exits(0).says(`not checked, because bypassed: gate "app"`)
			h.run("wait", "keys", "--once").exits(1)
			h.run("status", "app").exits(0).prints("app: bypassed", "the CA is down")
			equal(h.t, "the state", decode[gatesDocument](h.run("wait", "app", "--once", "--json").exits(0)).Gates[0].State, "bypassed")
			equal(h.t, "the record", h.only("bypass-set").Message, "for 1h: the CA is down")
			equal(h.t, "the pass", h.only("passed").Wait.Bypassed, []string{"app"})
			if h.daemon != nil {
				h.exposes(`gate_bypassed{gate="app"} 1`, `gate_open{gate="app"} 0`)
			}
			h.run("bypass", "app", "--clear").exits(0).prints("no longer bypassed")
			h.run("wait", "app", "--once").exits(1).because(keyMissing)
			equal(h.t, "the record", h.only("bypass-ended").Message, "it was cleared")
			h.run("bypass", "app", "--clear").exits(0).prints("was not bypassed")
		}},
		"opens only its own gate": {config, func(h *host) {
			h.bypass("keys", "1h").exits(0)
			h.run("wait", "app", "--once").exits(1).because("DIR/app does not exist")
			h.bypass("kyes", "1h").exits(2).endsSaying(`did you mean "keys"?`)
		}},
		"expires": {config, func(h *host) {
			h.bypass("keys", "3s").exits(0)
			h.start("wait", "app").awaitSaying(keyMissing)
			h.run("wait", "keys", "--once").exits(1)
			if h.daemon == nil {
				h.serve()
			}
			h.exposes(`gate_bypassed{gate="keys"} 0`)
			equal(h.t, "the record", h.only("bypass-ended").Message, "it expired")
		}},
	})
}

func TestBypassWhenAllIsBroken(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"a frozen daemon": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.freeze()
			h.bypass("keys", "1h").exits(0).says("the daemon was not reached")
			wait.end().exits(0)
			h.thaw()
			h.exposes(`gate_bypassed{gate="keys"} 1`)
			h.only("bypass-set")
		},
		"no daemon, no valid config and no copy": func(t *testing.T) {
			h := newHost(t, "gates: [")
			h.run("wait", "keys").exits(2)
			h.bypass("keys", "1h").exits(0).says("taken on trust")
			h.run("exec", "keys", "--turn", "--", "true").exits(0).says("passing on the bypass alone")
			h.fellBack("bypass_without_config")
			h.run("wait", "keys", "other").exits(2)
			h.run("bypass", "keys", "--clear").exits(0)
			h.run("wait", "keys").exits(2)
		},
		"no state directory": func(t *testing.T) {
			h := newHost(t, keyGate)
			h.touch("state")
			h.bypass("keys", "1h").exits(0).says("until the next boot")
			h.run("wait", "keys").exits(0)
		},
	})
}
