package cli

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func (p *process) awaitPrinting(text string) {
	p.host.t.Helper()
	fixture.Eventually(p.host.t, func() error {
		if !strings.Contains(p.Stdout(), p.host.expand(text)) {
			return fmt.Errorf("%q is not on stdout:\n%s%s", text, p.Stdout(), p.Stderr())
		}
		return nil
	})
}

func TestStatus(t *testing.T) {
	const config = `gates:
  fine: {checks: [file: /]}
  app: {needs: [keys], checks: [file: /], holds: [app]}
  keys: {checks: [file: /, file: DIR/key]}
`
	bothWays(t, map[string]scenario{
		"causes first": {config, func(h *host) {
			r := h.run("status").exits(1).prints("app: closed for", "needs keys; holds app.service", "fine: open for", "failing  file:DIR/key")
			if !strings.HasPrefix(r.Stdout, "cause: keys: "+keyMissing+"\n") || strings.Count(r.Stdout, "cause:") != 1 {
				r.fail("want the one root cause first")
			}
			h.run("status", "fine").exits(0).omits("keys")
			h.run("status", "app", "--json").exits(1).omits("fine").prints(`"unmet":[]`)
			h.touch("key")
			h.run("status").exits(0).omits("cause:")
		}},
		"unmet until the gate opens": {config, func(h *host) {
			h.run("status", "--unmet").exits(0)
			h.run("wait", "app", short).exits(124)
			h.run("status", "--unmet").exits(1).prints(`a wait for gate "app" timed out`, keyMissing)
			h.run("status", "--unmet", "fine").exits(0)
			equal(h.t, "the cause", decode[gatesDocument](h.run("status", "--unmet", "--json").exits(1)).Unmet[0].Message, keyMissing)
			h.run("status").exits(1).prints("unmet: ")
			h.touch("key")
			h.run("status", "--unmet").exits(0)
			h.run("status").exits(0).omits("unmet")
		}},
		"a timeout that was met stays met": {config, func(h *host) {
			h.run("wait", "keys", short).exits(124)
			h.touch("key")
			h.run("wait", "keys").exits(0)
			h.remove("key")
			h.run("status", "--unmet").exits(0)
		}},
		"watch": {keyGate, func(h *host) {
			text, documents := h.start("status", "--watch"), h.start("status", "--watch", "--json")
			text.awaitPrinting("keys: closed")
			documents.awaitPrinting(`"state":"closed"`)
			h.touch("key")
			text.awaitPrinting("keys: open")
			documents.awaitPrinting(`"state":"open"`)
			text.Signal(syscall.SIGINT)
			if r := text.end().exits(130); strings.Count(r.Stdout, "keys: closed") != 1 {
				r.fail("want each change once")
			}
		}},
	})
}

func TestStatusShowsWhoWaits(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate).serve()
	h.start("wait", "keys", "--unit", "etcd").awaitSaying(keyMissing)
	h.run("status").exits(1).prints("waiting: etcd.service, for keys")
}
