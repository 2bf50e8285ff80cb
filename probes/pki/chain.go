package pki

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// expiries implements gate.Expirer for the kinds that read certificates.
type expiries struct {
	ends atomic.Pointer[map[string]time.Time]
}

func (e *expiries) Expiries() map[string]time.Time {
	if ends := e.ends.Load(); ends != nil {
		return *ends
	}
	return nil
}

// usages are the values of the option usage.
var usages = map[string]x509.ExtKeyUsage{"server": x509.ExtKeyUsageServerAuth, "client": x509.ExtKeyUsageClientAuth}

// chainRules say what is wanted of a certificate and its issuers.
type chainRules struct {
	cert, ca     Source
	roots        []*x509.Certificate // those in ca
	names, usage []string
	minValidity  option.Duration
}

func (c chainRules) check(chain []*x509.Certificate) error {
	line := issuerChain(chain, c.roots)
	var dates, uses, left error
	for _, cert := range line {
		if fault := outOfDate(cert); fault != "" {
			dates = cmp.Or(dates, fmt.Errorf("%s %s", c.describe(cert, chain), fault))
		} else if time.Until(cert.NotAfter) < time.Duration(c.minValidity) {
			left = cmp.Or(left, fmt.Errorf("%s expires at %s, want at least %s left", c.describe(cert, chain), stamp(cert.NotAfter), c.minValidity))
		}
		if i := slices.IndexFunc(c.usage, func(use string) bool { return !Allows(cert, usages[use]) }); i >= 0 {
			uses = cmp.Or(uses, fmt.Errorf("%s is not for use by a %s: its extended key usage lacks %[2]sAuth", c.describe(cert, chain), c.usage[i]))
		}
	}
	return cmp.Or(dates, c.checkIssuer(chain, line[len(line)-1]), c.checkNames(chain[0]), uses, left)
}

// Allows reports whether cert, in a chain, lets crypto/tls use that chain for use.
func Allows(cert *x509.Certificate, use x509.ExtKeyUsage) bool {
	return len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) == 0 ||
		slices.Contains(cert.ExtKeyUsage, use) || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny)
}

// Signed reports whether chain leads to one of the authorities, whatever today's date.
func Signed(chain, authorities []*x509.Certificate) bool {
	if len(chain) == 0 {
		return false
	}
	line := issuerChain(chain, authorities)
	return slices.ContainsFunc(authorities, line[len(line)-1].Equal)
}

// issuerChain returns the first certificate and its issuers, as far as they are at
// hand. Others in a bundle do not matter. Of several issuers, as after a CA's
// renewal, it takes one that is in date, trusted and lasts longest, in that order.
func issuerChain(chain, roots []*x509.Certificate) []*x509.Certificate {
	const maxDepth = 10
	trusted := func(cert *x509.Certificate) bool { return slices.ContainsFunc(roots, cert.Equal) }
	rank := func(cert *x509.Certificate) (rank int) {
		if outOfDate(cert) == "" {
			rank += 2
		}
		if trusted(cert) {
			rank++
		}
		return rank
	}
	line := chain[:1:1]
	for last := chain[0]; len(line) < maxDepth && !trusted(last); last = line[len(line)-1] {
		issuers := slices.DeleteFunc(slices.Concat(roots, chain[1:]), func(cert *x509.Certificate) bool {
			return !issued(cert, last) || slices.ContainsFunc(line, cert.Equal)
		})
		if len(issuers) == 0 {
			break
		}
		best := slices.MaxFunc(issuers, func(a, b *x509.Certificate) int { return cmp.Or(rank(a)-rank(b), a.NotAfter.Compare(b.NotAfter)) })
		if !trusted(best) && issued(last, last) {
			break // only another copy of a self-signed CA
		}
		line = append(line, best)
	}
	return line
}

func issued(ca, cert *x509.Certificate) bool {
	return bytes.Equal(ca.RawSubject, cert.RawIssuer) && cert.CheckSignatureFrom(ca) == nil
}

