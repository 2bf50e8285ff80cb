package etcdcheck

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"readygate/probes/internal/remote"
)

const (
	maxResponseSize = 1 << 20
	// maxConnAge bounds how long an old connection can vouch for a member that takes no new ones.
	maxConnAge = time.Minute
	alertWait  = time.Second
)

// A conn is gRPC over one connection that it was handed. gRPC never dials by
// itself here, so it can neither hide why dialing fails nor back off.
type conn struct {
	*grpc.ClientConn
	link     *remote.Conn
	login    Login
	opened   time.Time
	answered bool // it has carried an answer
}

func newConn(u *remote.URL, link *remote.Conn, login Login) (*conn, error) {
	unused := make(chan net.Conn, 1)
	unused <- link
	security := insecure.NewCredentials()
	if login.TLS != nil {
		security = handshaken{credentials.NewTLS(nil)}
	}
	client, err := grpc.NewClient("passthrough:///etcd",
		grpc.WithAuthority(u.Host),
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			select {
			case link := <-unused:
				return link, nil
			default:
				return nil, remote.ErrClosed
			}
		}),
		grpc.WithUserAgent("readygate"),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(64<<10), // saves the ping that would follow each answer
		grpc.WithReadBufferSize(4<<10), grpc.WithWriteBufferSize(4<<10), grpc.WithMaxHeaderListSize(64<<10),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseSize)))
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	return &conn{ClientConn: client, link: link, login: login, opened: time.Now()}, nil
}

// current reports whether a new connection would be made on the same terms.
func (c *conn) current(login Login) bool {
	return c.login == login && time.Since(c.opened) < maxConnAge && (c.link.Expires.IsZero() || time.Now().Before(c.link.Expires))
}

func (c *conn) close() {
	_ = c.link.Close() // first, so that gRPC waits for no goodbye
	_ = c.Close()
}

// handshaken tells gRPC that the connection already has TLS.
type handshaken struct {
	credentials.TransportCredentials
}

func (handshaken) ClientHandshake(_ context.Context, _ string, link net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return link, credentials.TLSInfo{CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}, nil
}

func (h handshaken) Clone() credentials.TransportCredentials { return h }

// whyClosed explains a new connection that carried no answer. A TLS 1.3 server
// rejects a client only after the handshake, and its alert is easily lost to a
// client that is writing, so this makes another connection and only reads.
func whyClosed(ctx context.Context, u *remote.URL, login Login) error {
	raw, err := u.Target.Dial(ctx)
	if err != nil {
		return err
	}
	if login.TLS == nil {
		_ = raw.Close()
		return errors.New("closed the connection without an answer; if it speaks TLS, use https://")
	}
	link, err := remote.Secure(ctx, raw, u.Target.Host, login.TLS, "h2")
	if err != nil {
		return err
	}
	defer link.Close()
	ctx, cancel := context.WithTimeout(ctx, alertWait)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	if _, err := link.Read(make([]byte, 1)); err != nil && ctx.Err() == nil {
		return link.Explain(err)
	}
	return remote.ErrClosed
}
