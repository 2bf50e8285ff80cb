package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

var (
	// ErrRefused says that nothing listens, which costs no server anything to say.
	ErrRefused = errors.New("connection refused: nothing listens there")
	// ErrSilent says that a server took the connection and no more.
	ErrSilent = errors.New("accepts connections but does not answer")
	// ErrClosed says that a server hung up.
	ErrClosed = errors.New("closed the connection without an answer")
)

// Dial opens a TCP connection.
func Dial(ctx context.Context, to gate.Endpoint) (net.Conn, error) {
	ips := loopbacks(to)
	if ips == nil {
		return dial(ctx, to.String())
	}
	var first error // the second address only fails otherwise where there is no IPv6
	for _, ip := range ips {
		conn, err := dial(ctx, netip.AddrPortFrom(ip, uint16(to.Port)).String())
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// dial guards against a socket that is given the very port it dials, and so connects to
// itself. Such a one must not linger in TIME_WAIT, on the port that the server wants.
func dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		})
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, explainDial(err)
	}
	if conn.LocalAddr().String() == conn.RemoteAddr().String() {
		_ = conn.Close()
		return nil, ErrRefused
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(-1) // a server would log the reset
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
	if IsTimeout(err) {
		return errors.New("no answer to the connection attempt: the host is down or overloaded, or a firewall drops it")
	}
	return fmt.Errorf("cannot connect: %w", WithoutAddresses(err))
}

// IsTimeout reports whether err comes of a deadline or of a cancelled run.
func IsTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, context.Canceled)
}

// IsHangUp reports whether err says that the other side closed the connection.
func IsHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// WithoutAddresses drops the ephemeral port that the net package puts in its errors.
func WithoutAddresses(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
