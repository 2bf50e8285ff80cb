package listeners

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"readygate/test/fixture"
)

func TestProcAgreesWithTheKernel(t *testing.T) {
	listener, err := net.Listen("tcp", fixture.FreeAddress(t))
	fixture.Must(t, err)
	defer listener.Close()
	want := TCP{Address: netip.MustParseAddrPort(listener.Addr().String())}
	if got, err := fromProc(); err != nil || !slices.Contains(got, want) {
		t.Errorf("/proc lists %v, %v; want %v in it", got, err, want)
	}
	if got, err := OnPort(want.Address.Port()); err != nil || !slices.Equal(got, []TCP{want}) {
		t.Errorf("OnPort = %v, %v; want %v", got, err, want)
	}
}
