package socket

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"readygate/gate/record"
	"readygate/gate/sys"
)

// Users without root have these many connections at most, so that descriptors
// and memory are always left for root, who has no limit.
const (
	MaxPerUser  = 256
	maxAllUsers = 1024
)

// maxAddress is the longest path that fits in a socket address.
const maxAddress = 107

// atSocket calls use with an address of the socket in dir, however long dir's name is.
func atSocket[T any](dir string, use func(*net.UnixAddr) (T, error)) (T, error) {
	path := filepath.Join(dir, socketName)
	if len(path) > maxAddress {
		handle, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			var none T
			return none, err
		}
		defer handle.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", handle.Fd(), socketName)
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}

func dial(dir string) (*net.UnixConn, error) {
	return atSocket(dir, func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
}

// Listen makes the socket in dir, in place of one that a dead daemon left.
func Listen(dir string) (*net.UnixListener, error) {
	path := filepath.Join(dir, socketName)
	if err := sys.MakePublicDir(dir); err != nil {
		return nil, err
	}
	conn, err := dial(dir)
	if err == nil {
		_ = conn.Close()
		return nil, fmt.Errorf("another daemon, or systemd on its behalf, already listens on %s", path)
	}
	if info, statErr := os.Lstat(path); statErr == nil && info.Mode().Type() == os.ModeSocket && errors.Is(err, unix.ECONNREFUSED) {
		_ = os.Remove(path) // if it stays, listening fails and says so
	}
	listener, err := atSocket(dir, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(len(path) <= maxAddress) // the longer way's address is not valid for long
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Limit returns a listener that learns who each peer is, and turns away users with too many connections.
func Limit(listener *net.UnixListener) net.Listener {
	return &limited{UnixListener: listener, perUser: map[uint32]int{}}
}

type limited struct {
	*net.UnixListener

	mu      sync.Mutex // guards the counts
	perUser map[uint32]int
	total   int
}

type peerConn struct {
	*net.UnixConn
	peer    Peer
	release func()
}

func (c *peerConn) Close() error {
	c.release()
	return c.UnixConn.Close()
}

func (l *limited) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		peer, err := PeerOf(conn)
		switch {
		case err != nil:
		case record.Privileged(peer.UID):
			return &peerConn{conn, peer, func() {}}, nil
		case l.count(peer.UID, +1):
			return &peerConn{conn, peer, sync.OnceFunc(func() { l.count(peer.UID, -1) })}, nil
		default:
			turnAway(conn)
		}
		_ = conn.Close()
	}
}

// count changes a user's number of connections, unless that would pass a limit.
func (l *limited) count(uid uint32, change int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.perUser[uid]+change > MaxPerUser || l.total+change > maxAllUsers {
		return false
	}
	l.total += change
	if l.perUser[uid] += change; l.perUser[uid] == 0 {
		delete(l.perUser, uid)
	}
	return true
}

func turnAway(conn net.Conn) {
	var body bytes.Buffer
	_ = reply(&body, Peer{}, Errorf(TooMany, "too many connections: a user without root may have %d, and all such users %d", MaxPerUser, maxAllUsers))
	// A new socket's buffer has room, so this does not block.
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 429 Too Many Requests\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", body.Len(), &body)
}

// PeerOf returns the process at the other end of conn.
func PeerOf(conn *net.UnixConn) (Peer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var cred *unix.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) { cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(err, credErr); err != nil {
		return Peer{}, err
	}
	return Peer{UID: cred.Uid, PID: int(cred.Pid)}, nil
}
