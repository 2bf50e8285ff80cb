package cli

import (
	"os"
	"syscall"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestWaitEnds(t *testing.T) {
	bothWays(t, map[string]scenario{
		"open": {keyGate, func(h *host) {
			h.touch("key")
			r := h.run("wait", "keys").exits(0).printsOnly("")
			if h.daemon == nil {
				r.says("no daemon at DIR/run/readygate.sock", "checking in this process")
				h.fellBack("no_daemon")
			} else {
				r.omits("no daemon")
			}
			equal(h.t, "gates", h.only("passed").Gates, []string{"keys"})
		}},
		"opens later": {keyGate, func(h *host) {
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.touch("key")
			wait.end().exits(0).endsSaying(`gate "keys" opened after`)
			equal(h.t, "what it spent its time on", h.only("passed").Wait.Spent[0].Cause, keyMissing)
		}},
		"times out": {keyGate, func(h *host) {
			h.run("wait", "keys", short).exits(124).printsOnly("").
				says(`gate "keys" timed out after`, "1 of 1 checks failing", "see: readygate status keys").because(keyMissing)
			timeout := h.only("timeout")
			equal(h.t, "the recorded cause", timeout.Message, keyMissing)
			if timeout.Wait.Took < 3*time.Second {
				h.t.Errorf("it gave up after %v", timeout.Wait.Took)
			}
		}},
		"an earlier pass is no evidence": {keyGate + "        interval: 1h\n", func(h *host) {
			h.touch("key")
			h.run("wait", "keys").exits(0)
			h.remove("key")
			h.run("wait", "keys", "--once").exits(1).because(keyMissing)
		}},
		"once records nothing": {keyGate, func(h *host) {
			h.run("wait", "keys", "--once").exits(1).says(`gate "keys" is closed`).because(keyMissing)
			h.touch("key")
			h.run("wait", "--once", "keys").exits(0)
			for _, typ := range []string{"timeout", "passed", "fallback"} {
				h.recorded(0, typ)
			}
		}},
		"never": {keyGate + "    timeout: 1s\n", func(h *host) {
			wait := h.start("wait", "keys", "--timeout", "never").awaitSaying("no timeout): " + keyMissing)
			time.Sleep(2 * time.Second) // past the gate's own timeout
			h.touch("key")
			wait.end().exits(0)
		}},
		"failure marker": {`gates: {keys: {checks: [{file: {path: DIR/key, fail_if_exists: DIR/failed}}]}}`, func(h *host) {
			const cause = "the failure marker DIR/failed exists"
			wait := h.start("wait", "keys", "--timeout=never").awaitSaying(keyMissing)
			h.touch("failed")
			wait.end().exits(124).says("a failure marker ended the wait").because(cause)
			equal(h.t, "the recorded cause", h.only("timeout").Message, cause)
			h.touch("key")
			h.run("wait", "keys").exits(124).because(cause)
			h.run("wait", "keys", "--once").exits(1).because(cause)
		}},
	})
}

func TestTimeoutPrecedence(t *testing.T) {
	const config = `gates:
  brief: {timeout: 3s, needs: [long], checks: [file: DIR/key]}
  long: {timeout: 2h, checks: [file: DIR/key]}
  medium: {timeout: 20m, checks: [file: DIR/key]}
  plain: {checks: [file: DIR/key]}
`
	bothWays(t, map[string]scenario{
		"shown": {config, func(h *host) {
			for want, args := range map[string][]string{
				"10m0s":  {"plain"},
				"2h0m0s": {"medium", "long"},
				"20m0s":  {"brief,medium"},
				"7m0s":   {"long", "--timeout", "7min"},
				"1h0m0s": {"brief", "--timeout", "3600"},
			} {
				h.start(append([]string{"wait"}, args...)...).awaitSaying(" of " + want + "): ").Kill()
			}
		}},
		"not that of a needed gate": {config, func(h *host) { h.run("wait", "brief").exits(124).because(keyMissing) }},
	})
}

func TestWhatHoldsAGate(t *testing.T) {
	const chain = `gates:
  top: {needs: [middle], checks: [file: DIR/top]}
  middle: {needs: [keys], checks: [file: DIR/middle]}
  keys: {checks: [file: DIR/key]}
`
	const startOnly = `gates:
  first: {checks: [{file: DIR/key}, {file: {path: DIR/pid, absent: true}, start_only: true}]}
  second: {needs: [first]}
`
	bothWays(t, map[string]scenario{
		"the deepest cause": {chain, func(h *host) {
			h.run("wait", "top", short).exits(124).says("3 of 3 checks failing", `the cause is in gate "keys"`).because(keyMissing)
			wait := h.start("wait", "top").awaitSaying(keyMissing)
			h.touch("key")
			wait.awaitSaying("DIR/middle does not exist")
			h.touch("middle")
			wait.awaitSaying("DIR/top does not exist")
			h.touch("top")
			wait.end().exits(0)
		}},
		"checks must pass together": {chain, func(h *host) {
			h.touch("key")
			wait := h.start("wait", "middle").awaitSaying("DIR/middle does not exist")
			h.remove("key")
			h.touch("middle")
			wait.awaitSaying(keyMissing).stillRuns()
			h.touch("key")
			wait.end().exits(0)
		}},
		"stable_for starts again after a break": {keyGate + "    stable_for: 4s\n", func(h *host) {
			h.touch("key")
			wait := h.start("wait", "keys").awaitSaying("pass, but not yet for 4s without a break")
			h.remove("key")
			wait.awaitSaying(keyMissing)
			mended := time.Now()
			h.touch("key")
			wait.end().exits(0)
			if took := time.Since(mended); took < 4*time.Second {
				h.t.Errorf("it passed %v after the break", took)
			}
		}},
		"the stable-for flag": {keyGate, func(h *host) {
			h.touch("key")
			h.run("wait", "keys", "--stable-for=1500ms").exits(0)
			if took := h.only("passed").Wait.Took; took < 1500*time.Millisecond {
				h.t.Errorf("it passed after %v", took)
			}
		}},
		"not stable in time": {keyGate + "    stable_for: 5m\n", func(h *host) {
			h.touch("key")
			h.run("wait", "keys", short).exits(124).endsSaying(`the checks of gate "keys" pass, but not yet for 5m0s without a break`)
		}},
		"advisory": {keyGate + "      - {file: DIR/extra, id: extra, advisory: true}\n", func(h *host) {
			wait := h.start("wait", "keys", "--stable-for=1s").awaitSaying(keyMissing)
			h.touch("key")
			wait.end().exits(0).says("advisory: DIR/extra does not exist")
			h.run("status").exits(0).prints("failing  extra (advisory)")
		}},
		"start_only": {startOnly, func(h *host) {
			h.touch("key")
			h.touch("pid")
			h.run("wait", "first", "--once").exits(1).because("DIR/pid exists, want it absent")
			h.run("wait", "second").exits(0)
			h.run("wait", "second", "first", "--once").exits(1).because("DIR/pid exists, want it absent")
			h.remove("pid")
			h.run("wait", "first").exits(0)
		}},
		"a FIFO for a key": {`gates: {tls: {checks: [cert: {path: DIR/crt, key: DIR/key}]}}`, func(h *host) {
			cert := fixture.NewCA(h.t, "ca").Issue(h.t, fixture.CertSpec{})
			h.write("crt", string(cert.CertPEM))
			fixture.Must(h.t, syscall.Mkfifo(h.path("key"), 0o600))
			h.run("wait", "tls", short).exits(124).endsSaying("DIR/key is a FIFO, want a regular file")
			h.write("key", string(cert.KeyPEM))
			h.run("wait", "tls").exits(0)
		}},
		"a hung check delays no other gate": {keyGate + "  hung: {checks: [{command: [sleep, '100'], timeout: 90s}]}\n", func(h *host) {
			hung := h.start("wait", "hung").awaitSaying("has given no answer")
			h.touch("key")
			h.run("wait", "keys").exits(0)
			h.run("wait", "hung", short).exits(124).endsSaying("has given no answer")
			hung.Signal(syscall.SIGTERM)
			hung.end().exits(143)
			if h.daemon != nil {
				h.stop()
			}
		}},
	})
}

func TestWaitJSON(t *testing.T) {
	const config = keyGate + "  app: {needs: [keys], checks: [{file: DIR/config.yaml, id: conf}]}\n"
	want := func(h *host, r result, outcome, state, keyState, cause string) {
		h.t.Helper()
		document := decode[gatesDocument](r.prints(`"cause":`, `"advisory":false`, `"message":""`))
		for i, g := range document.Gates {
			if g.Since.IsZero() {
				r.fail("gate %s has no since", g.Name)
			}
			document.Gates[i].Since = time.Time{}
		}
		document.Unmet = nil
		equal(h.t, "the document", document, gatesDocument{Outcome: outcome, Gates: []gateStatus{
			{Name: "keys", State: state, Cause: cause, Checks: []checkStatus{{ID: "file:DIR/key", Kind: "file", State: keyState, Message: cause}}},
			{Name: "app", State: state, Cause: cause, Checks: []checkStatus{{ID: "conf", Kind: "file", State: "passing"}}},
		}})
	}
	bothWays(t, map[string]scenario{"leaves the exit code": {config, func(h *host) {
		want(h, h.run("wait", "app", "--json", "--once").exits(1).because(keyMissing), "closed", "closed", "failing", keyMissing)
		want(h, h.run("wait", "app", "--json", short).exits(124).because(keyMissing), "timeout", "closed", "failing", keyMissing)
		h.touch("key")
		want(h, h.run("wait", "app", "--json").exits(0), "passed", "open", "passing", "")
		want(h, h.run("status", "--json").exits(0), "", "open", "passing", "")
	}}})
}

func TestVariables(t *testing.T) {
	const config = `env_files: [DIR/config.env, -DIR/absent.env]
gates: {keys: {checks: [file: "DIR/${HOSTNAME}.${SUFFIX}"]}}
`
	name, err := os.Hostname()
	fixture.Must(t, err)
	together(t, map[string]func(*testing.T){
		"the same for the daemon and the commands": func(t *testing.T) {
			h := newHost(t, config)
			h.write("config.env", "# ours\nexport SUFFIX=\"key\"\n")
			caller := h.with(through(t, "env", "HOSTNAME=other", "SUFFIX=other"))
			caller.run("wait", "keys", "--once").exits(1).because("DIR/" + name + ".key does not exist")
			h.serve()
			caller.run("wait", "keys", "--once").exits(1).because("DIR/" + name + ".key does not exist")
			h.write("config.env", "SUFFIX=pem\n")
			h.reload(config)
			h.stop()
			h.remove("config.env")
			caller.run("wait", "keys", "--once").exits(1).says("last good config").because("DIR/" + name + ".pem does not exist")
		},
		"unset": func(t *testing.T) {
			h := newHost(t, config)
			h.write("config.env", "SUFIX=key\n")
			h.with(through(t, "env", "SUFFIX=key")).run("wait", "keys").exits(2).endsSaying("DIR/config.yaml:2", "SUFFIX")
		},
	})
}
