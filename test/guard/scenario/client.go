//go:build node

package scenario

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
)

const writeEvery = 100 * time.Millisecond

// A client uses the cluster from outside, and owes nothing to readygate.
type client struct {
	t     testing.TB
	nodes []*node.Node
	http  *http.Client
}

func newClient(t testing.TB, nodes []*node.Node, certPEM, keyPEM string) *client {
	pair, err := tls.X509KeyPair([]byte(certPEM), []byte(keyPEM))
	fixture.Must(t, err)
	transport := &http.Transport{
		DialContext:     nodes[0].Cluster().Dial,
		TLSClientConfig: &tls.Config{Certificates: []tls.Certificate{pair}, InsecureSkipVerify: true},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &client{t: t, nodes: nodes, http: &http.Client{Transport: transport}}
}

// ask returns the status of the answer, or 0 if none came.
func (c *client) ask(n *node.Node, limit time.Duration, method, path, body string) int {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, method, fmt.Sprintf("https://%s:6443%s", n.IP, path), strings.NewReader(body)) // the URL is valid
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := c.http.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func (c *client) write(n *node.Node) bool {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{"written":"%d"}}}`, time.Now().UnixNano())
	return c.ask(n, time.Second, http.MethodPatch, "/api/v1/namespaces/default", patch) == http.StatusOK
}

// listens needs only the node's kernel, so a busy machine does not make it false.
func listens(n *node.Node, port int) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 1500*time.Millisecond)
	defer cancel()
	conn, err := n.Cluster().Dial(ctx, "tcp", fmt.Sprintf("%s:%d", n.IP, port))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// unready is true of an apiserver that is gone or says that it is not ready, and not of one that is only slow.
func (c *client) unready(n *node.Node) bool {
	status := c.ask(n, time.Second, http.MethodGet, "/readyz", "")
	return status != http.StatusOK && (status != 0 || !listens(n, 6443))
}

// count asks about every master at once.
func (c *client) count(is func(*node.Node) bool) int {
	var n atomic.Int32
	var asking sync.WaitGroup
	for _, master := range c.nodes {
		asking.Go(func() {
			if is(master) {
				n.Add(1)
			}
		})
	}
	asking.Wait()
	return int(n.Load())
}

func (c *client) awaitAllReady() {
	c.t.Helper()
	for _, n := range c.nodes {
		fixture.Eventually(c.t, func() error {
			if c.ask(n, 10*time.Second, http.MethodGet, "/readyz", "") != http.StatusOK || !c.write(n) {
				return fmt.Errorf("the apiserver of %s does not serve", n.Name)
			}
			return nil
		})
	}
}

// An experience is what the client saw during some work.
type experience struct {
	writes     int
	longestGap time.Duration
	// The most that were out at one time.
	membersGone, apiserversUnready int
}

// during writes every 100 ms, and tries the next apiserver when one fails, until work is done and all are ready again.
func (c *client) during(what string, work func()) (e experience) {
	c.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	began := time.Now()
	running.Go(func() {
		tick := time.NewTicker(writeEvery)
		defer tick.Stop()
		for last, server := began, 0; ctx.Err() == nil; <-tick.C {
			for range c.nodes {
				sent := time.Now()
				wrote := c.write(c.nodes[server])
				if took := time.Since(sent); took > 4*writeEvery {
					c.t.Logf("%s: a write to %s took %v (done: %t)", what, c.nodes[server].Name, took, wrote)
				}
				if e.longestGap = max(e.longestGap, time.Since(last)); wrote {
					e.writes, last = e.writes+1, time.Now()
					break
				}
				server = (server + 1) % len(c.nodes)
			}
		}
	})
	running.Go(func() {
		for gate.Sleep(ctx, writeEvery) {
			e.membersGone = max(e.membersGone, MembersGone(c.nodes))
		}
	})
	running.Go(func() {
		for gate.Sleep(ctx, 3*writeEvery) {
			e.apiserversUnready = max(e.apiserversUnready, c.count(c.unready))
		}
	})
	work()
	c.awaitAllReady()
	stop()
	running.Wait()
	c.t.Logf("%s took %v: %d writes, the longest gap %v; at most %d members gone and %d apiservers unready at once",
		what, time.Since(began).Round(time.Second), e.writes, e.longestGap.Round(10*time.Millisecond), e.membersGone, e.apiserversUnready)
	return e
}
