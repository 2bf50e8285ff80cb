//go:build node

package replay

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
	"readygate/test/node/prometheus"
)

// This scrapes as the docs say to.
func TestScrapingOverTLS(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	p.WriteCert(n, "metrics")
	n.WriteFile(prometheus.ServeFlags, `READYGATE_SERVE_FLAGS="--metrics-listen :10290 --web-config-file /etc/readygate/web.yaml"`+"\n", 0o644)
	n.WriteFile("/etc/readygate/web.yaml", `
tls_server_config: {cert_file: /pki/metrics.crt, key_file: /pki/metrics.key}
basic_auth_users: {prometheus: "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"} # the bcrypt hash of "secret"
`, 0o600)
	hold(n, `
gates:
  etcd-certs:
    checks:
      - cert: /pki/client.crt
      - {file: /run/never, start_only: true}
    holds: [etcd.service]
`)
	n.Boot()
	server := prometheus.Start(t, n, "scheme: https", "tls_config: {ca_file: "+p.CA.CertFile+"}",
		"basic_auth: {username: prometheus, password: secret}")

	server.Await(`readygate_gate_open{gate="etcd-certs"} == 1`) // a start_only check never alerts
	server.Await(`absent(ALERTS)`)
	wantText(t, n.Must("curl", "-si", "--cacert", "/pki/ca.crt", "https://127.0.0.1:10290/metrics"), " 401")

	n.Must("readygate", "bypass", "etcd-certs", "--for", "1h", "--reason", "a test")
	server.Await(`ALERTS{alertname="ReadygateBypassActive", alertstate="firing"}`)
}

// promtool's cases make up their own series, so they would pass with a metric that the daemon does not have.
func TestOneBadFileIsOnePage(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	p.WriteEtcdKeys(n) // which are root's
	for _, name := range []string{"apiserver", "scheduler", "observed", "crashing"} {
		n.WriteUnit(name+".service", appUnit+"[Install]\nWantedBy=multi-user.target\n")
		n.Enable(name)
	}
	n.WriteUnit("crashing.service.d/crash.conf", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=\nExecStart=false\nRestart=always\nRestartSec=3\n")
	n.Enable(controlplane.Etcd)
	prometheus.Expose(n)
	hold(n, `
gates:
  etcd-certs:
    checks: [{cert: {path: /pki/etcd.crt, key: /pki/etcd.key, readable_by: etcd}, id: etcd-key}]
    holds: etcd
    timeout: 3s
  etcd: {checks: [{`+p.EtcdCheck()+`}], provided_by: etcd, holds: apiserver, timeout: 3s}
  apiserver: {needs: etcd, checks: [unit: apiserver], provided_by: apiserver, holds: scheduler, timeout: 3s}
  trial: {needs: etcd-certs, checks: [file: /], holds: observed, enforce: false}
  open: {checks: [file: /], holds: crashing}
`)
	n.WriteFile("/etc/readygate/conf.d/unsynced.yaml", "gates: {unsynced: {checks: [file: /], holds: pod/absent}}\n", 0o644)
	n.Boot()
	n.AwaitProperty("scheduler", "ActiveState", "failed")
	n.AwaitProperty("apiserver", "ActiveState", "failed")
	server := prometheus.Start(t, n)
	server.Await(`count(readygate_gate_timed_out == 1) == 3 and on () count(ALERTS{severity="critical"}) == 1 and on ()
		ALERTS{alertname="ReadygateWaitTimedOut", alertstate="firing", gate="etcd-certs", check="etcd-key", unit="etcd.service"}`)
	server.Await(`count(ALERTS{alertname="ReadygateGateClosed"}) == 1`)
	server.Await(`ALERTS{alertname="ReadygateServiceFailing", unit="crashing.service"}`)
	server.Await(`count(ALERTS{alertname="ReadygateHoldNotInForce"}) == 1 and on () ALERTS{unit="pod/absent"}`)

	t.Log("every metric in the rules is real, and every panel of the dashboard has something to show")
	n.WriteFile("/etc/readygate/conf.d/cluster.yaml", "cluster: {etcd: etcd, apiserver: api}\ngates: {api: {checks: [apiserver: https://127.0.0.1:6443]}}\n", 0o644)
	n.Must("systemctl", "reload", service)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	fixture.Must(t, json.Unmarshal([]byte(n.ReadFile("/usr/share/readygate/dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panel")
	}
	for _, panel := range dashboard.Panels {
		server.Await(strings.NewReplacer("$job", "readygate", "$instance", ".*").Replace(panel.Targets[0].Expr))
	}
	p.ChownEtcdKeys(n)
	n.AwaitActive("scheduler")
	server.Await(`readygate_cluster_has_quorum == 1 and on () absent(ALERTS{severity="critical"})`)

	t.Log("a lost quorum pages within fixture.Patience, which is 2 minutes")
	n.Must("systemctl", "stop", controlplane.Etcd)
	server.Await(`ALERTS{alertname="ReadygateQuorumLost", alertstate="firing"}`)
	for _, name := range regexp.MustCompile(`readygate_\w+`).FindAllString(n.ReadFile(prometheus.Alerts), -1) {
		server.Await(name)
	}
}
