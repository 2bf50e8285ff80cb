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
	invocation, daemon := n.Property("waiting", "InvocationID"), n.Property(service, "MainPID")
	wantStillWaiting := func() {
		t.Helper()
		time.Sleep(startTimeout + time.Second)
		wantProperty(t, n, "waiting", "SubState", "start-pre")
		wantProperty(t, n, "waiting", "InvocationID", invocation)
		awaitSamples(t, n, owed...)
	}
	wantStillWaiting()

	t.Log("the upgrade loses nothing, though the wait is older than its start timeout")
	n.InstallReadygate()
	if n.Property(service, "MainPID") == daemon {
		t.Fatal("the old daemon is still running")
	}
	wantStillWaiting()
	wantText(t, n.Run("readygate", "status").Stdout, "from before the upgrade")
	n.Must("systemctl", "start", "bypassed")

	t.Log("nor do a daemon-reload and a sync after it")
	n.Must("systemctl", "daemon-reload")
	n.Must("readygate", "units", "sync")
	wantStillWaiting()

	t.Log("both start when their gates open")
	n.Must("touch", "/run/slow", "/run/late")
	n.AwaitActive("waiting")
	wantProperty(t, n, "waiting", "InvocationID", invocation)
	n.AwaitActive("refused")
	awaitSamples(t, n, `readygate_gate_timed_out{gate="late"} 0`)
}
