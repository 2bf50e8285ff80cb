package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"readygate/test/fixture"
)

// A node is a master in a temporary directory.
type node struct {
	t         fixture.TB
	dir       string
	metrics   string             // the daemon's address for them
	etcd      *fixture.Etcd      // only its address and certificates: the server is embedded
	apiserver *fixture.APIServer // nil if there is none on PATH
}

func newNode(t fixture.TB) *node {
	n := &node{t: t, dir: fixture.Dir(t), metrics: fixture.FreeAddress(t), etcd: fixture.NewEtcd(t, fixture.EtcdOptions{TLS: true})}
	fixture.WriteFile(t, n.pki("ca.crt"), n.etcd.CA.CertPEM, 0o644)
	fixture.WriteFile(t, n.pki("etcd.crt"), n.etcd.ServerCert.CertPEM, 0o644)
	fixture.WriteFile(t, n.pki("client.crt"), n.etcd.ClientCert.CertPEM, 0o644)
	fixture.WriteFile(t, n.pki("client.key"), n.etcd.ClientCert.KeyPEM, 0o600)
	return n
}

func (n *node) pki(name string) string { return filepath.Join(n.dir, "pki", name) }

func (n *node) keyFile() string { return n.pki("etcd.key") }

func (n *node) addAPIServer() { n.apiserver = fixture.NewAPIServer(n.t, n.etcd) }

// putKey renames the key into place, so that its content never shows with the old mode.
func (n *node) putKey(content []byte, mode os.FileMode) {
	fixture.Must(n.t, os.Rename(fixture.WriteFile(n.t, n.pki(".new"), content, mode), n.keyFile()))
}

func (n *node) writeConfig() {
	config := fmt.Sprintf(`gates:
  etcd-certs:
    checks:
      - cert:
          path: %[1]s/etcd.crt
          key: %[1]s/etcd.key
          ca: %[1]s/ca.crt
      - file: {path: %[1]s/etcd.key, max_mode: "0600"}
  etcd:
    needs: [etcd-certs]
    stable_for: 1s
    checks:
      - etcd:
          endpoints: %[2]s
          ca: %[1]s/ca.crt
          cert: %[1]s/client.crt
          key: %[1]s/client.key
`, n.pki(""), n.etcd.Members[0].URL)
	if a := n.apiserver; a != nil {
		scheduler := a.CA.Issue(n.t, fixture.CertSpec{CommonName: "system:kube-scheduler"})
		config += fmt.Sprintf(`  apiserver:
    needs: [etcd]
    checks:
      - apiserver: {kubeconfig: %s}
`, a.Kubeconfig(scheduler))
	}
	fixture.WriteFile(n.t, filepath.Join(n.dir, "config.yaml"), config, 0o644)
	fmt.Fprint(&speaker{}, config)
}

// startEtcd starts etcd with the very files that the first gate checks.
func (n *node) startEtcd() {
	clients := []url.URL{{Scheme: "https", Host: n.etcd.Members[0].Address}}
	peers := []url.URL{{Scheme: "http", Host: fixture.FreeAddress(n.t)}}
	config := embed.NewConfig()
	config.Dir = filepath.Join(n.dir, "etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = clients, clients
	config.ListenPeerUrls, config.AdvertisePeerUrls = peers, peers
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.ClientTLSInfo = transport.TLSInfo{
		CertFile: n.pki("etcd.crt"), KeyFile: n.keyFile(), TrustedCAFile: n.pki("ca.crt"), ClientCertAuth: true,
	}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	server, err := embed.StartEtcd(config)
	fixture.Must(n.t, err)
	n.t.Cleanup(server.Close)
	select {
	case <-server.Server.ReadyNotify():
	case <-time.After(fixture.Patience):
		n.t.Fatalf("etcd does not become ready")
	}
}
