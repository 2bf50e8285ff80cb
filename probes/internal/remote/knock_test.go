package remote

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestKnockReturnsOnlyOnceThePortOpens(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "localhost"} {
		port := fixture.FreePort(t)
		target, err := ParseTarget(fmt.Sprint(host, ":", port))
		fixture.Must(t, err)
		knock := func(patience time.Duration) (opened bool) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			target.Knock(ctx, time.Millisecond)
			return ctx.Err() == nil
		}
		if knock(100 * time.Millisecond) {
			t.Errorf("%s: it returned while the port was closed", host)
		}
		opened := make(chan bool)
		go func() { opened <- knock(fixture.Patience) }()
		knock(20 * time.Millisecond) // so that the other's socket has been refused before
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		fixture.Must(t, err)
		if !<-opened {
			t.Errorf("%s: it missed the port's opening", host)
		}
		listener.Close()
	}
}