func (c chainRules) describe(cert *x509.Certificate, chain []*x509.Certificate) string {
	switch name := option.Quote(cert.Subject.String()); {
	case cert == chain[0]:
		return c.cert.Name
	case slices.Contains(c.roots, cert):
		return fmt.Sprintf("the CA %s in %s", c.ca.told(name), c.ca.Name)
	default:
		return fmt.Sprintf("the issuer %s in %s", c.cert.told(name), c.cert.Name)
	}
}

// checkIssuer verifies the chain. top is the highest certificate of it that is at hand.
func (c chainRules) checkIssuer(chain []*x509.Certificate, top *x509.Certificate) error {
	if c.roots == nil {
		return nil
	}
	err := verify(chain, pool(c.roots), time.Now())
	if err == nil {
		return nil
	}
	issuer := c.cert.told(option.Quote(top.Issuer.String()))
	switch fault := namesakeFault(top, c.roots); {
	case !isUnknownAuthority(err):
		return fmt.Errorf("%s does not chain to %s: %s", c.cert.Name, c.ca.Name, c.cert.told(gate.OneLine(err.Error())))
	case fault != nil:
		return fmt.Errorf("%s does not chain to %s: the one with its issuer's name, %s, %w", c.cert.Name, c.ca.Name, issuer, fault)
	}
	var subjects []string
	for _, root := range c.roots {
		subjects = append(subjects, option.Quote(root.Subject.String()))
	}
	return fmt.Errorf("%s is signed by another CA: its issuer is %s, but %s holds %s", c.cert.Name, issuer, c.ca.Name, c.ca.told(gate.ListSome(subjects)))
}

// verify leaves uses and names aside. With no roots, it takes the system's.
func verify(chain []*x509.Certificate, roots *x509.CertPool, at time.Time) error {
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots: roots, Intermediates: pool(chain[1:]), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err
}

func isUnknownAuthority(err error) bool { return errors.As(err, new(x509.UnknownAuthorityError)) }

func pool(certs []*x509.Certificate) *x509.CertPool {
	all := x509.NewCertPool()
	for _, cert := range certs {
		all.AddCert(cert)
	}
	return all
}

// namesakeFault says why no CA that has the name of cert's issuer vouches for
// it, all of which crypto/x509 calls an unknown authority. It returns nil if
// one does, or if none has that name.
func namesakeFault(cert *x509.Certificate, authorities []*x509.Certificate) (fault error) {
	for _, ca := range authorities {
		// As they are printed: OpenSSL and Go encode one name differently.
		if ca.Subject.String() != cert.Issuer.String() {
			continue
		}
		switch err := cert.CheckSignatureFrom(ca); {
		case err == nil && bytes.Equal(ca.RawSubject, cert.RawIssuer):
			return nil
		case err == nil:
			fault = errors.New("has the right key, but its name in another encoding, which Go programs take for another name")
		case errors.As(err, new(x509.InsecureAlgorithmError)):
			return fmt.Errorf("signed it with %v, which Go programs refuse", cert.SignatureAlgorithm)
		case ca.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil:
			return errors.New("is not marked as a CA that may sign certificates")
		default:
			fault = cmp.Or(fault, errors.New("has a different key"))
		}
	}
	return fault
}

func (c chainRules) checkNames(leaf *x509.Certificate) error {
	switch missing := slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return leaf.VerifyHostname(name) == nil }); {
	case len(missing) == 0:
		return nil
	case namesOf(leaf) == "":
		return fmt.Errorf("%s does not cover %s: it has no subject alternative names, and a common name does not count", c.cert.Name, gate.ListSome(missing))
	default:
		return fmt.Errorf("%s does not cover %s: it covers %s", c.cert.Name, gate.ListSome(missing), c.cert.told(namesOf(leaf)))
	}
}

func namesOf(cert *x509.Certificate) string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	return gate.ListSome(names)
}

// outOfDate says how cert is not valid now, or "".
func outOfDate(cert *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return "expired at " + stamp(cert.NotAfter)
	case now.Before(cert.NotBefore):
		return "is not valid until " + stamp(cert.NotBefore) + "; is the clock right?"
	}
	return ""
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
