//go:build node && slow

package guard

import (
	"testing"

	"readygate/test/fixture"
	"readygate/test/guard/scenario"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// install gives a running node the config that init proposes.
// test/kubeadm plays the same with pods.
func TestThreeMastersWithUnits(t *testing.T) {
	t.Parallel()
	c := node.NewCluster(t, 3)
	p := controlplane.WithEtcd(t, c)
	for _, n := range c.Nodes {
		p.AddAPIServer(n)
		n.Enable(controlplane.Etcd, controlplane.APIServer)
	}
	c.Boot()
	for _, n := range c.Nodes {
		n.Eventually(controlplane.Readyz()...)
		install(n)
	}
	admin := p.CA.Issue(t, fixture.CertSpec{CommonName: "admin", Groups: []string{"system:masters"}})
	scenario.Masters{
		Nodes: c.Nodes, Etcd: "etcd", APIServer: "kube-apiserver", Starter: "etcd", Cert: "/pki/etcd-peer.crt",
		RestartBoth: []string{"systemctl", "restart", "etcd", "kube-apiserver"},
		AdminCert:   string(admin.CertPEM), AdminKey: string(admin.KeyPEM),
	}.Play(t)
}
