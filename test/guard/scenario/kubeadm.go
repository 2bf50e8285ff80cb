//go:build node

package scenario

import (
	"testing"
	"time"

	"readygate/test/node/kubeadm"
)

// replacePods makes new pods of etcd and the apiserver, so that their next stop meets no back-off.
const replacePods = `for pod in etcd kube-apiserver; do
	manifest=/etc/kubernetes/manifests/$pod.yaml
	sed "s/^  annotations:/&\n    restarted: by-a-test/" "$manifest" >/etc/kubernetes/edited
	pid=$(pgrep --full "^$pod( |$)")
	mv /etc/kubernetes/edited "$manifest"
	kill -KILL "$pid"
done`

// OfKubeadm describes three running masters of kubeadm, and shortens their shutdowns.
func OfKubeadm(masters []*kubeadm.Master) Masters {
	const admin = "/etc/kubernetes/pki/apiserver-kubelet-client"
	for _, m := range masters {
		// containerd's shims ignore SIGTERM, so each shutdown would wait 90 s for them.
		m.WriteFile("/etc/systemd/system.conf.d/stop.conf", "[Manager]\nDefaultTimeoutStopSec=3s\n", 0o644)
		m.Must("systemctl", "daemon-reexec")
	}
	first := masters[0]
	return Masters{
		Nodes: first.Cluster().Nodes, Etcd: "pod/etcd", APIServer: "pod/kube-apiserver", Starter: "kubelet", Cert: "/etc/kubernetes/pki/etcd/peer.crt",
		RestartBoth: []string{"sh", "-ec", replacePods},
		AdminCert:   first.ReadFile(admin + ".crt"), AdminKey: first.ReadFile(admin + ".key"),
	}
}

// Gaps returns the longest time between two writes while all kubeadm masters are told at once to restart etcd, or to reboot.
func (m Masters) Gaps(t testing.TB) map[string]time.Duration {
	c, gaps := newClient(t, m.Nodes, m.AdminCert, m.AdminKey), map[string]time.Duration{}
	measure := func(name string, work func()) {
		c.awaitAllReady()
		m.Nodes[0].Eventually("readygate", "guard", "node", "--once")
		gaps[name] = c.during(name, work).longestGap
	}
	measure("guarded etcd", func() { atOnce(t, m.Nodes, "readygate", "guard", m.Etcd, "--restart") })
	measure("guarded reboot", func() {
		Rebooting(t, m.Nodes, func() { atOnce(t, m.Nodes, "readygate", "guard", "node", "--restart") })
	})
	measure("unguarded etcd", func() {
		atOnce(t, m.Nodes, "sh", "-ec", `pid=$(pgrep --exact etcd); kill "$pid"; while [ -e "/proc/$pid/exe" ]; do sleep 0.1; done`)
	})
	measure("unguarded reboot", func() {
		m.Nodes[0].Cluster().Start("systemctl", "reboot")
		PowerUntilRebooted(t, m.Nodes)
	})
	return gaps
}
