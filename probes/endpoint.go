package probes

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"readygate/probes/internal/remote"
)

// An Endpoint is where a server listens or a client connects.
type Endpoint struct {
	Host   string // a name or an address; "" for every address
	Port   int
	Socket string // in place of those two
}

func (e Endpoint) String() string {
	return cmp.Or(e.Socket, net.JoinHostPort(e.Host, strconv.Itoa(e.Port)))
}

// EndpointAt returns a TCP endpoint in the form in which equal ones compare equal.
func EndpointAt(host string, port int) Endpoint {
	if host = NormalHost(host); host == "0.0.0.0" || host == "::" {
		host = ""
	}
	return Endpoint{Host: host, Port: port}
}

func endpointOf(t remote.Target) Endpoint { return EndpointAt(t.Host, int(t.Port)) }

// NormalHost gives every spelling of a name or an address the same form.
func NormalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// ParseEndpoint reads a URL or HOST:PORT as the checks do, or a unix:// socket.
// Without a port or a scheme it has defaultPort.
func ParseEndpoint(text string, defaultPort int) (Endpoint, bool) {
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if hasScheme && strings.HasPrefix(scheme, "unix") {
		return Endpoint{Socket: rest}, rest != ""
	}
	if target, err := remote.ParseTarget(cmp.Or(rest, text)); err == nil {
		return endpointOf(target), true
	}
	u, err := remote.ParseURL(text, "http")
	if err != nil {
		return Endpoint{}, false
	}
	if !hasScheme && u.Port() == "" {
		return EndpointAt(u.Target.Host, defaultPort), true
	}
	return endpointOf(u.Target), true
}

// ParseEndpoints is ParseEndpoint for a list. It leaves out what it cannot read.
func ParseEndpoints(texts []string, defaultPort int) (endpoints []Endpoint) {
	for _, text := range texts {
		if e, ok := ParseEndpoint(text, defaultPort); ok {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}
