//go:build node

package inspect_test

import (
	"strconv"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

func TestInitSyncReboot(t *testing.T) {
	t.Parallel()
	cluster := node.NewCluster(t, 1)
	n := cluster.Nodes[0]
	controlplane.Complete(t, cluster)
	n.InstallReadygate()
	n.Boot()
	units := []string{controlplane.Etcd, controlplane.APIServer, controlplane.Scheduler}
	n.Enable(units...)
	// A disk that only the live mount table knows of is found too, and doubted.
	n.Must("mount", "-t", "tmpfs", "data", "/var/lib/etcd")
	if got := n.Must("readygate", "init"); !strings.Contains(got, "mount: {path: /var/lib/etcd,") || !strings.Contains(got, "What mounts /var/lib/etcd at boot") {
		t.Errorf("with a disk mounted by hand: got\n%s", got)
	}
	n.WriteFile("/etc/fstab", "data /var/lib/etcd tmpfs nofail 0 0\n", 0o644)

	n.Must("sh", "-c", "readygate init >/etc/readygate/config.yaml")
	t.Log(n.ReadFile("/etc/readygate/config.yaml"))
	n.Must("readygate", "units", "sync")
	if got := n.Run("readygate", "validate"); got.Code != 0 || strings.Contains(got.Stdout+got.Stderr, "warning:") {
		t.Errorf("validate: %v", got)
	}
	n.Reboot()

	n.AwaitActive(controlplane.Scheduler)
	n.Must(controlplane.Readyz()...)
	at := func(unit, property string) int {
		microseconds, err := strconv.Atoi(n.Property(unit, property+"TimestampMonotonic"))
		fixture.Must(t, err)
		return microseconds
	}
	for i, unit := range units {
		before := append([]string{"var-lib-etcd.mount"}, units...)[i]
		if ready, started := at(before, "ActiveEnter"), at(unit, "ExecMainStart"); ready == 0 || started <= ready {
			t.Errorf("%s started at %d µs, and %s was up at %d µs", unit, started, before, ready)
		}
		if restarts := n.Property(unit, "NRestarts"); restarts != "0" {
			t.Errorf("%s needed %s restarts", unit, restarts)
		}
	}
	n.Must("readygate", "status")
	n.Must("readygate", "status", "--unmet")
}
