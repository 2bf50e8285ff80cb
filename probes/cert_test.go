package probes

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestCert(t *testing.T) {
	dir, now, day := fixture.Dir(t), time.Now(), 24*time.Hour
	save := func(name string, c *fixture.Cert) *fixture.Cert {
		fixture.WriteFile(t, dir+"/"+name+".crt", c.CertPEM, 0o644)
		fixture.WriteFile(t, dir+"/"+name+".key", c.KeyPEM, 0o600)
		fixture.WriteFile(t, dir+"/"+name+".der", c.X509.Raw, 0o644)
		return c
	}
	ca := save("ca", fixture.NewCA(t, "root"))
	save("namesake", fixture.NewCA(t, "root"))
	// OpenSSL writes a name as a UTF8String, and Go as a PrintableString.
	for name, key := range map[string]*fixture.Cert{"openssl": fixture.NewCA(t, "root"), "recoded": ca} {
		template := *key.X509
		template.RawSubject = bytes.Replace(ca.X509.RawSubject, []byte("\x13\x04root"), []byte("\x0c\x04root"), 1)
		der, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Key.Public(), key.Key)
		fixture.Must(t, err)
		fixture.WriteFile(t, dir+"/"+name+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644)
	}
	save("stranger", fixture.NewCA(t, "stranger"))
	save("a", ca.Issue(t, fixture.CertSpec{CommonName: "a", Names: []string{"master-0", "*.example.com", "10.0.0.5", "2001:db8::5"}}))
	save("client", ca.Issue(t, fixture.CertSpec{CommonName: "client", Names: []string{}}))
	save("old", ca.Issue(t, fixture.CertSpec{NotBefore: now.Add(-9 * day), NotAfter: now.Add(-3 * day)}))
	save("early", ca.Issue(t, fixture.CertSpec{NotBefore: now.Add(330 * time.Minute)}))
	mid := save("mid", ca.Issue(t, fixture.CertSpec{CommonName: "mid", IsCA: true, NotAfter: now.Add(10*day + time.Hour)}))
	save("lapsed", ca.Issue(t, fixture.CertSpec{CommonName: "mid", IsCA: true, Key: mid.Key, NotBefore: now.Add(-9 * day), NotAfter: now.Add(-3 * day)}))
	servers := save("servers", ca.Issue(t, fixture.CertSpec{CommonName: "servers", IsCA: true, Usage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}))
	save("c", servers.Issue(t, fixture.CertSpec{CommonName: "c"}))
	save("d", ca.Issue(t, fixture.CertSpec{Usage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}))
	save("e", save("leaf", ca.Issue(t, fixture.CertSpec{CommonName: "leaf"})).Issue(t, fixture.CertSpec{}))
	save("b", mid.Issue(t, fixture.CertSpec{CommonName: "b"}))

	playLocal(t, dir, []localStep{
		{"", "cert: {path: @/a.crt, key: @/a.key, ca: @/ca.crt, min_validity: 30d, names: [MASTER-0, a.example.com, 10.0.0.5, '2001:db8::5']}", ""},
		{"", "cert: {path: @/ca.crt, key: @/ca.key, ca: @/ca.crt}", ""},
		{"", "cert: @/x", "@/x does not exist"},
		{"", "cert: {path: @/a.crt, key: @/x}", "@/x does not exist"},
		{"", "cert: {path: @/a.crt, ca: @/x}", "@/x does not exist"},
		{"touch x", "cert: {path: @/a.crt, key: @/x}", "@/x is empty"},
		{"head -c 100 a.key >x", "cert: {path: @/a.crt, key: @/x}", "@/x is half written: PEM block 1 has no complete END line"},
		{"cat b.crt >x; head -c 200 mid.crt >>x", "cert: @/x", "@/x is half written: PEM block 2 has no complete END line"},
		{"head -n 3 b.crt | cat - mid.crt >x", "cert: @/x", "@/x is half written: PEM block 1…"},
		{"cat b.crt >x; truncate -s 4096 x", "cert: @/x", "@/x is half written: PEM block 2…"},
		{"sed '2s/./!/' a.crt >x", "cert: @/x", "@/x is damaged: PEM block 1 cannot be decoded"},
		{"sed 3d a.crt >x", "cert: @/x", "@/x is damaged: certificate 1 cannot be parsed…"},
		{"sed 2d a.key >x", "cert: {path: @/a.crt, key: @/x}", "@/x is damaged, or is not an RSA, ECDSA or Ed25519 key…"},
		{"echo secret >x", "cert: @/x", "@/x is not PEM: it has no BEGIN line"},
		{"sed 's/^/  /' a.crt >x", "cert: @/x", "@/x is not PEM: its BEGIN line is indented or follows other text"},
		{"base64 a.crt >x", "cert: @/x", "@/x is PEM that is still encoded in base64…"},
		{"", "cert: @/a.der", "@/a.der is DER, want PEM…"},
		{"truncate -s 2M x", "cert: @/x", "@/x is larger than 1 MiB, the limit"},
		{"mkfifo p", "cert: {path: @/a.crt, key: @/p}", "@/p is a FIFO, want a regular file"},
		{"", "cert: @/a.key", "@/a.key holds a private key, want a certificate"},
		{"", "cert: {path: @/a.crt, key: @/a.crt}", "@/a.crt holds a certificate, want a private key"},

		{"cat a.key a.crt >x", "cert: {path: @/x, key: @/x}", ""},
		{`for f in b.crt mid.crt b.key; do printf '\357\273\277'; sed 's/$/\r/' $f; done >x`, "cert: {path: @/x, key: @/x, ca: @/ca.crt}", ""},
		{`{ echo Bag Attributes; printf %s "$(cat a.crt)"; } >x`, "cert: @/x", ""},

		{"", "cert: {path: @/a.crt, key: @/b.key}", "@/b.key is another certificate's key: it does not match @/a.crt"},
		{"cat mid.crt b.crt >x", "cert: {path: @/x, key: @/b.key}", "@/b.key is the key of certificate 2 in @/x, want that of the first"},
		{"", "cert: {path: @/a.crt, ca: @/stranger.crt}", `@/a.crt is signed by another CA: its issuer is "CN=root", but @/stranger.crt holds "CN=stranger"`},
		{"", "cert: {path: @/a.crt, ca: @/namesake.crt}", `@/a.crt does not chain to @/namesake.crt: the one with its issuer's name, "CN=root", has a different key`},
		{"", "cert: {path: @/a.crt, ca: @/openssl.crt}", `@/a.crt does not chain to @/openssl.crt: the one with its issuer's name, "CN=root", has a different key`},
		{"", "cert: {path: @/a.crt, ca: @/recoded.crt}", `…its issuer's name, "CN=root", has the right key, but its name in another encoding…`},
		{"install -m 600 a.crt private", "cert: {path: @/private, ca: @/stranger.crt}", `…its issuer is ‹"CN=root"›, but @/stranger.crt holds "CN=stranger"`},
		{"", "cert: {path: @/private, names: other}", "@/private does not cover other: it covers ‹master-0, …›"},
		{"cat a.crt ca.crt >x", "cert: {path: @/x, ca: @/namesake.crt}", "…has a different key"},
		{"", "cert: {path: @/b.crt, ca: @/ca.crt}", `@/b.crt is signed by another CA: its issuer is "CN=mid"…`},
		{"cat namesake.crt lapsed.crt ca.crt >x", "cert: {path: @/a.crt, ca: @/x}", ""},

		{"", "cert: {path: @/e.crt, ca: @/leaf.crt}", `@/e.crt does not chain to @/leaf.crt: the one with its issuer's name, "CN=leaf", is not marked as a CA that may sign certificates`},

		{"", "cert: {path: @/a.crt, ca: @/ca.crt, usage: [server, Client]}", ""},
		{"", "cert: {path: @/d.crt, usage: client}", ""},
		{"", "cert: {path: @/d.crt, usage: 'client,server'}", "@/d.crt is not for use by a server: its extended key usage lacks serverAuth"},
		{"cat c.crt servers.crt >x", "cert: {path: @/x, ca: @/ca.crt, usage: server}", ""},
		{"", "cert: {path: @/x, ca: @/ca.crt, usage: client}", `the issuer "CN=servers" in @/x is not for use by a client…`},
		{"", "cert: {path: @/c.crt, ca: @/servers.crt, usage: client}", `the CA "CN=servers" in @/servers.crt is not for use by a client…`},
		{`printf '\357\273\277' | cat - a.crt >x`, "cert: {path: @/x, usage: server}", "@/x has a byte order mark before a BEGIN line…"},

		{"", "cert: @/old.crt", "@/old.crt expired at …Z"},
		{"", "cert: @/early.crt", "@/early.crt is not valid until …Z; is the clock right?"},
		{"", "cert: {path: @/mid.crt, min_validity: 30d}", "@/mid.crt expires at …Z, want at least 30d left"},
		{"", "cert: {path: @/b.crt, ca: @/mid.crt, min_validity: 30d}", `the CA "CN=mid" in @/mid.crt expires at …`},
		{"cat b.crt lapsed.crt >x", "cert: @/x", `the issuer "CN=mid" in @/x expired at …`},
		{"cat mid.crt >>x", "cert: {path: @/x, ca: @/ca.crt}", ""},

		{"", "cert: {path: @/a.crt, names: 'master-0,master-1,10.0.0.6'}", "@/a.crt does not cover master-1, 10.0.0.6: it covers master-0, *.example.com, 10.0.0.5, 2001:db8::5"},
		{"", "cert: {path: @/client.crt, names: client}", "@/client.crt does not cover client: it has no subject alternative names…"},
		{"", "cert: {path: @/a.crt, readable_by: no-such-user}", "@/a.crt is not readable by no-such-user: user no-such-user does not exist"},
	})
	passesOnEvent(t, dir, "cert: {path: @/a.crt, key: @/late/a.key}", "mkdir late; cp a.key late")
}

