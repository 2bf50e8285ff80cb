//go:build node

package replay

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

const (
	shippedAlerts = "/usr/share/readygate/alerts.yaml"
	serveFlags    = "/etc/default/readygate"
)

// exposeMetrics lets another host scrape the daemon, from its next start.
func exposeMetrics(n *node.Node) {
	n.WriteFile(serveFlags, `READYGATE_SERVE_FLAGS="--metrics-listen :10290"`+"\n", 0o644)
}

// prometheus is a real server, on another host, with the rules that the package ships.
type prometheus struct {
	t      *testing.T
	job    *node.Job
	client http.Client
}

// startPrometheus scrapes n. options are more keys of the scrape config.
func startPrometheus(t *testing.T, n *node.Node, options ...string) *prometheus {
	t.Helper()
	dir := fixture.Dir(t)
	fixture.WriteFile(t, filepath.Join(dir, "alerts.yaml"), n.ReadFile(shippedAlerts), 0o644)
	config := fixture.WriteFile(t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 500ms}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: readygate
    static_configs: [{targets: ["%s:10290"]}]
    %s
`, n.IP, strings.Join(options, "\n    ")), 0o644)
	p := &prometheus{t: t, client: http.Client{Transport: &http.Transport{DialContext: n.Cluster().Dial}}}
	p.job = n.Cluster().StartOnHub(fixture.Tool(t, "prometheus"), "--config.file="+config,
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+node.HubIP+":9090")
	t.Cleanup(p.job.Kill) // before its directory goes
	return p
}

// await returns once the query has a result.
func (p *prometheus) await(query string) {
	p.t.Helper()
	fixture.Eventually(p.t, func() error {
		if !p.job.Running() {
			p.t.Fatal(p.job.Wait())
		}
		response, err := p.client.Get("http://" + node.HubIP + ":9090/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []json.RawMessage }
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
			return err
		}
		if len(answer.Data.Result) == 0 {
			return fmt.Errorf("no result for %s %s", query, answer.Error)
		}
		return nil
	})
}

// promtool's cases make up their own series, so they would pass with a metric
// that the daemon does not have. This also scrapes as docs/prometheus.md says to.
func TestAlertsRestOnRealMetricsOverTLS(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	p.WriteCert(n, "metrics")
	n.WriteFile(serveFlags, `READYGATE_SERVE_FLAGS="--metrics-listen :10290 --web-config-file /etc/readygate/web.yaml"`+"\n", 0o644)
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
	server := startPrometheus(t, n, "scheme: https", "tls_config: {ca_file: "+p.CA.CertFile+"}",
		"basic_auth: {username: prometheus, password: secret}")

	names := regexp.MustCompile(`readygate_\w+`).FindAllString(n.ReadFile(shippedAlerts), -1)
	if len(names) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, name := range names {
		server.await(name)
	}
	server.await(`readygate_gate_open{gate="etcd-certs"} == 1`) // a start_only check never alerts
	server.await(`absent(ALERTS)`)
	wantText(t, n.Must("curl", "-si", "--cacert", "/pki/ca.crt", "https://127.0.0.1:10290/metrics"), " 401")

	n.Must("readygate", "bypass", "etcd-certs", "--for", "1h", "--reason", "a test")
	server.await(`ALERTS{alertname="ReadygateBypassActive", alertstate="firing"}`)
}
