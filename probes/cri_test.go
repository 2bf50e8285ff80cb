package probes_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/test/fixture"
)

// The test nodes have no containerd before 1.6. This serves what it does: the same messages, as v1alpha2 alone.
func TestCRIBeforeV1(t *testing.T) {
	var ready atomic.Bool
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "runtime.v1alpha2.RuntimeService", Methods: []grpc.MethodDesc{{
		MethodName: "Status",
		Handler: func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
			condition := &runtime.RuntimeCondition{Type: runtime.RuntimeReady, Status: ready.Load(), Reason: "Starting"}
			return &runtime.StatusResponse{Status: &runtime.RuntimeStatus{Conditions: []*runtime.RuntimeCondition{condition}}}, nil
		},
	}}}, nil)
	socket := fixture.Dir(t) + "/cri.sock"
	listener, err := net.Listen("unix", socket)
	fixture.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	probe := newNetProbe(t, "cri", "%s", socket)
	probe.fails("not ready: Starting")
	ready.Store(true)
	probe.passes()
}
