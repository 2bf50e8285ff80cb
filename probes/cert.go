package probes

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/access"
	"readygate/probes/internal/account"
	"readygate/probes/internal/pemfile"
)

// Cert passes when a certificate is whole, in date and fit for its use.
type Cert struct {
	Path        option.Path     `key:"path" doc:"The certificate in PEM, which its chain and key may follow."`
	Key         option.Path     `key:"key" doc:"Its private key in PEM. It may be the same file."`
	CA          option.Path     `key:"ca" doc:"The CA certificates, one of which it must chain to."`
	Names       option.List     `key:"names" doc:"DNS names and IP addresses that it must cover."`
	MinValidity option.Duration `key:"min_validity" doc:"How long it and its chain must stay valid."`
	ReadableBy  string          `key:"readable_by" doc:"A user, or user:group, who must be able to read all these files."`

	notAfter atomic.Pointer[time.Time]
}

// Validate implements option.Spec.
func (c *Cert) Validate() error {
	if c.Path == "" {
		return option.Errorf("path", "a cert check needs a path")
	}
	if strings.Contains(string(c.Path), "*") {
		return option.Errorf("path", "a cert check takes one file, not a glob: write a check for each certificate")
	}
	if err := unlessEmpty(c.ReadableBy, account.Validate); err != nil {
		return option.Errorf("readable_by", "%w", err)
	}
	for _, name := range c.Names {
		if _, err := netip.ParseAddr(strings.Trim(name, "[]")); err != nil && (name == "" || strings.ContainsAny(name, ":/ ")) {
			return option.Errorf("names", "%s is not a DNS name or an IP address: leave out any scheme, prefix or port", option.Quote(name))
		}
	}
	return nil
}

func (c *Cert) scope() Scope { return Scope{Files: given(c.Path, c.Key, c.CA), ForService: true} }

// Hints implements gate.Hinter.
func (c *Cert) Hints() gate.Hints {
	hints := gate.Hints{Paths: c.scope().Files, Clock: true}
	if c.ReadableBy != "" {
		hints.Paths = append(hints.Paths, account.Files()...)
	}
	return hints
}

// Expiry implements gate.Expirer.
func (c *Cert) Expiry() (path string, notAfter time.Time, ok bool) {
	if end := c.notAfter.Load(); end != nil {
		return string(c.Path), *end, true
	}
	return string(c.Path), time.Time{}, false
}

// Check implements gate.Probe.
func (c *Cert) Check(ctx context.Context) error {
	chain, err := pemfile.Certificates(ctx, string(c.Path))
	if err != nil {
		c.notAfter.Store(nil)
		return err
	}
	c.notAfter.Store(&chain[0].NotAfter)
	if err := c.checkReadable(ctx); err != nil {
		return err
	}
	if c.Key != "" {
		key, err := pemfile.Key(ctx, string(c.Key))
		if err != nil {
			return err
		}
		if _, err := pemfile.Pair(string(c.Path), chain, string(c.Key), key); err != nil {
			return err
		}
	}
	var roots []*x509.Certificate
	if c.CA != "" {
		if roots, err = pemfile.Certificates(ctx, string(c.CA)); err != nil {
			return err
		}
	}
	return c.checkChain(chain, roots, time.Now())
}

func (c *Cert) checkReadable(ctx context.Context) error {
	if c.ReadableBy == "" {
		return nil
	}
	reader, err := account.Credentials(ctx, c.ReadableBy)
	if err != nil {
		return fmt.Errorf("%s is not readable by %s: %w", c.Path, c.ReadableBy, err)
	}
	for _, path := range c.scope().Files {
		if err := access.Readable(ctx, path, reader); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cert) checkChain(chain, roots []*x509.Certificate, now time.Time) error {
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
		if left := cert.NotAfter.Sub(now); left < time.Duration(c.MinValidity) {
			return fmt.Errorf("%s expires in %s, at %s, want at least %s", c.describe(cert, leaf, roots), roughly(left), stamp(cert.NotAfter), c.MinValidity)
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

func (c *Cert) describe(cert, leaf *x509.Certificate, roots []*x509.Certificate) string {
	switch {
	case cert == leaf:
		return string(c.Path)
	case slices.Contains(roots, cert):
		return fmt.Sprintf("the CA %s in %s", option.Quote(cert.Subject.String()), c.CA)
	}
	return fmt.Sprintf("the issuer %s in %s", option.Quote(cert.Subject.String()), c.Path)
}

// verify checks the chain. top is the highest certificate of it that is at hand.
func (c *Cert) verify(chain, roots []*x509.Certificate, top *x509.Certificate, now time.Time) error {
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
		namesake := slices.IndexFunc(roots, func(root *x509.Certificate) bool { return bytes.Equal(root.RawSubject, top.RawIssuer) })
		if namesake < 0 {
			var subjects []string
			for _, root := range roots {
				subjects = append(subjects, option.Quote(root.Subject.String()))
			}
			return fmt.Errorf("%s is signed by another CA: its issuer is %s, but %s holds %s", c.Path, issuer, c.CA, listSome(subjects))
		}
		forged := roots[namesake].CheckSignature(top.SignatureAlgorithm, top.RawTBSCertificate, top.Signature)
		if _, weak := errors.AsType[x509.InsecureAlgorithmError](forged); forged != nil && !weak {
			return fmt.Errorf("%s is signed by another CA: %s has its issuer's name, %s, but a different key", c.Path, c.CA, issuer)
		}
	}
	return fmt.Errorf("%s does not chain to %s: %s", c.Path, c.CA, gate.OneLine(err.Error()))
}

func (c *Cert) checkNames(leaf *x509.Certificate) error {
	missing := slices.DeleteFunc(slices.Clone(c.Names), func(name string) bool { return leaf.VerifyHostname(name) == nil })
	if len(missing) == 0 {
		return nil
	}
	covered := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		covered = append(covered, ip.String())
	}
	if len(covered) == 0 {
		return fmt.Errorf("%s does not cover %s: it has no subject alternative names, and a common name does not count", c.Path, listSome(missing))
	}
	return fmt.Errorf("%s does not cover %s: it covers %s", c.Path, listSome(missing), listSome(covered))
}
