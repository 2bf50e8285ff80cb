//go:build !quick

package guard

import (
	"context"
	"fmt"
	"net"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate/cluster"
	"readygate/probes/etcd"
	"readygate/test/fixture"
)

// A secretiveMember serves reads, but denies Status, as some versions of etcd do to a user who is not root.
type secretiveMember struct {
	pb.UnimplementedKVServer
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
	header  *pb.ResponseHeader
	members []*pb.Member // nil if it denies those too
	alarms  []*pb.AlarmMember
}

func (*secretiveMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return nil, rpctypes.ErrGRPCPermissionDenied
}

func (s *secretiveMember) Range(context.Context, *pb.RangeRequest) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{Header: s.header}, nil
}

func (s *secretiveMember) Alarm(context.Context, *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	return &pb.AlarmResponse{Header: s.header, Alarms: s.alarms}, nil
}

func (s *secretiveMember) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	if s.members == nil {
		return nil, rpctypes.ErrGRPCPermissionDenied
	}
	return &pb.MemberListResponse{Header: s.header, Members: s.members}, nil
}

// asking is a master that observes its cluster over the network.
type asking struct {
	*master
	etcd *etcd.Cluster
}

func (a asking) Observe(ctx context.Context) cluster.Report {
	return cluster.Judge(a.etcd.Observe(ctx, a.name, nil))
}

func TestWhenEtcdDeniesStatus(t *testing.T) {
	for name, c := range map[string]struct {
		oneIsDown, deniesList bool
		alarms                []*pb.AlarmMember
		outcome               Outcome
		cause                 string
	}{
		"all is well":      {outcome: Safe},
		"a member is down": {oneIsDown: true, outcome: Refused, cause: "m2 is down"},
		"an alarm":         {alarms: []*pb.AlarmMember{{Alarm: pb.AlarmType_CORRUPT}}, outcome: Refused, cause: "etcd has the alarm CORRUPT"},
		"and its members":  {deniesList: true, outcome: Refused, cause: "only to the role root"},
	} {
		t.Run(name, func(t *testing.T) {
			var listeners []net.Listener
			var members []*pb.Member
			for i := range uint64(3) {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				fixture.Must(t, err)
				urls := []string{"http://" + listener.Addr().String()}
				listeners, members = append(listeners, listener), append(members, &pb.Member{ID: i + 1, Name: fmt.Sprint("m", i), ClientURLs: urls, PeerURLs: urls})
			}
			for i, listener := range listeners {
				if c.oneIsDown && i == 2 {
					fixture.Must(t, listener.Close())
					continue
				}
				member := &secretiveMember{header: &pb.ResponseHeader{ClusterId: 1, MemberId: members[i].ID}, alarms: c.alarms}
				if !c.deniesList {
					member.members = members
				}
				server := grpc.NewServer()
				pb.RegisterKVServer(server, member)
				pb.RegisterClusterServer(server, member)
				pb.RegisterMaintenanceServer(server, member)
				go func() { _ = server.Serve(listener) }()
				t.Cleanup(server.Stop)
			}
			text := fmt.Sprintf("cluster: {etcd: etcd}\ngates: {etcd: {checks: [etcd: %q]}}", members[0].ClientURLs[0])
			cfg, err := host.Paths{}.LoadUnder("", fixture.WriteFile(t, t.TempDir()+"/config.yaml", text, 0o644))
			fixture.Must(t, err)
			others, err := etcd.NewCluster(cfg.Cluster, cfg.Gates)
			fixture.Must(t, err)

			here := &master{world: &world{t: t}, name: "m0"}
			m := here.asMaster()
			m.Node = asking{here, others}
			result, err := m.Guard(t.Context(), Request{Target: etcdUnit, Once: true, Timeout: fixture.Patience})
			fixture.Must(t, err)
			here.want(result, c.outcome, c.cause)
		})
	}
}
