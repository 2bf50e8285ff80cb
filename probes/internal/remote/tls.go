package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"readygate/probes/internal/pemfile"
)

const maxNamesShown = 8

// A Conn is a connection that can explain its failures. Its deadline is for its user to set.
type Conn struct {
	net.Conn
	credentials *Credentials                // nil without TLS
	request     *tls.CertificateRequestInfo // nil unless the server asked for a certificate
	// Expires is when the first certificate on either side does, or zero.
	Expires time.Time
}

// Secure returns raw as a Conn, after a TLS handshake unless c is nil. It closes raw if it fails.
func Secure(ctx context.Context, raw net.Conn, host string, c *Credentials, protocol string) (*Conn, error) {
	conn := &Conn{Conn: raw, credentials: c}
	if c == nil {
		return conn, nil
	}
	config := c.Config()
	config.ServerName, config.NextProtos = cmp.Or(config.ServerName, host), []string{protocol}
	choose := config.GetClientCertificate
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		conn.request = request
		return choose(request)
	}
	secured := tls.Client(raw, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		if isHangUp(err) && conn.request == nil {
			return nil, errors.New("closed the connection during the TLS handshake; if it does not speak TLS, use http://")
		}
		return nil, conn.Explain(err)
	}
	conn.Conn = secured
	conn.Expires = c.firstExpiry(secured.ConnectionState())
	return conn, nil
}

func (c *Credentials) firstExpiry(state tls.ConnectionState) time.Time {
	certs := slices.Concat(state.VerifiedChains...)
	if c.pair != nil {
		certs = append(certs, c.pair.Leaf)
	}
	if len(certs) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

// Explain words the error of a handshake, a read or a write.
func (c *Conn) Explain(err error) error {
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(failed.UnverifiedCertificates) > 0 {
		return c.explainServerCertificate(failed.UnverifiedCertificates, failed.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New("does not speak TLS; use http://")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return c.explainAlert(op.Err)
	}
	switch {
	case isTimeout(err):
		return ErrSilent
	case isHangUp(err) && c.credentials == nil:
		return fmt.Errorf("%w; if it speaks TLS, use https://", ErrClosed)
	case isHangUp(err):
		return ErrClosed
	}
	return fmt.Errorf("the connection failed: %w", withoutAddresses(err))
}

func (c *Conn) explainServerCertificate(chain []*x509.Certificate, err error) error {
	// crypto/x509 looks at the dates and names first, but those of a stranger's certificate are beside the point.
	_, untrusted := chain[0].Verify(x509.VerifyOptions{
		Roots: c.credentials.roots, Intermediates: pemfile.Pool(chain[1:]),
		CurrentTime: nearestValid(chain[0]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if _, ok := errors.AsType[x509.UnknownAuthorityError](untrusted); ok {
		return c.explainAuthority(chain)
	}
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("its certificate is for %s, want %s", namesOf(chain[0]), mismatch.Host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.IncompatibleUsage {
		return errors.New("its certificate is not for server authentication: it, or an issuer, lacks the extended key usage serverAuth")
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		which := "its certificate"
		if !invalid.Cert.Equal(chain[0]) {
			which = fmt.Sprintf("the authority %.64q of its certificate", invalid.Cert.Subject.CommonName)
		}
		return fmt.Errorf("%s %s", which, cmp.Or(outOfDate(invalid.Cert), "is out of date"))
	}
	return fmt.Errorf("its certificate is not accepted: %w", err)
}

func nearestValid(cert *x509.Certificate) time.Time {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return cert.NotAfter
	case now.Before(cert.NotBefore):
		return cert.NotBefore
	default:
		return now
	}
}

func (c *Conn) explainAuthority(chain []*x509.Certificate) error {
	top, ca := chain[len(chain)-1], c.credentials.settings.CA.Name
	switch fault := pemfile.NamesakeFault(top, c.credentials.authorities); {
	case errors.Is(fault, pemfile.ErrOtherKey):
		return fmt.Errorf("its certificate is signed by an unknown authority, %.64q: the one of that name in %s %w", top.Issuer.CommonName, ca, fault)
	case fault != nil:
		return fmt.Errorf("its certificate is not accepted: its issuer, %.64q, %w", top.Issuer.CommonName, fault)
	}
	return fmt.Errorf("its certificate is signed by an unknown authority, %.64q, want one in %s",
		top.Issuer.CommonName, cmp.Or(ca, "the system's trust store, as no ca is given"))
}

// explainAlert looks at the client certificate itself, since servers differ in the alert that they send.
func (c *Conn) explainAlert(alert error) error {
	if c.request == nil {
		return fmt.Errorf("refused the TLS handshake (%w)", alert)
	}
	cert, name := c.credentials.Client()
	if cert == nil {
		return errors.New("wants a client certificate, and none is given")
	}
	if fault := c.ClientFault(); fault != "" {
		return fmt.Errorf("rejected the client certificate: %s", fault)
	}
	return fmt.Errorf("rejected the client certificate %s (%w)", name, alert)
}

// ClientFault says what is visibly wrong with the client certificate, or "".
func (c *Conn) ClientFault() string {
	cert, name := c.credentials.Client()
	if cert == nil {
		return ""
	}
	if fault := outOfDate(cert); fault != "" {
		return name + " " + fault
	}
	if c.request != nil && c.request.SupportsCertificate(c.credentials.pair) != nil {
		return fmt.Sprintf("%s is signed by %.64q, which the server does not trust", name, cert.Issuer.CommonName)
	}
	if !pemfile.Allows(cert, x509.ExtKeyUsageClientAuth) {
		return name + " is not for client authentication"
	}
	// A server lists its CAs by name alone, and every cluster's has the same.
	if fault := pemfile.NamesakeFault(cert, c.credentials.authorities); fault != nil {
		return fmt.Sprintf("%s is not from a CA in %s: the one with its issuer's name, %.64q, %v", name, c.credentials.settings.CA.Name, cert.Issuer.CommonName, fault)
	}
	return ""
}

// outOfDate says how cert is not valid now, or "".
func outOfDate(cert *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return "expired at " + cert.NotAfter.UTC().Format(time.RFC3339)
	case now.Before(cert.NotBefore):
		return "is not valid until " + cert.NotBefore.UTC().Format(time.RFC3339) + "; is the clock right?"
	}
	return ""
}

func namesOf(cert *x509.Certificate) string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) > maxNamesShown {
		names = append(names[:maxNamesShown], "more")
	}
	return cmp.Or(strings.Join(names, ", "), "no name (it has no subjectAltName)")
}
