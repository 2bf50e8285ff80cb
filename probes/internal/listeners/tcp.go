// Package listeners asks the kernel what listens in this network namespace,
// without binding or connecting.
package listeners

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A TCP is a listening socket.
type TCP struct {
	Address netip.AddrPort
	V6Only  bool
}

// Occupies reports whether l keeps a server from binding ip on l's port. A
// wildcard or zero ip stands for every address of both families, as it does
// for a server written in Go.
func (l TCP) Occupies(ip netip.Addr) bool {
	own, ip := l.Address.Addr().Unmap(), ip.Unmap().WithZone("")
	switch {
	case !ip.IsValid() || ip.IsUnspecified():
		return true
	case !own.IsUnspecified():
		return own == ip
	case own.Is4():
		return ip.Is4()
	}
	return ip.Is6() || !l.V6Only
}

// OnPort returns the TCP listeners on a port, sorted.
func OnPort(port uint16) ([]TCP, error) {
	all, err := fromNetlink()
	if err != nil { // the kernel lacks the module, or a sandbox forbids netlink
		if all, err = fromProc(); err != nil {
			return nil, err
		}
	}
	all = slices.DeleteFunc(all, func(l TCP) bool { return l.Address.Port() != port })
	slices.SortFunc(all, func(a, b TCP) int { return a.Address.Compare(b.Address) })
	return all, nil
}

// From linux/inet_diag.h and net/tcp_states.h.
const (
	stateListen     = 10
	diagRequestSize = 56
	diagMessageSize = 72
	attributeV6Only = 11
)

func newRequest(family byte, flags uint16) []byte {
	request := make([]byte, unix.NLMSG_HDRLEN+diagRequestSize)
	binary.NativeEndian.PutUint32(request, unix.NLMSG_HDRLEN+diagRequestSize)
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|flags)
	body := request[unix.NLMSG_HDRLEN:]
	body[0], body[1] = family, unix.IPPROTO_TCP
	binary.NativeEndian.PutUint32(body[4:], 1<<stateListen)
	return request
}

func fromNetlink() (all []TCP, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		if _, err := unix.Write(fd, newRequest(family, unix.NLM_F_DUMP)); err != nil {
			return nil, err
		}
		if all, err = appendDump(all, fd); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func appendDump(all []TCP, fd int) ([]TCP, error) {
	buffer := make([]byte, 32<<10) // the most that the kernel sends at once
	for {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.NLMSG_DONE && len(m.Data) >= 4 && binary.NativeEndian.Uint32(m.Data) == 0:
				return all, nil
			case m.Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(m.Data) < diagMessageSize:
				return nil, errors.New("sock_diag is not available")
			}
			all = append(all, parseDiag(m.Data))
		}
	}
}

func parseDiag(message []byte) TCP {
	ip := netip.AddrFrom16([16]byte(message[8:24]))
	if message[0] == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(message[8:12]))
	}
	l := TCP{Address: netip.AddrPortFrom(ip, binary.BigEndian.Uint16(message[4:]))}
	for rest := message[diagMessageSize:]; len(rest) > unix.SizeofRtAttr; {
		if binary.NativeEndian.Uint16(rest[2:]) == attributeV6Only {
			l.V6Only = rest[unix.SizeofRtAttr] != 0
		}
		size := max(int(binary.NativeEndian.Uint16(rest)), unix.SizeofRtAttr)
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return l
}

// fromProc cannot see IPV6_V6ONLY, so it takes [::] to cover IPv4 too.
func fromProc() (all []TCP, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // its successor is netlink, which has just failed
	if err != nil {
		return nil, err
	}
	v6, err := proc.NetTCP6() //nolint:staticcheck // as above
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, socket := range append(v4, v6...) {
		if ip, _ := netip.AddrFromSlice(socket.LocalAddr); socket.St == stateListen {
			all = append(all, TCP{Address: netip.AddrPortFrom(ip, uint16(socket.LocalPort))})
		}
	}
	return all, nil
}

// IsLocal reports whether ip is a wildcard or an address of this host.
func IsLocal(ip netip.Addr) bool {
	if ip = ip.Unmap(); ip.IsUnspecified() || ip.IsLoopback() {
		return true
	}
	assigned, _ := net.InterfaceAddrs() // without them, no address is known to be local
	return slices.ContainsFunc(assigned, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip.AsSlice())
	})
}
