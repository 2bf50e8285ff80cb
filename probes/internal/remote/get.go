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

// A Response is an answer whose body has not been read.
type Response struct {
	Status int
	Header http.Header
	Conn   *Conn

	body     io.Reader
	reusable bool
}

// A Visit is the requests of one run, to one server. No connection outlives
// it, so an old one never vouches for a server that takes no new ones. Close it.
type Visit struct {
	Header      http.Header
	Credentials *Credentials // used only for https

	conn *Conn
	stop func() bool // of the deadline on conn
	last *Response
}

// Get sends a request, and ends the previous response. It follows no redirect.
func (v *Visit) Get(ctx context.Context, u *URL) (*Response, error) {
	if v.last != nil && v.last.drain() {
		gate.Doing(ctx, silence(u))
		// The server may have closed the connection since, which is no fault.
		if response, err := v.ask(u); err == nil || errors.Is(err, ErrSilent) {
			return response, err
		}
	}
	v.Close()
	if err := v.connect(ctx, u); err != nil {
		return nil, err
	}
	return v.ask(u)
}

func silence(u *URL) string { return fmt.Sprintf("waiting for %s, which %v", u, ErrSilent) }

func (v *Visit) connect(ctx context.Context, u *URL) error {
	gate.Doing(ctx, "connecting to "+u.String())
	raw, err := u.Target.Dial(ctx)
	if err != nil {
		return err
	}
	var credentials *Credentials
	if u.IsTLS() {
		credentials = v.Credentials
	}
	gate.Doing(ctx, silence(u))
	if v.conn, err = Secure(ctx, raw, u.Target.Host, credentials, "http/1.1"); err != nil {
		return err
	}
	v.stop = context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })
	return nil
}

func (v *Visit) ask(u *URL) (*Response, error) {
	v.last = &Response{Conn: v.conn}
	if err := v.last.exchange(newRequest(u, v.Header)); err != nil {
		return nil, err
	}
	return v.last, nil
}

// Close closes the connection.
func (v *Visit) Close() {
	if v.conn != nil {
		v.stop()
		_ = v.conn.Close()
	}
	v.conn, v.last = nil, nil
}

func newRequest(u *URL, header http.Header) *http.Request {
	request := &http.Request{Method: http.MethodGet, URL: &u.URL, Host: header.Get("Host"),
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
		response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the Visit closes the connection
		switch {
		case err == nil:
			r.Status, r.Header, r.body, r.reusable = response.StatusCode, response.Header, response.Body, !response.Close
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

// drain reports whether the connection is ready for another request.
func (r *Response) drain() bool {
	if !r.reusable {
		return false
	}
	_, err := io.CopyN(io.Discard, r.body, MaxBody)
	return errors.Is(err, io.EOF)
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
