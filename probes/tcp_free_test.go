//go:build system

package probes_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// It listens on wildcard addresses, so it runs in a network namespace of its own.
func TestTCPFree(t *testing.T) {
	const inside = "READYGATE_TEST_IN_NAMESPACE"
	if os.Getenv(inside) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^TestTCPFree$")
		cmd.Env = append(os.Environ(), inside+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if result := fixture.Start(t, cmd).Wait(t); result.Code != 0 {
			t.Error(result)
		}
		return
	}
	fixture.Must(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	for i, c := range []struct {
		network, host string
		occupies      []string
	}{
		{"tcp4", "127.0.0.1", []string{"127.0.0.1"}},
		{"tcp4", "0.0.0.0", []string{"127.0.0.1", "127.0.0.2"}},
		{"tcp6", "[::1]", []string{"[::1]"}},
		{"tcp6", "[::]", []string{"[::1]"}},
		{"tcp", "[::]", []string{"127.0.0.1", "127.0.0.2", "[::1]"}},
	} {
		port := 2000 + i
		listener, err := net.Listen(c.network, fmt.Sprintf("%s:%d", c.host, port))
		fixture.Must(t, err)
		for _, host := range []string{"", "0.0.0.0", "127.0.0.1", "127.0.0.2", "[::1]"} {
			free := newNetProbe(t, "tcp", `{address: "%s:%d", free: true}`, host, port)
			if host == "" || host == "0.0.0.0" || slices.Contains(c.occupies, host) {
				free.fails(fmt.Sprintf("is in use: something listens on %s:%d", c.host, port))
			} else {
				free.passes()
			}
		}
		newNetProbe(t, "tcp", "localhost:%d", port).passes()
		fixture.Must(t, listener.Close())
		newNetProbe(t, "tcp", "{address: %d, free: true}", port).passes()
	}
	newNetProbe(t, "tcp", `{address: "192.0.2.1:80", free: true}`).fails("not an address of this host")
	newNetProbe(t, "tcp", "192.0.2.1:80").fails("cannot connect: network is unreachable")

	// With one ephemeral port, a socket that dials that port connects to itself.
	fixture.Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("40000 40000"), 0))
	newNetProbe(t, "tcp", "127.0.0.1:40000").fails("connection refused")
}
