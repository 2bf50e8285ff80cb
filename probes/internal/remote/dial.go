package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"readygate/probes/internal/listeners"

	"golang.org/x/sys/unix"
)

var (
	// ErrRefused says that nothing listens, which costs no server anything to say.
	ErrRefused = errors.New("connection refused: nothing listens there")
	// ErrSilent says that a server took the connection and no more.
	ErrSilent = errors.New("accepts connections but does not answer")
	// ErrClosed says that a server hung up.
	ErrClosed = errors.New("closed the connection without an answer")

	errUnsettled = errors.New("the kernel has no answer yet")
)

// Dial opens a TCP connection.
func (t Target) Dial(ctx context.Context) (net.Conn, error) {
	if conn, err := t.dialLoopback(); !errors.Is(err, errUnsettled) {
		return conn, err
	}
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", t.String())
	if err != nil {
		return nil, explainDial(err)
	}
	return conn, nil
}

// Knock implements gate.Pace's for a loopback target. It costs half of what trying to connect does.
func (t Target) Knock(ctx context.Context, period time.Duration) {
	listeners.Await(ctx, period, t.loopbacks(), t.Port)
}

// dialLoopback makes a refusal cost four system calls and no wake-up of the
// runtime's poller: on loopback the kernel has answered when connect returns.
func (t Target) dialLoopback() (net.Conn, error) {
	result := errUnsettled
	for i, ip := range t.loopbacks() {
		conn, err := connectAtOnce(netip.AddrPortFrom(ip, t.Port))
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, unix.ECONNREFUSED):
			result = ErrRefused
		case i > 0 && !errors.Is(err, unix.EALREADY): // this host has no IPv6
		default:
			return nil, errUnsettled
		}
	}
	return nil, result
}

func connectAtOnce(to netip.AddrPort) (net.Conn, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Connect(fd, address); errors.Is(err, unix.EINPROGRESS) {
		err = unix.Connect(fd, address) // reports how the first call ended
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	// A socket that is given the very port it dials connects to itself.
	if tcp, ok := conn.(*net.TCPConn); ok && tcp.RemoteAddr() != nil && tcp.LocalAddr().String() == tcp.RemoteAddr().String() {
		_ = tcp.SetLinger(0) // no TIME_WAIT on the port that the server wants
		_ = tcp.Close()
		return nil, unix.ECONNREFUSED
	}
	return conn, nil
}

func explainDial(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		reason := "the DNS server fails or cannot be reached"
		if lookup.IsNotFound {
			reason = "no such host"
		} else if lookup.IsTimeout {
			reason = "the DNS server does not answer"
		}
		return fmt.Errorf("its name does not resolve: %s", reason)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return ErrRefused
	}
	if isTimeout(err) {
		return errors.New("no answer to the connection attempt: the host is down or overloaded, or a firewall drops it")
	}
	return fmt.Errorf("cannot connect: %w", withoutAddresses(err))
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, context.Canceled)
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// withoutAddresses drops the ephemeral port that the net package puts in its errors.
func withoutAddresses(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
