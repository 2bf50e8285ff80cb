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
	// The origin holds the tree as it is now, whether or not that is committed.
	git := []string{"git", "--git-dir", h.path("origin"), "-C", fixture.Root(t), "--work-tree", "."}
	for _, argv := range [][]string{
		{"git", "init", "--quiet", "--bare", h.path("origin")},
		append(git, "add", "--all"),
		append(git, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false", "commit", "--message=all"),
		{"git", "clone", "--quiet", "file://" + h.path("origin"), h.path("clone")},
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
	installed.run("units", "sync", "--dry-run").exits(0).prints("ExecStartPre=+DIR/go/bin/readygate wait --hold %n")
}
