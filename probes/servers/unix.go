package servers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/endpoint"
	"readygate/probes/files"
)

const maxSocketPath = 107 // sun_path, less its NUL

// Unix passes when a socket accepts a connection or, with Free, when nothing listens on it.
type Unix struct {
	Path option.Socket `key:"path" required:"/run/containerd/containerd.sock" doc:"The socket to connect to: a path, or @NAME for an abstract one."`
	Free bool          `key:"free" doc:"Pass when nothing listens there instead. Implies start_only."`
}

// Validate implements option.Validator.
func (u *Unix) Validate() error {
	if len(u.Path) > maxSocketPath {
		return option.Errorf("path", "path has %d bytes, and a socket's may have %d", len(u.Path), maxSocketPath)
	}
	return nil
}

// Describe implements gate.Describer.
func (u *Unix) Describe() gate.Traits {
	path := string(u.Path)
	traits := gate.Traits{StartOnly: u.Free, Scope: gate.Scope{Network: isAbstract(path)}, Pace: localPace}
	if !u.Free {
		traits.Scope.PortOnly, traits.Scope.Endpoints = true, []gate.Endpoint{{Socket: path}}
	}
	if !isAbstract(path) {
		traits.Hints.Paths = []string{path}
	}
	return traits
}

// isAbstract reports whether a socket has no file, but a name in the network namespace.
func isAbstract(path string) bool { return strings.HasPrefix(path, "@") }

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

// statSocket returns a socket's file, or nil for an abstract one.
func statSocket(ctx context.Context, path string) (info fs.FileInfo, err error) {
	if isAbstract(path) {
		return nil, nil
	}
	info, err = files.Stat(ctx, path)
	if err == nil && info.Mode()&fs.ModeSocket == 0 {
		return nil, fmt.Errorf("%s is %s, want a socket", path, files.TypeOf(info.Mode()))
	}
	return info, err
}

func nothingListens(socket string) error {
	if isAbstract(socket) {
		return gate.Cheap(fmt.Errorf("%s: %w", socket, endpoint.ErrRefused))
	}
	return gate.Cheap(fmt.Errorf("%s: connection refused: the socket file is there, but nothing listens on it", socket))
}

// socketIsFree connects only if the kernel lists no listener, since a
// connection would start a service that is socket-activated.
func socketIsFree(path string, info fs.FileInfo) error {
	var err error
	if !listed(path, info) {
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

// listed reports whether the kernel lists a listener on a socket. It misses
// one that is in another network namespace, or was bound under another name.
func listed(path string, file fs.FileInfo) bool {
	// Not procfs: it cuts a path at a space, and any user can make it fail with a line end in one.
	table, _ := os.ReadFile("/proc/net/unix") // without it, connecting tells
	for line := range strings.Lines(string(table)) {
		const acceptsConnections = "00010000" // __SO_ACCEPTCON, in the Flags column
		columns, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "+path[:1])
		// Only a path with the same last element is looked up: another may be on a dead mount.
		if name = path[:1] + name; filepath.Base(name) != filepath.Base(path) || !strings.Contains(columns, " "+acceptsConnections+" ") {
			continue
		}
		if isAbstract(path) {
			if name == path {
				return true
			}
		} else if info, err := os.Stat(name); err == nil && os.SameFile(info, file) {
			return true
		}
	}
	return false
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
		// Each type has abstract names of its own.
		if otherType := errors.Is(err, syscall.EPROTOTYPE) || isAbstract(path) && errors.Is(err, syscall.ECONNREFUSED); !otherType {
			break
		}
	}
	return err
}
