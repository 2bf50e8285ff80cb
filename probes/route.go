package probes

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/option"
)

// Route passes when the kernel has a route.
type Route struct {
	To string `key:"to" doc:"The route's destination: default, which is the default, or a network in CIDR form, or an address that any route may lead to."`

	network netip.Prefix // invalid for the default route of either family
	address netip.Addr
}

// Validate implements option.Spec.
func (r *Route) Validate() (err error) {
	if r.To = cmp.Or(r.To, "default"); strings.EqualFold(r.To, "default") {
		return nil
	}
	if r.network, err = netip.ParsePrefix(r.To); err == nil {
		r.network = r.network.Masked()
		return nil
	}
	switch r.address, err = netip.ParseAddr(strings.Trim(r.To, "[]")); {
	case err != nil:
		return option.Errorf("to", "%s is not default, a CIDR or an IP address, such as 10.96.0.0/12 or 10.0.0.5", option.Quote(r.To))
	case r.address.IsUnspecified():
		return option.Errorf("to", "no route leads to %[1]s: write %[1]s/0 for the default route", r.address)
	}
	return nil
}

func (*Route) scope() Scope { return Scope{Network: true} }

// Hints implements gate.Hinter. A link that goes down takes its routes along with no event of theirs.
func (*Route) Hints() gate.Hints { return gate.Hints{Routes: true, Addresses: true} }

// Pace implements gate.Pacer. A routing daemon may change thousands of routes in a burst.
func (*Route) Pace() gate.Pace { return gate.Pace{Floor: remoteRetry} }

// Check implements gate.Probe.
func (r *Route) Check(ctx context.Context) error {
	gate.Doing(ctx, "asking the kernel for its routes")
	if r.address.IsValid() {
		return r.checkAddress()
	}
	routes, err := mainRoutes()
	if err != nil {
		return fmt.Errorf("cannot list the routes: %w", err)
	}
	wanted := "default route"
	if r.network.IsValid() {
		wanted = "route to " + r.network.String()
	}
	var others []netip.Prefix
	var blocked bool
	for _, found := range routes {
		switch same := found.to == r.network || !r.network.IsValid() && found.to.Bits() == 0; {
		case same && found.forwards:
			return nil
		case same:
			blocked = true
		case found.forwards && !found.to.Addr().IsLinkLocalUnicast() && !found.to.Addr().IsLoopback():
			others = append(others, found.to)
		}
	}
	switch {
	case blocked:
		return fmt.Errorf("the only %s drops its packets: it is a blackhole, unreachable or prohibited", wanted)
	case len(others) == 0:
		return fmt.Errorf("there is no %s, nor any other", wanted)
	}
	return fmt.Errorf("there is no %s; this host has routes to %s", wanted, listSome(others))
}

// checkAddress has the kernel choose a route, by all its rules. Connecting a UDP socket sends nothing.
func (r *Route) checkAddress() error {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(r.address, 9)))
	if err == nil {
		return conn.Close()
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case unix.ENETUNREACH:
		return fmt.Errorf("there is no route to %s", r.address)
	case unix.EHOSTUNREACH, unix.EACCES, unix.EINVAL:
		return fmt.Errorf("the route to %s drops its packets: it is a blackhole, unreachable or prohibited", r.address)
	}
	return fmt.Errorf("cannot find a route to %s: %w", r.address, err)
}

type route struct {
	to       netip.Prefix
	forwards bool
}

// mainRoutes returns the routes that `ip route` and `ip -6 route` show.
func mainRoutes() ([]route, error) {
	messages, err := netlinkDump(unix.RTM_GETROUTE)
	if err != nil {
		return nil, err
	}
	var routes []route
	for _, message := range messages {
		var header unix.RtMsg
		if _, err := binary.Decode(message.Data, binary.NativeEndian, &header); err != nil || message.Header.Type != unix.RTM_NEWROUTE {
			continue
		}
		to, known := map[uint8]netip.Addr{unix.AF_INET: netip.IPv4Unspecified(), unix.AF_INET6: netip.IPv6Unspecified()}[header.Family]
		if !known || header.Table != unix.RT_TABLE_MAIN || header.Flags&unix.RTM_F_CLONED != 0 {
			continue
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return nil, err
		}
		for _, attribute := range attributes {
			if attribute.Attr.Type == unix.RTA_DST {
				to, _ = netip.AddrFromSlice(attribute.Value)
			}
		}
		routes = append(routes, route{netip.PrefixFrom(to, int(header.Dst_len)), header.Type == unix.RTN_UNICAST})
	}
	return routes, nil
}

func netlinkDump(request int) ([]syscall.NetlinkMessage, error) {
	dump, err := syscall.NetlinkRIB(request, unix.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	return syscall.ParseNetlinkMessage(dump)
}
