package probes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/resolve"
)

// DNS passes when a name resolves.
type DNS struct {
	Name      string      `key:"name" doc:"The name to look up."`
	Server    string      `key:"server" doc:"The IP address, with an optional port, of a server to ask instead of /etc/hosts and resolv.conf."`
	Addresses option.List `key:"addresses" doc:"IP addresses that must all be among the answers."`

	server netip.AddrPort
	wanted []netip.Addr
}

// Validate implements option.Spec.
func (d *DNS) Validate() error {
	if d.Name == "" {
		return option.Errorf("name", "a dns check needs a name")
	}
	if _, err := netip.ParseAddr(d.Name); err == nil {
		return option.Errorf("name", "%s is an address, so there is nothing to resolve", d.Name)
	}
	if !resolve.ValidName(d.Name) {
		return option.Errorf("name", "%s is not a DNS name, such as master-0.example.com, with no scheme or port", option.Quote(d.Name))
	}
	if ip, err := netip.ParseAddr(strings.Trim(d.Server, "[]")); err == nil {
		d.server = netip.AddrPortFrom(ip, resolve.Port)
	} else if d.Server != "" {
		if d.server, err = netip.ParseAddrPort(d.Server); err != nil || d.server.Port() == 0 {
			return option.Errorf("server", "%s is not an IP address with an optional port, such as 10.0.0.2:53", option.Quote(d.Server))
		}
	}
	d.wanted = nil
	for _, text := range d.Addresses {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return option.Errorf("addresses", "%s is not an IP address", option.Quote(text))
		}
		d.wanted = append(d.wanted, ip.Unmap())
	}
	return nil
}

func (*DNS) scope() Scope { return Scope{Network: true} }

// Hints implements gate.Hinter.
func (d *DNS) Hints() gate.Hints {
	if d.Server != "" {
		return gate.Hints{Addresses: true}
	}
	return gate.Hints{Addresses: true, Paths: []string{resolve.ConfigFile, resolve.HostsFile}}
}

// Pace implements gate.Pacer. No event tells of a new record.
func (*DNS) Pace() gate.Pace {
	return gate.Pace{Retry: 250 * time.Millisecond, Floor: 50 * time.Millisecond}
}

// Check implements gate.Probe.
func (d *DNS) Check(ctx context.Context) error {
	found, origin, err := d.lookUp(ctx)
	if err != nil {
		return fmt.Errorf("%s does not resolve: %s", d.Name, gate.OneLine(err.Error()))
	}
	if missing := d.missing(found); len(missing) > 0 {
		slices.SortFunc(found, netip.Addr.Compare) // round robin would change the cause at each run
		return fmt.Errorf("%s resolves to %s%s, which lacks %s", d.Name, listSome(found), origin, listSome(missing))
	}
	return nil
}

func (d *DNS) missing(found []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(d.wanted), func(ip netip.Addr) bool { return slices.Contains(found, ip) })
}

func (d *DNS) lookUp(ctx context.Context) (found []netip.Addr, origin string, err error) {
	enough := func(found []netip.Addr) bool { return len(d.missing(found)) == 0 }
	if d.Server != "" {
		found, err = resolve.Config{Servers: []netip.AddrPort{d.server}}.Lookup(ctx, d.Name, enough)
		return found, "", err
	}
	for {
		if found, err = resolve.Hosts(ctx, d.Name); err != nil || len(found) > 0 {
			return found, " in " + resolve.HostsFile, err
		}
		config, err := resolve.SystemConfig(ctx)
		if err != nil {
			return nil, "", err
		}
		lookupCtx, cancel := context.WithCancelCause(ctx)
		go cancelOnNewServers(lookupCtx, config.Servers, cancel)
		found, err = config.Lookup(lookupCtx, d.Name, enough)
		cancel(nil)
		switch {
		case err != nil && errors.Is(context.Cause(lookupCtx), errNewServers):
			continue
		case err != nil && config.Default:
			err = fmt.Errorf("%s is missing or names no server, and the default does not help: %w", resolve.ConfigFile, err)
		}
		return found, "", err
	}
}

var errNewServers = errors.New("resolv.conf has changed")

// cancelOnNewServers ends the wait for a silent server that resolv.conf no
// longer names. An event could not: it only asks for the next run.
func cancelOnNewServers(ctx context.Context, servers []netip.AddrPort, cancel context.CancelCauseFunc) {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			// Not with ctx, whose note of what the check is doing must stay.
			if now, err := resolve.SystemConfig(context.Background()); err == nil && !slices.Equal(now.Servers, servers) {
				cancel(errNewServers)
			}
		}
	}
}
