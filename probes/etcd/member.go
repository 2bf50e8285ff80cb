package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/endpoint"
)

// wrongPasswordPause spares etcd a bcrypt and a log line for each run.
const wrongPasswordPause = 2 * time.Second

// A reading is the answer to a linearizable read.
type reading struct {
	cluster, term uint64
	leader        uint64 // 0 unless it was asked for and told
	took          time.Duration
}

// examine proves that the member is part of a quorum. Before each step it
// tells step what the finding is if that step never ends.
func (m *member) examine(ctx context.Context, login login, step func(error)) (r reading, err error) {
	if err := m.reach(ctx, login, step); err != nil {
		return r, err
	}
	for mayRetry := m.loggedIn; ; mayRetry = false {
		if login.User != "" && !m.loggedIn {
			step(errLoginHangs)
			if err := m.logIn(ctx); err != nil {
				return r, err
			}
		}
		step(errReadHangs)
		began := time.Now()
		answer, err := whileLed(ctx, m, pb.NewKVClient(m.conn).Range, &pb.RangeRequest{Key: login.probeKey(), CountOnly: true})
		r = reading{cluster: answer.GetHeader().GetClusterId(), term: answer.GetHeader().GetRaftTerm(), took: time.Since(began)}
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
		return 0, m.login.explain(err, errSilent)
	case slices.ContainsFunc(answer.Errors, func(alarm string) bool { return strings.Contains(alarm, pb.AlarmType_CORRUPT.String()) }):
		return 0, errCorrupt
	}
	return answer.Leader, nil
}

// ask has a member describe itself and prove that it is part of a quorum.
// It calls listed as soon as it has the member list, since the proof may hang.
func ask(ctx context.Context, u *endpoint.URL, login login, listed func([]cluster.Listed)) (answer cluster.Answer, err error) {
	m := &member{url: u}
	defer m.close()
	var refusal error
	describe := func() {
		if answer.Self, refusal = m.describe(ctx); answer.Self != nil {
			listed(answer.Self.Members)
		}
	}
	err = m.reach(ctx, login, noStep)
	if err == nil || errors.Is(err, errNoLeader) {
		describe()
	}
	answer.Dead = errors.Is(err, endpoint.ErrRefused) || errors.Is(err, endpoint.ErrSilent)
	if err == nil {
		_, err = m.examine(ctx, login, noStep)
		answer.Dead = errors.Is(err, endpoint.ErrRefused) // it has stopped just now
	}
	if (err == nil || errors.Is(err, errLearner)) && refusal != nil {
		describe() // with authentication on, a member may say nothing before the login
	}
	if err == nil && answer.Self == nil && is(refusal, rpctypes.ErrPermissionDenied) {
		err = fmt.Errorf("permission denied: this version of etcd tells its status and its members only to the role root, which %s lacks", login.who())
	}
	return answer, err
}

// describe asks what needs no quorum. It returns what it is told, which may be nil, and why it was not told all.
// A learner refuses the member list, and some versions tell their status only to root.
func (m *member) describe(ctx context.Context) (*cluster.Self, error) {
	if m.token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, m.token)
	}
	status, statusErr := pb.NewMaintenanceClient(m.conn).Status(ctx, &pb.StatusRequest{})
	list, listErr := pb.NewClusterClient(m.conn).MemberList(ctx, &pb.MemberListRequest{})
	header := cmp.Or(status.GetHeader(), list.GetHeader())
	if header == nil {
		return nil, statusErr
	}
	self := &cluster.Self{
		Cluster: cluster.ID(header.GetClusterId()), ID: cluster.ID(header.GetMemberId()),
		Leader: cluster.ID(status.GetLeader()), Applied: status.GetRaftAppliedIndex(), Version: gate.OneLine(status.GetVersion()),
	}
	// Asking for the list of alarms needs a quorum and writes to the raft log, so it is the last resort.
	alarms := status.GetErrors()
	if is(statusErr, rpctypes.ErrPermissionDenied) {
		raised, _ := pb.NewMaintenanceClient(m.conn).Alarm(m.outgoing(ctx), &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		for _, alarm := range raised.GetAlarms() {
			alarms = append(alarms, "alarm:"+alarm.GetAlarm().String())
		}
		statusErr = nil // to ask again would not help
	}
	for _, text := range alarms {
		_, alarm, found := strings.Cut(text, "alarm:")
		if alarm = gate.OneLine(alarm); found && !slices.Contains(self.Alarms, alarm) {
			self.Alarms = append(self.Alarms, alarm)
		}
	}
	for _, l := range list.GetMembers() {
		self.Members = append(self.Members, cluster.Listed{
			ID: cluster.ID(l.GetID()), Name: gate.OneLine(l.GetName()), PeerURLs: l.GetPeerURLs(), ClientURLs: l.GetClientURLs(), Learner: l.GetIsLearner(),
		})
	}
	return self, cmp.Or(statusErr, listErr)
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
	_, err := pb.NewKVClient(m.conn).Range(m.outgoing(ctx), &pb.RangeRequest{Key: m.login.probeKey(), CountOnly: true, Serializable: true})
	if needsLogin(err) || is(err, rpctypes.ErrPermissionDenied) {
		return nil
	}
	return err
}

// whileLed runs a request that needs a quorum, and ends it as soon as the member has lost its leader.
func whileLed[Q, A any](ctx context.Context, m *member, call func(context.Context, Q, ...grpc.CallOption) (A, error), request Q) (A, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for gate.Sleep(ctx, lookAgainAfter) {
			if err := m.ping(ctx); is(err, rpctypes.ErrNoLeader) {
				cancel(err)
			}
		}
	})
	answer, err := call(m.outgoing(ctx), request)
	cancel(nil)
	watching.Wait()
	if cause := context.Cause(ctx); err != nil && is(cause, rpctypes.ErrNoLeader) {
		err = cause
	}
	return answer, err
}

func (m *member) logIn(ctx context.Context) error {
	if time.Since(m.rejectedAt) < wrongPasswordPause {
		return m.login.rejected()
	}
	answer, err := whileLed(ctx, m, pb.NewAuthClient(m.conn).Authenticate, &pb.AuthenticateRequest{Name: m.login.User, Password: m.login.Password})
	if is(err, rpctypes.ErrAuthFailed) {
		m.rejectedAt = time.Now()
	}
	if err != nil && !is(err, rpctypes.ErrAuthNotEnabled) {
		return m.login.explain(err, errLoginHangs)
	}
	m.token, m.loggedIn = answer.GetToken(), true
	return nil
}

// write commits a transaction whose put never happens. It goes through raft,
// the disks, the quota and the permissions, and adds no revision.
func (m *member) write(ctx context.Context) error {
	_, err := whileLed(ctx, m, pb.NewKVClient(m.conn).Txn, &pb.TxnRequest{
		Compare: []*pb.Compare{{
			Key: m.login.probeKey(), Target: pb.Compare_VERSION, Result: pb.Compare_LESS, TargetUnion: &pb.Compare_Version{Version: 0},
		}},
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: m.login.probeKey()}}}},
	})
	return m.login.explain(err, errWriteHangs)
}
