package listeners

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestAwaitReturnsOnlyOnceSomethingListens(t *testing.T) {
	ips := []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("127.0.0.1")}
	for _, host := range []string{"127.0.0.1", "0.0.0.0", ""} {
		port := fixture.FreePort(t)
		await := func(patience time.Duration) (found bool) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			Await(ctx, time.Millisecond, ips, uint16(port))
			return ctx.Err() == nil
		}
		found := make(chan bool)
		go func() { found <- await(fixture.Patience) }()
		if await(100 * time.Millisecond) {
			t.Errorf("%q: it returned while nothing listened", host)
		}
		network := map[bool]string{true: "tcp", false: "tcp4"}[host == ""]
		listener, err := net.Listen(network, fmt.Sprint(host, ":", port))
		fixture.Must(t, err)
		if !<-found {
			t.Errorf("%q: it missed the listener", host)
		}
		listener.Close()
	}
}
