//go:build node

package replay

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// monotonic is the clock of systemd's timestamps, which all nodes share.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return time.Duration(now.Nano())
}

// began returns when the unit's main process was started.
func began(t *testing.T, n *node.Node, unit string) time.Duration {
	t.Helper()
	microseconds, err := strconv.Atoi(n.Property(unit, "ExecMainStartTimestampMonotonic"))
	if err != nil || microseconds == 0 {
		t.Fatalf("%s has not begun on %s (%v)", unit, n.Name, err)
	}
	return time.Duration(microseconds) * time.Microsecond
}

// An observer watches an apiserver come up, without readygate's help.
type observer struct {
	t           *testing.T
	ready       chan struct{}
	lastUnready time.Duration
}

// observe polls the node's apiserver, which must not be ready yet, until it is.
func observe(t *testing.T, p *controlplane.ControlPlane, n *node.Node) *observer {
	admin := p.CA.Issue(t, fixture.CertSpec{CommonName: "observer", Groups: []string{"system:masters"}})
	client := &http.Client{Transport: &http.Transport{DialContext: n.Dial, TLSClientConfig: admin.ClientConfig(p.CA)}}
	o := &observer{t: t, ready: make(chan struct{})}
	go func() {
		defer client.CloseIdleConnections()
		for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			asked := monotonic()
			code, err := readyz(t.Context(), client)
			if code == http.StatusOK {
				close(o.ready)
				return
			}
			if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
				o.lastUnready = asked
			}
		}
	}()
	return o
}

func readyz(ctx context.Context, client *http.Client) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://127.0.0.1:6443/readyz", nil)
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// unreadyAt waits until the apiserver is ready, and returns the last moment at
// which it certainly was not. Whatever began before that began too early.
func (o *observer) unreadyAt() time.Duration {
	o.t.Helper()
	select {
	case <-o.ready:
	case <-time.After(node.Patience):
		o.t.Fatalf("the apiserver is not ready after %v", node.Patience)
	}
	if o.lastUnready == 0 {
		o.t.Fatal("the apiserver was ready before it was observed")
	}
	return o.lastUnready
}
