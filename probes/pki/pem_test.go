package pki

import (
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
)

func FuzzParse(f *testing.F) {
	ca := fixture.NewCA(f, "root")
	for _, seed := range [][]byte{ca.CertPEM, slices.Concat([]byte(bom), ca.KeyPEM, ca.CertPEM[:90]), ca.X509.Raw, []byte("-----END "), {0}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		certs, certErr := ParseCertificates("file", data)
		key, keyErr := Source{Name: "file", Data: append([]byte{}, data...)}.key(t.Context())
		if (len(certs) == 0) != (certErr != nil) || (key == nil) != (keyErr != nil) {
			t.Fatalf("want a result or an error: %d certificates, %v; %T, %v", len(certs), certErr, key, keyErr)
		}
		for _, err := range []error{certErr, keyErr} {
			if err != nil && (!strings.HasPrefix(err.Error(), "file ") || strings.Contains(err.Error(), "\n")) {
				t.Fatalf("want one line that names the file: %q", err)
			}
		}
	})
}
