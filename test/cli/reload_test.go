package cli

import (
	"os"
	"testing"

	"readygate/test/fixture"
)

const (
	brokenConfig = keyGate + "    timout: 5m\n"
	otherKeyGate = `gates: {keys: {checks: [file: DIR/other]}}`
)

func TestReload(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"a waiter follows the new config": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.reload(otherKeyGate)
			wait.awaitSaying("DIR/other does not exist")
			h.touch("other")
			wait.end().exits(0)
			h.only("reloaded")
			h.exposes(`check_passing{check="file:DIR/other",gate="keys",kind="file"} 1`)
		},
		"a waiter keeps its deadline": func(t *testing.T) {
			h := newHost(t, keyGate+"    timeout: 5s\n").serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.reload(keyGate + "    timeout: never\n")
			wait.end().exits(124).because(keyMissing)
		},
		"a gate that is taken away does not open": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.reload("gates: {}")
			wait.awaitSaying(`gate "keys" is no longer in the config`).stillRuns()
			h.touch("key")
			h.reload(keyGate)
			wait.end().exits(0)
		},
		"a bad one keeps the last good config": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.reload(brokenConfig)
			contains(t, "the record", h.only("reload-failed").Message, "DIR/config.yaml:5", "timout")
			h.exposes("config_last_reload_successful 0")
			h.run("status").exits(1).prints("config: refused, so the last good one is in use: DIR/config.yaml:5")
			h.touch("key")
			wait.end().exits(0)
			h.run("wait", "keys").exits(0).says("last good config")
			h.reload("")
			h.run("wait", "keys").exits(0).says("is empty")
			h.reload(keyGate)
			h.exposes("config_last_reload_successful 1")
			h.run("wait", "keys").exits(0).omits("last good")
		},
		"a gate that the daemon has not read yet": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.write("conf.d/new.yaml", `gates: {new: {checks: [file: /]}}`)
			h.run("wait", "new").exits(0).says("systemctl reload readygate")
			h.fellBack("daemon_config_differs")
		},
		"an edit that awaits one": func(t *testing.T) {
			const stale = "has changed on disk"
			h := newHost(t, keyGate).serve()
			h.touch("key")
			h.write("config.yaml", keyGate)
			h.run("wait", "keys").exits(0).omits(stale)
			h.write("config.yaml", otherKeyGate)
			h.run("wait", "keys").exits(0).says(stale, "systemctl reload readygate")
			h.run("wait", "keys", "--once").exits(0).says(stale)
			h.run("status").exits(0).prints("config: " + stale)
			h.reload(otherKeyGate)
			h.run("wait", "keys", "--once").exits(1).omits(stale)
			h.write("conf.d/new.yaml", `gates: {new: {checks: [file: /]}}`)
			h.run("status", "--json").exits(1).prints(`"config_changed"`)
		},
		"a new gate with a typo": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.write("conf.d/new.yaml", `gates: {new: {checks: [fiel: /]}}`)
			for _, then := range []func(){h.stop, func() {}} {
				for _, command := range [][]string{{"wait", "new"}, {"status", "new"}, {"status", "new", "--unmet"}} {
					h.run(command...).exits(2).says("last good config").endsSaying("DIR/conf.d/new.yaml:1", `did you mean "file"?`)
				}
				then()
			}
		},
		"another config's gate is another gate": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.touch("key")
			h.write("other.yaml", otherKeyGate)
			h.run("wait", "keys", "--once", "--config", "other.yaml").exits(1).says("the daemon runs DIR/config.yaml").because("DIR/other does not exist")
		},
	})
}

func TestLastGoodConfig(t *testing.T) {
	broken := func(t *testing.T) *host {
		h := newHost(t, otherKeyGate).serve()
		h.reload(keyGate)
		h.stop()
		h.write("config.yaml", brokenConfig)
		return h
	}
	together(t, map[string]func(*testing.T){
		"serve": func(t *testing.T) {
			h := broken(t).serve()
			h.daemon.awaitSaying("starting with the last good config: DIR/config.yaml:5")
			h.run("wait", "keys", "--once").exits(1).because(keyMissing)
			h.exposes("config_last_reload_successful 0", `fallbacks_total{reason="last_good_config"} 1`)
		},
		"wait": func(t *testing.T) {
			h := broken(t)
			h.run("wait", "keys", short).exits(124).says("using the last good config: DIR/config.yaml:5").because(keyMissing)
			h.fellBack("last_good_config")
			h.run("validate").exits(2)
			h.touch("key")
			h.run("status").exits(0).prints("config: refused")
			h.remove("config.yaml")
			h.run("wait", "keys").exits(0).says("using the last good config")
		},
		"is private, and only for its own config": func(t *testing.T) {
			h := broken(t)
			info, err := os.Stat(h.path("state/last-good-config.json"))
			fixture.Must(t, err)
			equal(t, "the copy's mode", info.Mode(), 0o600)
			h.write("other.yaml", brokenConfig)
			h.run("wait", "keys", "--config", "other.yaml").exits(2).endsSaying("DIR/other.yaml:5")
		},
		"damaged": func(t *testing.T) {
			h := broken(t)
			h.write("state/last-good-config.json", `{"version":`)
			h.run("wait", "keys").exits(2).says("cannot be used either").endsSaying("DIR/config.yaml:5")
		},
	})
}
