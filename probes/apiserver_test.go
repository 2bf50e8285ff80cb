package probes_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"readygate/test/fixture"
)

// The real apiserver's faults are in test/faults. These are what it cannot show.

func TestAPIServerTooOldForReadyz(t *testing.T) {
	server := serveHTTP(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/old/healthz", "/moved/healthz", "/shy/readyz":
		case "/shy/healthz":
			w.WriteHeader(http.StatusUnauthorized)
		case "/sick/healthz":
			http.Error(w, "[+]ping ok\n[-]etcd failed: SECRET", http.StatusInternalServerError)
		case "/moved/readyz":
			http.Redirect(w, r, "/old/healthz", http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	})
	newNetProbe(t, "apiserver", "%s/old", server.URL).passes()
	newNetProbe(t, "apiserver", `{url: "%s/old", paths: readyz}`, server.URL).fails("/readyz answers 404")
	newNetProbe(t, "apiserver", "%s/sick", server.URL).fails("/healthz answers 500, failing: etcd")
	newNetProbe(t, "apiserver", "%s/shy", server.URL).fails("none are given; it lets anyone ask /readyz")
	newNetProbe(t, "apiserver", "%s/moved", server.URL).fails("redirects are not followed")
	newNetProbe(t, "apiserver", "%s", server.URL).fails("/healthz answers 404")
}

func TestAPIServerFollowsItsKubeconfig(t *testing.T) {
	ca, dir := fixture.NewCA(t, "ca"), fixture.Dir(t)
	config := &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, fixture.CertSpec{Names: []string{"kubernetes"}}).TLS()}}
	server := serveHTTP(t, config, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer SECRET-2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	write := func(cluster, user string) {
		fixture.WriteFile(t, dir+"/config", fmt.Sprintf(`{contexts: [{name: c, context: {cluster: k, user: u}}],
 clusters: [{name: k, cluster: {server: %q, tls-server-name: kubernetes, %s}}], users: [{name: u, user: {%s}}]}`, server.URL, cluster, user), 0o600)
	}
	const trust = "certificate-authority: pki/ca.crt"
	probe := newNetProbe(t, "apiserver", "{kubeconfig: %s/config}", dir)
	probe.fails(dir + "/config does not exist")
	write(trust, "tokenFile: token")
	probe.fails(dir + "/pki/ca.crt› does not exist")
	fixture.WriteFile(t, dir+"/pki/ca.crt", ca.CertPEM, 0o644)
	for token, want := range map[string]string{
		"SECRET-1": "it rejects the token", "\n": "token› is empty", "SECRET\nX: y": "more than one line", "S\xff": "not UTF-8",
	} {
		fixture.WriteFile(t, dir+"/token", token, 0o600)
		probe.fails(want)
	}
	fixture.WriteFile(t, dir+"/token", "\ufeffSECRET-2\r\n", 0o600)
	probe.passes()
	write(trust, "exec: {command: login}")
	probe.fails(`user ‹"u"› exec credentials`)
	write("insecure-skip-tls-verify: true", "token: SECRET-2")
	probe.fails("unknown authority")
	newNetProbe(t, "apiserver", "{kubeconfig: %s/config, insecure_skip_verify: true}", dir).passes()
	newNetProbe(t, "apiserver", "{kubeconfig: %s/config, url: %q}", dir, fixture.FreeAddress(t)).fails("connection refused")
}

func TestAPIServerRunUsesOneNewConnection(t *testing.T) {
	var mu sync.Mutex
	clients := map[string]int{}
	server := serveHTTP(t, nil, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		clients[r.RemoteAddr]++
		if r.URL.Path == "/closing/healthz" {
			w.Header().Set("Connection", "close")
		}
		fmt.Fprint(w, "ok")
	})
	probe := newNetProbe(t, "apiserver", "%s", server.URL)
	probe.passes()
	probe.passes()
	mu.Lock()
	if len(clients) != 2 {
		t.Errorf("two runs came from %v, want two connections", clients)
	}
	mu.Unlock()
	newNetProbe(t, "apiserver", "%s/closing", server.URL).passes()
}
