package option

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"readygate/gate"
)

// ParseAddress reads "host:port", ":port" or "port". An empty host is this one.
func ParseAddress(address string) (gate.Endpoint, error) {
	address = strings.TrimSpace(address)
	if address != "" && strings.Trim(address, "0123456789") == "" {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return gate.Endpoint{}, errors.New("want host:port, such as 127.0.0.1:2379 or [::1]:2379")
	}
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || number == 0:
		return gate.Endpoint{}, errors.New("want a port from 1 to 65535")
	case host == "" || host == "*":
		return gate.Endpoint{Port: int(number)}, nil
	case !isHost(host):
		return gate.Endpoint{}, errors.New("its host is neither an IP address nor a host name")
	}
	return gate.Endpoint{Host: host, Port: int(number)}, nil
}

// ParseHost reads a host, whose port may be left out.
func ParseHost(text string, defaultPort int) (e gate.Endpoint, ok bool) {
	if e, err := ParseAddress(text); err == nil && e.Host != "" {
		return e, true
	}
	host := strings.Trim(text, "[]")
	return gate.Endpoint{Host: host, Port: defaultPort}, isHost(host)
}

func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host != "" && len(host) <= 254 && gate.ConsistsOf(host, "-._")
}
