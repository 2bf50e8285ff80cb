package endpoint

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"readygate/gate"
	"readygate/gate/option"
)

// A URL is an http or https URL with a host.
type URL struct {
	url.URL
	Target gate.Endpoint
}

// ParseURL reads a URL, which gets scheme if it has none. Its errors do not
// quote it, since it may hold a password.
func ParseURL(raw, scheme string) (*URL, error) {
	raw = strings.TrimSpace(raw)
	if !HasScheme(raw) {
		raw = scheme + "://" + raw
	}
	parsed, err := url.Parse(raw)
	if err != nil {
		return nil, fmt.Errorf("is not a valid URL, such as %s://host:port", scheme)
	}
	port := map[string]string{"http": "80", "https": "443"}[parsed.Scheme]
	switch {
	case port == "":
		return nil, fmt.Errorf("has the scheme %.16q, want http or https", parsed.Scheme)
	case parsed.Hostname() == "":
		return nil, errors.New("has no host")
	case parsed.Port() != "":
		port = parsed.Port()
	case parsed.Hostname() == "http" || parsed.Hostname() == "https":
		return nil, errors.New(`needs "://" after its scheme`)
	}
	target, err := option.ParseAddress(net.JoinHostPort(parsed.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("is not a valid URL: %w", err)
	}
	return &URL{URL: *parsed, Target: target}, nil
}

// HasScheme reports whether raw begins with a word and "://".
func HasScheme(raw string) bool {
	before, _, found := strings.Cut(raw, "://")
	return found && !strings.ContainsAny(before, "/?#")
}

// IsTLS reports whether the scheme is https.
func (u *URL) IsTLS() bool { return u.Scheme == "https" }

// String leaves out what may be secret: the user, the password and the query.
func (u *URL) String() string { return u.Scheme + "://" + u.Host + u.EscapedPath() }
