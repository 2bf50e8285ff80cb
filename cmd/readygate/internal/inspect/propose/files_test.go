package propose

import (
	"regexp"
	"strings"
	"testing"

	"readygate/test/fixture"
)

func TestWhatElseMayBeInACertificatesFile(t *testing.T) {
	ca := fixture.NewCA(t, "ca")
	cert, key := string(ca.CertPEM), string(ca.KeyPEM)
	for name, c := range map[string]struct {
		text      string
		only, one bool
	}{
		"plain":       {cert, true, true},
		"no line end": {strings.TrimSpace(cert), true, true},
		"CRLF":        {strings.ReplaceAll(cert+"\n", "\n", "\r\n"), true, true},
		"remarks":     {"# --- root ---\n\n" + cert + "the end", true, true},
		"a bundle":    {cert + cert, true, false},
		"a key after": {cert + key, false, true},
		"a key first": {key + cert, false, true},
	} {
		if only, one := regexp.MustCompile(onlyCerts).MatchString(c.text), regexp.MustCompile(oneCert).MatchString(c.text); only != c.only || one != c.one {
			t.Errorf("%s: only certificates: %v, one certificate: %v", name, only, one)
		}
	}
}
