//go:build node

package replay

import (
	"fmt"
	"testing"
	"time"

	"readygate/test/node"
)

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	const startTimeout = 8 * time.Second
	n := node.New(t)
	n.InstallDeb(node.ReleasedDeb(t, "207b5c6", "0.1.0"))
	n.WriteFile(configPath, `
gates:
  slow: {checks: [file: /run/slow], holds: waiting, timeout: 20m}
  late: {checks: [file: /run/late], holds: refused, timeout: 1s}
  broken: {checks: [file: /run/never], holds: bypassed, timeout: 1s}
`, 0o644)
	for _, name := range []string{"waiting", "refused", "bypassed"} {
		n.WriteUnit(name+".service", fmt.Sprintf("%sTimeoutStartSec=%v\n[Install]\nWantedBy=multi-user.target\n", appUnit, startTimeout))
	}
	n.Chroot("readygate", "units", "sync")
	n.Enable("waiting", "refused")
	n.Boot()
	n.AwaitActive(service)
	n.Must("readygate", "bypass", "broken", "--for", "1h", "--reason", "from before the upgrade")
	owed := []string{`readygate_waiters{gate="slow"} 1`, `readygate_gate_timed_out{gate="late"} 1`, `readygate_unit_held{gate="late",unit="refused.service"} 1`}
	awaitSamples(t, n, owed...)
	daemon := n.Property(service, "MainPID")
	time.Sleep(startTimeout + time.Second)

	t.Log("the upgrade rewrites the drop-ins, and keeps the bypass and the timeout")
	n.InstallReadygate()
	if n.Property(service, "MainPID") == daemon {
		t.Fatal("the old daemon is still running")
	}
	wantText(t, n.Must("systemctl", "cat", "waiting", "refused"), "format 2", "wait --hold %n")
	wantText(t, n.Must("readygate", "units", "sync"), "the drop-ins need no change")
	awaitSamples(t, n, owed[1:]...)
	wantText(t, n.Run("readygate", "status").Stdout, "from before the upgrade")
	n.Must("systemctl", "start", "bypassed")

	t.Log("both start when their gates open, though the reload has ended a wait that was older than its start timeout")
	n.Must("touch", "/run/slow", "/run/late")
	n.AwaitActive("waiting")
	n.AwaitActive("refused")
	awaitSamples(t, n, `readygate_gate_timed_out{gate="late"} 0`)
}
