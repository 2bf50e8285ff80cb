// Package pki is the one place that knows certificates and keys: their files, the checks of them,
// kubeconfigs, and TLS connections. It says exactly what is wrong, and never shows a file's contents.
package pki

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"readygate/probes/files"
)

// MaxSize is the largest PEM file that is read. A system's whole CA bundle is a fifth of it.
const MaxSize = 1 << 20

// A Source is a file to read or, if Data is set, what was read from one. The zero Source is none.
type Source struct {
	Name string // what causes call it
	Path string // the file, if that is not Name
	Data []byte

	in     string // the kubeconfig that holds Data
	strict bool   // a Go program is to load it, and would skip a block that follows a BOM
}

func (s Source) read(ctx context.Context, limit int64) (_ Source, err error) {
	if path := cmp.Or(s.Path, s.Name); path != "" && s.Data == nil {
		s.Data, err = files.Read(ctx, path, limit)
	}
	return s, s.rename(err)
}

// rename keeps a path that is a secret out of err.
func (s Source) rename(err error) error {
	if err == nil || s.Path == "" || s.Path == s.Name {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), s.Path, s.Name))
}

// told marks text that was read from s as a secret, unless anyone could read s.
func (s Source) told(text string) string { return files.Told(text, cmp.Or(s.in, s.Path, s.Name)) }

func (s Source) blocks(ctx context.Context) ([]*pem.Block, error) {
	s, err := s.read(ctx, MaxSize)
	if err != nil {
		return nil, err
	}
	if s.strict && bytes.Contains(s.Data, []byte(bom+beginLine)) {
		return nil, fmt.Errorf("%s has a byte order mark before a BEGIN line, which Go programs do not accept: save it without one", s.Name)
	}
	return decode(s.Name, s.Data)
}

// ParseCertificates is Certificates for data that the caller has read.
func ParseCertificates(name string, data []byte) ([]*x509.Certificate, error) {
	return Source{Name: name, Data: append([]byte{}, data...)}.Certificates(context.Background())
}

// Certificates returns those in s: at least one, in order.
func (s Source) Certificates(ctx context.Context) ([]*x509.Certificate, error) {
	blocks, err := s.blocks(ctx)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged: certificate %d cannot be parsed: %w", s.Name, len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds %s, want a certificate", s.Name, describe(blocks))
	}
	return certs, nil
}

// CheckFormat is the files.PEMChecker.
func CheckFormat(ctx context.Context, format, path string, data []byte) error {
	s := Source{Name: path, Data: data, strict: true}
	switch format {
	case "crl":
		block, _ := pem.Decode(data)
		if _, err := x509.ParseRevocationList(cmp.Or(block, &pem.Block{Bytes: data}).Bytes); err != nil {
			return fmt.Errorf("%s (%s) is not a whole certificate revocation list", path, files.Size(uint64(len(data))))
		}
		return nil
	case "public-keys":
		_, err := s.publicKeys(ctx)
		return err
	}
	certs, err := s.Certificates(ctx)
	if format == "one-certificate" && len(certs) > 1 {
		return fmt.Errorf("%s holds %d certificates, want one", path, len(certs))
	}
	if format == "only-certificates" && err == nil {
		blocks, _ := decode(path, data)
		if i := slices.IndexFunc(blocks, func(block *pem.Block) bool { return block.Type != "CERTIFICATE" }); i >= 0 {
			return fmt.Errorf("%s holds %s in PEM block %d, want only certificates", path, describe(blocks[:i+1]), i+1)
		}
	}
	return err
}

// key returns the first private key in s, be it PKCS#1, SEC 1 or PKCS#8.
func (s Source) key(ctx context.Context) (crypto.Signer, error) {
	blocks, err := s.blocks(ctx)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		switch {
		case !strings.HasSuffix(block.Type, "PRIVATE KEY"):
			continue
		case block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
			return nil, fmt.Errorf("%s is encrypted with a passphrase, want a key that a service can load unattended", s.Name)
		}
		if key := parseDERKey(block.Bytes); key != nil {
			return key, nil
		}
		return nil, fmt.Errorf("%s is damaged, or is not an RSA, ECDSA or Ed25519 key in PKCS#1, SEC 1 or PKCS#8", s.Name)
	}
	return nil, fmt.Errorf("%s holds %s, want a private key", s.Name, describe(blocks))
}

