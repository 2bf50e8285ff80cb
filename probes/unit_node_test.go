//go:build node

package probes

import (
	"os"
	"testing"

	"readygate/probes/machine"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/probetest"
)

// TestUnit copies the test program to a node, and runs there in it.
func TestUnit(t *testing.T) {
	const program = "/usr/local/bin/probes.test"
	self, err := os.Executable()
	fixture.Must(t, err)
	if self != program {
		n := node.Boot(t)
		n.CopyIn(self, program)
		n.WriteUnit("good.service", "[Service]\nExecStart=sleep infinity\n")
		n.WriteUnit("slow.service", "[Service]\nType=oneshot\nExecStart=sleep infinity\n")
		n.WriteUnit("bad.service", "[Service]\nType=oneshot\nExecStart=false\n")
		n.WriteUnit("skipped.service", "[Unit]\nConditionPathExists=/nowhere\n[Service]\nExecStart=true\n")
		n.WriteUnit("broken.service", "[Service]\n")
		n.Must(program, "-test.run=^TestUnit$")
		return
	}
	if os.Geteuid() != 0 { // through D-Bus
		playLocal(t, "/", []localStep{{"", "unit: good", ""}, {"", "unit: bad", "bad.service is failed…"}})
		return
	}

	playLocal(t, "/", []localStep{
		{"", "unit: basic.target", ""},
		{"", "unit: good", "good.service is inactive (dead), want it active"},
		{"", "unit: none", "none.service is not found: systemd has no such unit"},
		{"systemctl mask none", "unit: none", "none.service is masked, want it active"},
		{"", "unit: broken", "broken.service could not be loaded (bad-setting), want it active"},
		{"! systemctl start bad", "unit: bad", "bad.service is failed (result: exit-code), want it active"},
		{"systemctl start --no-block slow; until test $(systemctl is-active slow) = activating; do sleep 0.1; done",
			"unit: slow", "slow.service is activating (start), want it active"},
		{"systemctl add-wants basic.target skipped; systemctl start skipped", "unit: skipped", "skipped.service is inactive (dead, a Condition of it is not met), want it active"},
	})
	passesOnEvent(t, "/", "unit: good", "systemctl start good")
	probetest.Sh(t, "/", "setpriv --reuid 65534 --regid 65534 --clear-groups "+program+" '-test.run=^TestUnit$'")

	probe := localProbe(t, "unit: good").(*machine.Unit)
	for _, script := range []string{"true", "systemctl daemon-reexec", "systemctl stop dbus.socket dbus.service"} {
		probetest.Sh(t, "/", script)
		probetest.Want(t, probe.Check(t.Context()), probetest.Passes)
	}
	probetest.Sh(t, "/", "systemctl stop good")
	probetest.Want(t, probe.Check(t.Context()), "good.service is inactive (dead), want it active")
}
