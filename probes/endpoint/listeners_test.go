package endpoint

import (
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func TestProcAgreesWithTheKernel(t *testing.T) {
	listener, err := net.Listen("tcp", fixture.FreeAddress(t))
	fixture.Must(t, err)
	defer listener.Close()
	want := Listener{Address: netip.MustParseAddrPort(listener.Addr().String())}
	file, err := listener.(*net.TCPListener).File()
	fixture.Must(t, err)
	defer file.Close()
	info, err := file.Stat()
	fixture.Must(t, err)
	want.Inode = info.Sys().(*syscall.Stat_t).Ino
	if got, err := fromProc(); err != nil || !slices.Contains(got, want) {
		t.Errorf("/proc lists %v, %v; want %v in it", got, err, want)
	}
	if got, err := Listeners(want.Address.Port()); err != nil || !slices.Equal(got, []Listener{want}) {
		t.Errorf("OnPort = %v, %v; want %v", got, err, want)
	}
}
