//go:build !quick

package probes

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/etcd"
	"readygate/test/fixture"
)

// denying relays calls to a real member, but refuses these as etcd 3.6.0 to 3.6.11 refuse a user who is not root.
func denying(t *testing.T, actual *fixture.Etcd, methods ...string) string {
	member := actual.Client().ActiveConnection()
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(call)
		if slices.Contains(methods, method[strings.LastIndex(method, "/")+1:]) {
			return rpctypes.ErrGRPCPermissionDenied
		}
		var request, answer emptypb.Empty // they keep the fields that they do not know
		if err := call.RecvMsg(&request); err != nil {
			return err
		}
		if err := member.Invoke(context.WithoutCancel(call.Context()), method, &request, &answer); err != nil {
			return err
		}
		return call.SendMsg(&answer)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	t.Cleanup(server.Stop)
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String()
}

func TestAMemberThatDeniesItsStatus(t *testing.T) {
	actual := fixture.StartEtcd(t, fixture.EtcdOptions{})
	actual.SetAlarm(pb.AlarmType_NOSPACE, true)
	ask := func(denied ...string) cluster.Answer {
		check, err := parseLocal(fmt.Sprintf("etcd: %q", denying(t, actual, denied...)))
		fixture.Must(t, err)
		check.Timeout = fixture.Patience
		all, err := etcd.NewCluster(&cluster.Config{Etcd: "g"}, []gate.Gate{{Name: "g", Checks: []gate.Check{check}}})
		fixture.Must(t, err)
		return all.Observe(t.Context(), "master", nil).Answers[0]
	}
	id := cluster.ID(actual.Members[0].Status().Header.MemberId)
	if a := ask("Status"); a.Fault != "" || a.Self == nil || a.Self.ID != id || len(a.Self.Members) != 1 || !slices.Equal(a.Self.Alarms, []string{"NOSPACE"}) {
		t.Errorf("got %+v, %+v; want the member's id, the list and the alarm", a, a.Self)
	}
	if a := ask("Status", "MemberList", "Alarm"); a.Dead || !strings.Contains(a.Fault, "only to the role root") {
		t.Errorf("got %+v, want the missing right named", a)
	}
}
