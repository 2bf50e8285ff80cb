// Package machine has the checks of the machine itself: its mounts, network, name, clock and units, and commands.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/jsimonetti/rtnetlink/v2"
	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/option"
)

// Address passes when an IP address is assigned to this host and can be bound.
type Address struct {
	IP        string `key:"ip" doc:"The address, or a network in CIDR form that any address may be in."`
	Interface string `key:"interface" doc:"The interface that must have it. Alone, it asks for any global address there."`

	network netip.Prefix // what ip allows; invalid without one
	bits    int          // the prefix length of an ip such as 10.0.0.5/24, else 0
}

// Validate implements option.Validator.
func (a *Address) Validate() error {
	switch {
	case strings.ContainsAny(a.Interface, "/ \t"):
		return option.Errorf("interface", "%s is not an interface's name", option.Quote(a.Interface))
	case a.IP == "" && a.Interface == "":
		return option.Errorf("ip", "an address check needs an ip or an interface")
	case a.IP == "":
		return nil
	}
	if prefix, err := netip.ParsePrefix(a.IP); err == nil {
		if a.network = prefix; prefix != prefix.Masked() {
			a.network, a.bits = netip.PrefixFrom(prefix.Addr(), prefix.Addr().BitLen()), prefix.Bits()
		}
		return nil
	}
	ip, err := netip.ParseAddr(strings.Trim(a.IP, "[]"))
	switch {
	case err != nil:
		return option.Errorf("ip", "%s is not an IP address or a CIDR, such as 10.0.0.5 or 10.0.0.0/24", option.Quote(a.IP))
	case ip.IsUnspecified():
		return option.Errorf("ip", "%[1]s is never assigned: write %[1]s/0 for any address", ip)
	case ip.Zone() != "" && a.Interface != "" && ip.Zone() != a.Interface:
		return option.Errorf("interface", "%s names another interface than %s", a.IP, a.Interface)
	}
	a.Interface = cmp.Or(ip.Zone(), a.Interface)
	a.network = netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen())
	return nil
}

// Describe implements gate.Describer.
func (a *Address) Describe() gate.Traits {
	return gate.Traits{Subject: cmp.Or(a.IP, a.Interface), Scope: gate.Scope{Network: true}, Hints: gate.Hints{Addresses: true}}
}

// Check implements gate.Probe.
func (a *Address) Check(ctx context.Context) error {
	gate.Doing(ctx, "asking the kernel for its addresses")
	links, err := net.Interfaces()
	if err != nil {
		return fmt.Errorf("cannot list the network interfaces: %w", err)
	}
	var names []string
	for _, link := range links {
		names = append(names, link.Name)
	}
	if a.Interface != "" && !slices.Contains(names, a.Interface) {
		return fmt.Errorf("interface %s does not exist; this host has %s", a.Interface, gate.ListSome(names))
	}
	all, err := assignedAddresses(links)
	if err != nil {
		return fmt.Errorf("cannot list the network addresses: %w", err)
	}
	var fault error
	var others []assigned
	for _, found := range all {
		here := a.Interface == "" || found.link.Name == a.Interface
		switch {
		case here && a.wants(found.Addr()):
			if fault = a.unusable(found); fault == nil {
				return nil
			}
		case fault == nil && a.network.IsSingleIP() && a.wants(found.Addr()):
			fault = fmt.Errorf("%s is on %s, want it on %s", found.Addr(), gate.OneLine(found.link.Name), a.Interface)
		case here && found.Addr().IsGlobalUnicast():
			others = append(others, found)
		}
	}
	return cmp.Or(fault, a.missing(others))
}

// wants keeps loopback and link-local addresses, which a host has without any
// network, from answering for a wider range.
func (a *Address) wants(ip netip.Addr) bool {
	if !a.network.IsValid() {
		return ip.IsGlobalUnicast()
	}
	base := a.network.Addr()
	return a.network.Contains(ip) && (ip.IsGlobalUnicast() || base.IsLoopback() || base.IsLinkLocalUnicast())
}

func (a *Address) unusable(found assigned) error {
	where := fmt.Sprintf("%s on %s", found.Addr(), gate.OneLine(found.link.Name))
	switch {
	case found.link.Flags&net.FlagUp == 0:
		return fmt.Errorf("%s is not usable: the interface is down", where)
	case found.flags&unix.IFA_F_DADFAILED != 0:
		return fmt.Errorf("%s is not usable: another host has it (dadfailed)", where)
	case found.flags&unix.IFA_F_TENTATIVE != 0 && found.link.Flags&net.FlagRunning == 0:
		return fmt.Errorf("%s is tentative: the interface has no carrier", where)
	case found.flags&unix.IFA_F_TENTATIVE != 0:
		return fmt.Errorf("%s is tentative: duplicate address detection has not finished", where)
	case a.bits != 0 && found.Bits() != a.bits:
		return fmt.Errorf("%s has the prefix length /%d, want /%d", where, found.Bits(), a.bits)
	}
	return nil
}

func (a *Address) missing(others []assigned) error {
	holder, has := cmp.Or(a.Interface, "this host"), cmp.Or(gate.ListSome(others), "no global address")
	switch {
	case !a.network.IsValid():
		return fmt.Errorf("%s has %s", holder, has)
	case a.network.IsSingleIP():
		return fmt.Errorf("%s is not assigned; %s has %s", a.network.Addr(), holder, has)
	}
	return fmt.Errorf("no address in %s is assigned; %s has %s", a.network, holder, has)
}

type assigned struct {
	netip.Prefix
	link  net.Interface
	flags uint8
}

// assignedAddresses asks netlink itself, since package net drops the flags.
func assignedAddresses(links []net.Interface) ([]assigned, error) {
	conn, err := rtnetlink.Dial(nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	messages, err := conn.Address.List()
	var all []assigned
	for _, m := range messages {
		i := slices.IndexFunc(links, func(l net.Interface) bool { return l.Index == int(m.Index) })
		if i < 0 || m.Attributes == nil {
			continue
		}
		ip, ok := netip.AddrFromSlice(m.Attributes.Local) // on a point-to-point link, Address is the peer's
		if !ok {
			ip, _ = netip.AddrFromSlice(m.Attributes.Address)
		}
		all = append(all, assigned{netip.PrefixFrom(ip, int(m.PrefixLength)), links[i], m.Flags})
	}
	return all, err
}
