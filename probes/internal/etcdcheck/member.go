package etcdcheck

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"readygate/gate"
	"readygate/probes/internal/remote"
)

// wrongPasswordPause spares etcd a bcrypt and a log line for each run.
const wrongPasswordPause = 2 * time.Second

// A member is one endpoint. One goroutine at a time uses it.
type member struct {
	url  *remote.URL
	conn *conn // nil while there is none

	token      string
	loggedIn   bool
	rejectedAt time.Time
}

// A reading is the answer to a linearizable read.
type reading struct {
	cluster, term uint64
	leader        uint64 // 0 unless it was asked for and told
	took          time.Duration
}

// examine proves that the member is part of a quorum. Before each step it
// tells step what the finding is if that step never ends.
func (m *member) examine(ctx context.Context, login Login, step func(error)) (r reading, err error) {
	if err := m.reach(ctx, login, step); err != nil {
		return r, err
	}
	read := func(ctx context.Context) error {
		began := time.Now()
		answer, err := pb.NewKVClient(m.conn).Range(ctx, &pb.RangeRequest{Key: m.conn.login.probeKey(), CountOnly: true})
		r = reading{cluster: answer.GetHeader().GetClusterId(), term: answer.GetHeader().GetRaftTerm(), took: time.Since(began)}
		return err
	}
	for mayRetry := m.loggedIn; ; mayRetry = false {
		if login.User != "" && !m.loggedIn {
			step(errLoginHangs)
			if err := m.logIn(ctx, login); err != nil {
				return r, err
			}
		}
		step(errReadHangs)
		err := m.whileLed(ctx, read)
		// Without a token, as authentication was off, etcd goes by the certificate's name.
		if needsLogin(err) || m.token == "" && is(err, rpctypes.ErrPermissionDenied) {
			m.token, m.loggedIn = "", false
			if mayRetry {
				continue
			}
		}
		return r, login.explain(err, errReadHangs)
	}
}

// askStatus returns the member's leader, and fails if it reports corruption,
// which stops no read. The leader is 0 if the user may not ask, or the server
// is a stand-in for etcd that does not tell.
func (m *member) askStatus(ctx context.Context) (leader uint64, err error) {
	answer, err := pb.NewMaintenanceClient(m.conn).Status(m.outgoing(ctx), &pb.StatusRequest{})
	switch {
	case is(err, rpctypes.ErrPermissionDenied) || needsLogin(err) || status.Code(err) == codes.Unimplemented:
		return 0, nil
	case err != nil:
		return 0, m.conn.login.explain(err, errSilent)
	case slices.ContainsFunc(answer.Errors, func(alarm string) bool { return strings.Contains(alarm, pb.AlarmType_CORRUPT.String()) }):
		return 0, errCorrupt
	}
	return answer.Leader, nil
}

// reach leaves the member with a connection on which it has just said that it has a leader.
func (m *member) reach(ctx context.Context, login Login, step func(error)) error {
	if m.conn != nil && !m.conn.current(login) {
		m.close()
	}
	if m.conn == nil {
		if err := m.connect(ctx, login, step); err != nil {
			return err
		}
	}
	step(errSilent)
	err := m.ping(ctx)
	switch {
	case err == nil || fromEtcd(err):
		m.conn.answered = true
	case timedOut(err):
		// The peer may be gone without a word, and TCP would take minutes to tell.
		m.close()
	case status.Code(err) == codes.Unavailable && m.conn.answered:
		m.close()
		return m.reach(ctx, login, step)
	case status.Code(err) == codes.Unavailable:
		m.close()
		return silentIfSo(whyClosed(ctx, m.url, login))
	}
	return login.explain(err, errSilent)
}

func (m *member) connect(ctx context.Context, login Login, step func(error)) error {
	step(errConnecting)
	raw, err := m.url.Target.Dial(ctx)
	if err != nil {
		return err
	}
	step(errSilent)
	link, err := remote.Secure(ctx, raw, m.url.Target.Host, login.TLS, "h2")
	if err != nil {
		return silentIfSo(err)
	}
	m.conn, err = newConn(m.url, link, login)
	return err
}

func silentIfSo(err error) error {
	if errors.Is(err, remote.ErrSilent) {
		return errSilent
	}
	return err
}

// outgoing makes a member that has no leader say so at once, where it would otherwise wait for one.
func (m *member) outgoing(ctx context.Context) context.Context {
	md := metadata.Pairs(rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
	if m.token != "" {
		md.Set(rpctypes.TokenFieldNameGRPC, m.token)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// ping needs no quorum. Being refused for want of rights is as good an answer as any.
func (m *member) ping(ctx context.Context) error {
	_, err := pb.NewKVClient(m.conn).Range(m.outgoing(ctx), &pb.RangeRequest{Key: m.conn.login.probeKey(), CountOnly: true, Serializable: true})
	if needsLogin(err) || is(err, rpctypes.ErrPermissionDenied) {
		return nil
	}
	return err
}

// whileLed runs a request that needs a quorum, and ends it as soon as the member has lost its leader.
func (m *member) whileLed(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for gate.Sleep(ctx, lookAgainAfter) {
			if err := m.ping(ctx); is(err, rpctypes.ErrNoLeader) {
				cancel(err)
			}
		}
	})
	err := request(m.outgoing(ctx))
	cancel(nil)
	watching.Wait()
	if cause := context.Cause(ctx); err != nil && is(cause, rpctypes.ErrNoLeader) {
		return cause
	}
	return err
}

func (m *member) logIn(ctx context.Context, login Login) error {
	if time.Since(m.rejectedAt) < wrongPasswordPause {
		return login.rejected()
	}
	var answer *pb.AuthenticateResponse
	err := m.whileLed(ctx, func(ctx context.Context) (err error) {
		answer, err = pb.NewAuthClient(m.conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: login.User, Password: login.Password})
		return err
	})
	if is(err, rpctypes.ErrAuthFailed) {
		m.rejectedAt = time.Now()
	}
	if err != nil && !is(err, rpctypes.ErrAuthNotEnabled) {
		return login.explain(err, errLoginHangs)
	}
	m.token, m.loggedIn = answer.GetToken(), true
	return nil
}

// write commits a transaction whose put never happens. It goes through raft,
// the disks, the quota and the permissions, and adds no revision.
func (m *member) write(ctx context.Context) error {
	err := m.whileLed(ctx, func(ctx context.Context) error {
		_, err := pb.NewKVClient(m.conn).Txn(ctx, &pb.TxnRequest{
			Compare: []*pb.Compare{{
				Key: m.conn.login.probeKey(), Target: pb.Compare_VERSION, Result: pb.Compare_LESS, TargetUnion: &pb.Compare_Version{Version: 0},
			}},
			Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: m.conn.login.probeKey()}}}},
		})
		return err
	})
	return m.conn.login.explain(err, errWriteHangs)
}

func (m *member) close() {
	if m.conn != nil {
		m.conn.close()
	}
	m.conn, m.token, m.loggedIn, m.rejectedAt = nil, "", false, time.Time{}
}
