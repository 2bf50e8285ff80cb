package pki

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"readygate/probes/endpoint"
)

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
		if endpoint.IsHangUp(err) && conn.request == nil {
			return nil, errors.New("closed the connection during the TLS handshake; if it does not speak TLS, use http://")
		}
		return nil, conn.Explain(err)
	}
	conn.Conn = secured
	certs := slices.Concat(secured.ConnectionState().VerifiedChains...)
	if c.pair != nil {
		certs = append(certs, c.pair.Leaf)
	}
	if len(certs) > 0 {
		conn.Expires = slices.MinFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	}
	return conn, nil
}

// Explain words the error of a handshake, a read or a write.
func (c *Conn) Explain(err error) error {
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(failed.UnverifiedCertificates) > 0 {
		return c.explainServerCertificate(failed.UnverifiedCertificates, failed.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return c.explainAlert(op.Err)
	}
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("does not speak TLS; use http://")
	case endpoint.IsTimeout(err):
		return endpoint.ErrSilent
	case endpoint.IsHangUp(err) && c.credentials == nil:
		return fmt.Errorf("%w; if it speaks TLS, use https://", endpoint.ErrClosed)
	case endpoint.IsHangUp(err):
		return endpoint.ErrClosed
	}
	return fmt.Errorf("the connection failed: %w", endpoint.WithoutAddresses(err))
}

func (c *Conn) explainServerCertificate(chain []*x509.Certificate, err error) error {
	// crypto/x509 looks at the dates and names first, but those of a stranger's certificate are beside the point.
	at := time.Now()
	if at.After(chain[0].NotAfter) {
		at = chain[0].NotAfter
	} else if at.Before(chain[0].NotBefore) {
		at = chain[0].NotBefore
	}
	top, ca := chain[len(chain)-1], c.credentials.settings.CA.Name
	unknown, namesake := isUnknownAuthority(verify(chain, c.credentials.roots, at)), namesakeFault(top, c.credentials.authorities)
	mismatch, misnamed := errors.AsType[x509.HostnameError](err)
	switch invalid, _ := errors.AsType[x509.CertificateInvalidError](err); {
	case unknown && namesake != nil:
		return fmt.Errorf("its certificate is signed by an unknown authority, %.64q: the one of that name in %s %w", top.Issuer.CommonName, ca, namesake)
	case unknown:
		return fmt.Errorf("its certificate is signed by an unknown authority, %.64q, want one in %s",
			top.Issuer.CommonName, cmp.Or(ca, "the system's trust store, as no ca is given"))
	case misnamed:
		return fmt.Errorf("its certificate is for %s, want %s", cmp.Or(namesOf(chain[0]), "no name (it has no subjectAltName)"), mismatch.Host)
	case invalid.Reason == x509.IncompatibleUsage:
		return errors.New("its certificate is not for server authentication: it, or an issuer, lacks the extended key usage serverAuth")
	case invalid.Reason == x509.Expired && invalid.Cert.Equal(chain[0]):
		return fmt.Errorf("its certificate %s", outOfDate(invalid.Cert))
	case invalid.Reason == x509.Expired:
		return fmt.Errorf("the authority %.64q of its certificate %s", invalid.Cert.Subject.CommonName, outOfDate(invalid.Cert))
	}
	return fmt.Errorf("its certificate is not accepted: %w", err)
}

// explainAlert looks at the client certificate itself, since servers differ in the alert that they send.
func (c *Conn) explainAlert(alert error) error {
	switch fault := c.ClientFault(); {
	case c.request == nil:
		return fmt.Errorf("refused the TLS handshake (%w)", alert)
	case c.credentials.pair == nil:
		return errors.New("wants a client certificate, and none is given")
	case fault != "":
		return fmt.Errorf("rejected the client certificate: %s", fault)
	}
	return fmt.Errorf("rejected the client certificate %s (%w)", c.credentials.settings.Cert.Name, alert)
}

// ClientFault says what is visibly wrong with the client certificate, or "".
func (c *Conn) ClientFault() string {
	if c.credentials == nil || c.credentials.pair == nil {
		return ""
	}
	cert, source := c.credentials.pair.Leaf, c.credentials.settings.Cert
	name, issuer := source.Name, source.told(fmt.Sprintf("%.64q", cert.Issuer.CommonName))
	switch fault := namesakeFault(cert, c.credentials.authorities); {
	case outOfDate(cert) != "":
		return name + " " + outOfDate(cert)
	case c.request != nil && c.request.SupportsCertificate(c.credentials.pair) != nil:
		return fmt.Sprintf("%s is signed by %s, which the server does not trust", name, issuer)
	case !Allows(cert, x509.ExtKeyUsageClientAuth):
		return name + " is not for client authentication"
	case fault != nil: // a server lists its CAs by name alone, and every cluster's has the same
		return fmt.Sprintf("%s is not from a CA in %s: the one with its issuer's name, %s, %v", name, c.credentials.settings.CA.Name, issuer, fault)
	}
	return ""
}
