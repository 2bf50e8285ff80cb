//go:build system

package probes

import (
	"testing"

	"readygate/test/probetest"
)

func TestRoute(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	const drops = "… drops its packets: it is a blackhole, unreachable or prohibited"
	playLocal(t, "/", []localStep{
		{"ip link set lo up", "route", "there is no default route, nor any other"},
		{"", "route: 198.51.100.7", "there is no route to 198.51.100.7"},
		{"ip link add name a type veth peer name b; ip link set dev a up; ip link set dev b up; ip address add 192.0.2.5/24 dev a",
			"route: default", "there is no default route; this host has routes to 192.0.2.0/24"},
		{"", "route: 192.0.2.0/24", ""},
		{"", "route: 192.0.2.9", ""},
		{"ip route add default via 192.0.2.1 table 100", "route", "there is no default route…"},
		{"ip rule add to 198.51.100.0/24 table 100", "route: 198.51.100.7", ""},
		{"ip route add blackhole default", "route", drops},
		{"", "route: 203.0.113.7", drops},
		{"ip route del default; ip address add 2001:db8::5/64 dev a nodad; ip route add default via 2001:db8::1", "route", ""},
		{"", "route: '::/0'", ""},
		{"", "route: 0.0.0.0/0", "there is no route to 0.0.0.0/0; this host has routes to 192.0.2.0/24, …"},
	})
	passesOnEvent(t, "/", "route: 0.0.0.0/0", "ip route add default via 192.0.2.1")
	playLocal(t, "/", []localStep{
		{"", "route: 203.0.113.7", ""},
		{"", "route: 203.0.113.0/24", "there is no route to 203.0.113.0/24…"},
		{"ip link set dev a down", "route", "there is no default route, nor any other"},
	})
}
