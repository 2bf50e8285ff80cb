package node

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/probes/endpoint"
)

// A Host is the names and addresses of a node, as far as they can be known
// without asking the network.
type Host struct {
	Own   []string            // those that its services state first
	hosts map[string][]string // the hosts file: names to addresses
}

func (n *Node) readHost() {
	hosts := map[string][]string{}
	text, _ := n.ReadFile("/etc/hosts") // a node need not have one
	for _, fields := range tableRows(text) {
		for _, name := range fields[1:] {
			hosts[endpoint.NormalHost(name)] = append(hosts[endpoint.NormalHost(name)], endpoint.NormalHost(fields[0]))
		}
	}
	var stated, assigned []string
	if n.Root == "" {
		addresses, _ := net.InterfaceAddrs()
		for _, address := range addresses {
			ip, _, _ := strings.Cut(address.String(), "/")
			assigned = append(assigned, ip)
		}
	}
	for _, s := range n.Services {
		// A member's peer URL is its own, wherever its clients are sent.
		for _, own := range append(s.Listeners(), endpoint.ParseAll(s.Flags.List("initial-advertise-peer-urls"), 0)...) {
			stated = append(stated, own.Host)
		}
		advertised := []gate.Endpoint{endpoint.At(s.Flags.Get("advertise-address"), 0), endpoint.At(s.Flags.Get("node-ip"), 0)}
		for _, own := range append(advertised, endpoint.ParseAll(s.Flags.List("advertise-client-urls"), 0)...) {
			if n.Root != "" || slices.Contains(assigned, own.Host) { // a running node knows better: it may be a shared address
				stated = append(stated, own.Host)
			}
		}
	}
	for _, installation := range n.Installations {
		stated = append(stated, installation.Addresses...)
	}
	name, _ := sys.Hostname(n.Root) // an image may have none yet
	n.Host = Host{hosts: hosts}
	for _, host := range slices.Concat(stated, []string{name}, assigned) {
		if host = endpoint.At(host, 0).Host; host != "" {
			n.Host.Own = append(n.Host.Own, host)
		}
	}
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
	isShortFor := func(short, name string) bool { return strings.HasPrefix(name, short+".") && !isAddress(name) }
	return isShortFor(a, b) || isShortFor(b, a) ||
		slices.ContainsFunc(h.resolve(a), func(address string) bool { return slices.Contains(h.resolve(b), address) })
}

// IsLocal reports whether host is known to be this node.
func (h Host) IsLocal(host string) bool {
	return slices.ContainsFunc(h.resolve(host), IsLoopback) ||
		slices.ContainsFunc(h.Own, func(own string) bool { return h.Same(host, own) })
}

// Reaches reports whether a client of to may arrive at a listener on this node.
func (h Host) Reaches(to, listener gate.Endpoint) bool {
	switch {
	case to.Socket != "" || listener.Socket != "":
		return RunPath(to.Socket) == RunPath(listener.Socket)
	case to.Port != listener.Port || !h.IsLocal(to.Host):
		return false
	case listener.Host == "" || h.Same(to.Host, listener.Host):
		return true
	}
	// A name of this node's that only DNS can resolve.
	return !h.Resolves(to.Host) && !IsLoopback(listener.Host) || !h.Resolves(listener.Host) && !IsLoopback(to.Host)
}

// BindsAnyAddress reports whether a program may bind host while another master
// has it, as the kernel allows where addresses move between them.
func (n *Node) BindsAnyAddress(host string) bool {
	family := "ipv4"
	if strings.Contains(host, ":") {
		family = "ipv6"
	}
	text, _ := sys.ReadFile(n.Root, "/proc/sys/net/"+family+"/ip_nonlocal_bind") // an image has the default
	return !IsLoopback(host) && strings.TrimSpace(string(text)) == "1"
}
