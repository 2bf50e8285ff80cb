package servers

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
	"readygate/probes/endpoint"
	"readygate/probes/pki"
)

const (
	maxBody       = 1 << 20
	maxHeaderSize = 64 << 10
	// maxFraming leaves room for a body of maxBody in small chunks.
	maxFraming = 8 * maxBody
)

// A visit is the requests of one run, to one server. No connection outlives it, so an old one never
// vouches for a server that takes no new ones. It does without http.Transport, which
// logs what a server that is not HTTP sends, and at a deadline hides which step was slow.
type visit struct {
	header      http.Header
	credentials *pki.Credentials // used only for https

	conn   *pki.Conn
	stop   func() bool    // of the deadline on conn
	answer *http.Response // the last one
}

// get sends a request, and puts the answer in v.answer. It follows no redirect.
func (v *visit) get(ctx context.Context, u *endpoint.URL) error {
	silence := fmt.Sprintf("waiting for %s, which %v", u, endpoint.ErrSilent)
	if v.answer != nil && !v.answer.Close {
		gate.Doing(ctx, silence)
		if _, err := io.CopyN(io.Discard, v.answer.Body, maxBody); errors.Is(err, io.EOF) {
			// The server may have closed the connection since, which is no fault.
			if err := v.exchange(ctx, u); err == nil || errors.Is(err, endpoint.ErrSilent) {
				return err
			}
		}
	}
	v.close()
	gate.Doing(ctx, "connecting to "+u.String())
	raw, err := endpoint.Dial(ctx, u.Target)
	if err != nil {
		return err
	}
	if !u.IsTLS() {
		v.credentials = nil
	}
	gate.Doing(ctx, silence)
	if v.conn, err = pki.Secure(ctx, raw, u.Target.Host, v.credentials, "http/1.1"); err != nil {
		return err
	}
	v.stop = context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })
	return v.exchange(ctx, u)
}

func (v *visit) close() {
	if v.conn != nil {
		v.stop()
		_ = v.conn.Close()
	}
	v.conn, v.answer = nil, nil
}

func (v *visit) exchange(ctx context.Context, u *endpoint.URL) (err error) {
	request := &http.Request{Method: http.MethodGet, URL: &u.URL, Host: v.header.Get("Host"),
		Header: http.Header{"User-Agent": {"readygate"}, "Accept": {"*/*"}}}
	if u.User != nil {
		password, _ := u.User.Password()
		request.SetBasicAuth(u.User.Username(), password)
	}
	maps.Copy(request.Header, v.header)
	// A server that rejects a TLS 1.3 client breaks the write, and says why to the read.
	_ = request.Write(v.conn)
	source := &io.LimitedReader{R: v.conn, N: maxHeaderSize}
	reader := bufio.NewReader(source)
	if _, err := reader.Peek(1); err != nil { // the HTTP parser would hide the connection's error
		return v.conn.Explain(err)
	}
	for {
		switch v.answer, err = http.ReadResponse(reader, request); { //nolint:bodyclose // the visit closes the connection
		case err == nil && (v.answer.StatusCode >= http.StatusOK || v.answer.StatusCode == http.StatusSwitchingProtocols):
			source.N = maxFraming
			return nil
		case err == nil: // such as 100 Continue
		case source.N == 0:
			return errors.New("answers with more than 64 KiB of headers, the limit")
		case ctx.Err() != nil:
			return endpoint.ErrSilent
		case !u.IsTLS(): // err quotes what the server sent
			return errors.New("does not answer in HTTP; if it speaks TLS, use https://")
		default:
			return errors.New("does not answer in HTTP/1")
		}
	}
}

// status returns, say, "404 Not Found", in the standard's words and not the server's.
func (v *visit) status() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", v.answer.StatusCode, http.StatusText(v.answer.StatusCode)))
}

// advice returns what may explain an unwanted status. It reads from the body.
func (v *visit) advice() string {
	if v.answer.StatusCode/100 == 3 && v.answer.Header.Get("Location") != "" {
		return "; redirects are not followed"
	}
	if v.answer.StatusCode == http.StatusBadRequest && v.answer.Request.URL.Scheme == "http" {
		if start, _ := io.ReadAll(io.LimitReader(v.answer.Body, 512)); strings.Contains(string(start), "HTTPS") {
			return "; it speaks TLS, so use https://"
		}
	}
	return ""
}
