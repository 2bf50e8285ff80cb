package socket

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"syscall"
	"time"

	"readygate/gate"
)

// writeTimeout is only for a request that does not fit in the socket's buffer.
const writeTimeout = time.Second

// ErrNoDaemon means that nothing accepts connections on the socket.
var ErrNoDaemon = errors.New("no daemon")

// A Client talks to the daemon in a runtime directory. Each call ends when its ctx does.
type Client struct{ RuntimeDir string }

// Wait calls hear for each line of the answer, and returns nil if the result was among them.
func (c Client) Wait(ctx context.Context, req WaitRequest, hear func(WaitMessage)) error {
	ended := false
	err := c.exchange(ctx, waitRoute, req, func(answer *json.Decoder) error {
		for {
			var message WaitMessage
			if err := answer.Decode(&message); err != nil {
				return err
			}
			hear(message)
			ended = ended || message.Result != nil
		}
	})
	if ended { // all but a receipt has come
		return nil
	}
	return err
}

// Status has the daemon look at gates, and returns what it sees.
func (c Client) Status(ctx context.Context, req StatusRequest) (Status, error) {
	query := url.Values{"config": {req.Config}}
	for _, name := range req.Gates {
		query.Add("gate", string(name))
	}
	return ask[Status](ctx, c, statusRoute+"?"+query.Encode(), nil)
}

// Cluster asks the daemon about the cluster.
func (c Client) Cluster(ctx context.Context, req ClusterRequest) (ClusterAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	return ask[ClusterAnswer](ctx, c, clusterRoute, req)
}

// Unmet returns the unmet timeouts of this boot, once the daemon has stored all its events.
func (c Client) Unmet(ctx context.Context) ([]gate.Event, error) {
	return ask[[]gate.Event](ctx, c, unmetRoute, nil)
}

// Record hands an event to the daemon.
func (c Client) Record(ctx context.Context, event gate.Event) (Receipt, error) {
	return ask[Receipt](ctx, c, eventsRoute, event)
}

// Reload has the daemon read its config again.
func (c Client) Reload(ctx context.Context) error {
	_, err := ask[struct{}](ctx, c, reloadRoute, nil)
	return err
}

// ReloadBypasses has the daemon read the bypasses again.
func (c Client) ReloadBypasses(ctx context.Context) error {
	_, err := ask[struct{}](ctx, c, bypassesRoute, nil)
	return err
}

// ask makes a request whose answer is one document.
func ask[T any](ctx context.Context, c Client, route string, request any) (T, error) {
	var document T
	err := c.exchange(ctx, route, request, func(answer *json.Decoder) error { return answer.Decode(&document) })
	return document, err
}

// exchange makes one request on a connection of its own. It does without
// http.Transport, whose goroutines would show in the time that a wait takes.
func (c Client) exchange(ctx context.Context, route string, request any, read func(*json.Decoder) error) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	conn, err := dial(c.RuntimeDir)
	if err != nil {
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			err = errno
		}
		return fmt.Errorf("%w at %s (%w)", ErrNoDaemon, filepath.Join(c.RuntimeDir, socketName), err)
	}
	defer conn.Close()

	// ctx does not cut the write short: a silent daemon reads an event when it is back.
	// A write may fail because the daemon has refused us already; its answer says why.
	_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: readygate\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", route, body.Len(), &body)
	defer context.AfterFunc(ctx, func() {
		if route == waitRoute {
			_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
			_, _ = io.WriteString(conn, goodbye)
		}
		_ = conn.Close()
	})()
	err = readAnswer(conn, read)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func readAnswer(conn io.Reader, read func(*json.Decoder) error) error {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would drain it; the caller closes the connection
	if err != nil {
		return err
	}
	answer := json.NewDecoder(response.Body)
	if response.StatusCode == http.StatusOK {
		return read(answer)
	}
	var reason Error
	if err := answer.Decode(&reason); err != nil || reason.Code == "" {
		return fmt.Errorf("the daemon answered %s", response.Status)
	}
	return &reason
}