func TestCertCutAtAnyByteIsHalfWritten(t *testing.T) {
	ca := fixture.NewCA(t, "root")
	leaf := ca.Issue(t, fixture.CertSpec{})
	whole, path := slices.Concat(leaf.CertPEM, ca.CertPEM), fixture.Dir(t)+"/chain.crt"
	probe := localProbe(t, "cert: "+path)
	for size := 1; size <= len(whole); size++ {
		fixture.WriteFile(t, path, whole[:size], 0o644)
		complete := bytes.HasSuffix(bytes.TrimSpace(whole[:size]), []byte("-----END CERTIFICATE-----"))
		if err := probe.Check(t.Context()); complete != (err == nil) || err != nil && !strings.Contains(err.Error(), "half written") {
			t.Fatalf("at %d of %d bytes: %v", size, len(whole), err)
		}
	}
}

func TestCertExpiryIsKnownWhileTheCheckFails(t *testing.T) {
	leaf := fixture.NewCA(t, "root").Issue(t, fixture.CertSpec{})
	probe := localProbe(t, "cert: {min_validity: 10y, path: "+leaf.CertFile+"}")
	probetest.Want(t, probe.Check(t.Context()), "…expires at…")
	if ends := probe.(gate.Expirer).Expiries(); len(ends) != 1 || !ends[leaf.CertFile].Equal(leaf.X509.NotAfter) {
		t.Errorf("got %v", ends)
	}
	fixture.WriteFile(t, leaf.CertFile, "", 0o644)
	probetest.Want(t, probe.Check(t.Context()), "…is empty")
	if len(probe.(gate.Expirer).Expiries()) > 0 {
		t.Error("an empty file has an expiry")
	}
}
