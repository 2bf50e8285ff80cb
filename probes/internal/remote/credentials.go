package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"unicode/utf8"

	"readygate/gate/textfile"
	"readygate/probes/internal/pemfile"
	"readygate/probes/internal/safefile"
)

const maxSecretSize = 64 << 10

// A Source is a file to read or, if Data is set, embedded data. The zero Source is none.
type Source struct {
	Name string // the file's path, or what to call the data
	Data []byte
}

func (s Source) read(ctx context.Context, limit int64) (_ Source, err error) {
	if s.Name != "" && s.Data == nil {
		s.Data, err = safefile.Read(ctx, s.Name, limit)
	}
	return s, err
}

func (s Source) equal(other Source) bool {
	return s.Name == other.Name && bytes.Equal(s.Data, other.Data)
}

// Secret returns a token or a password, without the BOM and the line ends that an editor adds.
func (s Source) Secret(ctx context.Context) (string, error) {
	s, err := s.read(ctx, maxSecretSize)
	if err != nil || s.Name == "" {
		return "", err
	}
	secret := strings.Trim(textfile.Decode(s.Data), "\r\n")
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
		if *source, err = source.read(ctx, pemfile.MaxSize); err != nil {
			return nil, err
		}
	}
	if previous != nil && s.equal(previous.settings) {
		return previous, nil
	}
	c := &Credentials{settings: s}
	if s.CA.Name != "" {
		if c.authorities, err = pemfile.ParseCertificates(s.CA.Name, s.CA.Data); err != nil {
			return nil, err
		}
		c.roots = pemfile.Pool(c.authorities)
	}
	if s.Cert.Name != "" {
		if c.pair, err = parsePair(s.Cert, s.Key); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (s Settings) equal(other Settings) bool {
	return s.CA.equal(other.CA) && s.Cert.equal(other.Cert) && s.Key.equal(other.Key) &&
		s.ServerName == other.ServerName && s.Insecure == other.Insecure
}

func parsePair(cert, key Source) (*tls.Certificate, error) {
	chain, err := pemfile.ParseCertificates(cert.Name, cert.Data)
	if err != nil {
		return nil, err
	}
	signer, err := pemfile.ParseKey(key.Name, key.Data)
	if err != nil {
		return nil, err
	}
	pair, err := pemfile.Pair(cert.Name, chain, key.Name, signer)
	return &pair, err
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

// Client returns the client certificate and what to call it, or nil.
func (c *Credentials) Client() (cert *x509.Certificate, name string) {
	if c == nil || c.pair == nil {
		return nil, ""
	}
	return c.pair.Leaf, c.settings.Cert.Name
}
