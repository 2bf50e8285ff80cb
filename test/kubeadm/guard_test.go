//go:build node

package kubeadm

import (
	"strings"
	"testing"

	"readygate/test/guard/scenario"
	"readygate/test/node/kubeadm"
)

// stopPod is what "crictl stop" does. It returns before kubelet has noticed.
const stopPod = `kill -KILL "$(pgrep --full "^$0( |$)")"`

// replacePods makes new pods of etcd and the apiserver, so that their next stop meets no back-off.
const replacePods = `for pod in etcd kube-apiserver; do
	manifest=/etc/kubernetes/manifests/$pod.yaml
	sed "s/^  annotations:/&\n    restarted: by-a-test/" "$manifest" >/etc/kubernetes/edited
	pid=$(pgrep --full "^$pod( |$)")
	mv /etc/kubernetes/edited "$manifest"
	kill -KILL "$pid"
done`

// guardScenario restarts and reboots three masters that have init's config, and leaves them ready.
func guardScenario(t *testing.T, masters []*kubeadm.Master) {
	const admin = "/etc/kubernetes/pki/apiserver-kubelet-client"
	for _, m := range masters {
		// containerd's shims ignore SIGTERM, so each shutdown would wait 90 s for them.
		m.WriteFile("/etc/systemd/system.conf.d/stop.conf", "[Manager]\nDefaultTimeoutStopSec=3s\n", 0o644)
		m.Must("systemctl", "daemon-reexec")
	}
	first := masters[0]
	scenario.Masters{
		Nodes: first.Cluster().Nodes, Etcd: "pod/etcd", APIServer: "pod/kube-apiserver", Starter: "kubelet", Cert: "/etc/kubernetes/pki/etcd/peer.crt",
		Restart: func(target string) []string {
			return []string{"sh", "-ec", stopPod, strings.TrimPrefix(target, "pod/")}
		},
		RestartBoth: []string{"sh", "-ec", replacePods},
		AdminCert:   first.ReadFile(admin + ".crt"), AdminKey: first.ReadFile(admin + ".key"),
	}.Play(t)
	for _, m := range masters {
		m.AwaitReady()
	}
}
