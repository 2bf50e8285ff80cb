package pki

import (
	"context"
	"crypto/x509"
	"net/netip"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
)

// Cert passes when a certificate is whole, in date and fit for its use.
type Cert struct {
	Path        option.Path     `key:"path" required:"/pki/etcd.crt" doc:"The certificate in PEM, which its chain and key may follow."`
	Key         option.Path     `key:"key" doc:"Its private key in PEM. It may be the same file."`
	CA          option.Path     `key:"ca" doc:"The CA certificates, one of which it must chain to."`
	Names       option.List     `key:"names" doc:"DNS names and IP addresses that it must cover."`
	Usage       option.List     `key:"usage" doc:"The uses that its whole chain must allow: server, client or both."`
	MinValidity option.Duration `key:"min_validity" doc:"How long it and its chain must stay valid."`
	ReadableBy  string          `key:"readable_by" doc:"A user, or user:group, who must be able to read all these files."`

	expiries
}

// Validate implements option.Validator.
func (c *Cert) Validate() error {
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
	return files.ValidateUser("readable_by", c.ReadableBy)
}

// Describe implements gate.Describer.
func (c *Cert) Describe() gate.Traits {
	traits := traitsOf(c.ReadableBy, c.Path, c.Key, c.CA)
	traits.Hints.Clock = true
	return traits
}

// traitsOf describes a check of a service's own files.
func traitsOf(readableBy string, paths ...option.Path) gate.Traits {
	return gate.Traits{Scope: gate.Scope{Files: option.Given(paths...), ForService: true}, Hints: files.Hints(option.Given(paths...), readableBy)}
}

// Check implements gate.Probe.
func (c *Cert) Check(ctx context.Context) error {
	source := func(path option.Path) Source { return Source{Name: string(path), strict: len(c.Usage) > 0} }
	rules := chainRules{cert: source(c.Path), ca: source(c.CA), names: c.Names, usage: c.Usage, minValidity: c.MinValidity}
	chain, err := rules.cert.Certificates(ctx)
	if err != nil {
		c.ends.Store(nil)
		return err
	}
	c.ends.Store(&map[string]time.Time{string(c.Path): chain[0].NotAfter})
	err = files.CheckReadable(ctx, option.Given(c.Path, c.Key, c.CA), c.ReadableBy)
	if err == nil && c.Key != "" {
		_, err = source(c.Key).keyOf(ctx, rules.cert, chain)
	}
	if err == nil && c.CA != "" {
		rules.roots, err = rules.ca.Certificates(ctx)
	}
	if err != nil {
		return err
	}
	return rules.check(chain)
}
