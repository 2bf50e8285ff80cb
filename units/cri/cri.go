// Package cri connects to a container runtime, as kubelet does.
package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// DefaultSocket is containerd's.
const DefaultSocket = "/run/containerd/containerd.sock"

// CRIOSocket is CRI-O's.
const CRIOSocket = "/run/crio/crio.sock"

// maxAnswer is kubelet's own limit.
const maxAnswer = 16 << 20

// ErrNotFound means that the runtime has no such container.
var ErrNotFound = errors.New("no such container")

var errNoCRI = errors.New(`the socket does not serve CRI; is "cri" among containerd's disabled_plugins?`)

// A Runtime is the path of a runtime's socket, with or without "unix://".
// Each call connects anew, so a runtime that has restarted answers at once.
type Runtime string

// Client returns the runtime's API.
func (r Runtime) Client() api.RuntimeServiceClient { return api.NewRuntimeServiceClient(r) }

// Ready returns nil if the runtime's status says RuntimeReady.
func (r Runtime) Ready(ctx context.Context) error {
	answer, err := r.Client().Status(ctx, &api.StatusRequest{})
	if errors.Is(err, errNoCRI) { // containerd before 1.6 has the same messages under an older name
		answer = &api.StatusResponse{}
		err = r.Invoke(ctx, "/runtime.v1alpha2.RuntimeService/Status", &api.StatusRequest{}, answer)
	}
	if err != nil {
		return err
	}
	reason := "its status has no RuntimeReady"
	for _, condition := range answer.GetStatus().GetConditions() {
		if condition.GetType() != api.RuntimeReady {
			continue
		}
		if condition.GetStatus() {
			return nil
		}
		reason = condition.GetReason() + ": " + condition.GetMessage()
	}
	return errors.New(strings.TrimRight("the runtime says that it is not ready: "+reason, ": "))
}

// Invoke implements grpc.ClientConnInterface, with errors that an operator can read.
func (r Runtime) Invoke(ctx context.Context, method string, request, answer any, _ ...grpc.CallOption) error {
	// Dialling first keeps the kernel's error, which gRPC would turn into text.
	socket, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(string(r), "unix://"))
	if err != nil {
		return err
	}
	defer socket.Close()
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return socket, nil }),
		grpc.WithUserAgent("readygate"), grpc.WithDisableRetry(),
		grpc.WithReadBufferSize(4<<10), grpc.WithWriteBufferSize(4<<10))
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.Invoke(ctx, method, request, answer, grpc.MaxCallRecvMsgSize(maxAnswer))
	switch failure := status.Convert(err); failure.Code() {
	case codes.OK:
		return nil
	case codes.NotFound:
		return ErrNotFound
	case codes.Unimplemented:
		return errNoCRI
	case codes.DeadlineExceeded:
		return fmt.Errorf("the socket takes connections, but the runtime does not answer: %w", context.DeadlineExceeded)
	case codes.Unavailable:
		return fmt.Errorf("the socket takes connections, but no runtime answers: %s", failure.Message())
	default:
		return fmt.Errorf("the runtime answers: %s", failure.Message())
	}
}

// NewStream implements grpc.ClientConnInterface. readygate asks for no stream.
func (Runtime) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}
