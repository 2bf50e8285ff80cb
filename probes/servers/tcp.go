package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/endpoint"
)

// TCP passes when an address accepts a connection or, with Free, when nothing listens on it.
type TCP struct {
	Address string      `key:"address" required:"127.0.0.1:2379" doc:"The host:port to connect to; a bare port is on this host."`
	Free    bool        `key:"free" doc:"Pass when nothing listens there instead. Implies start_only."`
	Except  option.List `key:"except" needs:"free" doc:"With free, the names of processes that may listen there, such as the one that is to be restarted."`

	target   gate.Endpoint
	excepted []endpoint.Listener // by the last run, which spares the next a search of all processes
}

// Validate implements option.Validator.
func (t *TCP) Validate() (err error) {
	switch {
	case slices.ContainsFunc(t.Except, func(name string) bool { return name == "" || name[0] == '/' }):
		return option.Errorf("except", "except takes the names of processes, such as etcd, and no paths")
	case endpoint.HasScheme(t.Address):
		return option.Errorf("address", "address is a URL, want host:port; the http check takes a URL")
	}
	if t.target, err = option.ParseAddress(t.Address); err != nil {
		return option.Errorf("address", "%s is not a TCP address: %w", option.Quote(t.Address), err)
	}
	return nil
}

// Describe implements gate.Describer.
func (t *TCP) Describe() gate.Traits {
	traits := gate.Traits{StartOnly: t.Free, Scope: gate.Scope{Network: true}, Pace: networkPace(t.target)}
	if t.Free {
		traits.Pace.Knock = nil // it waits for a port to open
	} else {
		traits.Scope.PortOnly, traits.Scope.Endpoints = true, []gate.Endpoint{endpoint.At(cmp.Or(t.target.Host, "localhost"), t.target.Port)}
	}
	return traits
}

// Check implements gate.Probe.
func (t *TCP) Check(ctx context.Context) error {
	if t.Free {
		return t.checkFree(ctx)
	}
	gate.Doing(ctx, "connecting to "+t.Address)
	conn, err := endpoint.Dial(ctx, t.target)
	if err != nil {
		return cheapIfRefused(fmt.Errorf("%s: %w", t.Address, err))
	}
	_ = conn.Close()
	return nil
}

func (t *TCP) checkFree(ctx context.Context) error {
	ips, addressErr := t.localAddresses(ctx)
	found, listErr := endpoint.Listeners(uint16(t.target.Port))
	if err := cmp.Or(addressErr, listErr); err != nil {
		return fmt.Errorf("cannot tell whether %s is free: %w", t.Address, err)
	}
	t.excepted = slices.DeleteFunc(t.excepted, func(l endpoint.Listener) bool { return !slices.Contains(found, l) })
	for _, l := range found {
		switch {
		case !slices.ContainsFunc(ips, l.Occupies) || slices.Contains(t.excepted, l):
		case len(t.Except) == 0:
			return gate.Cheap(fmt.Errorf("%s is in use: something listens on %s, want it free", t.Address, l.Address))
		case l.BelongsTo(t.Except):
			t.excepted = append(t.excepted, l)
		default:
			// Its process may have ended during the search.
			if still, err := endpoint.Listeners(uint16(t.target.Port)); err != nil || slices.Contains(still, l) {
				return fmt.Errorf("%s is in use: a process other than %s listens on %s; to see which, run: ss -ltnp sport = :%d",
					t.Address, strings.Join(t.Except, " or "), l.Address, t.target.Port)
			}
		}
	}
	return nil
}

// localAddresses refuses another host, whose ports would always look free from here.
func (t *TCP) localAddresses(ctx context.Context) ([]netip.Addr, error) {
	if t.target.Host == "" {
		return []netip.Addr{{}}, nil
	}
	gate.Doing(ctx, "resolving "+t.target.Host)
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", t.target.Host)
	if err != nil {
		return nil, errors.New("its name does not resolve")
	}
	if !slices.ContainsFunc(ips, endpoint.IsLocal) {
		return nil, errors.New("it is not an address of this host")
	}
	return ips, nil
}
