//go:build node

package derive_test

import (
	"strconv"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
	kubeadmnode "readygate/test/node/kubeadm"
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
	// A disk that only the live mount table knows of is named, and holds nothing.
	n.Must("mount", "-t", "tmpfs", "data", "/var/lib/etcd")
	if got := n.Run("readygate", "init", "--explicit"); strings.Contains(got.Stdout, "mount: {path: /var/lib/etcd,") || !strings.Contains(got.Stderr, "what mounts /var/lib/etcd") {
		t.Errorf("with a disk mounted by hand: %v", got)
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
	n.Must("readygate", "wait", "apiserver", "scheduler")
	n.Must("readygate", "status")
	n.Must("readygate", "status", "--unmet")
}

func TestKubeletIsHeldForAContainerdWithoutCRI(t *testing.T) {
	t.Parallel()
	m := kubeadmnode.New(t, 1, kubeadmnode.Containerd2)[0]
	m.InstallReadygate()
	m.Boot()
	m.AwaitImages()
	m.Must("sh", "-c", "readygate init --kubeadm "+kubeadmnode.ConfigPath+" >/etc/readygate/config.yaml")
	m.Must("readygate", "wait", "kubelet")

	m.WriteFile("/etc/containerd/config.toml", "version = 3\ndisabled_plugins = ['io.containerd.grpc.v1.cri']\n", 0o644)
	m.Slow("systemctl", "restart", "containerd")
	m.Must("readygate", "wait", "--unix", "/run/containerd/containerd.sock")
	if got := m.Run("readygate", "wait", "--once", "kubelet"); got.Code != 1 || !strings.Contains(got.Stdout+got.Stderr, "CRI") {
		t.Errorf("got %v, want the gate closed for the CRI plugin", got)
	}
}
