//go:build node

package replay

import (
	"encoding/json"
	"regexp"
	"slices"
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
	server.Await(`readygate_unit_failures{unit="crashing.service"} >= 3`)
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
	panels := func(ofCluster bool) { // which has no id until etcd has run
		for _, panel := range dashboard.Panels {
			if query := panel.Targets[0].Expr; strings.Contains(query, "cluster_id") == ofCluster {
				server.Await(strings.NewReplacer("$job", "readygate", "$instance", ".*").Replace(query))
			}
		}
	}
	panels(false)
	p.ChownEtcdKeys(n)
	n.AwaitActive("scheduler")
	server.Await(`readygate_cluster_has_quorum == 1 and on () absent(ALERTS{severity="critical"})`)

	panels(true)

	t.Log("a lost quorum pages within fixture.Patience, which is 2 minutes")
	n.Must("systemctl", "stop", controlplane.Etcd)
	server.Await(`ALERTS{alertname="ReadygateQuorumLost", alertstate="firing", cluster_id!=""}`)

	t.Log("a full database is one page")
	n.WriteUnit(controlplane.Etcd+".d/quota.conf", "[Service]\nEnvironment=ETCD_QUOTA_BACKEND_BYTES=1\n")
	n.Must("systemctl", "start", controlplane.Etcd)
	server.Await(`ALERTS{alertname="ReadygateEtcdAlarm", alertstate="firing", alarm="NOSPACE"} and on () count(ALERTS{severity="critical"}) == 1
		unless on () ALERTS{alertname="ReadygateOwnMemberDown"} unless on () ALERTS{alertname="ReadygateGateClosed", gate="etcd"}`)

	server.Await(`ALERTS{alertname="ReadygateServiceFailing", unit="crashing.service"}`)
	// These have series only with a control plane or after a guard; the tests of the metrics' package have them.
	elsewhere := []string{"readygate_notes", "readygate_restart_needed", "readygate_last_guard_expiry_timestamp_seconds"}
	for _, name := range regexp.MustCompile(`readygate_\w+`).FindAllString(n.ReadFile(prometheus.Alerts), -1) {
		if !slices.Contains(elsewhere, name) {
			server.Await(name)
		}
	}
}
