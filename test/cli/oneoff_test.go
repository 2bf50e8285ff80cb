package cli

import (
	"net"
	"testing"

	"readygate/test/fixture"
)

func TestOneOffs(t *testing.T) {
	bothWays(t, map[string]scenario{
		"are recorded as adhoc": {keyGate, func(h *host) {
			h.run("wait", "--file", "key", short).exits(124).omits("no daemon").because(keyMissing)
			equal(h.t, "gates", h.only("timeout").Gates, []string{"adhoc"})
			h.run("status", "--unmet", "adhoc").exits(1).prints(keyMissing)
		}},
		"are met only by the same name and checks": {keyGate, func(h *host) {
			h.touch("other")
			h.run("wait", "--name=disk", "--file=DIR/key", "--file=DIR/other", short).exits(124).because(keyMissing)
			h.touch("key")
			h.run("wait", "--name=disk", "--file=DIR/key").exits(0)
			h.run("wait", "--file=DIR/key", "--file=DIR/other").exits(0)
			h.run("wait", "--name=disk", "--file=DIR/key", "--file=DIR/other", "--once").exits(0)
			h.run("wait", "keys").exits(0)
			h.run("status", "--unmet").exits(1).prints(`gate "disk" timed out`)
			h.run("wait", "--name=disk", "--file=other", "--file={path: DIR/key}").exits(0)
			h.run("status", "--unmet", "disk").exits(0)
			equal(h.t, "what was met", h.only("met").Gates, []string{"disk"})
		}},
		"mix with gates": {keyGate, func(h *host) {
			wait := h.start("wait", "keys", "--file", "DIR/extra")
			h.touch("extra")
			wait.awaitSaying(keyMissing)
			h.remove("extra")
			h.touch("key")
			h.run("wait", "keys", "--file", "DIR/extra", short).exits(124).says(`gates "keys", "adhoc" timed out`).because("DIR/extra does not exist")
			wait.stillRuns()
			h.run("status", "--unmet").exits(1)
			h.touch("extra")
			wait.end().exits(0)
			h.run("status", "--unmet").exits(0)
		}},
		"run in the caller's process": {keyGate, func(h *host) {
			wait := h.start("wait", "--command", "echo $PPID > DIR/parent")
			wait.end().exits(0)
			equal(h.t, "the command's parent", h.read("parent"), pidLine(wait))
		}},
		"do not stand in for the gate of that name": {keyGate, func(h *host) {
			h.run("wait", "keys", short).exits(124)
			h.run("wait", "--name=keys", "--file=/").exits(0)
			h.run("status", "--unmet").exits(1)
			h.run("wait", "keys", "--name=keys", "--file=/").exits(2).endsSaying("give another --name")
		}},
	})
}

func TestOneOffsNeedNoConfig(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer listener.Close()
	for _, config := range []string{"", "gates: ["} {
		h := newHost(t, config)
		h.touch("a: #b")
		h.run("wait", "--tcp", listener.Addr().String(), "--file", "DIR/a: #b", "--name", "port").exits(0).omits("readygate:")
		h.run("wait", "--once", "--file", "{path: 'a: #b', not_empty: yes}").exits(1).because("DIR/a: #b is empty")
	}
}
