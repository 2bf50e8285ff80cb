package survey

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"readygate/gate/textfile"
	"readygate/probes"
)

// A Host is the names and addresses of a node, as far as they can be known
// without asking the network.
type Host struct {
	own   []string            // the advertised ones first
	hosts map[string][]string // the hosts file: names to addresses
}

func (n *Node) readHost() {
	h := Host{hosts: map[string][]string{}}
	text, _ := n.ReadFile("/etc/hosts") // a node need not have one
	for _, fields := range tableRows(text) {
		for _, name := range fields[1:] {
			h.hosts[probes.NormalHost(name)] = append(h.hosts[probes.NormalHost(name)], probes.NormalHost(fields[0]))
		}
	}
	name, _ := textfile.Hostname(n.Root) // an image may have none yet
	if n.Root == "" {
		addresses, _ := net.InterfaceAddrs()
		for _, address := range addresses {
			if prefix, ok := address.(*net.IPNet); ok {
				h.own = append(h.own, prefix.IP.String())
			}
		}
	}
	var stated []string
	for _, s := range n.Services {
		for _, listener := range s.Listeners() {
			stated = append(stated, listener.Host)
		}
		// A member's peer URL is its own, wherever its clients are sent.
		for _, peer := range probes.ParseEndpoints(s.Flags.List("initial-advertise-peer-urls"), 0) {
			stated = append(stated, peer.Host)
		}
		// A running node knows better: an advertised address may be a shared one.
		advertised := []string{probes.NormalHost(s.Flags.Get("advertise-address")), probes.NormalHost(s.Flags.Get("node-ip"))}
		for _, client := range probes.ParseEndpoints(s.Flags.List("advertise-client-urls"), 0) {
			advertised = append(advertised, client.Host)
		}
		for _, host := range advertised {
			if n.Root != "" || slices.Contains(h.own, host) {
				stated = append(stated, host)
			}
		}
	}
	for _, installation := range n.Installations {
		for _, address := range installation.Addresses {
			stated = append(stated, probes.NormalHost(address))
		}
	}
	h.own = slices.DeleteFunc(slices.Concat(stated, []string{probes.NormalHost(name)}, h.own), func(host string) bool { return host == "" || host == "0.0.0.0" || host == "::" })
	n.Host = h
}

// isAddress reports whether host is an IP address rather than a name.
func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// IsLoopback reports whether host names the local host wherever it is looked up.
func IsLoopback(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return host == "" || host == "localhost" || host == "localhost.localdomain" || strings.HasSuffix(host, ".localhost")
}

// Own returns the node's names and addresses, those that its services state first.
func (h Host) Own() []string { return h.own }

// resolve returns host and the addresses that the node's files give it.
func (h Host) resolve(host string) []string {
	if host == "localhost" || host == "" {
		return []string{"127.0.0.1", "::1"}
	}
	return append([]string{host}, h.hosts[host]...)
}

// Resolves reports whether host is an address, or a name that needs no DNS.
func (h Host) Resolves(host string) bool { return isAddress(host) || len(h.resolve(host)) > 1 }

// Same reports whether two names or addresses are known to be one host's.
func (h Host) Same(a, b string) bool {
	if short, domain, _ := strings.Cut(a, "."); short == b && domain != "" && !isAddress(a) {
		return true
	}
	if short, domain, _ := strings.Cut(b, "."); short == a && domain != "" && !isAddress(b) {
		return true
	}
	others := h.resolve(b)
	return slices.ContainsFunc(h.resolve(a), func(address string) bool { return slices.Contains(others, address) })
}

// IsLocal reports whether host is known to be this node.
func (h Host) IsLocal(host string) bool {
	return slices.ContainsFunc(h.resolve(host), IsLoopback) ||
		slices.ContainsFunc(h.own, func(own string) bool { return h.Same(host, own) })
}

// Reaches reports whether a client of to may arrive at a listener on this node.
func (h Host) Reaches(to, listener probes.Endpoint) bool {
	switch {
	case to.Socket != "" || listener.Socket != "":
		return SameSocket(to.Socket, listener.Socket)
	case to.Port != listener.Port || !h.IsLocal(to.Host):
		return false
	case listener.Host == "" || h.Same(to.Host, listener.Host):
		return true
	}
	// A name of this node's that only DNS can resolve.
	return !h.Resolves(to.Host) && !IsLoopback(listener.Host) || !h.Resolves(listener.Host) && !IsLoopback(to.Host)
}

// HasUser reports whether the node's /etc/passwd has a user of that name.
func (n *Node) HasUser(name string) bool {
	text, _ := n.ReadFile("/etc/passwd") // then it has none
	return name != "" && strings.Contains("\n"+string(text), "\n"+name+":")
}
