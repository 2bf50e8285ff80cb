// Package endpoint names where servers listen, connects there, and says why it cannot. Errors leave out
// the subject, which the caller names, and read the same from one attempt to the next. It never uses a proxy.
package endpoint

import (
	"cmp"
	"net/netip"
	"strings"

	"readygate/gate"
	"readygate/gate/option"
)

// At returns a TCP endpoint in the form in which equal ones compare equal.
func At(host string, port int) gate.Endpoint {
	if host = NormalHost(host); host == "0.0.0.0" || host == "::" {
		host = ""
	}
	return gate.Endpoint{Host: host, Port: port}
}

// IsLoopback reports whether e is on this host for certain.
func IsLoopback(e gate.Endpoint) bool { return loopbacks(e) != nil }

func loopbacks(e gate.Endpoint) []netip.Addr {
	switch ip, _ := netip.ParseAddr(e.Host); {
	case e.Host == "", strings.EqualFold(e.Host, "localhost"), ip.IsUnspecified():
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	case ip.IsLoopback():
		return []netip.Addr{ip.Unmap()}
	}
	return nil
}

// NormalHost gives every spelling of a name or an address the same form.
func NormalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// Parse reads a URL or HOST:PORT as the checks do, or a unix:// socket.
// Without a port or a scheme it has defaultPort.
func Parse(text string, defaultPort int) (gate.Endpoint, bool) {
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if hasScheme && strings.HasPrefix(scheme, "unix") {
		return gate.Endpoint{Socket: rest}, rest != ""
	}
	if e, err := option.ParseAddress(cmp.Or(rest, text)); err == nil {
		return At(e.Host, e.Port), true
	}
	u, err := ParseURL(text, "http")
	if err != nil {
		return gate.Endpoint{}, false
	}
	if !hasScheme && u.Port() == "" {
		return At(u.Target.Host, defaultPort), true
	}
	return At(u.Target.Host, u.Target.Port), true
}

// ParseAll is Parse for a list. It leaves out what it cannot read.
func ParseAll(texts []string, defaultPort int) (endpoints []gate.Endpoint) {
	for _, text := range texts {
		if e, ok := Parse(text, defaultPort); ok {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}
