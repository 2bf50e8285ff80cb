package probes

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestFileFormat(t *testing.T) {
	ca := fixture.NewCA(t, "ca")
	cert, key := string(ca.CertPEM), string(ca.KeyPEM)
	signer := *ca.X509
	signer.KeyUsage |= x509.KeyUsageCRLSign
	crl, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{Number: big.NewInt(1)}, &signer, ca.Key)
	fixture.Must(t, err)
	for _, c := range []struct{ format, text, cause string }{
		{"certificates", key + cert + cert, ""},
		{"certificates", key, "…holds a private key, want a certificate"},
		{"certificates", cert + cert[:200], "…is half written…"},
		{"certificates", "\ufeff" + cert, "…has a byte order mark…"},
		{"only-certificates", "# --- root ---\n\n" + strings.ReplaceAll(cert, "\n", "\r\n") + strings.TrimSpace(cert), ""},
		{"only-certificates", key + cert, "…holds a private key in PEM block 1, want only certificates"},
		{"one-certificate", cert + key, ""},
		{"one-certificate", cert + cert, "…holds 2 certificates, want one"},
		{"public-keys", key, ""},
		{"public-keys", "", "…is empty"},
		{"crl", string(crl), ""},
		{"crl", string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: crl})), ""},
		{"crl", string(crl[:50]), "…(50 B) is not a whole certificate revocation list"},
		{"json-lines", "# all\n\n {\"a\": 1}\r\n{}", ""},
		{"json-lines", "{}\n{\"a\": {}", "line 2 of …/f is not a JSON object"},
		{"tokens", "", ""},
		{"tokens", "hunter2,a,1\r\n\r\nhunter3,b,2,\"x,y\"", ""},
		{"tokens", "hunter2,a,1\nhunter3,b\n", "line 2 of …/f is not a token, a user and a uid, with commas between"},
		{"tokens", "hunter2,a,1\nhunter3,b,2,\"x,", `line 2 of …/f is not valid CSV: extraneous or missing " in quoted-field`},
		{"tokens", "\"hunter2,a\",1", "line 1 of …/f is not a token…"},
		{"tokens", "hunter2,a,1,\"x\ny\"", ""},
		{"tokens", "hunter2,a,1\n \n", "line 2 of …/f is not a token…"},
		{"yaml", "a: 1\n---\nb: 2\n---\n", ""},
		{"yaml", "a: 1\n---\nb: [hunter2\n", "…/f is not valid YAML: see near line …"},
		{"yaml", "a: 1\n---\nhunter2\n", "…/f is not a YAML mapping of keys to values"},
		{"yaml", "", ""},
		{"yaml", "---\n# nothing\n", ""},
		{"yaml", "\ufeffa: 1\r\na: [2]\r\n", ""},
		{"yaml", "{\n\t\"a\": \"\\ud83d\\ude00\"}", ""},
		{"yaml", "a: 1\nb: 2\n\tsecret: hunter2\n", "…/f is not valid YAML: see near line 2"},
		{"yaml", "a: *hunter2", "…/f is not valid YAML"},
		{"yaml", cert, "…/f is not a YAML mapping of keys to values"},
	} {
		t.Run(c.format, func(t *testing.T) {
			file := fixture.WriteFile(t, fixture.Dir(t)+"/f", c.text, 0o600)
			probetest.Want(t, localProbe(t, "file: {path: "+file+", format: "+c.format+"}").Check(t.Context()), c.cause)
		})
	}
}
