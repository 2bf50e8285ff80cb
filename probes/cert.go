package probes

import (
	"context"
	"crypto/x509"
	"net/netip"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/pemfile"
)

// Cert passes when a certificate is whole, in date and fit for its use.
type Cert struct {
	Path        option.Path     `key:"path" doc:"The certificate in PEM, which its chain and key may follow."`
	Key         option.Path     `key:"key" doc:"Its private key in PEM. It may be the same file."`
	CA          option.Path     `key:"ca" doc:"The CA certificates, one of which it must chain to."`
	Names       option.List     `key:"names" doc:"DNS names and IP addresses that it must cover."`
	Usage       option.List     `key:"usage" doc:"The uses that its whole chain must allow: server, client or both."`
	MinValidity option.Duration `key:"min_validity" doc:"How long it and its chain must stay valid."`
	ReadableBy  string          `key:"readable_by" doc:"A user, or user:group, who must be able to read all these files."`

	expiries
}

// Validate implements option.Spec.
func (c *Cert) Validate() error {
	if c.Path == "" {
		return option.Errorf("path", "a cert check needs a path")
	}
	if strings.Contains(string(c.Path), "*") {
		return option.Errorf("path", "a cert check takes one file, not a glob: write a check for each certificate")
	}
	for i, use := range c.Usage {
		if c.Usage[i] = strings.ToLower(use); usages[c.Usage[i]] == x509.ExtKeyUsageAny {
			return option.Errorf("usage", "%s is not a usage, want server or client", option.Quote(use))
		}
	}
	for _, name := range c.Names {
		if _, err := netip.ParseAddr(strings.Trim(name, "[]")); err != nil && (name == "" || strings.ContainsAny(name, ":/ ")) {
			return option.Errorf("names", "%s is not a DNS name or an IP address: leave out any scheme, prefix or port", option.Quote(name))
		}
	}
	return validateUser("readable_by", c.ReadableBy)
}

func (c *Cert) scope() Scope { return Scope{Files: given(c.Path, c.Key, c.CA), ForService: true} }

// Hints implements gate.Hinter.
func (c *Cert) Hints() gate.Hints {
	hints := readerHints(c.scope().Files, c.ReadableBy)
	hints.Clock = true
	return hints
}

// Check implements gate.Probe.
func (c *Cert) Check(ctx context.Context) error {
	parseCertificates, parseKey := pemfile.ParseCertificates, pemfile.ParseKey
	if len(c.Usage) > 0 {
		parseCertificates, parseKey = pemfile.Strict(parseCertificates), pemfile.Strict(parseKey)
	}
	chain, err := pemfile.Load(ctx, string(c.Path), parseCertificates)
	if err != nil {
		c.ends.Store(nil)
		return err
	}
	c.ends.Store(&map[string]time.Time{string(c.Path): chain[0].NotAfter})
	if err := checkReadable(ctx, c.scope().Files, c.ReadableBy); err != nil {
		return err
	}
	if c.Key != "" {
		key, err := pemfile.Load(ctx, string(c.Key), parseKey)
		if err != nil {
			return err
		}
		if _, err := pemfile.Pair(string(c.Path), chain, string(c.Key), key); err != nil {
			return err
		}
	}
	var roots []*x509.Certificate
	if c.CA != "" {
		if roots, err = pemfile.Load(ctx, string(c.CA), parseCertificates); err != nil {
			return err
		}
	}
	rules := chainRules{name: string(c.Path), caName: string(c.CA), names: c.Names, usage: c.Usage, minValidity: c.MinValidity}
	return rules.check(chain, roots, time.Now())
}
