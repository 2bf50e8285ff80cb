//go:build node

// Package controlplane makes a cluster's nodes into Kubernetes masters that run
// Debian's etcd.service, the real kube-apiserver and the real kube-scheduler,
// all over TLS. Its paths are those of deploy/examples/config.yaml.
//
// It writes files and units, on nodes that are running or not. It enables and
// starts nothing, and orders no unit after another: that is the test's to do.
package controlplane

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/moby/sys/user"

	"readygate/test/fixture"
	"readygate/test/node"
)

// The units.
const (
	Etcd      = "etcd.service"
	APIServer = "kube-apiserver.service"
	Scheduler = "kube-scheduler.service"
)

// Kubeconfigs for the node's own apiserver.
const (
	AdminConfig     = "/etc/kubernetes/admin.conf"
	SchedulerConfig = "/etc/kubernetes/scheduler.conf"
)

// SchedulerCommand is what the scheduler's unit runs.
const SchedulerCommand = "/usr/local/bin/kube-scheduler --kubeconfig=" + SchedulerConfig + " --leader-elect=false"

// A ControlPlane has one etcd member on each node of a cluster.
type ControlPlane struct {
	CA    *fixture.Cert
	Nodes []*node.Node

	t              testing.TB
	serviceAccount *fixture.Cert // only its key is used
}

// New configures etcd on every node, and writes /pki/ca.crt and an etcd
// client's /pki/client.crt and /pki/client.key. etcd's own keys are left out.
func New(t testing.TB, c *node.Cluster) *ControlPlane {
	t.Helper()
	p := &ControlPlane{CA: fixture.NewCA(t, "cluster-ca"), Nodes: c.Nodes, t: t}
	p.serviceAccount = p.CA.Issue(t, fixture.CertSpec{})
	var members []string
	for _, n := range p.Nodes {
		members = append(members, fmt.Sprintf("%[1]s=https://%[1]s:2380", n.Name))
	}
	for _, n := range p.Nodes {
		n.WriteFile("/pki/ca.crt", string(p.CA.CertPEM), 0o644)
		p.WriteCert(n, "client")
		n.WriteFile("/etc/default/etcd", fmt.Sprintf(etcdDefaults, n.Name, strings.Join(members, ",")), 0o644)
	}
	return p
}

// WithEtcd is New with etcd's keys in place, so that etcd can start.
func WithEtcd(t testing.TB, c *node.Cluster) *ControlPlane {
	t.Helper()
	p := New(t, c)
	for _, n := range p.Nodes {
		p.WriteEtcdKeys(n)
		p.ChownEtcdKeys(n)
	}
	return p
}

// Complete is WithEtcd with the apiserver and the scheduler on every node.
func Complete(t testing.TB, c *node.Cluster) *ControlPlane {
	t.Helper()
	p := WithEtcd(t, c)
	for _, n := range p.Nodes {
		p.AddAPIServer(n)
		p.AddScheduler(n)
	}
	return p
}

// WriteCert writes /pki/NAME.crt and /pki/NAME.key, good for a client and for
// a server on that node.
func (p *ControlPlane) WriteCert(n *node.Node, name string) {
	p.t.Helper()
	cert := p.CA.Issue(p.t, fixture.CertSpec{
		CommonName: name,
		Names:      []string{n.Name, n.IP.String(), "localhost", "127.0.0.1"},
	})
	n.WriteFile("/pki/"+name+".crt", string(cert.CertPEM), 0o644)
	n.WriteFile("/pki/"+name+".key", string(cert.KeyPEM), 0o600)
}

// WriteEtcdKeys writes /pki/etcd.{crt,key} and /pki/etcd-peer.{crt,key}. New
// files are root's, so etcd cannot read the keys.
func (p *ControlPlane) WriteEtcdKeys(n *node.Node) {
	p.t.Helper()
	p.WriteCert(n, "etcd")
	p.WriteCert(n, "etcd-peer")
}

// ChownEtcdKeys gives etcd its keys.
func (p *ControlPlane) ChownEtcdKeys(n *node.Node) {
	p.t.Helper()
	users, err := user.ParsePasswdFileFilter(n.Path("/etc/passwd"), func(u user.User) bool { return u.Name == "etcd" })
	if err != nil || len(users) != 1 {
		p.t.Fatalf("cannot find the user etcd on %s: %v", n.Name, err)
	}
	for _, key := range []string{"/pki/etcd.key", "/pki/etcd-peer.key"} {
		fixture.Must(p.t, os.Lchown(n.Path(key), users[0].Uid, users[0].Gid))
	}
}

// Endpoints returns every member's client URL, separated by commas.
func (p *ControlPlane) Endpoints() string {
	var urls []string
	for _, n := range p.Nodes {
		urls = append(urls, "https://"+n.Name+":2379")
	}
	return strings.Join(urls, ",")
}

// EtcdCheck returns an etcd check of every member, as one line of YAML.
func (p *ControlPlane) EtcdCheck() string {
	return fmt.Sprintf("etcd: {endpoints: %q, ca: /pki/ca.crt, cert: /pki/client.crt, key: /pki/client.key}", p.Endpoints())
}

// APIServerCheck is a check of the node's own apiserver, as one line of YAML.
const APIServerCheck = "apiserver: {kubeconfig: " + SchedulerConfig + "}"

// Etcdctl returns a command line that asks the member on the node where it runs.
func Etcdctl(args ...string) []string {
	return append([]string{
		"etcdctl", "--endpoints=https://127.0.0.1:2379",
		"--cacert=/pki/ca.crt", "--cert=/pki/client.crt", "--key=/pki/client.key",
	}, args...)
}

// Readyz returns a command line that exits 0 if the node's own apiserver is ready.
func Readyz() []string {
	return []string{"curl", "-fsS", "--max-time", "5", "--cacert", "/pki/ca.crt", "https://127.0.0.1:6443/readyz"}
}

// AddAPIServer installs kube-apiserver, its keys, its unit and both kubeconfigs.
func (p *ControlPlane) AddAPIServer(n *node.Node) {
	p.t.Helper()
	n.InstallPrograms("kube-apiserver")
	p.WriteCert(n, "apiserver")
	public, err := x509.MarshalPKIXPublicKey(p.serviceAccount.Key.Public())
	fixture.Must(p.t, err)
	n.WriteFile("/pki/sa.pub", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})), private)
	n.WriteFile("/pki/sa.key", string(p.serviceAccount.KeyPEM), private)
	n.WriteFile(AdminConfig, p.kubeconfig("admin", "system:masters"), private)
	n.WriteFile(SchedulerConfig, p.kubeconfig("system:kube-scheduler"), private)
	n.WriteUnit(APIServer, fmt.Sprintf(apiServerUnit, p.Endpoints(), n.IP))
}

// AddScheduler installs kube-scheduler and its unit, after AddAPIServer.
func (p *ControlPlane) AddScheduler(n *node.Node) {
	p.t.Helper()
	n.InstallPrograms("kube-scheduler")
	n.WriteUnit(Scheduler, schedulerUnit)
}

const private fs.FileMode = 0o600

func (p *ControlPlane) kubeconfig(name string, groups ...string) string {
	cert := p.CA.Issue(p.t, fixture.CertSpec{CommonName: name, Groups: groups})
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(kubeconfigText, encode(p.CA.CertPEM), encode(cert.CertPEM), encode(cert.KeyPEM))
}
