//go:build system

package probes

import (
	"context"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestDNSFollowsTheSystemFiles(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	probetest.Sh(t, "/etc", "ip link set lo up; hostname plain; rm -f resolv.conf hosts")
	serveDNS(t, "127.0.0.2:53")
	playLocal(t, "/etc", []localStep{
		{"", "dns: master.test", "master.test does not resolve: /etc/resolv.conf is missing or names no server…127.0.0.1:53: connection refused"},
		{`printf 'nameserver 127.0.0.3 # down\r\nnameserver 127.0.0.2\r\n' >resolv.conf`, "dns: master.test", ""},
		{"", "dns: master", "master does not resolve: 127.0.0.2:53 has no such name"},
		{"hostname plain.test", "dns: master", ""},
		{"echo search other >>resolv.conf", "dns: master", "…has no such name (also tried under other)"},
		{"echo search broken.test other test >>resolv.conf", "dns: master", ""},
		{"", "dns: master.", "master. does not resolve…"},
		{"echo 192.0.2.9 a MASTER >hosts", "dns: {name: master, addresses: 192.0.2.1}", "master resolves to 192.0.2.9 in /etc/hosts, which lacks 192.0.2.1"},
		{"rm hosts resolv.conf", "dns: master", "master does not resolve…"},
	})
	passesOnEvent(t, "/etc", "dns: master.test", "echo nameserver 127.0.0.2 >resolv.conf")
	passesOnEvent(t, "/etc", "dns: late", "echo 192.0.2.9 late >hosts")

	// A run that is waiting for a silent server turns to the new one.
	silent := silentDNS(t, "127.0.0.4:53")
	probetest.Sh(t, "/etc", "echo nameserver 127.0.0.4 >resolv.conf")
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	probe, result := localProbe(t, "dns: master.test"), make(chan error)
	go func() { result <- probe.Check(ctx) }()
	fixture.Must(t, silent.SetDeadline(time.Now().Add(fixture.Patience)))
	_, _, err := silent.ReadFrom(make([]byte, 512))
	fixture.Must(t, err)
	probetest.Sh(t, "/etc", "echo nameserver 127.0.0.2 >new; mv new resolv.conf")
	probetest.Want(t, <-result, probetest.Passes)
}
