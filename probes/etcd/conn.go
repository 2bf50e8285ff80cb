package etcd

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"readygate/probes/endpoint"
	"readygate/probes/pki"
)

const (
	maxResponseSize = 1 << 20
	// maxConnAge bounds how long an old connection can vouch for a member that takes no new ones.
	maxConnAge = time.Minute
)

// A login is who to be. A changed one makes new connections.
type login struct {
	TLS            *pki.Credentials // nil for plain HTTP
	User, Password string
	Prefix         string // of the keys that it may use
}

// probeKey is the key that is read and would be written. It is never created.
func (l login) probeKey() []byte { return []byte(l.Prefix + "probe") }

// A member is one endpoint, and gRPC over one connection to it. gRPC never dials by itself here,
// so it can neither hide why dialing fails nor back off. One goroutine at a time uses it.
type member struct {
	url *endpoint.URL

	conn     *grpc.ClientConn // nil while there is none
	link     *pki.Conn
	login    login
	opened   time.Time
	answered bool // the connection has carried an answer

	token      string
	loggedIn   bool
	rejectedAt time.Time
}

// reach leaves the member with a connection on which it has just said that it has a leader.
func (m *member) reach(ctx context.Context, login login, step func(error)) error {
	// A connection is kept only while a new one would be made on the same terms.
	if m.conn == nil || m.login != login || time.Since(m.opened) > maxConnAge || !m.link.Expires.IsZero() && time.Now().After(m.link.Expires) {
		if err := m.connect(ctx, login, step); err != nil {
			return err
		}
	}
	step(errSilent)
	err := m.ping(ctx)
	switch {
	case err == nil || fromEtcd(err):
		m.answered = true
	case timedOut(err):
		// The peer may be gone without a word, and TCP would take minutes to tell.
		m.close()
	case status.Code(err) == codes.Unavailable && m.answered:
		m.close()
		return m.reach(ctx, login, step)
	case status.Code(err) == codes.Unavailable:
		m.close()
		return m.whyClosed(ctx, login)
	}
	return login.explain(err, errSilent)
}

func (m *member) dial(ctx context.Context, login login, step func(error)) (*pki.Conn, error) {
	step(errConnecting)
	raw, err := endpoint.Dial(ctx, m.url.Target)
	if err != nil {
		return nil, err
	}
	step(errSilent)
	link, err := pki.Secure(ctx, raw, m.url.Target.Host, login.TLS, "h2")
	if errors.Is(err, endpoint.ErrSilent) {
		return nil, errSilent
	}
	return link, err
}

func (m *member) connect(ctx context.Context, login login, step func(error)) error {
	m.close()
	link, err := m.dial(ctx, login, step)
	if err != nil {
		return err
	}
	unused := make(chan net.Conn, 1)
	unused <- link
	security := insecure.NewCredentials()
	if login.TLS != nil {
		security = handshaken{credentials.NewTLS(nil)}
	}
	m.conn, err = grpc.NewClient("passthrough:///etcd",
		grpc.WithAuthority(m.url.Host),
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			select {
			case link := <-unused:
				return link, nil
			default:
				return nil, endpoint.ErrClosed
			}
		}),
		grpc.WithUserAgent("readygate"),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(64<<10), // saves the ping that would follow each answer
		grpc.WithReadBufferSize(4<<10), grpc.WithWriteBufferSize(4<<10), grpc.WithMaxHeaderListSize(64<<10),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseSize)))
	if err != nil {
		return errors.Join(err, link.Close())
	}
	m.link, m.login, m.opened = link, login, time.Now()
	return nil
}

func (m *member) close() {
	if m.conn != nil {
		_ = m.link.Close() // first, so that gRPC waits for no goodbye
		_ = m.conn.Close()
	}
	m.conn, m.answered, m.token, m.loggedIn, m.rejectedAt = nil, false, "", false, time.Time{}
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
func (m *member) whyClosed(ctx context.Context, login login) error {
	link, err := m.dial(ctx, login, noStep)
	if err != nil {
		return err
	}
	defer link.Close()
	if login.TLS == nil {
		return errors.New("closed the connection without an answer; if it speaks TLS, use https://")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = link.SetDeadline(time.Now()) })()
	if _, err := link.Read(make([]byte, 1)); err != nil && ctx.Err() == nil {
		return link.Explain(err)
	}
	return endpoint.ErrClosed
}

func noStep(error) {}
