//go:build node

package replay

import (
	"fmt"
	"testing"

	"readygate/test/node"
	"readygate/test/node/controlplane"
	"readygate/test/node/prometheus"
)

// A unit with a hand-written wait is held by the socket-activated daemon until
// its certificates, etcd and the apiserver are ready, and Prometheus sees it.
func TestUnitIsHeldUntilTheControlPlaneIsReady(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	p.AddAPIServer(n)
	n.WriteFile(configPath, fmt.Sprintf(`
gates:
  certs:
    checks:
      - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
  etcd:
    needs: [certs]
    checks:
      - %s
  apiserver:
    needs: [etcd]
    checks:
      - %s
`, p.EtcdCheck(), controlplane.APIServerCheck), 0o644)
	// The service fails unless the apiserver really is ready when it begins.
	n.WriteUnit("app.service", `[Service]
Type=oneshot
RemainAfterExit=yes
NotifyAccess=exec
ExecStartPre=readygate wait apiserver
ExecStart=curl -fsS --cacert /pki/ca.crt https://127.0.0.1:6443/readyz
`)
	prometheus.Expose(n)
	n.InstallReadygate()
	n.Boot()
	n.AwaitActive("readygate.service")
	n.Must("systemctl", "stop", "readygate.service")
	server := prometheus.Start(t, n)

	start := n.Start("systemctl", "start", "app.service")
	awaitHeld(t, n, "app.service", "/pki/etcd.crt")
	n.AwaitActive("readygate.service") // only the wait's connection can have started it
	server.Await(`readygate_waiters{gate="apiserver"} == 1`)
	server.Await(`readygate_unit_held{unit="app.service", gate="apiserver"} == 1`)
	server.Await(`readygate_check_passing{gate="certs", kind="cert"} == 0`)

	p.WriteEtcdKeys(n)
	awaitHeld(t, n, "app.service", "/pki/etcd.key", "root")
	p.ChownEtcdKeys(n)
	awaitHeld(t, n, "app.service", "master-0:2379")
	n.Must("systemctl", "start", controlplane.Etcd)
	awaitHeld(t, n, "app.service", "127.0.0.1:6443")
	n.Must("systemctl", "start", controlplane.APIServer)

	start.Must()
	wantProperty(t, n, "app.service", "StatusText", "")
	server.Await(`sum(readygate_gate_open) == 3`)
	server.Await(`readygate_wait_duration_seconds_count{gate="apiserver"} == 1`)
	server.Await(`sum(readygate_fallbacks_total) == 0`)
}

func TestKeyThatStaysRootsFailsTheStart(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	controlplane.New(t, n.Cluster()).WriteEtcdKeys(n)
	n.WriteFile(configPath, `
gates:
  certs:
    timeout: 3s
    checks:
      - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
`, 0o644)
	// Debian's unit runs this as root, who can read the key.
	n.WriteUnit("etcd.service.d/wait.conf", "[Service]\nExecStartPre=readygate wait certs\n")
	n.Boot()
	n.InstallReadygate()

	wantExit(t, n.Run("systemctl", "start", controlplane.Etcd), 1)
	wantText(t, n.Property(controlplane.Etcd, "ExecStartPre"), "status=124")
	wantProperty(t, n, controlplane.Etcd, "ExecMainPID", "0")
	wantText(t, lastLine(n.Journal("-u", controlplane.Etcd, "-t", "readygate")), "/pki/etcd.key", "root", " etcd")
	wantText(t, lastLine(n.Journal("-t", "readygate")), "/pki/etcd.key", "root", " etcd")
}
