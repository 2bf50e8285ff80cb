//go:build system

package cli

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// mountState puts the state directory on a small tmpfs.
func (h *host) mountState(flags uintptr) {
	h.t.Helper()
	fixture.Must(h.t, os.Mkdir(h.path("state"), 0o755))
	fixture.Must(h.t, syscall.Mount("tmpfs", h.path("state"), "tmpfs", flags, "size=64k,mode=755"))
	h.t.Cleanup(func() { _ = syscall.Unmount(h.path("state"), syscall.MNT_DETACH) })
}

func TestABadDiskBlocksNoGate(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for fault, spoil := range map[string]func(*host){
		"read-only file system": func(h *host) { h.mountState(syscall.MS_RDONLY) },
		"no space left on device": func(h *host) {
			h.mountState(0)
			if err := os.WriteFile(h.path("state/filler"), make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				h.t.Fatalf("filling the disk: %v", err)
			}
		},
	} {
		for name, daemonFirst := range map[string]bool{"daemon": true, "alone": false} {
			cases[fault+"/"+name] = func(t *testing.T) {
				h := newHost(t, keyGate)
				if spoil(h); daemonFirst {
					h.serve().daemon.awaitSaying("cannot keep a copy of this config")
				}
				h.run("wait", "keys", short).exits(124).says(fault, "until the next boot").because(keyMissing)
				equal(t, "the recorded cause", h.only("timeout").Message, keyMissing)
				h.run("status", "--unmet").exits(1)
				if !daemonFirst {
					h.serve()
				}
				h.exposes(`gate_timed_out{gate="keys"} 1`, `fallbacks_total{reason="history_unwritable"} 1`)
				h.touch("key")
				h.run("wait", "keys").exits(0)
				h.run("status", "--unmet").exits(0)
			}
		}
	}
	together(t, cases)
}
