package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"readygate/gate"
)

const (
	// MaxBody is the most of a body that a check reads.
	MaxBody       = 1 << 20
	maxHeaderSize = 64 << 10
	// maxFraming leaves room for a body of MaxBody in small chunks.
	maxFraming = 8 * MaxBody
)

// A Response is an answer whose body has not been read. Close it.
type Response struct {
	Status int
	Header http.Header
	Conn   *Conn

	body io.Reader
	stop func() bool
}

// Get sends one request on a connection of its own, so that an old connection
// never vouches for a server that takes no new ones. It follows no redirect.
// The credentials are used only for https.
func Get(ctx context.Context, u *URL, header http.Header, c *Credentials) (*Response, error) {
	gate.Doing(ctx, "connecting to "+u.String())
	raw, err := u.Target.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if !u.IsTLS() {
		c = nil
	}
	gate.Doing(ctx, fmt.Sprintf("waiting for %s, which %v", u, ErrSilent))
	conn, err := Secure(ctx, raw, u.Target.Host, c, "http/1.1")
	if err != nil {
		return nil, err
	}
	r := &Response{Conn: conn, stop: context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })}
	if err := r.exchange(newRequest(u, header)); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func newRequest(u *URL, header http.Header) *http.Request {
	request := &http.Request{Method: http.MethodGet, URL: &u.URL, Host: header.Get("Host"), Close: true,
		Header: http.Header{"User-Agent": {"readygate"}, "Accept": {"*/*"}}}
	if u.User != nil {
		password, _ := u.User.Password()
		request.SetBasicAuth(u.User.Username(), password)
	}
	maps.Copy(request.Header, header)
	return request
}

func (r *Response) exchange(request *http.Request) error {
	// A server that rejects a TLS 1.3 client breaks the write, and says why to the read.
	_ = request.Write(r.Conn)
	source := &recorder{LimitedReader: io.LimitedReader{R: r.Conn, N: maxHeaderSize}}
	for reader := bufio.NewReader(source); r.Status < http.StatusOK && r.Status != http.StatusSwitchingProtocols; {
		response, err := http.ReadResponse(reader, request) //nolint:bodyclose // Close closes the connection
		switch {
		case err == nil:
			r.Status, r.Header, r.body = response.StatusCode, response.Header, response.Body
		case source.N == 0:
			return errors.New("answers with more than 64 KiB of headers, the limit")
		case source.err != nil && (source.N == maxHeaderSize || isTimeout(source.err)):
			return r.Conn.Explain(source.err)
		case r.Conn.credentials == nil: // err quotes what the server sent
			return errors.New("does not answer in HTTP; if it speaks TLS, use https://")
		default:
			return errors.New("does not answer in HTTP/1")
		}
	}
	source.N = maxFraming
	return nil
}

// Read reads the body. Callers stop at MaxBody.
func (r *Response) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	switch {
	case err == nil || errors.Is(err, io.EOF):
	case isTimeout(err):
		err = errors.New("does not finish its answer in time")
	default:
		err = errors.New("breaks off its answer")
	}
	return n, err
}

// Close closes the connection.
func (r *Response) Close() {
	r.stop()
	_ = r.Conn.Close()
}

// StatusText returns, say, "404 Not Found", in the standard's words and not the server's.
func (r *Response) StatusText() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", r.Status, http.StatusText(r.Status)))
}

// WantsTLS reports whether this is the answer of a TLS server to plain HTTP. It reads from the body.
func (r *Response) WantsTLS() bool {
	if r.Status != http.StatusBadRequest || r.Conn.credentials != nil {
		return false
	}
	start, _ := io.ReadAll(io.LimitReader(r, 512))
	return strings.Contains(string(start), "HTTPS")
}

// A recorder keeps the connection's error, which the HTTP parser hides.
type recorder struct {
	io.LimitedReader
	err error
}

func (r *recorder) Read(p []byte) (n int, err error) {
	n, r.err = r.LimitedReader.Read(p)
	return n, r.err
}
