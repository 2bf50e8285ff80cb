//go:build system

package cli

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// mountSmall puts a directory on a small tmpfs.
func (h *host) mountSmall(dir string, flags uintptr) {
	h.t.Helper()
	fixture.Must(h.t, os.Mkdir(h.path(dir), 0o755))
	fixture.Must(h.t, syscall.Mount("tmpfs", h.path(dir), "tmpfs", flags, "size=64k,mode=755"))
	h.t.Cleanup(func() { _ = syscall.Unmount(h.path(dir), syscall.MNT_DETACH) })
}

func (h *host) mountFull(dir string) {
	h.t.Helper()
	h.mountSmall(dir, 0)
	if err := os.WriteFile(h.path(dir+"/filler"), make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		h.t.Fatalf("filling the disk: %v", err)
	}
}

func TestABypassWithRunFullSaysWhatToDo(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate)
	h.mountFull("run")
	h.run("bypass", "keys", "--for=1h", "--reason=stuck").exits(125).endsSaying("DIR/run is full; make room")
}

func TestABadDiskBlocksNoGate(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for fault, spoil := range map[string]func(*host){
		"read-only file system":   func(h *host) { h.mountSmall("state", syscall.MS_RDONLY) },
		"no space left on device": func(h *host) { h.mountFull("state") },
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
