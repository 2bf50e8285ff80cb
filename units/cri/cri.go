// Package cri asks a container runtime the few things that readygate needs,
// as kubelet does. Field numbers are those of Kubernetes' runtime.v1 API.
package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

// DefaultSocket is containerd's.
const DefaultSocket = "/run/containerd/containerd.sock"

// maxAnswer is kubelet's own limit.
const maxAnswer = 16 << 20

// ErrNotFound means that the runtime has no such container.
var ErrNotFound = errors.New("no such container")

// A Runtime is the path of a runtime's socket, with or without "unix://".
// Each call connects anew, so a runtime that has restarted answers at once.
type Runtime string

// A NotReadyError is the runtime's own word that it is not ready.
type NotReadyError struct{ Reason, Message string }

func (e *NotReadyError) Error() string {
	return strings.TrimRight(fmt.Sprintf("the runtime says that it is not ready: %s: %s", e.Reason, e.Message), ": ")
}

// Ready returns nil if the runtime's status says RuntimeReady.
func (r Runtime) Ready(ctx context.Context) error {
	answer, err := r.call(ctx, "Status", nil)
	if err != nil {
		return err
	}
	for _, condition := range answer.child(1).list(1) {
		if condition.text(1) != "RuntimeReady" {
			continue
		}
		if condition.number(2) == 0 {
			return &NotReadyError{Reason: condition.text(3), Message: condition.text(4)}
		}
		return nil
	}
	return &NotReadyError{Reason: "its status has no RuntimeReady"}
}

// A Sandbox is one run of a pod.
type Sandbox struct {
	ID     string
	Name   string // of a static pod: its manifest's, a dash and the node's
	Static bool
	Ready  bool
}

// IsStatic reports whether kubelet has a pod from a file, given a way to look up its annotations.
func IsStatic(annotation func(key string) string) bool {
	return annotation("kubernetes.io/config.source") == "file"
}

// Sandboxes lists all sandboxes, also those that have stopped.
func (r Runtime) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	answer, err := r.call(ctx, "ListPodSandbox", nil)
	var sandboxes []Sandbox
	for _, m := range answer.list(1) {
		static := IsStatic(func(key string) string { return m.entry(6, key) })
		sandboxes = append(sandboxes, Sandbox{ID: m.text(1), Name: m.child(2).text(1), Static: static, Ready: m.number(3) == 0})
	}
	return sandboxes, err
}

// A State is how far a container has come.
type State int

// The states. A container whose start is under way is still Created.
const (
	Created State = iota
	Running
	Exited
	Unknown
)

// A Container is one run of one of a pod's containers.
type Container struct {
	ID      string
	Sandbox string
	Name    string
	State   State
	Created time.Time
}

// Containers lists all containers, also those that have exited.
func (r Runtime) Containers(ctx context.Context) ([]Container, error) {
	answer, err := r.call(ctx, "ListContainers", nil)
	var containers []Container
	for _, m := range answer.list(1) {
		containers = append(containers, Container{
			ID: m.text(1), Sandbox: m.text(2), Name: m.child(3).text(1),
			State: State(m.number(6)), Created: time.Unix(0, m.number(7)),
		})
	}
	return containers, err
}

// A Status has what a list of containers leaves out.
type Status struct {
	State    State
	Started  time.Time // zero if it never ran
	Finished time.Time // of one that has exited
	ExitCode int
	Info     string // the runtime's own JSON; containerd's has the OCI spec
}

// Status returns one container's status, or ErrNotFound.
func (r Runtime) Status(ctx context.Context, container string) (Status, error) {
	answer, err := r.call(ctx, "ContainerStatus", message{}.with(1, []byte(container)).withTrue(2))
	if err != nil {
		return Status{}, err
	}
	m := answer.child(1)
	s := Status{State: State(m.number(3)), Finished: time.Unix(0, m.number(6)), ExitCode: int(m.number(7)), Info: answer.entry(2, "info")}
	if started := m.number(5); started != 0 {
		s.Started = time.Unix(0, started)
	}
	return s, nil
}

// Remove removes a container. The runtime kills one that runs.
func (r Runtime) Remove(ctx context.Context, container string) error {
	_, err := r.call(ctx, "RemoveContainer", message{}.with(1, []byte(container)))
	return err
}

func (r Runtime) call(ctx context.Context, method string, request message) (message, error) {
	// Dialling first keeps the kernel's error, which gRPC would turn into text.
	socket, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(string(r), "unix://"))
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return socket, nil }),
		grpc.WithUserAgent("readygate"), grpc.WithDisableRetry(),
		grpc.WithReadBufferSize(4<<10), grpc.WithWriteBufferSize(4<<10))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var answer message
	err = conn.Invoke(ctx, "/runtime.v1.RuntimeService/"+method, request, &answer,
		grpc.ForceCodec(codec{}), grpc.MaxCallRecvMsgSize(maxAnswer))
	switch failure := status.Convert(err); failure.Code() {
	case codes.OK:
		return answer, nil
	case codes.NotFound:
		return nil, ErrNotFound
	case codes.Unimplemented:
		return nil, errors.New(`the socket does not serve CRI v1; is "cri" among containerd's disabled_plugins?`)
	case codes.DeadlineExceeded:
		return nil, fmt.Errorf("the socket takes connections, but the runtime does not answer: %w", context.DeadlineExceeded)
	case codes.Unavailable:
		return nil, fmt.Errorf("the socket takes connections, but no runtime answers: %s", failure.Message())
	default:
		return nil, fmt.Errorf("the runtime answers: %s", failure.Message())
	}
}
