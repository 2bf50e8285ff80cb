package probes

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/pemfile"
	"readygate/probes/internal/remote"
	"readygate/probes/internal/safefile"
	"readygate/probes/kubeconfig"
)

// Kubeconfig passes when client-go would load a kubeconfig, and its certificates are good.
type Kubeconfig struct {
	Path        option.Path     `key:"path" doc:"The kubeconfig, of which the current context counts."`
	MinValidity option.Duration `key:"min_validity" doc:"How long its client certificate and its CA must stay valid."`
	ReadableBy  string          `key:"readable_by" doc:"A user, or user:group, who must be able to read it and the files that it names."`

	expiries
}

// Validate implements option.Spec.
func (k *Kubeconfig) Validate() error {
	if k.Path == "" {
		return option.Errorf("path", "a kubeconfig check needs a path")
	}
	return validateUser("readable_by", k.ReadableBy)
}

func (k *Kubeconfig) scope() Scope {
	return Scope{Files: given(k.Path), Kubeconfig: string(k.Path), ForService: true}
}

// Hints implements gate.Hinter. The files that the kubeconfig names are left to the retry.
func (k *Kubeconfig) Hints() gate.Hints {
	hints := readerHints(given(k.Path), k.ReadableBy)
	hints.Clock = true
	return hints
}

// Check implements gate.Probe.
func (k *Kubeconfig) Check(ctx context.Context) error {
	ends := map[string]time.Time{}
	defer k.ends.Store(&ends)
	path := string(k.Path)
	text, err := safefile.Read(ctx, path, kubeconfig.MaxSize)
	if err != nil {
		return err
	}
	config, err := kubeconfig.Parse(path, text)
	if err != nil {
		return err
	}
	// Both run whatever else is wrong, so that no fault hides an expiry.
	clientErr, caErr := k.checkClient(ctx, config, ends), k.checkCA(ctx, config, ends)
	if err := cmp.Or(config.Refused, clientErr, caErr); err != nil {
		return err
	}
	if _, err := (remote.Source{Name: config.Token.Path}).Secret(ctx); err != nil {
		return err
	}
	return checkReadable(ctx, append([]string{path}, config.Files()...), k.ReadableBy)
}

func (k *Kubeconfig) checkClient(ctx context.Context, config *kubeconfig.Config, ends map[string]time.Time) error {
	cert, key := sourceIn(k.Path, "client-certificate-data", config.Cert), sourceIn(k.Path, "client-key-data", config.Key)
	if cert.Name == "" {
		return nil
	}
	chain, err := loadSource(ctx, cert, pemfile.ParseCertificates)
	if err != nil {
		return err
	}
	ends[cmp.Or(config.Cert.Path, string(k.Path))] = chain[0].NotAfter
	signer, err := loadSource(ctx, key, pemfile.ParseKey)
	if err != nil {
		return err
	}
	if _, err := pemfile.Pair(cert.Name, chain, key.Name, signer); err != nil {
		return err
	}
	// The kubeconfig's CA is the server's, and need not have signed the client's certificate.
	return chainRules{name: cert.Name, minValidity: k.MinValidity, usage: []string{"client"}}.check(chain, nil, time.Now())
}

// checkCA wants one good CA in a bundle, since only the server knows which one it uses.
func (k *Kubeconfig) checkCA(ctx context.Context, config *kubeconfig.Config, ends map[string]time.Time) error {
	ca := sourceIn(k.Path, "certificate-authority-data", config.CA)
	if ca.Name == "" {
		return nil
	}
	roots, err := loadSource(ctx, ca, pemfile.ParseCertificates)
	if err != nil {
		return err
	}
	slices.SortStableFunc(roots, func(a, b *x509.Certificate) int { return b.NotAfter.Compare(a.NotAfter) })
	ends[cmp.Or(config.CA.Path, string(k.Path)+"#ca")] = roots[0].NotAfter
	var first error
	for i := range roots {
		err := chainRules{name: ca.Name, minValidity: k.MinValidity}.check(roots[i:i+1], nil, time.Now())
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// sourceIn names a kubeconfig's embedded data by its field.
func sourceIn(path option.Path, field string, source kubeconfig.Source) remote.Source {
	if source.Data != nil {
		return remote.Source{Name: fmt.Sprintf("the %s of %s", field, path), Data: source.Data}
	}
	return remote.Source{Name: source.Path}
}

func loadSource[T any](ctx context.Context, source remote.Source, parse pemfile.Parser[T]) (T, error) {
	if source.Data != nil {
		return pemfile.Strict(parse)(source.Name, source.Data)
	}
	return pemfile.Load(ctx, source.Name, pemfile.Strict(parse))
}
