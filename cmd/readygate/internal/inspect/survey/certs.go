package survey

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"path"
	"time"
)

// Certificates returns those in a PEM file, or none if it cannot be read.
func (n *Node) Certificates(path string) []*x509.Certificate {
	text, _ := n.ReadFile(path) // late certificates are the usual case
	return ParseCertificates(text)
}

// ParseCertificates returns the certificates in PEM text.
func ParseCertificates(text []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// Signed reports whether chain leads to one of the authorities, whatever today's date.
func Signed(chain, authorities []*x509.Certificate) bool {
	if len(chain) == 0 {
		return false
	}
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, cert := range authorities {
		options.Roots.AddCert(cert)
	}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	// Now, or else at either end of its life: a CA may be younger or shorter-lived.
	for _, options.CurrentTime = range []time.Time{{}, chain[0].NotBefore, chain[0].NotAfter} {
		if _, err := chain[0].Verify(options); err == nil {
			return true
		}
	}
	return false
}

// ServingCert returns the path of the certificate that an apiserver shows, and
// whether it makes that certificate itself.
func (s *Service) ServingCert() (file string, generated bool) {
	if s.Flags.Get("tls-cert-file") != "" {
		return s.Path("tls-cert-file"), false
	}
	return s.HostPath(path.Join(cmp.Or(s.Flags.Get("cert-dir"), "/var/run/kubernetes"), "apiserver.crt")), true
}
