package machine

import (
	"testing"

	"golang.org/x/sys/unix"

	"readygate/test/probetest"
)

func TestTheKernelsClockStates(t *testing.T) {
	probetest.Want(t, judgeClock(&unix.Timex{Status: unix.STA_PLL, Maxerror: 250_000}), probetest.Passes)
	probetest.Want(t, judgeClock(&unix.Timex{Status: unix.STA_UNSYNC, Maxerror: 16e6}), "…no time service has told the kernel so…")
	probetest.Want(t, judgeClock(&unix.Timex{Maxerror: 16e6}), "…no time service has told the kernel so…")
	probetest.Want(t, judgeClock(&unix.Timex{Status: unix.STA_UNSYNC, Maxerror: 16}), "…UNSYNC flag is still set…")
}
