//go:build node

package replay

import (
	"testing"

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
