package probes_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
)

func serveHTTP(t *testing.T, config *tls.Config, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = config; config == nil {
		server.Start()
	} else {
		server.StartTLS()
	}
	t.Cleanup(server.Close)
	return server
}

func TestHTTP(t *testing.T) {
	server := serveHTTP(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/down":
			http.Error(w, "SECRET", http.StatusServiceUnavailable)
		case "/moved":
			http.Redirect(w, r, "/?SECRET", http.StatusFound)
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusNoContent)
		case "/headers":
			w.Header().Set("Big", strings.Repeat("x", 70<<10))
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("x", 1000)+"tick")
			}
		case "/stalls":
			fmt.Fprint(w, "begun")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case "/hangs":
			<-r.Context().Done()
		default:
			user, password, _ := r.BasicAuth()
			fmt.Fprintf(w, "SECRET %s %s %s:%s %s", r.Host, r.Header.Get("X-Key"), user, password, r.URL.Query().Get("q"))
		}
	})
	get := func(path, options string) netProbe {
		return newNetProbe(t, "http", `{url: "%s%s", %s}`, strings.Replace(server.URL, "//", "//u:SECRET@", 1), path, options)
	}
	get("", "").passes()
	get("/hints", "").passes()
	get("/?q=a b", `headers: {host: site, x-key: k}, contains: "site k u:SECRET a b"`).passes()
	get("/", "contains: ready").fails("its body does not contain " + gate.Secret(`"ready"`))
	get("/down?SECRET", "").fails(server.URL + "/down answers 503 Service Unavailable, want 2xx")
	get("/down", "status: [200, 5XX]").passes()
	get("/", "status: 401-403").fails("answers 200 OK, want 401-403")
	get("/moved", "").fails("answers 302 Found, want 2xx; redirects are not followed")
	get("/moved", "status: 302").passes()
	get("/headers", "").fails("more than 64 KiB of headers")
	get("/endless", "contains: tick").passes()
	get("/endless", "contains: tock").fails("the first MiB of its body, the limit")
	get("/stalls", "contains: begun").passes()
	get("/stalls", "contains: done").timesOut("does not finish its answer in time")
	get("/hangs", "").timesOut("accepts connections but does not answer")
	newNetProbe(t, "http", "https://%s", server.Listener.Addr()).fails("does not speak TLS; use http://")
	if !newNetProbe(t, "http", "%s", fixture.FreeAddress(t)).fails("connection refused") {
		t.Error("a refusal is not marked cheap")
	}
}

func TestHTTPToAnotherProtocol(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprint(conn, "SSH-2.0-SECRET\r\n")
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	newNetProbe(t, "http", "%s", listener.Addr()).fails("does not answer in HTTP")
}

func TestHTTPThatStallsInItsHeaders(t *testing.T) {
	server := serveHTTP(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nServer: SECRET")
			_, _ = io.Copy(io.Discard, conn)
		}
	})
	newNetProbe(t, "http", "%s", server.URL).timesOut("accepts connections but does not answer")
}

func TestHTTPS(t *testing.T) {
	ca, other := fixture.NewCA(t, "ours"), fixture.NewCA(t, "theirs")
	serve := func(spec fixture.CertSpec, auth tls.ClientAuthType) string {
		config := &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, spec).TLS()}, ClientCAs: ca.Pool(), ClientAuth: auth}
		return serveHTTP(t, config, func(http.ResponseWriter, *http.Request) {}).Listener.Addr().String()
	}
	get := func(address, options string) netProbe {
		return newNetProbe(t, "http", `{url: "https://%s", %s}`, address, options)
	}
	trust := "ca: " + ca.CertFile

	named := serve(fixture.CertSpec{Names: []string{"api"}}, tls.NoClientCert)
	get(named, trust).fails("its certificate is for api, want 127.0.0.1")
	get(named, trust+", server_name: api").passes()
	get(named, "server_name: api").fails(`unknown authority, "ours", want one in the system's trust store`)
	get(named, "server_name: api, ca: "+other.CertFile).fails("want one in " + other.CertFile)
	get(named, "insecure_skip_verify: true").passes()
	newNetProbe(t, "http", "%s", named).fails("it speaks TLS, so use https://")
	get(serve(fixture.CertSpec{NotAfter: time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC)}, tls.NoClientCert), trust).fails("its certificate expired at 2020-01-02T")
	get(serve(fixture.CertSpec{NotBefore: time.Now().Add(time.Hour)}, tls.NoClientCert), trust).fails("is the clock right?")

	get(serve(fixture.CertSpec{Usage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, tls.NoClientCert), trust).fails("is not for server authentication")

	// A stranger's certificate is named as one, whatever else is wrong with it.
	namesake := fixture.NewCA(t, "ours")
	get(named, "ca: "+other.CertFile).fails(`unknown authority, "ours", want one in`)
	get(serve(fixture.CertSpec{NotAfter: time.Now().Add(-time.Minute)}, tls.NoClientCert), "ca: "+other.CertFile).fails("unknown authority")
	get(named, "ca: "+namesake.CertFile).fails("the one of that name in " + namesake.CertFile + " has a different key")

	mutual := serve(fixture.CertSpec{}, tls.RequireAndVerifyClientCert)
	get(mutual, trust).fails("wants a client certificate, and none is given")
	path := fixture.Dir(t) + "/client.pem"
	late := get(mutual, trust+", cert: "+path)
	late.fails(path + " does not exist")
	install := func(c *fixture.Cert) { fixture.WriteFile(t, path, string(c.CertPEM)+string(c.KeyPEM), 0o600) }
	install(other.Issue(t, fixture.CertSpec{}))
	late.fails(`is signed by ‹"theirs"›, which the server does not trust`)
	install(namesake.Issue(t, fixture.CertSpec{}))
	late.fails(`the one with its issuer's name, ‹"ours"›, has a different key`)
	install(ca.Issue(t, fixture.CertSpec{}))
	late.passes()
	fixture.WriteFile(t, path, "", 0o600)
	late.fails(path + " is empty")

	fixture.Must(t, syscall.Mkfifo(path+".fifo", 0o600))
	get(mutual, "ca: "+path+".fifo").fails("is a FIFO")
}
