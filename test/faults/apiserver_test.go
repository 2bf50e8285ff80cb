//go:build system

package faults_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestAPIServer(t *testing.T) {
	t.Parallel()
	dir := fixture.Dir(t)
	tokens := fixture.WriteFile(t, dir+"/tokens.csv", "SECRET-good,monitor,1\n", 0o600)
	etcd := fixture.NewEtcd(t, fixture.EtcdOptions{TLS: true})
	server := fixture.NewAPIServer(t, etcd, "--anonymous-auth=false", "--token-auth-file="+tokens, "--shutdown-delay-duration=5m")
	user := server.CA.Issue(t, fixture.CertSpec{CommonName: "nobody"})
	direct := func(options string) check {
		return newCheck("apiserver", "{url: %q, ca: %s%s}", server.URL, server.CA.CertFile, options)
	}
	token := func(text string) string {
		return ", token_file: " + fixture.WriteFile(t, fixture.Dir(t)+"/token", text, 0o600)
	}
	ready := newCheck("apiserver", "{kubeconfig: %s}", server.Kubeconfig(user))

	etcd.Start()
	server.Start()
	ready.opens(t)
	direct(token("SECRET-good\n")).opens(t)

	other := fixture.NewCA(t, "other-ca")
	expired := server.CA.Issue(t, fixture.CertSpec{NotAfter: time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC)})
	const unauthorized = "/healthz answers 401 Unauthorized, so its health is unknown: "
	if result := direct("").wait(t, "--once"); strings.Contains(result.Stderr, "paths:") {
		t.Errorf("it suggests a path that is closed too: %v", result)
	}
	subtests := map[string]func(*testing.T){}
	for name, c := range map[string]struct {
		check  check
		causes []string
	}{
		"anonymous":    {direct(""), []string{unauthorized + "it wants credentials"}},
		"bad token":    {direct(token("SECRET-bad")), []string{unauthorized + "it rejects the token"}},
		"foreign":      {direct(showing(other.Issue(t, fixture.CertSpec{}))), []string{unauthorized, `signed by "other-ca"`}},
		"expired":      {direct(showing(expired)), []string{unauthorized, "expired at 2020-01-02"}},
		"forbidden":    {direct(showing(user) + ", paths: /readyz/etcd"), []string{"403 Forbidden", `"nobody" may not get that path`}},
		"no such path": {direct(showing(server.Admin) + ", paths: /readyz/none"), []string{"/readyz/none answers 404"}},
		"wrong CA":     {newCheck("apiserver", "{url: %q, ca: %s}", server.URL, other.CertFile), []string{`unknown authority, "kubernetes"`}},
		"plain HTTP":   {newCheck("apiserver", "http://%s", server.Address), []string{"it speaks TLS, so use https://"}},
		"exec": {newCheck("apiserver", "{kubeconfig: %s}", fixture.WriteFile(t, dir+"/exec.conf", fmt.Sprintf(
			"{contexts: [{name: c, context: {cluster: k, user: u}}], clusters: [{name: k, cluster: {server: %q}}], users: [{name: u, user: {exec: {}}}]}",
			server.URL), 0o600)), []string{`user ‹"u"› exec credentials`}},
	} {
		subtests[name] = func(t *testing.T) { c.check.fails(t, c.causes...) }
	}
	fixture.Together(t, subtests)

	server.Process.Signal(syscall.SIGSTOP)
	ready.timesOut(t, server.URL, "accepts connections but does not answer")
	server.Process.Signal(syscall.SIGCONT)

	server.Process.Signal(syscall.SIGTERM)
	awaitClosed(t, ready)
	ready.fails(t, "/readyz answers 500, failing: ", "shutdown (it is shutting down)")
	alive := direct(showing(user) + ", exclude: shutdown")
	alive.opens(t)

	etcd.Stop()
	awaitClosed(t, alive)
	alive.fails(t, "/healthz answers 500, failing: etcd")
	direct(showing(user) + ", paths: [/livez, /healthz], exclude: etcd").opens(t)
	direct(showing(user) + ", exclude: [etcd, shutdown]").opens(t)
}

func TestAPIServerThatIsOpenOnlyOnReadyz(t *testing.T) {
	t.Parallel()
	config := fixture.WriteFile(t, fixture.Dir(t)+"/authentication.yaml", `apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
anonymous: {enabled: true, conditions: [{path: /readyz}]}
`, 0o644)
	server := fixture.StartAPIServer(t, fixture.StartEtcd(t, fixture.EtcdOptions{}), "--authentication-config="+config)
	newCheck("apiserver", "{url: %q, ca: %s, paths: /readyz}", server.URL, server.CA.CertFile).opens(t)
	newCheck("apiserver", "{url: %q, ca: %s}", server.URL, server.CA.CertFile).fails(t, "/healthz answers 401", "so set paths: /readyz")
}

func awaitClosed(t *testing.T, c check) {
	t.Helper()
	fixture.Eventually(t, func() error {
		if result := c.wait(t, "--once"); result.Code != 1 {
			return fmt.Errorf("%v, want exit 1: %v", c, result)
		}
		return nil
	})
}
