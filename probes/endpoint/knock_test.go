package endpoint

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
)

func TestKnockReturnsOnlyOnceSomethingListens(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "0.0.0.0", ""} {
		port := fixture.FreePort(t)
		await := func(patience time.Duration) (found bool) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			Knock(ctx, gate.Endpoint{Port: port}, time.Millisecond)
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
