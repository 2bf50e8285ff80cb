//go:build node

// Package prometheus runs a real Prometheus beside a node.
package prometheus

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
)

// Files of a node.
const (
	Alerts     = "/usr/share/readygate/alerts.yaml"
	ServeFlags = "/etc/default/readygate"
)

// Expose lets another host scrape the daemon, from its next start.
func Expose(n *node.Node) {
	n.WriteFile(ServeFlags, `READYGATE_SERVE_FLAGS="--metrics-listen :10290"`+"\n", 0o644)
}

// A Server is a real server, on another host, with the rules that the package ships.
type Server struct {
	t      *testing.T
	job    *node.Job
	client http.Client
}

// Start scrapes n. options are more keys of the scrape config.
func Start(t *testing.T, n *node.Node, options ...string) *Server {
	t.Helper()
	dir := fixture.Dir(t)
	fixture.WriteFile(t, filepath.Join(dir, "alerts.yaml"), n.ReadFile(Alerts), 0o644)
	config := fixture.WriteFile(t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 500ms}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: readygate
    static_configs: [{targets: ["%s:10290"]}]
    %s
`, n.IP, strings.Join(options, "\n    ")), 0o644)
	p := &Server{t: t, client: http.Client{Transport: &http.Transport{DialContext: n.Cluster().Dial}}}
	p.job = n.Cluster().StartOnHub(fixture.Tool(t, "prometheus"), "--config.file="+config,
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+node.HubIP+":9090")
	t.Cleanup(p.job.Kill) // before its directory goes
	return p
}

// Await returns once the query has a result.
func (p *Server) Await(query string) {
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
