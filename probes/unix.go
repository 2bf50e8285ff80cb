package probes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/listeners"
	"readygate/probes/internal/safefile"
)

const maxSocketPath = 107 // sun_path, less its NUL

// Unix passes when a socket accepts a connection or, with Free, when nothing listens on it.
type Unix struct {
	Path option.Path `key:"path" doc:"The socket to connect to."`
	Free bool        `key:"free" doc:"Pass when nothing listens there instead. Implies start_only."`
}

// Validate implements option.Spec.
func (u *Unix) Validate() error {
	if u.Path == "" {
		return option.Errorf("path", "path is required, such as /run/containerd/containerd.sock")
	}
	if len(u.Path) > maxSocketPath {
		return option.Errorf("path", "path has %d bytes, and a socket's may have %d", len(u.Path), maxSocketPath)
	}
	return nil
}

// StartOnly implements option.StartOnlier.
func (u *Unix) StartOnly() bool { return u.Free }

func (u *Unix) scope() Scope {
	if u.Free {
		return Scope{}
	}
	return Scope{PortOnly: true, Endpoints: []Endpoint{{Socket: string(u.Path)}}}
}

// Hints implements gate.Hinter.
func (u *Unix) Hints() gate.Hints { return gate.Hints{Paths: []string{string(u.Path)}} }

// Pace implements gate.Pacer. An event tells of a new socket file, but none of its listen call.
func (*Unix) Pace() gate.Pace { return gate.Pace{Retry: serverRetry, CheapRetry: loopbackRetry} }

// Check implements gate.Probe.
func (u *Unix) Check(ctx context.Context) error {
	path := string(u.Path)
	info, err := statSocket(ctx, path)
	switch {
	case u.Free && errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case u.Free:
		return socketIsFree(path, info)
	}
	switch err := connectUnix(path); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ECONNREFUSED):
		return nothingListens(path)
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%s: its server accepts no connections, and their queue is full", path)
	default:
		return fmt.Errorf("%s: cannot connect: %w", path, err)
	}
}

func statSocket(ctx context.Context, path string) (fs.FileInfo, error) {
	info, err := safefile.Stat(ctx, path)
	if err == nil && info.Mode()&fs.ModeSocket == 0 {
		return nil, fmt.Errorf("%s is %s, want a socket", path, safefile.TypeOf(info.Mode()))
	}
	return info, err
}

func nothingListens(socket string) error {
	return gate.Cheap(fmt.Errorf("%s: connection refused: the socket file is there, but nothing listens on it", socket))
}

// socketIsFree connects only if the kernel lists no listener, since a
// connection would start a service that is socket-activated.
func socketIsFree(path string, info fs.FileInfo) error {
	var err error
	if !listeners.HasUnix(info) {
		err = connectUnix(path)
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOENT):
		return nil
	case err == nil, errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%s is in use: something listens on it, want it free", path)
	}
	return fmt.Errorf("cannot tell whether %s is free: %w", path, err)
}

// connectUnix never blocks, and tries each type of socket.
func connectUnix(path string) (err error) {
	for _, kind := range []int{syscall.SOCK_STREAM, syscall.SOCK_SEQPACKET, syscall.SOCK_DGRAM} {
		var fd int
		if fd, err = syscall.Socket(syscall.AF_UNIX, kind|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: path})
		_ = syscall.Close(fd)
		if !errors.Is(err, syscall.EPROTOTYPE) {
			break
		}
	}
	return err
}
