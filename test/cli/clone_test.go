//go:build system

package cli

import (
	"os"
	"os/exec"
	"testing"

	"readygate/test/fixture"
)

func TestACloneAndGoInstallGiveAWorkingBinary(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate+"    holds: [etcd]\n")
	for _, argv := range [][]string{
		{"git", "-c", "safe.directory=*", "clone", "--quiet", "file://" + fixture.Root(t), h.path("clone")},
		{"go", "-C", h.path("clone"), "install", "./cmd/readygate"},
	} {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+h.path("go/bin"))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", argv, err, out)
		}
	}
	installed := h.with(func(cmd *exec.Cmd) { cmd.Path = h.path("go/bin/readygate") })
	h.touch("key")
	installed.run("wait", "keys").exits(0)
	installed.run("units", "sync", "--dry-run").exits(0).prints("ExecStartPre=+DIR/go/bin/readygate wait keys")
}
