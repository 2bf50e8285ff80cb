package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jsimonetti/rtnetlink/v2"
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

// Validate implements option.Validator.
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

// Describe implements gate.Describer.
func (*Route) Describe() gate.Traits {
	return gate.Traits{
		Scope: gate.Scope{Network: true},
		Hints: gate.Hints{Routes: true, Addresses: true}, // a link that goes down takes its routes along with no event of theirs
		Pace:  gate.Pace{Floor: 100 * time.Millisecond},  // a routing daemon may change thousands of routes in a burst
	}
}

// Check implements gate.Probe.
func (r *Route) Check(ctx context.Context) error {
	gate.Doing(ctx, "asking the kernel for its routes")
	if r.address.IsValid() {
		return r.checkAddress()
	}
	forwarding, dropping, err := mainRoutes()
	if err != nil {
		return fmt.Errorf("cannot list the routes: %w", err)
	}
	wanted := "default route"
	if r.network.IsValid() {
		wanted = "route to " + r.network.String()
	}
	isWanted := func(to netip.Prefix) bool { return to == r.network || !r.network.IsValid() && to.Bits() == 0 }
	if slices.ContainsFunc(forwarding, isWanted) {
		return nil
	}
	others := slices.DeleteFunc(forwarding, func(to netip.Prefix) bool { return to.Addr().IsLinkLocalUnicast() || to.Addr().IsLoopback() })
	switch {
	case slices.ContainsFunc(dropping, isWanted):
		return fmt.Errorf("the only %s drops its packets: it is a blackhole, unreachable or prohibited", wanted)
	case len(others) == 0:
		return fmt.Errorf("there is no %s, nor any other", wanted)
	}
	return fmt.Errorf("there is no %s; this host has routes to %s", wanted, gate.ListSome(others))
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

// mainRoutes returns the destinations that `ip route` and `ip -6 route` show.
func mainRoutes() (forwarding, dropping []netip.Prefix, err error) {
	conn, err := rtnetlink.Dial(nil)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		messages, err := conn.Route.ListMatch(&rtnetlink.RouteMessage{Family: family})
		if err != nil {
			return nil, nil, err
		}
		for _, m := range messages {
			to, ok := netip.AddrFromSlice(m.Attributes.Dst)
			if !ok {
				to = map[uint8]netip.Addr{unix.AF_INET: netip.IPv4Unspecified(), unix.AF_INET6: netip.IPv6Unspecified()}[family]
			}
			switch {
			case m.Family != family: // asked for a family that it lacks, the kernel lists all others
			case m.Table != unix.RT_TABLE_MAIN || m.Flags&unix.RTM_F_CLONED != 0:
			case m.Type == unix.RTN_UNICAST:
				forwarding = append(forwarding, netip.PrefixFrom(to, int(m.DstLength)))
			default:
				dropping = append(dropping, netip.PrefixFrom(to, int(m.DstLength)))
			}
		}
	}
	return forwarding, dropping, nil
}
