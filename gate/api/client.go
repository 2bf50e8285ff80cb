package api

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

// Wait calls hear for each line of the answer, and returns nil after the result.
func (c Client) Wait(ctx context.Context, req WaitRequest, hear func(WaitMessage)) error {
	return exchange(ctx, c, http.MethodPost, waitRoute, &req, func(answer *json.Decoder) error {
		for {
			var message WaitMessage
			if err := answer.Decode(&message); err != nil {
				return err
			}
			if hear(message); message.Result != nil {
				return nil
			}
		}
	})
}

// Status has the daemon look at gates, and returns what it sees.
func (c Client) Status(ctx context.Context, req StatusRequest) (status Status, err error) {
	query := url.Values{"config": {req.Config}}
	for _, name := range req.Gates {
		query.Add("gate", string(name))
	}
	err = exchange[struct{}](ctx, c, http.MethodGet, statusRoute+"?"+query.Encode(), nil, into(&status))
	return status, err
}

// Unmet returns the unmet timeouts of this boot, once the daemon has stored all its events.
func (c Client) Unmet(ctx context.Context) (unmet []gate.Event, err error) {
	err = exchange[struct{}](ctx, c, http.MethodGet, unmetRoute, nil, into(&unmet))
	return unmet, err
}

// Answers reports whether the daemon answers before ctx ends.
func (c Client) Answers(ctx context.Context) bool {
	_, err := c.Unmet(ctx)
	return err == nil
}

// Record hands an event to the daemon.
func (c Client) Record(ctx context.Context, event gate.Event) (receipt Receipt, err error) {
	err = exchange(ctx, c, http.MethodPost, eventsRoute, &event, into(&receipt))
	return receipt, err
}

// Reload has the daemon read its config again.
func (c Client) Reload(ctx context.Context) error {
	return exchange[struct{}](ctx, c, http.MethodPost, reloadRoute, nil, into(&struct{}{}))
}

// ReloadBypasses has the daemon read the bypasses again.
func (c Client) ReloadBypasses(ctx context.Context) error {
	return exchange[struct{}](ctx, c, http.MethodPost, bypassesRoute, nil, into(&struct{}{}))
}

func into[T any](document *T) func(*json.Decoder) error {
	return func(answer *json.Decoder) error { return answer.Decode(document) }
}

// exchange makes one request on a connection of its own. It does without
// http.Transport, whose goroutines would show in the time that a wait takes.
func exchange[T any](ctx context.Context, c Client, method, route string, document *T, read func(*json.Decoder) error) error {
	var body bytes.Buffer
	if document != nil {
		if err := json.NewEncoder(&body).Encode(document); err != nil {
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
	_, _ = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: readygate\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", method, route, body.Len(), &body)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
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
