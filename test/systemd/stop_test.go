//go:build node

package systemd

import (
	"testing"

	"readygate/gate"
)

func TestAStopWhileTheDaemonIsDown(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	const install = "[Install]\nWantedBy=multi-user.target"
	for _, name := range []string{"kept", "stopped", "unseen", "needed"} {
		h.hold(name, "1s", "")
	}
	h.hold("disabled", "1s", install)
	h.hold("disabled-now", "1s", install)
	h.hold("part", "1s", "[Unit]\nPartOf=whole.target")
	h.hold("early", "1s", "[Service]\nUser=later")
	h.WriteUnit("whole.target", "[Unit]\nWants=part.service")
	h.gate("own", "1s", "")
	h.service("own", "[Service]\nExecStartPre=readygate wait own --unit %n"+forever)
	h.dependent("needed-1", "needed")
	h.dependent("needed-2", "needed")
	h.Enable("disabled.service", "disabled-now.service")
	h.boot()

	h.Run("systemctl", "start", "kept", "stopped", "own", "needed-1", "needed-2", "whole.target")
	for _, name := range []string{"kept", "stopped", "own", "needed", "disabled", "disabled-now", "part"} {
		h.awaitFollowed(name)
	}
	h.Must("systemctl", "mask", "--runtime", "--now", "readygate.socket", daemon)
	h.Sh(`systemctl stop stopped own needed-1 whole.target
systemctl disable disabled
systemctl disable --now disabled-now
systemctl try-restart kept needed-2
systemctl start unseen || systemctl stop unseen
systemctl start early || systemctl stop early
useradd later
systemctl daemon-reexec`)
	h.Eventually("systemctl", "unmask", "--runtime", "readygate.socket", daemon)
	h.Must("systemctl", "start", daemon)

	for _, name := range []string{"stopped", "own", "unseen", "disabled-now"} {
		h.wantWithdrawn(name, "it was stopped")
	}
	for name, reason := range map[string]string{"disabled": "it was disabled", "part": "whole.target, which was stopped"} {
		h.open(name)
		h.wantWithdrawn(name, reason)
	}
	h.open("early")
	h.wantReleased("kept")
	h.wantReleased("needed", "needed-2")
	h.awaitEvent(gate.UnitWithdrawn, "needed-1", "it was stopped")
	h.wantNotStarted("needed-1")
	h.wantNotStarted("early")
}
