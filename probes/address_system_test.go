//go:build system

package probes

import (
	"fmt"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestAddress(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	playLocal(t, "/", []localStep{
		{"ip link set lo up", "address: 192.0.2.5", "192.0.2.5 is not assigned; this host has no global address"},
		{"", "address: 127.0.0.1", ""},
		{"", "address: 0.0.0.0/0", "no address in 0.0.0.0/0 is assigned; this host has no global address"},
		{"", "address: {interface: a}", "interface a does not exist; this host has lo…"},
		{"ip link add name a type veth peer name b", "address: {interface: a}", "a has no global address"},
		{"ip address add 192.0.2.5/24 dev a", "address: 192.0.2.5", "192.0.2.5 on a is not usable: the interface is down"},
		{"ip link set dev a up", "address: {ip: 192.0.2.5, interface: a}", ""},
		{"", "address: {interface: a}", ""},
		{"", "address: 192.0.2.0/24", ""},
		{"", "address: 192.0.2.5/24", ""},
		{"", "address: 192.0.2.6/24", "192.0.2.6 is not assigned; this host has 192.0.2.5/24"},
		{"", "address: 192.0.2.5/16", "192.0.2.5 on a has the prefix length /24, want /16"},
		{"", "address: 10.0.0.0/8", "no address in 10.0.0.0/8 is assigned; this host has 192.0.2.5/24"},
		{"", "address: {ip: 192.0.2.5, interface: b}", "192.0.2.5 is on a, want it on b"},
		{"ip address add 198.51.100.1 peer 198.51.100.2 dev a", "address: 198.51.100.2", "198.51.100.2 is not assigned…"},
		{"", "address: 198.51.100.1", ""},
		{"ip address add fe80::5/64 dev a nodad", "address: fe80::5%a", ""},
		{"ip address add 2001:db8::5/64 dev a", "address: 2001:db8::5", "2001:db8::5 on a is tentative: the interface has no carrier"},
	})
	passesOnEvent(t, "/", "address: 2001:db8::5", "ip link set dev b up")

	eventually := func(check, want string) {
		probe := localProbe(t, check)
		fixture.Eventually(t, func() error {
			if cause := fmt.Sprint(probe.Check(t.Context())); !strings.HasSuffix(cause, want) {
				return fmt.Errorf("got %s, want %s", cause, want)
			}
			return nil
		})
	}
	probetest.Sh(t, "/", "ip address add 2001:db8::5/64 dev b; echo 600 >/proc/sys/net/ipv6/conf/a/dad_transmits; ip address add 2001:db8::6/64 dev a")
	eventually("address: {ip: '2001:db8::5', interface: b}", "another host has it (dadfailed)")
	eventually("address: 2001:db8::6", "is tentative: duplicate address detection has not finished")
}
