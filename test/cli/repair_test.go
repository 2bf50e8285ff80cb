//go:build system

package cli

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func TestRepair(t *testing.T) {
	config := fmt.Sprintf(`gates: {keys: {checks: [file: {path: DIR/key, owner: "%d:%[1]d", mode: 600, repair: true}]}}`, ordinaryUID)
	ownership := func(h *host, name string) string {
		var stat syscall.Stat_t
		fixture.Must(h.t, syscall.Stat(h.path(name), &stat))
		return fmt.Sprintf("%d:%d %o", stat.Uid, stat.Gid, stat.Mode&0o7777)
	}
	together(t, map[string]func(*testing.T){
		"by the daemon": func(t *testing.T) {
			h := newHost(t, config).serve()
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			h.touch("key")
			wait.end().exits(0)
			equal(t, "the key", ownership(h, "key"), "54321:54321 600")
			contains(t, "the record", fmt.Sprint(h.recorded(2, "repaired")), "DIR/key from 0644 to 0600", "DIR/key from root:root to 54321:54321")
		},
		"checks that disagree do not both pass, until a reload ends one": func(t *testing.T) {
			const strict = "file: {path: DIR/key, mode: 600, repair: true}"
			h := newHost(t, "gates: {keys: {checks: [file: {path: DIR/k*, mode: 644, repair: true}, "+strict+"]}}")
			h.touch("key")
			h.serve()
			h.run("wait", "keys", "--timeout=2s").exits(124).endsSaying("repair refused: another check repairs it to root:root with mode 06")
			if repairs := h.events("repaired"); len(repairs) > 1 {
				t.Errorf("the checks fought: %+v", repairs)
			}
			h.reload("gates: {keys: {checks: [" + strict + "]}}")
			h.run("wait", "keys").exits(0)
			equal(t, "the key", ownership(h, "key"), "0:0 600")
		},
		"never by a wait": func(t *testing.T) {
			h := newHost(t, config)
			h.touch("key")
			h.run("wait", "keys", short).exits(124).endsSaying("DIR/key is owned by root:root, want 54321:54321")
			h.run("status").exits(1)
			equal(t, "the key", ownership(h, "key"), "0:0 644")
		},
		"not through a link": func(t *testing.T) {
			h := newHost(t, config).serve()
			h.touch("target")
			fixture.Must(t, os.Symlink("target", h.path("key")))
			h.run("wait", "keys", "--once").exits(1).endsSaying("symlink")
			h.remove("key")
			fixture.Must(t, os.Link(h.path("target"), h.path("key")))
			h.run("wait", "keys", "--once").exits(1).endsSaying("hard link")
			equal(t, "the target", ownership(h, "target"), "0:0 644")
		},
	})
}
