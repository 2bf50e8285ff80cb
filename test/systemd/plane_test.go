//go:build node

package systemd

import (
	"fmt"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
)

func TestADerivedHoldJudgesWhatSystemdHasLoaded(t *testing.T) {
	t.Parallel()
	const unit = "kube-scheduler.service"
	reading := func(file string) string {
		return "[Service]\nRemainAfterExit=yes\nExecStart=/usr/local/bin/kube-scheduler --secure-port=0 --config=" + file + "\n"
	}
	n := node.Boot(t)
	n.InstallReadygate()
	n.WriteFile("/etc/readygate/config.yaml", "control_plane: all\n", 0o644)
	n.Must("readygate", "units", "sync") // before the unit is there
	n.Must("cp", "/bin/true", "/usr/local/bin/kube-scheduler")
	n.WriteFile("/etc/there.yaml", "a: b\n", 0o644)

	for _, daemon := range []bool{true, false} {
		if !daemon {
			n.Must("systemctl", "mask", "--now", "readygate.service", "readygate.socket")
		}
		t.Log("the file is broken, but systemd has not loaded it; with a daemon:", daemon)
		n.WriteUnit(unit, reading("/etc/there.yaml"))
		n.Must("systemctl", "start", unit) // keeps it loaded
		n.WriteFile("/etc/systemd/system/"+unit, reading("/etc/missing.yaml"), 0o644)
		n.Must("systemctl", "restart", unit)

		t.Log("it is loaded, and then mended on disk only")
		n.Must("systemctl", "daemon-reload")
		n.WriteFile("/etc/systemd/system/"+unit, reading("/etc/there.yaml"), 0o644)
		n.Must("systemctl", "restart", "--no-block", unit)
		n.AwaitProperty(unit, "SubState", "start-pre")
		journal := n.AwaitJournal("/etc/missing.yaml", "_SYSTEMD_INVOCATION_ID="+n.Property(unit, "InvocationID"))
		if !strings.Contains(journal, "--config") {
			t.Errorf("the cause does not name the flag:\n%s", journal)
		}
		n.Must("systemctl", "daemon-reload")
		n.AwaitActive(unit)
	}
}

func TestABlockedWaitSaysWhyItsProviderExits(t *testing.T) {
	t.Parallel()
	n := node.Boot(t)
	n.InstallReadygate()
	n.WriteUnit("server.service", "[Service]\nExecStart=sh -c 'echo Error: unknown flag: --gone >&2; exit 1'\n")
	n.WriteFile("/etc/readygate/config.yaml", "gates: {server: {provided_by: server, checks: [tcp: '127.0.0.1:1']}}\n", 0o644)
	n.Must("readygate", "units", "sync")
	wait := n.Start("readygate", "wait", "server")
	n.Run("systemctl", "start", "server")
	fixture.Eventually(t, func() error {
		if status := n.Run("readygate", "status"); !strings.Contains(status.Stdout, "--gone") || !strings.Contains(wait.Stderr(), "--gone") {
			return fmt.Errorf("the wait says %q, and status %v", wait.Stderr(), status)
		}
		return nil
	})
	wait.Kill()
}
