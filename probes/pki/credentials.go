package pki

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/sys"
	"readygate/probes/endpoint"
)

const maxSecretSize = 64 << 10

// TLS holds the options that the etcd, apiserver and http kinds share.
type TLS struct {
	CA                 option.Path `key:"ca" doc:"The authorities that may have signed the server's certificate; by default the system's."`
	Cert               option.Path `key:"cert" doc:"The client certificate to show."`
	Key                option.Path `key:"key" needs:"cert" doc:"The client certificate's key, if it is not in the same file."`
	ServerName         string      `key:"server_name" doc:"The name that the server's certificate must cover, if not the URL's host."`
	InsecureSkipVerify bool        `key:"insecure_skip_verify" excludes:"ca" doc:"Accept any server certificate."`
}

// DefaultScheme is for a URL that has none.
func (t *TLS) DefaultScheme() string {
	if *t == (TLS{}) {
		return "http"
	}
	return "https"
}

// CheckScheme refuses options that a plain URL would ignore.
func (t *TLS) CheckScheme(key string, u *endpoint.URL) error {
	if !u.IsTLS() && *t != (TLS{}) {
		return option.Errorf(key, "%s is plain HTTP, so the TLS options would be ignored; use https:// or remove them", u)
	}
	return nil
}

// Settings returns the files to load.
func (t *TLS) Settings() Settings {
	return Settings{
		CA:         Source{Name: string(t.CA)},
		Cert:       Source{Name: string(t.Cert)},
		Key:        Source{Name: string(cmp.Or(t.Key, t.Cert))},
		ServerName: t.ServerName,
		Insecure:   t.InsecureSkipVerify,
	}
}

// TraitsOf describes a check of urls, of which a nil one is left out.
func (t *TLS) TraitsOf(pace gate.Pace, urls []*endpoint.URL, secrets ...option.Path) gate.Traits {
	scope := gate.Scope{Network: true, Files: option.Given(append(secrets, t.CA, t.Cert, t.Key)...)}
	var names []string
	for _, u := range urls {
		if u != nil {
			scope.Endpoints, names = append(scope.Endpoints, endpoint.At(u.Target.Host, u.Target.Port)), append(names, u.String())
		}
	}
	return gate.Traits{Subject: strings.Join(names, ","), Scope: scope, Hints: gate.Hints{Paths: scope.Files}, Pace: pace}
}

// Secret returns a token or a password, without the BOM and the line ends that an editor adds.
func (s Source) Secret(ctx context.Context) (string, error) {
	s, err := s.read(ctx, maxSecretSize)
	if err != nil || s.Name == "" {
		return "", err
	}
	secret := strings.Trim(sys.DecodeText(s.Data), "\r\n")
	switch {
	case strings.TrimSpace(secret) == "":
		return "", fmt.Errorf("%s is empty", s.Name)
	case strings.Contains(secret, "\x00") || !utf8.ValidString(secret):
		return "", fmt.Errorf("%s is not UTF-8 text", s.Name)
	case strings.ContainsAny(secret, "\r\n"):
		return "", fmt.Errorf("%s has more than one line, want the secret alone", s.Name)
	}
	return secret, nil
}

// Settings say whom a TLS client trusts and who it is.
type Settings struct {
	CA, Cert, Key Source
	ServerName    string
	Insecure      bool
}

// Credentials are Settings that have been read and parsed.
type Credentials struct {
	settings    Settings
	roots       *x509.CertPool      // nil means the system's
	authorities []*x509.Certificate // those in roots
	pair        *tls.Certificate    // nil without a client certificate
}

// Load reads the files. It returns previous, which may be nil, if nothing has changed since.
func (s Settings) Load(ctx context.Context, previous *Credentials) (_ *Credentials, err error) {
	for _, source := range []*Source{&s.CA, &s.Cert, &s.Key} {
		if *source, err = source.read(ctx, MaxSize); err != nil {
			return nil, err
		}
	}
	if previous != nil && reflect.DeepEqual(s, previous.settings) {
		return previous, nil
	}
	c := &Credentials{settings: s}
	if s.CA.Name != "" {
		c.authorities, err = s.CA.Certificates(ctx)
		c.roots = pool(c.authorities)
	}
	if s.Cert.Name != "" && err == nil {
		var chain []*x509.Certificate
		if chain, err = s.Cert.Certificates(ctx); err == nil {
			c.pair, err = s.Key.keyOf(ctx, s.Cert, chain)
		}
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Config returns new settings for crypto/tls.
func (c *Credentials) Config() *tls.Config {
	return &tls.Config{
		RootCAs:            c.roots,
		ServerName:         c.settings.ServerName,
		InsecureSkipVerify: c.settings.Insecure, //nolint:gosec // only when the check asks for it
		// Certificates would hold back one from a CA that the server does not
		// list, and an apiserver would then let it in as anonymous.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return cmp.Or(c.pair, new(tls.Certificate)), nil
		},
	}
}

// User returns the client certificate's common name, in quotes, or "".
func (c *Credentials) User() string {
	if c == nil || c.pair == nil {
		return ""
	}
	return c.settings.Cert.told(fmt.Sprintf("%.64q", c.pair.Leaf.Subject.CommonName))
}
