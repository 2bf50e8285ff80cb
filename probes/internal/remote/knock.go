package remote

import (
	"context"
	"encoding/binary"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

// Knock tries a loopback target at every period. It returns once that may no
// longer refuse connections, or ctx ends.
//
// Most of the cost of polling is the runtime's: a Go timer and an ordinary
// system call each wake its monitor thread as well. So the kernel keeps the
// time here, and the calls, none of which can block, are raw.
func (t Target) Knock(ctx context.Context, period time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		gate.Sleep(ctx, period)
		return
	}
	every := unix.NsecToTimespec(int64(period))
	_ = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil) // these arguments are valid
	timer := os.NewFile(uintptr(fd), "timer")
	defer timer.Close()
	defer context.AfterFunc(ctx, func() { _ = timer.SetReadDeadline(time.Now()) })()

	var doors []door
	for i, ip := range t.loopbacks() {
		if d, err := newDoor(netip.AddrPortFrom(ip, t.Port)); err == nil {
			defer unix.Close(d.fd)
			doors = append(doors, d)
		} else if i == 0 { // the second is missing on a host with no IPv6
			break
		}
	}
	var ticks [8]byte
	raw, _ := timer.SyscallConn() // it fails only for a nil file
	_ = raw.Read(func(fd uintptr) bool {
		if _, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&ticks)), uintptr(len(ticks))); errno != 0 {
			return false
		}
		for i, d := range doors {
			if errno := d.knock(); errno != unix.ECONNREFUSED && (i == 0 || errno == 0 || errno == unix.EALREADY) {
				return true
			}
		}
		return len(doors) == 0
	})
}

// A door is a socket that is connected to one address again and again.
type door struct {
	fd      int
	address []byte // a struct sockaddr
}

func newDoor(to netip.AddrPort) (d door, err error) {
	family, at := unix.AF_INET6, 8
	if to.Addr().Is4() {
		family, at = unix.AF_INET, 4
	}
	d.address = make([]byte, unix.SizeofSockaddrInet6)
	binary.NativeEndian.PutUint16(d.address, uint16(family))
	binary.BigEndian.PutUint16(d.address[2:], to.Port())
	copy(d.address[at:], to.Addr().AsSlice())
	if d.fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err == nil {
		// Should it connect to itself, it must leave no TIME_WAIT on the port that the server wants.
		_ = unix.SetsockoptLinger(d.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	return d, err
}

// knock connects twice if need be: the second call reports how the first ended.
func (d door) knock() (errno unix.Errno) {
	for range 2 {
		_, _, errno = unix.RawSyscall(unix.SYS_CONNECT, uintptr(d.fd), uintptr(unsafe.Pointer(&d.address[0])), uintptr(len(d.address)))
		if errno != unix.EINPROGRESS {
			break
		}
	}
	return errno
}
