package pemfile

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// Allows reports whether cert, in a chain, lets crypto/tls use that chain for use.
func Allows(cert *x509.Certificate, use x509.ExtKeyUsage) bool {
	return len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) == 0 ||
		slices.Contains(cert.ExtKeyUsage, use) || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny)
}

// ErrOtherKey is what is wrong with a CA that only has the name of a certificate's issuer.
var ErrOtherKey = errors.New("has a different key")

// NamesakeFault says why no CA that has the name of cert's issuer vouches for
// it, all of which crypto/x509 calls an unknown authority. It returns nil if
// one does, or if none has that name.
func NamesakeFault(cert *x509.Certificate, authorities []*x509.Certificate) (fault error) {
	for _, ca := range authorities {
		if !bytes.Equal(ca.RawSubject, cert.RawIssuer) {
			continue
		}
		err := cert.CheckSignatureFrom(ca)
		_, weak := errors.AsType[x509.InsecureAlgorithmError](err)
		switch {
		case err == nil:
			return nil
		case weak:
			return fmt.Errorf("signed it with %v, which Go programs refuse", cert.SignatureAlgorithm)
		case ca.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil:
			return errors.New("is not marked as a CA that may sign certificates")
		}
		fault = ErrOtherKey
	}
	return fault
}
