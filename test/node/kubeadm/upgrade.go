//go:build node

package kubeadm

import "testing"

// NewToUpgrade is [New] with Kubernetes 1.33 and etcd 3.5, and returns the
// version that [Master.Fetch] brings, with etcd 3.6. It needs "test/install --slow".
func NewToUpgrade(t testing.TB, size int) (masters []*Master, next string) {
	t.Helper()
	masters = newMasters(t, size, Containerd2, buildKit(t, "kubernetes-1.33", "kubernetes-1.33/bin/etcd"))
	k := buildKit(t, "tools", "tools/bin/etcd-3.6")
	for _, m := range masters {
		m.Share(k.dir, "/opt/next")
		// containerd wants its own pause image, whatever kubeadm lists.
		m.WriteUnit("import-images.service.d/pause.conf", "[Service]\nExecStartPre=ctr -n k8s.io images import /opt/next/images/pause.tar\n")
	}
	return masters, k.version
}

// Fetch stands in for a package manager and a registry: it installs the next kubeadm, kubelet and images.
func (m *Master) Fetch() {
	m.t.Helper()
	m.Slow("sh", "-ec", `for image in /opt/next/images/*.tar; do ctr -n k8s.io images import "$image"; done
ln -sf /opt/next/bin/kubeadm /opt/next/bin/kubelet /usr/bin`)
}
