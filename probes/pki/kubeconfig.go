package pki

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
)

// Kubeconfig passes when client-go would load a kubeconfig, and its certificates are good.
type Kubeconfig struct {
	Path        option.Path     `key:"path" required:"/etc/kubernetes/kubelet.conf" doc:"The kubeconfig, of which the current context counts."`
	MinValidity option.Duration `key:"min_validity" doc:"How long its client certificate and its CA must stay valid."`
	ReadableBy  string          `key:"readable_by" doc:"A user, or user:group, who must be able to read it and the files that it names."`

	expiries
}

// Validate implements option.Validator.
func (k *Kubeconfig) Validate() error { return files.ValidateUser("readable_by", k.ReadableBy) }

// Describe implements gate.Describer. The files that the kubeconfig names are left to the retry.
func (k *Kubeconfig) Describe() gate.Traits {
	traits := traitsOf(k.ReadableBy, k.Path)
	traits.Scope.Kubeconfig, traits.Hints.Clock = string(k.Path), true
	return traits
}

// Check implements gate.Probe.
func (k *Kubeconfig) Check(ctx context.Context) error {
	ends := map[string]time.Time{}
	defer k.ends.Store(&ends)
	path := string(k.Path)
	config, err := ReadKubeconfig(ctx, path)
	if err != nil {
		return err
	}
	config.CA.strict, config.Cert.strict, config.Key.strict = true, true, true
	// All run whatever else is wrong, so that no fault hides an expiry.
	err = cmp.Or(config.Refused, k.checkClient(ctx, config, ends), k.checkCA(ctx, config.CA, ends))
	if err == nil && config.Token.Path != "" {
		_, err = config.Token.Secret(ctx)
	}
	for _, source := range []Source{{Name: path, Path: path}, config.CA, config.Cert, config.Key, config.Token} {
		if err == nil && source.Path != "" {
			err = source.rename(files.CheckReadable(ctx, []string{source.Path}, k.ReadableBy))
		}
	}
	return err
}

func (k *Kubeconfig) checkClient(ctx context.Context, config *Context, ends map[string]time.Time) error {
	if config.Cert.Name == "" {
		return nil
	}
	chain, err := config.Cert.Certificates(ctx)
	if err != nil {
		return err
	}
	ends[cmp.Or(config.Cert.Path, string(k.Path))] = chain[0].NotAfter
	_, err = config.Key.keyOf(ctx, config.Cert, chain)
	// The kubeconfig's CA is the server's, and need not have signed the client's certificate.
	return cmp.Or(err, chainRules{cert: config.Cert, minValidity: k.MinValidity, usage: []string{"client"}}.check(chain))
}

// checkCA wants one good CA in a bundle, since only the server knows which one it uses.
func (k *Kubeconfig) checkCA(ctx context.Context, ca Source, ends map[string]time.Time) error {
	if ca.Name == "" {
		return nil
	}
	roots, err := ca.Certificates(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(roots, func(a, b *x509.Certificate) int { return b.NotAfter.Compare(a.NotAfter) })
	ends[cmp.Or(ca.Path, string(k.Path)+"#ca")] = roots[0].NotAfter
	rules := chainRules{cert: ca, minValidity: k.MinValidity}
	if slices.ContainsFunc(roots, func(root *x509.Certificate) bool { return rules.check([]*x509.Certificate{root}) == nil }) {
		return nil
	}
	return rules.check(roots[:1])
}
