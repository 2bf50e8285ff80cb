package endpoint

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A Listener is a listening socket.
type Listener struct {
	Address netip.AddrPort
	V6Only  bool
	Inode   uint64
}

// Occupies reports whether l keeps a server from binding ip on l's port. A
// wildcard or zero ip stands for every address of both families, as it does
// for a server written in Go.
func (l Listener) Occupies(ip netip.Addr) bool {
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

// BelongsTo reports whether a process with one of these names has l. One whose files
// cannot be seen, because it is exiting or is another user's, is taken to have it.
func (l Listener) BelongsTo(names []string) bool {
	const maxName = 15                // the kernel keeps no more
	processes, _ := procfs.AllProcs() // what cannot be seen has nothing
	return slices.ContainsFunc(processes, func(p procfs.Proc) bool {
		own, _ := p.Comm()
		if !slices.ContainsFunc(names, func(name string) bool { return own == name[:min(len(name), maxName)] }) {
			return false
		}
		open, _ := p.FileDescriptorTargets()
		return cmp.Or(open...) == "" || slices.Contains(open, fmt.Sprintf("socket:[%d]", l.Inode))
	})
}

// Listeners returns the TCP listeners on a port, sorted.
func Listeners(port uint16) ([]Listener, error) {
	all, err := fromNetlink()
	if err != nil { // the kernel lacks the module, or a sandbox forbids netlink
		if all, err = fromProc(); err != nil {
			return nil, err
		}
	}
	all = slices.DeleteFunc(all, func(l Listener) bool { return l.Address.Port() != port })
	slices.SortFunc(all, func(a, b Listener) int { return a.Address.Compare(b.Address) })
	return all, nil
}

// From linux/inet_diag.h and net/tcp_states.h.
const (
	stateListen     = 10
	diagRequestSize = 56
	diagMessageSize = 72
	attributeV6Only = 11
)

func diagRequest(family byte) []byte {
	request := make([]byte, diagRequestSize)
	request[0], request[1] = family, unix.IPPROTO_TCP
	binary.NativeEndian.PutUint32(request[4:], 1<<stateListen)
	return request
}

func fromNetlink() (all []Listener, err error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}
		messages, err := conn.Execute(netlink.Message{Header: header, Data: diagRequest(family)})
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if len(m.Data) >= diagMessageSize {
				all = append(all, parseDiag(m.Data))
			}
		}
	}
	return all, nil
}

func parseDiag(message []byte) Listener {
	ip := netip.AddrFrom16([16]byte(message[8:24]))
	if message[0] == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(message[8:12]))
	}
	attributes, _ := netlink.UnmarshalAttributes(message[diagMessageSize:]) // without them, [::] covers IPv4 too
	return Listener{
		Address: netip.AddrPortFrom(ip, binary.BigEndian.Uint16(message[4:])),
		V6Only:  slices.ContainsFunc(attributes, func(a netlink.Attribute) bool { return a.Type == attributeV6Only && cmp.Or(a.Data...) != 0 }),
		Inode:   uint64(binary.NativeEndian.Uint32(message[68:])),
	}
}

// fromProc cannot see IPV6_V6ONLY, so it takes [::] to cover IPv4 too.
func fromProc() (all []Listener, err error) {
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
			all = append(all, Listener{Address: netip.AddrPortFrom(ip, uint16(socket.LocalPort)), Inode: socket.Inode})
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
