package cli

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"readygate/test/fixture"
)

// busyHost returns a host whose daemon has a sample of every metric.
func busyHost(t *testing.T) (*host, *fixture.Cert) {
	cert := fixture.NewCA(t, "ca")
	h := newHost(t, keyGate+`    holds: [etcd]
  tls:
    checks:
      - {cert: DIR/crt, id: crt}
      - {file: DIR/extra, id: 'an "odd" \ id', advisory: true}
      - {file: DIR/pid, id: pid, start_only: true}
`)
	h.write("crt", string(cert.CertPEM))
	h.run("wait", "keys", short).exits(124)
	return h.serve(), cert
}

func TestMetrics(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"every one, with a timeout from before the daemon": func(t *testing.T) {
			began := float64(time.Now().Unix())
			h, cert := busyHost(t)
			wait := h.start("wait", "keys", "--unit=etcd")
			h.exposes(
				`gate_open{gate="keys"} 0`, `gate_open{gate="tls"} 1`, `gate_bypassed{gate="keys"} 0`,
				`gate_timed_out{gate="keys"} 1`, `gate_timed_out{gate="tls"} 0`,
				`wait_timeouts_total{gate="keys"} 1`, `wait_timeouts_total{gate="tls"} 0`,
				`check_passing{check="file:DIR/key",gate="keys",kind="file"} 0`, `check_passing{check="crt",gate="tls",kind="cert"} 1`,
				`check_passing{check="an \"odd\" \\ id",gate="tls",kind="file"} 0`,
				`waiters{gate="keys"} 1`, `unit_held{gate="keys",unit="etcd.service"} 1`,
				`wait_duration_seconds_count{gate="keys"} 1`, `wait_duration_seconds_bucket{gate="keys",le="1"} 0`,
				`fallbacks_total{reason="no_daemon"} 1`, "config_last_reload_successful 1")
			equal(t, "the expiry", h.metric(`readygate_certificate_expiry_timestamp_seconds{path="DIR/crt"}`), float64(cert.X509.NotAfter.Unix()))
			if at := h.metric(`readygate_last_timeout_timestamp_seconds{gate="keys"}`); at < began || at > float64(time.Now().Unix()+1) {
				t.Errorf("the last timeout was at %f, but the test began at %f", at, began)
			}
			if runs := h.metric(`readygate_check_duration_seconds_count{kind="cert"}`); runs < 1 {
				t.Errorf("%f runs of the cert check", runs)
			}
			version := strings.Fields(h.run("version").exits(0).Stdout)[1]
			contains(t, "the scrape", h.scrape(), "readygate_build_info{", fmt.Sprintf(`version=%q} 1`, version))
			equal(t, "whether a start_only check has a series", strings.Contains(h.scrape(), `check="pid"`), false)

			h.touch("key")
			wait.end().exits(0)
			after := []string{
				`gate_open{gate="keys"} 1`, `gate_timed_out{gate="keys"} 0`, `wait_timeouts_total{gate="keys"} 1`,
				`waiters{gate="keys"} 0`, `unit_held{gate="keys",unit="etcd.service"} 0`, `wait_duration_seconds_count{gate="keys"} 2`,
			}
			h.exposes(after...)
			h.stop()
			h.serve().exposes(after...)
		},
		"a port that is taken stops no gate": func(t *testing.T) {
			h := newHost(t, keyGate)
			squatter, err := net.Listen("tcp", h.metrics)
			fixture.Must(t, err)
			h.serve().daemon.awaitSaying("cannot serve metrics on " + h.metrics)
			h.touch("key")
			h.run("wait", "keys").exits(0).omits("no daemon")
			fixture.Must(t, squatter.Close())
			h.exposes(`gate_open{gate="keys"} 1`)
		},
		"TLS and basic auth": testWebConfig,
	})
}

func testWebConfig(t *testing.T) {
	ca := fixture.NewCA(t, "ca")
	cert := ca.Issue(t, fixture.CertSpec{})
	hash, err := bcrypt.GenerateFromPassword([]byte("sesame"), bcrypt.MinCost)
	fixture.Must(t, err)
	h := newHost(t, keyGate)
	h.write("web.yaml", fmt.Sprintf("tls_server_config: {cert_file: crt, key_file: crt.key}\nbasic_auth_users: {prometheus: %q}\n", hash))

	// Until its certificate comes the daemon serves nothing, rather than serve in the clear.
	h.serve("--web-config-file", "web.yaml").daemon.awaitSaying("cannot serve metrics")
	if _, _, err := get(http.DefaultClient, "http://"+h.metrics+"/metrics"); err == nil {
		t.Fatal("it answers without its certificate")
	}
	h.write("crt", string(cert.CertPEM))
	h.write("crt.key", string(cert.KeyPEM))
	h.daemon.awaitSaying("serving metrics on")

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}}
	for prefix, want := range map[string]int{
		"https://prometheus:sesame@": http.StatusOK,
		"https://prometheus:wrong@":  http.StatusUnauthorized,
		"https://":                   http.StatusUnauthorized,
		"http://prometheus:sesame@":  http.StatusBadRequest,
	} {
		status, body, err := get(client, prefix+h.metrics+"/metrics")
		if err != nil && want == http.StatusBadRequest {
			continue // the refusal of plain HTTP may come as a reset
		}
		fixture.Must(t, err)
		equal(t, prefix+": the status", status, want)
		equal(t, prefix+": whether it shows metrics", strings.Contains(body, "readygate_gate_open"), want == http.StatusOK)
	}
}
