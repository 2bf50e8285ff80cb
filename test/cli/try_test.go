package cli

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"readygate/test/fixture"
)

func TestTheStepBeforeTheCauseMendsIt(t *testing.T) {
	const name = `it's $(a) key`
	bothWays(t, map[string]scenario{
		"a mode": {`gates: {keys: {checks: [file: {path: "DIR/it*", max_mode: 600}]}}`, func(h *host) {
			h.touch(name)
			follow(h, `chmod 0600 'DIR/it'\''s $(a) key'`)
		}},
		"a reader": {fmt.Sprintf("gates: {keys: {checks: [file: {path: DIR/key, readable_by: '%d'}]}}", max(os.Getuid(), 1)), func(h *host) {
			h.writeMode("key", "", 0o200)
			if os.Getuid() == 0 {
				h.writeMode("key", "", 0o600)
				follow(h, "chown daemon DIR/key")
			} else {
				follow(h, "chmod u+r DIR/key")
			}
		}},
		"none through a symlink": {`gates: {keys: {checks: [file: {path: DIR/key, max_mode: 600}]}}`, func(h *host) {
			h.touch("other")
			fixture.Must(h.t, os.Symlink("other", h.path("key")))
			if r := h.run("wait", "keys", "--once").exits(1).endsSaying("want at most"); strings.Contains(r.Stderr, "try:") {
				h.t.Error(r.Stderr)
			}
		}},
		"none for a name that cannot be printed": {`gates: {keys: {checks: [file: {path: "DIR/a*", max_mode: 600}]}}`, func(h *host) {
			h.touch("a\nb")
			if r := h.run("wait", "keys", "--once").exits(1); strings.Contains(r.Stderr, "try:") {
				h.t.Error(r.Stderr)
			}
		}},
	})
}

// follow wants step just before the cause and in the status, and runs it.
func follow(h *host, step string) {
	h.t.Helper()
	contains(h.t, "the wait", h.run("wait", "keys", "--once").exits(1).Stderr, "\n  try: "+step+"\nreadygate: cause: ")
	contains(h.t, "the status", h.run("status").Stdout, "try: "+step+"\n")
	if out, err := exec.Command("sh", "-c", h.expand(step)).CombinedOutput(); err != nil {
		h.t.Fatalf("%v: %s", err, out)
	}
	h.run("wait", "keys", "--once").exits(0)
}
