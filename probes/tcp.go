package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/listeners"
	"readygate/probes/internal/remote"
)

// TCP passes when an address accepts a connection or, with Free, when nothing listens on it.
type TCP struct {
	Address string `key:"address" doc:"The host:port to connect to; a bare port is on this host."`
	Free    bool   `key:"free" doc:"Pass when nothing listens there instead. Implies start_only."`

	target remote.Target
}

// Validate implements option.Spec.
func (t *TCP) Validate() (err error) {
	if t.Address == "" {
		return option.Errorf("address", "address is required, such as 127.0.0.1:2379")
	}
	if remote.HasScheme(t.Address) {
		return option.Errorf("address", "address is a URL, want host:port; the http check takes a URL")
	}
	if t.target, err = remote.ParseTarget(t.Address); err != nil {
		return option.Errorf("address", "%s is not a TCP address: %w", option.Quote(t.Address), err)
	}
	return nil
}

// StartOnly implements option.StartOnlier.
func (t *TCP) StartOnly() bool { return t.Free }

func (t *TCP) scope() Scope {
	if t.Free {
		return Scope{Network: true}
	}
	return Scope{Network: true, PortOnly: true, Endpoints: []Endpoint{EndpointAt(cmp.Or(t.target.Host, "localhost"), int(t.target.Port))}}
}

// Pace implements gate.Pacer.
func (t *TCP) Pace() gate.Pace {
	pace := networkPace(t.target)
	if t.Free {
		pace.Knock = nil // it waits for a port to open
	}
	return pace
}

// Check implements gate.Probe.
func (t *TCP) Check(ctx context.Context) error {
	if t.Free {
		return t.checkFree(ctx)
	}
	gate.Doing(ctx, "connecting to "+t.Address)
	conn, err := t.target.Dial(ctx)
	if err != nil {
		return cheapIfRefused(fmt.Errorf("%s: %w", t.Address, err))
	}
	_ = conn.Close()
	return nil
}

func (t *TCP) checkFree(ctx context.Context) error {
	ips, err := t.localAddresses(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is free: %w", t.Address, err)
	}
	found, err := listeners.OnPort(t.target.Port)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is free: %w", t.Address, err)
	}
	for _, l := range found {
		if slices.ContainsFunc(ips, l.Occupies) {
			return gate.Cheap(fmt.Errorf("%s is in use: something listens on %s, want it free", t.Address, l.Address))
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
	if !slices.ContainsFunc(ips, listeners.IsLocal) {
		return nil, errors.New("it is not an address of this host")
	}
	return ips, nil
}
