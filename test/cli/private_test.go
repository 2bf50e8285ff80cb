//go:build system

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

func TestAUserCannotPageTheOperator(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate).serve()
	user := h.asUser()
	user.run("wait", "--file=DIR/nope", "--timeout=1ms").exits(124)
	user.run("wait", "keys", short).exits(124)
	fixture.Must(t, <-goAsUser(report(h, gate.Event{Type: gate.FallbackTaken, Fallback: gate.NoTurn, Unit: "etcd.service"})))
	for _, daemon := range []bool{true, false} {
		user.run("status", "--unmet").exits(1).prints(keyMissing, "nope")
		h.run("status", "--unmet").exits(0)
		h.run("status").omits("timed out")
		if daemon {
			h.exposes(`gate_timed_out{gate="keys"} 0`, `wait_timeouts_total{gate="keys"} 0`, `fallbacks_total{reason="no_turn"} 0`)
			equal(t, "whether the one-off has a series", strings.Contains(h.scrape(), "adhoc"), false)
			h.stop()
		}
	}
	h.recorded(2, "timeout")
}

func TestRootDismissesATimeout(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for name, daemon := range map[string]bool{"through the daemon": true, "with no daemon": false} {
		cases[name] = func(t *testing.T) {
			h := newHost(t, keyGate)
			if daemon {
				h.serve()
				refused(t, socket.Forbidden, report(h, gate.Event{Type: gate.TimeoutDismissed, Ref: "A"}))
			}
			h.run("wait", "--file=DIR/nope", "--timeout=1ms").exits(124)
			h.run("wait", "keys", short).exits(124)
			h.run("dismiss", "adhoc").exits(2).says("--reason")
			h.run("dismiss", "kyes", "--reason=a typo").exits(2).says(`did you mean "keys"`)
			h.asUser().run("dismiss", "adhoc", "--reason=a typo").exits(125).says("only root")
			h.run("dismiss", "adhoc", "--reason=a typo").exits(0).prints("dismissed: ", "nope")
			h.run("status", "--unmet").exits(1).prints(keyMissing).omits("nope")
			h.run("dismiss", "keys", "--reason=known").exits(0)
			h.run("dismiss", "keys", "--reason=again").exits(0).prints("no unmet timeout")
			h.run("status", "--unmet").exits(0)
			h.run("wait", "keys", "--once").exits(1)
			h.run("history").prints(`the timeout of gate "adhoc" is dismissed: a typo`)
			if daemon {
				h.stop()
			}
			h.serve().exposes(`gate_timed_out{gate="adhoc"} 0`, `gate_timed_out{gate="keys"} 0`, `wait_timeouts_total{gate="keys"} 1`)
		}
	}
	together(t, cases)
}

func TestAUserLearnsNoSecret(t *testing.T) {
	const secret = "hunter2"
	cases := map[string]func(*testing.T){}
	for name, c := range map[string]struct{ config, file, text string }{
		"a command's output":        {`gates: {g: {checks: [command: 'cat DIR/private/token; false']}}`, "private/token", secret},
		"a name in a private place": {`gates: {g: {checks: [file: {path: DIR/private/*, not_empty: true}]}}`, "private/" + secret, ""},
		"a variable in a URL":       {"env_files: [DIR/private/env]\ngates: {g: {checks: [http: 'http://127.0.0.1:1/${TOKEN}']}}", "private/env", "TOKEN=" + secret},
		"a variable in contains":    {"env_files: [DIR/private/env]\ngates: {g: {checks: [file: {path: DIR/config.yaml, contains: '${TOKEN}'}]}}", "private/env", "TOKEN=" + secret},
	} {
		cases[name] = func(t *testing.T) {
			h := newHost(t, c.config)
			h.writeMode(c.file, c.text, 0o600)
			fixture.Must(t, os.Chmod(h.path("private"), 0o700))
			h.run("wait", "g", short).exits(124) // with no daemon, the wait writes the history itself
			user := h.serve().asUser()
			toRoot, toUsers := secret, "hidden; only root may read it"
			if c.file == "private/env" { // no one is shown a token
				toRoot, toUsers = "${TOKEN}", "timed out"
			}
			h.run("wait", "g", short).exits(124).says(toRoot)
			h.run("history").prints(toRoot)
			for _, args := range [][]string{{"status"}, {"status", "--json"}, {"status", "--unmet"}, {"wait", "g", short, "--json"}, {"history", "--json"}, {"history", "--svg"}} {
				user.run(args...).omits(secret)
			}
			user.run("history").exits(0).prints(toUsers).omits("cannot read")
			equal(t, "whether the metrics show it", strings.Contains(h.scrape(), secret), false)
			files, _ := filepath.Glob(h.path("*/history/*"))
			for _, file := range files {
				info, _ := os.Stat(file)
				if text, _ := os.ReadFile(file); info.Mode()&0o077 != 0 && strings.Contains(string(text), secret) {
					t.Errorf("anyone can read it in %s", file)
				}
			}
			equal(t, "whether there is a history", len(files) > 0, true)
		}
	}
	together(t, cases)
}
