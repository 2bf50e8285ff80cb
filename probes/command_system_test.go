//go:build system

package probes

import (
	"testing"

	"readygate/test/probetest"
)

func TestCommandAsAUser(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	const show = "command: {run: 'echo $(id -u) $(id -G) $USER $HOME; exit 1', user: "
	playLocal(t, "/", []localStep{
		{addKeeper, show + "keeper}", "echo exited 1: ‹4001 4001 4002 keeper /home/keeper›"},
		{"", show + "'4999:pki'}", "echo exited 1: ‹4999 4002 4999 /›"},
		{"", show + "4999}", "cannot run echo: user 4999 has no account to take a group from: write 4999:GROUP"},
	})
}
