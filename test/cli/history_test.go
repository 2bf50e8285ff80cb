package cli

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/record"
	"readygate/test/fixture"
)

// timeOut records a timeout of a one-off without taking the time for it.
func (h *host) timeOut(name string) result {
	h.t.Helper()
	return h.run("wait", "--name", name, "--file", "{path: DIR/never, fail_if_exists: /}").exits(124).because("the failure marker / exists")
}

func TestHistory(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"empty": func(t *testing.T) {
			h := newHost(t, "")
			h.run("history").exits(0).prints("nothing is recorded")
			h.run("history", "--json").exits(0).prints(`"events":[]`)
			h.run("history", "--svg").exits(0).prints("<svg")
		},
		"tells the story, after kill -9 too": func(t *testing.T) {
			h := newHost(t, `gates: {keys: {checks: [file: "DIR/<key>&"]}}`).serve()
			h.run("wait", "keys", short).exits(124)
			h.touch("<key>&")
			h.only("met")
			h.remove("<key>&")
			h.recorded(2, "closed")
			h.daemon.Kill()
			r := h.run("history").exits(0)
			rest := r.Stdout
			for _, part := range []string{
				"boot 0", "daemon started", `a wait for gate "keys" timed out`, "s  keys: DIR/<key>& does not exist",
				`gate "keys" opened`, `gate "keys" closed: DIR/<key>& does not exist`,
			} {
				var found bool
				if _, rest, found = strings.Cut(rest, part); !found {
					r.fail("%q is missing, or out of order", part)
				}
			}
			var picture struct{ XMLName xml.Name }
			fixture.Must(t, xml.Unmarshal([]byte(h.run("history", "--svg").exits(0).prints("keys", "&lt;key&gt;&amp;").Stdout), &picture))
			equal(t, "the root element", picture.XMLName.Local, "svg")
		},
		"boot by boot": func(t *testing.T) {
			h := newHost(t, keyGate)
			fixture.Must(t, record.NewStore(h.path("state"), h.path("run")).Append(gate.Event{
				ID: "old", Type: gate.WaitTimedOut, Boot: "0123456789abcdef0123456789abcdef", Time: time.Now().Add(-time.Hour),
				Uptime: time.Minute, Gates: []gate.Name{"keys"}, Message: "long ago", Wait: &gate.WaitRecord{Took: time.Second},
			}))
			h.run("status", "--unmet").exits(0)
			h.timeOut("today")
			h.run("history").exits(0).prints("today").omits("long ago")
			for _, boot := range []string{"-1", "01234567", "01234567-89ab"} {
				h.run("history", "--boot", boot).exits(0).prints("boot -1", "long ago").omits("today")
			}
			h.run("history", "-b", "-1", "--svg").exits(0).prints("long ago")
			h.run("history", "--all", "keys").exits(0).prints("long ago").omits("today")
			boots := decode[historyDocument](h.run("history", "--boot=all", "--json").exits(0)).Boots
			equal(t, "the offsets", []int{len(boots), boots[0].Offset, boots[1].Offset}, []int{2, -1, 0})
			h.run("history", "--boot=-2").exits(2).endsSaying("boots -1 to 0")
			h.serve().exposes(`gate_timed_out{gate="keys"} 0`, `gate_timed_out{gate="today"} 1`)
		},
		"a torn write costs only itself": func(t *testing.T) {
			h := newHost(t, keyGate)
			h.timeOut("first")
			h.timeOut("torn")
			const file = "state/history/incidents.jsonl"
			fixture.Must(t, os.Truncate(h.path(file), int64(len(h.expand(h.read(file)))-20)))
			fixture.Must(t, os.RemoveAll(h.path("run/history"))) // the power cut that tore it takes the copy too
			h.timeOut("last")
			h.run("history").exits(0).prints("first", "last").omits("torn").endsSaying("left out 1 damaged line")
			h.serve().exposes(`gate_timed_out{gate="first"} 1`, `gate_timed_out{gate="last"} 1`)
		},
		"nowhere to record": func(t *testing.T) {
			h := newHost(t, keyGate)
			h.touch("state")
			h.touch("run")
			h.run("wait", "keys", short).exits(124).says("cannot record this timeout").because(keyMissing)
			h.touch("key")
			h.run("wait", "keys").exits(0)
		},
	})
}
