package endpoint

import (
	"context"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

// canAsk is needed because a kernel without sock_diag answers as one without the listener does.
var canAsk = sync.OnceValue(func() bool {
	_, err := fromNetlink()
	return err == nil
})

// Knock implements gate.Pace's for a loopback endpoint: it returns once something may listen
// there, at half the cost of trying to connect. If it cannot ask, it returns after one period.
//
// Most of the cost of polling is the runtime's: a Go timer and an ordinary
// system call each wake its monitor thread as well. So the kernel keeps the
// time here, and the calls, none of which can block, are raw.
func Knock(ctx context.Context, at gate.Endpoint, period time.Duration) {
	if !canAsk() || poll(ctx, period, loopbacks(at), uint16(at.Port)) != nil {
		gate.Sleep(ctx, period)
	}
}

func poll(ctx context.Context, period time.Duration, ips []netip.Addr, port uint16) error {
	diag, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(diag) }()
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return err
	}
	timer, every := os.NewFile(uintptr(fd), "timer"), unix.NsecToTimespec(int64(period))
	defer timer.Close()
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = timer.SetReadDeadline(time.Now()) })()

	var requests [][]byte
	for _, ip := range ips {
		requests = append(requests, lookup(ip, port))
	}
	answer := make([]byte, unix.NLMSG_HDRLEN+4) // enough for an error's number
	mayListen := func(request []byte) bool {
		return !raw(unix.SYS_WRITE, diag, request) || !raw(unix.SYS_READ, diag, answer) ||
			binary.NativeEndian.Uint16(answer[4:]) != unix.NLMSG_ERROR ||
			unix.Errno(-binary.NativeEndian.Uint32(answer[unix.NLMSG_HDRLEN:])) != unix.ENOENT
	}
	ticks, err := timer.SyscallConn()
	if err != nil {
		return err
	}
	return ticks.Read(func(uintptr) bool { return raw(unix.SYS_READ, fd, answer) && slices.ContainsFunc(requests, mayListen) })
}

func raw(call uintptr, fd int, buffer []byte) (ok bool) {
	_, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
	return errno == 0
}

// lookup asks for the one socket that would accept a connection to an address.
func lookup(ip netip.Addr, port uint16) []byte {
	family := byte(unix.AF_INET6)
	if ip.Is4() {
		family = unix.AF_INET
	}
	body := diagRequest(family)
	id := body[8:]
	binary.BigEndian.PutUint16(id, port)
	copy(id[4:], ip.AsSlice())
	binary.NativeEndian.PutUint64(id[40:], ^uint64(0)) // with any cookie
	header := unix.NlMsghdr{Len: unix.NLMSG_HDRLEN + diagRequestSize, Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	request, _ := binary.Append(nil, binary.NativeEndian, header) // it has a fixed size
	return append(request, body...)
}
