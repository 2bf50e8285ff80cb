package cli

import "testing"

const heldGates = `gates:
  keys: {checks: [file: DIR/key], holds: [a, pod/etcd]}
  spindle: {checks: [file: DIR/spindle], holds: [a]}
  b.service: {checks: [file: DIR/config.yaml]}
  other: {checks: [file: DIR/never], holds: [b]}
`

func TestAUnitStandsForItsGates(t *testing.T) {
	bothWays(t, map[string]scenario{
		"in wait, status and history": {heldGates, func(h *host) {
			h.run("wait", "pod/etcd", short).exits(124).says(`gate "keys" timed out`).because(keyMissing)
			h.run("history", "pod/etcd").exits(0).prints(`gate "keys" timed out`)
			h.run("status", "--unmet", "pod/etcd").exits(1)
			h.touch("key")
			h.run("status", "pod/etcd").exits(0).omits("spindle")
			h.run("status", "a.service").exits(1).prints("keys: open", "spindle: closed").omits("other")
			h.touch("spindle")
			h.run("wait", "a.service").exits(0)
		}},
		"a gate of that very name wins": {heldGates, func(h *host) {
			h.run("wait", "b.service", "--once").exits(0)
		}},
		"one that nothing holds is an error": {heldGates, func(h *host) {
			h.run("wait", "c.service").exits(2).endsSaying("no gate in DIR/config.yaml holds c.service")
			h.run("status", "pod/c").exits(2)
		}},
		"but not as the start of that unit": {heldGates, func(h *host) {
			h.run("wait", "--hold", "c.service").exits(0).endsSaying("no gate enforces a hold on c.service")
			h.run("wait", "--hold", "a.service", "keys").exits(2).endsSaying("--hold takes its gates from the config")
		}},
		"a hold that the daemon has not been told of": {heldGates, func(h *host) {
			h.write("config.yaml", heldGates+"  new: {checks: [file: DIR/never], holds: [c]}\n")
			h.run("wait", "--hold", "c.service", short).exits(124).because("DIR/never does not exist")
			h.run("wait", "--hold", "a.service", "--timeout", "1s").exits(124) // time for a daemon to call it met
			h.run("status", "--unmet", "c.service").exits(1)
		}},
	})
}