// publicKeys returns those in s, at least one. Like kube-apiserver, it takes them from certificates and private keys too.
func (s Source) publicKeys(ctx context.Context) ([]crypto.PublicKey, error) {
	blocks, err := s.blocks(ctx)
	if err != nil {
		return nil, err
	}
	var keys []crypto.PublicKey
	for _, block := range blocks {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			keys = append(keys, key)
		} else if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			keys = append(keys, cert.PublicKey)
		} else if private := parseDERKey(block.Bytes); private != nil {
			keys = append(keys, private.Public())
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s is damaged, or holds no key in a form that Kubernetes reads: want a PUBLIC KEY, a certificate or a private key", s.Name)
	}
	return keys, nil
}

// matches reports whether public is the other half of private.
func matches(private crypto.Signer, public crypto.PublicKey) bool {
	own, ok := private.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && own.Equal(public)
}

// parseDERKey tries every encoding whatever the block's label, as crypto/tls does.
func parseDERKey(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	}
	return nil
}

// keyOf returns the key in s with chain, which was read from cert, or says that the key is another's.
func (s Source) keyOf(ctx context.Context, cert Source, chain []*x509.Certificate) (*tls.Certificate, error) {
	key, err := s.key(ctx)
	if err != nil {
		return nil, err
	}
	switch i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return matches(key, c.PublicKey) }); {
	case i < 0:
		return nil, fmt.Errorf("%s is another certificate's key: it does not match %s", s.Name, cert.Name)
	case i > 0:
		return nil, fmt.Errorf("%s is the key of certificate %d in %s, want that of the first", s.Name, i+1, cert.Name)
	}
	pair := &tls.Certificate{PrivateKey: key, Leaf: chain[0]}
	for _, c := range chain {
		pair.Certificate = append(pair.Certificate, c.Raw)
	}
	return pair, nil
}

const (
	beginLine = "-----BEGIN "
	endLine   = "-----END "
	bom       = "\xef\xbb\xbf"
)

// decode returns every block in data, or an error if one is incomplete.
// pem.Decode alone would skip that one in silence.
func decode(name string, data []byte) ([]*pem.Block, error) {
	// Files that were joined with cat have a BOM each.
	text := bytes.ReplaceAll(data, []byte(bom), nil)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%s is empty", name)
	}
	var blocks []*pem.Block
	start, offset := -1, 0 // start is that of the open block
	var last []byte
	for line := range bytes.Lines(text) {
		switch {
		case bytes.HasPrefix(line, []byte(beginLine)):
			if start >= 0 {
				return nil, halfWritten(name, len(blocks))
			}
			start = offset
		case bytes.HasPrefix(line, []byte(endLine)):
			var block *pem.Block
			if start >= 0 {
				block, _ = pem.Decode(text[start : offset+len(line)])
			}
			if block == nil && !bytes.HasSuffix(bytes.TrimSpace(line), []byte("-----")) {
				return nil, halfWritten(name, len(blocks))
			} else if block == nil {
				return nil, fmt.Errorf("%s is damaged: PEM block %d cannot be decoded", name, len(blocks)+1)
			}
			blocks, start = append(blocks, block), -1
		}
		offset, last = offset+len(line), line
	}
	// Zeros are space that was allocated but never filled, as after a crash.
	if start >= 0 || strings.HasPrefix(beginLine, string(last)) || len(bytes.Trim(last, "\x00")) == 0 {
		return nil, halfWritten(name, len(blocks))
	}
	if len(blocks) == 0 {
		return nil, notPEM(name, data)
	}
	return blocks, nil
}

func halfWritten(name string, whole int) error {
	return fmt.Errorf("%s is half written: PEM block %d has no complete END line", name, whole+1)
}

func notPEM(name string, data []byte) error {
	const beginInBase64 = "LS0tLS1CRUdJTi"
	switch _, err := x509.ParseCertificates(data); {
	case err == nil || parseDERKey(data) != nil:
		return fmt.Errorf("%s is DER, want PEM: convert it with openssl's -inform der", name)
	case bytes.HasPrefix(data, []byte(beginInBase64)):
		return fmt.Errorf("%s is PEM that is still encoded in base64: decode it with base64 -d", name)
	case bytes.Contains(data, []byte(beginLine)):
		return fmt.Errorf("%s is not PEM: its BEGIN line is indented or follows other text", name)
	}
	return fmt.Errorf("%s is not PEM: it has no BEGIN line", name)
}

// describe names what a file holds without quoting it.
func describe(blocks []*pem.Block) string {
	label := strings.ToLower(blocks[len(blocks)-1].Type)
	if label == "trusted certificate" {
		return "OpenSSL's TRUSTED CERTIFICATE form, which Go programs skip"
	}
	for _, kind := range []string{"certificate", "certificate request", "private key", "public key"} {
		if strings.HasSuffix(label, kind) {
			return "a " + kind
		}
	}
	return "another kind of PEM"
}
