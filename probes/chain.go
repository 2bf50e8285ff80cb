package probes

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/pemfile"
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
	name, caName string // what to call the certificate and its CAs
	names, usage []string
	minValidity  option.Duration
}

func (c chainRules) check(chain, roots []*x509.Certificate, now time.Time) error {
	leaf, line := chain[0], issuerChain(chain, roots, now)
	for _, cert := range line {
		if now.After(cert.NotAfter) {
			return fmt.Errorf("%s expired %s ago, at %s", c.describe(cert, leaf, roots), roughly(now.Sub(cert.NotAfter)), stamp(cert.NotAfter))
		}
		if now.Before(cert.NotBefore) {
			return fmt.Errorf("%s is not yet valid: it starts at %s, so this clock may be at least %s behind",
				c.describe(cert, leaf, roots), stamp(cert.NotBefore), roughly(cert.NotBefore.Sub(now)))
		}
	}
	if roots != nil {
		if err := c.verify(chain, roots, line[len(line)-1], now); err != nil {
			return err
		}
	}
	if err := c.checkNames(leaf); err != nil {
		return err
	}
	for _, cert := range line {
		for _, use := range c.usage {
			if !pemfile.Allows(cert, usages[use]) {
				return fmt.Errorf("%s is not for use by a %s: its extended key usage lacks %[2]sAuth", c.describe(cert, leaf, roots), use)
			}
		}
	}
	for _, cert := range line {
		if left := cert.NotAfter.Sub(now); left < time.Duration(c.minValidity) {
			return fmt.Errorf("%s expires in %s, at %s, want at least %s", c.describe(cert, leaf, roots), roughly(left), stamp(cert.NotAfter), c.minValidity)
		}
	}
	return nil
}

// issuerChain returns the first certificate and its issuers, as far as they are at
// hand. Others in a bundle do not matter. Of several issuers, as after a CA's
// renewal, it takes one that is in date, trusted and lasts longest, in that order.
func issuerChain(chain, roots []*x509.Certificate, now time.Time) []*x509.Certificate {
	const maxDepth = 10
	rank := func(cert *x509.Certificate) (rank int) {
		if !now.Before(cert.NotBefore) && !now.After(cert.NotAfter) {
			rank += 2
		}
		if slices.ContainsFunc(roots, cert.Equal) {
			rank++
		}
		return rank
	}
	line := chain[:1:1]
	for len(line) < maxDepth {
		last := line[len(line)-1]
		if slices.ContainsFunc(roots, last.Equal) {
			break
		}
		var issuers []*x509.Certificate
		for _, cert := range slices.Concat(roots, chain[1:]) {
			if bytes.Equal(cert.RawSubject, last.RawIssuer) && !slices.ContainsFunc(line, cert.Equal) && last.CheckSignatureFrom(cert) == nil {
				issuers = append(issuers, cert)
			}
		}
		if issuers == nil {
			break
		}
		best := slices.MaxFunc(issuers, func(a, b *x509.Certificate) int {
			return 2*(rank(a)-rank(b)) + a.NotAfter.Compare(b.NotAfter)
		})
		if bytes.Equal(last.RawSubject, last.RawIssuer) && !slices.ContainsFunc(roots, best.Equal) && last.CheckSignatureFrom(last) == nil {
			break // only another copy of a self-signed CA
		}
		line = append(line, best)
	}
	return line
}

func (c chainRules) describe(cert, leaf *x509.Certificate, roots []*x509.Certificate) string {
	switch {
	case cert == leaf:
		return c.name
	case slices.Contains(roots, cert):
		return fmt.Sprintf("the CA %s in %s", option.Quote(cert.Subject.String()), c.caName)
	}
	return fmt.Sprintf("the issuer %s in %s", option.Quote(cert.Subject.String()), c.name)
}

// verify checks the chain. top is the highest certificate of it that is at hand.
func (c chainRules) verify(chain, roots []*x509.Certificate, top *x509.Certificate, now time.Time) error {
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots:         pemfile.Pool(roots),
		Intermediates: pemfile.Pool(chain[1:]),
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err == nil {
		return nil
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		issuer := option.Quote(top.Issuer.String())
		switch fault := pemfile.NamesakeFault(top, roots); {
		case errors.Is(fault, pemfile.ErrOtherKey):
			return fmt.Errorf("%s is signed by another CA: %s has its issuer's name, %s, but a different key", c.name, c.caName, issuer)
		case fault != nil:
			return fmt.Errorf("%s does not chain to %s: its issuer, %s, %w", c.name, c.caName, issuer, fault)
		case !slices.ContainsFunc(roots, func(root *x509.Certificate) bool { return bytes.Equal(root.RawSubject, top.RawIssuer) }):
			var subjects []string
			for _, root := range roots {
				subjects = append(subjects, option.Quote(root.Subject.String()))
			}
			return fmt.Errorf("%s is signed by another CA: its issuer is %s, but %s holds %s", c.name, issuer, c.caName, listSome(subjects))
		}
	}
	return fmt.Errorf("%s does not chain to %s: %s", c.name, c.caName, gate.OneLine(err.Error()))
}

func (c chainRules) checkNames(leaf *x509.Certificate) error {
	missing := slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return leaf.VerifyHostname(name) == nil })
	if len(missing) == 0 {
		return nil
	}
	covered := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		covered = append(covered, ip.String())
	}
	if len(covered) == 0 {
		return fmt.Errorf("%s does not cover %s: it has no subject alternative names, and a common name does not count", c.name, listSome(missing))
	}
	return fmt.Errorf("%s does not cover %s: it covers %s", c.name, listSome(missing), listSome(covered))
}
