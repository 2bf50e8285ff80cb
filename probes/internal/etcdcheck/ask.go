package etcdcheck

import (
	"context"
	"errors"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/internal/remote"
)

// Ask has one member describe itself and prove that it is part of a quorum.
// It calls listed as soon as it has the member list, since the proof may hang.
func Ask(ctx context.Context, u *remote.URL, login Login, listed func([]cluster.Listed)) cluster.Answer {
	m := &member{url: u}
	defer m.close()
	answer := cluster.Answer{URL: u.String()}
	describe := func() {
		if answer.Self = m.describe(ctx); answer.Self != nil {
			listed(answer.Self.Members)
		}
	}
	noStep := func(error) {}
	err := m.reach(ctx, login, noStep)
	if err == nil || errors.Is(err, errNoLeader) {
		describe()
	}
	answer.Dead = isRefused(err) || errors.Is(err, remote.ErrSilent)
	if err == nil {
		_, err = m.examine(ctx, login, noStep)
		answer.Dead = isRefused(err) // it has stopped just now
	}
	if (err == nil || errors.Is(err, errLearner)) && (answer.Self == nil || answer.Self.Members == nil) {
		describe() // with authentication on, a member may say nothing before the login
	}
	if err != nil {
		answer.Fault = gate.OneLine(err.Error())
	}
	return answer
}

// describe asks what needs no quorum. It returns nil if the member does not say.
func (m *member) describe(ctx context.Context) *cluster.Self {
	if m.token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, m.token)
	}
	status, err := pb.NewMaintenanceClient(m.conn).Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return nil
	}
	self := &cluster.Self{
		Cluster: cluster.ID(status.GetHeader().GetClusterId()), ID: cluster.ID(status.GetHeader().GetMemberId()),
		Leader: cluster.ID(status.GetLeader()), Applied: status.GetRaftAppliedIndex(), Version: gate.OneLine(status.GetVersion()),
	}
	// Asking for the list of alarms would need a quorum, and would write to the raft log.
	for _, text := range status.GetErrors() {
		_, alarm, found := strings.Cut(text, "alarm:")
		if alarm = gate.OneLine(alarm); found && !slices.Contains(self.Alarms, alarm) {
			self.Alarms = append(self.Alarms, alarm)
		}
	}
	list, _ := pb.NewClusterClient(m.conn).MemberList(ctx, &pb.MemberListRequest{}) // a learner refuses
	for _, l := range list.GetMembers() {
		self.Members = append(self.Members, cluster.Listed{
			ID: cluster.ID(l.GetID()), Name: gate.OneLine(l.GetName()), PeerURLs: l.GetPeerURLs(), ClientURLs: l.GetClientURLs(), Learner: l.GetIsLearner(),
		})
	}
	return self
}
