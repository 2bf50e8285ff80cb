package machine

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// DNS passes when a name resolves.
type DNS struct {
	Name      string      `key:"name" required:"master-0.example.com" doc:"The name to look up."`
	Server    string      `key:"server" doc:"The IP address, with an optional port, of a server to ask instead of /etc/hosts and resolv.conf."`
	Addresses option.List `key:"addresses" doc:"IP addresses that must all be among the answers."`

	server netip.AddrPort
	wanted []netip.Addr
}

// Validate implements option.Validator.
func (d *DNS) Validate() (err error) {
	if _, err := netip.ParseAddr(d.Name); err == nil {
		return option.Errorf("name", "%s is an address, so there is nothing to resolve", d.Name)
	}
	if !validName(d.Name) {
		return option.Errorf("name", "%s is not a DNS name, such as master-0.example.com, with no scheme or port", option.Quote(d.Name))
	}
	if d.Server != "" {
		server, _ := option.ParseHost(d.Server, dnsPort) // what is no host is no address either
		if d.server, err = netip.ParseAddrPort(server.String()); err != nil {
			return option.Errorf("server", "%s is not an IP address with an optional port, such as 10.0.0.2:53", option.Quote(d.Server))
		}
	}
	for _, text := range d.Addresses {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return option.Errorf("addresses", "%s is not an IP address", option.Quote(text))
		}
		d.wanted = append(d.wanted, ip.Unmap())
	}
	return nil
}

// Describe implements gate.Describer. No event tells of a new record.
func (d *DNS) Describe() gate.Traits {
	hints := gate.Hints{Addresses: true}
	if d.Server == "" {
		hints.Paths = []string{resolvConf, hostsFile}
	}
	return gate.Traits{Scope: gate.Scope{Network: true}, Hints: hints, Pace: gate.Pace{Retry: 250 * time.Millisecond, Floor: 50 * time.Millisecond}}
}

// Check implements gate.Probe.
func (d *DNS) Check(ctx context.Context) error {
	found, origin, err := d.lookUp(ctx)
	if err != nil {
		return fmt.Errorf("%s does not resolve: %s", d.Name, gate.OneLine(err.Error()))
	}
	if missing := d.missing(found); len(missing) > 0 {
		slices.SortFunc(found, netip.Addr.Compare) // round robin would change the cause at each run
		return fmt.Errorf("%s resolves to %s%s, which lacks %s", d.Name, gate.ListSome(found), origin, gate.ListSome(missing))
	}
	return nil
}

func (d *DNS) missing(found []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(d.wanted), func(ip netip.Addr) bool { return slices.Contains(found, ip) })
}

func (d *DNS) lookUp(ctx context.Context) (found []netip.Addr, origin string, err error) {
	enough := func(found []netip.Addr) bool { return len(d.missing(found)) == 0 }
	if d.Server != "" {
		found, err = (&resolver{servers: []netip.AddrPort{d.server}}).lookUp(ctx, d.Name, enough)
		return found, "", err
	}
	if found, err = inHostsFile(ctx, d.Name); err != nil || len(found) > 0 {
		return found, " in " + hostsFile, err
	}
	system, err := systemResolver(ctx)
	if err != nil {
		return nil, "", err
	}
	named := system.servers
	if len(named) == 0 { // as the C library does
		system.servers = []netip.AddrPort{netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), dnsPort)}
	}
	current, cancel := context.WithCancel(ctx)
	defer cancel()
	go cancelOnNewServers(current, named, cancel)
	switch found, err = system.lookUp(current, d.Name, enough); {
	case err != nil && current.Err() != nil && ctx.Err() == nil:
		return d.lookUp(ctx)
	case err != nil && len(named) == 0:
		err = fmt.Errorf("%s is missing or names no server, and the default does not help: %w", resolvConf, err)
	}
	return found, "", err
}

// cancelOnNewServers ends the wait for a silent server that resolv.conf no
// longer names. An event could not: it only asks for the next run.
func cancelOnNewServers(ctx context.Context, servers []netip.AddrPort, cancel func()) {
	for gate.Sleep(ctx, 100*time.Millisecond) {
		// Not with ctx, whose note of what the check is doing must stay.
		if now, err := systemResolver(context.Background()); err == nil && !slices.Equal(now.servers, servers) {
			cancel()
		}
	}
}
