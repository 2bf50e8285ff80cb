// Package pemfile loads certificates and private keys, and says exactly what is
// wrong with those it cannot. No error shows a file's contents.
//
// The Parse functions take the name that their errors call the data by.
package pemfile

import (
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"

	"readygate/probes/internal/safefile"
)

// MaxSize is the largest PEM file that is read. A system's whole CA bundle is a fifth of it.
const MaxSize = 1 << 20

// A Parser is one of the Parse functions.
type Parser[T any] func(name string, data []byte) (T, error)

// Load reads a file and parses it.
func Load[T any](ctx context.Context, path string, parse Parser[T]) (none T, err error) {
	data, err := safefile.Read(ctx, path, MaxSize)
	if err != nil {
		return none, err
	}
	return parse(path, data)
}

// Strict is parse for data that a Go program is to load. Such a program skips a block that follows a BOM.
func Strict[T any](parse Parser[T]) Parser[T] {
	return func(name string, data []byte) (none T, err error) {
		if bytes.Contains(data, []byte(bom+beginLine)) {
			return none, fmt.Errorf("%s has a byte order mark before a BEGIN line, which Go programs do not accept: save it without one", name)
		}
		return parse(name, data)
	}
}

// ParseCertificates returns the certificates in data: at least one, in order.
func ParseCertificates(name string, data []byte) ([]*x509.Certificate, error) {
	blocks, err := decode(name, data)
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
			return nil, fmt.Errorf("%s is damaged: certificate %d cannot be parsed: %w", name, len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds %s, want a certificate", name, describe(blocks))
	}
	return certs, nil
}

// OnlyCertificates fails if data has a block of another kind, which etcd refuses in a file of CAs.
func OnlyCertificates(name string, data []byte) error {
	blocks, err := decode(name, data)
	for i, block := range blocks {
		if block.Type != "CERTIFICATE" {
			return fmt.Errorf("%s holds %s in PEM block %d, want only certificates", name, describe(blocks[:i+1]), i+1)
		}
	}
	return err
}

// ParseKey returns the first private key in data, be it PKCS#1, SEC 1 or PKCS#8.
func ParseKey(name string, data []byte) (crypto.Signer, error) {
	blocks, err := decode(name, data)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		switch {
		case !strings.HasSuffix(block.Type, "PRIVATE KEY"):
			continue
		case block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
			return nil, fmt.Errorf("%s is encrypted with a passphrase, want a key that a service can load unattended", name)
		case block.Type == "OPENSSH PRIVATE KEY":
			return nil, fmt.Errorf("%s is an OpenSSH key, want PKCS#1, SEC 1 or PKCS#8", name)
		}
		if key := parseDERKey(block.Bytes); key != nil {
			return key, nil
		}
		return nil, fmt.Errorf("%s is damaged, or is not an RSA, ECDSA or Ed25519 key", name)
	}
	return nil, fmt.Errorf("%s holds %s, want a private key", name, describe(blocks))
}

// ParsePublicKeys returns the public keys in data, at least one. Like
// kube-apiserver, it takes them from certificates and private keys too.
func ParsePublicKeys(name string, data []byte) ([]crypto.PublicKey, error) {
	blocks, err := decode(name, data)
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
	switch label := blocks[len(blocks)-1].Type; {
	case len(keys) > 0:
		return keys, nil
	case label == "RSA PUBLIC KEY":
		return nil, fmt.Errorf("%s is in PKCS#1, which Kubernetes does not read: convert it with openssl rsa -RSAPublicKey_in -pubout", name)
	case label == "PUBLIC KEY" || label == "CERTIFICATE":
		return nil, fmt.Errorf("%s is damaged: its key cannot be parsed", name)
	}
	return nil, fmt.Errorf("%s holds %s, want a public key", name, describe(blocks))
}

// Matches reports whether public is the other half of private.
func Matches(private crypto.Signer, public crypto.PublicKey) bool {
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

// Pair joins a chain and its first certificate's key, or says that the key is another's.
func Pair(certName string, chain []*x509.Certificate, keyName string, key crypto.Signer) (tls.Certificate, error) {
	pair := tls.Certificate{PrivateKey: key, Leaf: chain[0]}
	for i, cert := range chain {
		if i > 0 && Matches(key, cert.PublicKey) && !Matches(key, chain[0].PublicKey) {
			return tls.Certificate{}, fmt.Errorf("%s is the key of certificate %d in %s, want that of the first", keyName, i+1, certName)
		}
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	if !Matches(key, chain[0].PublicKey) {
		return tls.Certificate{}, fmt.Errorf("%s is another certificate's key: it does not match %s", keyName, certName)
	}
	return pair, nil
}

// Pool returns a pool of certs.
func Pool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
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
	if start >= 0 || strings.HasPrefix(beginLine, string(last)) && last[0] == '-' || last[0] == 0 && isZero(last) {
		return nil, halfWritten(name, len(blocks))
	}
	if len(blocks) == 0 {
		return nil, notPEM(name, data)
	}
	return blocks, nil
}

// isZero spots space that was allocated but never filled, as after a crash.
func isZero(data []byte) bool { return len(bytes.Trim(data, "\x00")) == 0 }

func halfWritten(name string, whole int) error {
	return fmt.Errorf("%s is half written: PEM block %d has no complete END line", name, whole+1)
}

func notPEM(name string, data []byte) error {
	const beginInBase64 = "LS0tLS1CRUdJTi"
	switch _, err := x509.ParseCertificates(data); {
	case err == nil:
		return fmt.Errorf("%s is DER, want PEM: convert it with openssl x509 -inform der", name)
	case parseDERKey(data) != nil:
		return fmt.Errorf("%s is DER, want PEM: convert it with openssl pkey -inform der", name)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return fmt.Errorf("%s is UTF-16, want PEM in ASCII", name)
	case bytes.HasPrefix(data, []byte(beginInBase64)):
		return fmt.Errorf("%s is PEM that is still encoded in base64: decode it with base64 -d", name)
	case bytes.Contains(data, []byte(beginLine)):
		return fmt.Errorf("%s is not PEM: its BEGIN line is indented or follows other text", name)
	}
	return fmt.Errorf("%s is not PEM: it has no BEGIN line", name)
}

// describe names what a file holds without quoting it.
func describe(blocks []*pem.Block) string {
	switch label := blocks[len(blocks)-1].Type; {
	case label == "CERTIFICATE":
		return "only a certificate"
	case label == "TRUSTED CERTIFICATE":
		return "OpenSSL's TRUSTED CERTIFICATE form, which Go programs skip"
	case strings.HasSuffix(label, "CERTIFICATE REQUEST"):
		return "a certificate request"
	case strings.HasSuffix(label, "PRIVATE KEY"):
		return "a private key"
	case strings.HasSuffix(label, "PUBLIC KEY"):
		return "a public key"
	case label == "EC PARAMETERS":
		return "only EC parameters"
	}
	return "another kind of PEM"
}
