// Package remote connects to servers, with or without TLS, and says why it
// cannot. Its errors leave out the subject, which the caller names, and read
// the same from one attempt to the next. It never uses a proxy.
package remote

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// A Target is a TCP host and port. An empty host is this one.
type Target struct {
	Host string
	Port uint16
}

// ParseTarget reads "host:port", ":port" or "port".
func ParseTarget(address string) (Target, error) {
	address = strings.TrimSpace(address)
	if address != "" && strings.Trim(address, "0123456789") == "" {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return Target{}, errors.New("want host:port, such as 127.0.0.1:2379 or [::1]:2379")
	}
	return newTarget(host, port)
}

func newTarget(host, port string) (Target, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return Target{}, errors.New("want a port from 1 to 65535")
	}
	if host == "*" {
		host = ""
	}
	if _, err := netip.ParseAddr(host); err != nil && (len(host) > 254 || strings.ContainsFunc(host, notInHostName)) {
		return Target{}, errors.New("its host is neither an IP address nor a host name")
	}
	return Target{Host: host, Port: uint16(number)}, nil
}

func notInHostName(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._", r)
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// IsLoopback reports whether t is on this host for certain.
func (t Target) IsLoopback() bool { return t.loopbacks() != nil }

func (t Target) loopbacks() []netip.Addr {
	v4, v6 := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	if t.Host == "" || strings.EqualFold(t.Host, "localhost") {
		return []netip.Addr{v4, v6}
	}
	switch ip, _ := netip.ParseAddr(t.Host); {
	case ip.IsUnspecified():
		return []netip.Addr{v4, v6}
	case ip.IsLoopback():
		return []netip.Addr{ip.Unmap()}
	}
	return nil
}

// A URL is an http or https URL with a host.
type URL struct {
	url.URL
	Target Target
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
	target, err := newTarget(parsed.Hostname(), port)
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
