//go:build system

package cli

import (
	"os/exec"
	"testing"
)

func TestAOneOffDoesNotAnswerForAGate(t *testing.T) {
	t.Parallel()
	h := newHost(t, "gates: {g: {checks: [command: test -e ready]}}")
	h.touch("ready")
	here := h.with(func(cmd *exec.Cmd) { cmd.Dir = h.dir })
	here.run("wait", "--once", "--command", "test -e ready").exits(0)
	here.run("wait", "--once", "g", "--command", "test -e ready").exits(1)
}
