package probes_test

import (
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestUnix(t *testing.T) {
	path := fixture.Dir(t) + "/a b.sock"
	open, free := newNetProbe(t, "unix", "%s", path), newNetProbe(t, "unix", "{path: %s, free: true}", path)
	open.fails(path + " does not exist")
	free.passes()

	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	fixture.Must(t, err)
	free.fails("is in use")
	fixture.Must(t, listener.SetDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := listener.Accept(); err == nil {
		t.Error("free connected to the socket")
	}
	open.passes()

	fixture.Must(t, os.Rename(path, path+"2"))
	newNetProbe(t, "unix", "{path: %s2, free: true}", path).fails("is in use")
	fixture.Must(t, os.Rename(path+"2", path))

	listener.SetUnlinkOnClose(false)
	fixture.Must(t, listener.Close())
	fixture.Eventually(t, free.run)
	open.fails("the socket file is there, but nothing listens")

	fixture.Must(t, os.Remove(path))
	fixture.WriteFile(t, path, "", 0o644)
	open.fails("is a regular file, want a socket")
	free.fails("is a regular file, want a socket")
}

func TestUnixDatagram(t *testing.T) {
	path := fixture.Dir(t) + "/log"
	socket, err := net.ListenPacket("unixgram", path)
	fixture.Must(t, err)
	defer socket.Close()
	newNetProbe(t, "unix", "%s", path).passes()
	newNetProbe(t, "unix", "{path: %s, free: true}", path).fails("is in use")
}

func TestUnixAbstract(t *testing.T) {
	for _, network := range []string{"unix", "unixpacket"} {
		name := fmt.Sprintf("@readygate-test-%d-%s", os.Getpid(), network)
		open, free := newNetProbe(t, "unix", "%s", name), newNetProbe(t, "unix", "{path: %q, free: true}", name)
		open.fails(name + ": connection refused")
		free.passes()
		listener, err := net.ListenUnix(network, &net.UnixAddr{Name: name})
		fixture.Must(t, err)
		free.fails(name + " is in use")
		fixture.Must(t, listener.SetDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := listener.Accept(); err == nil {
			t.Error("free connected to the socket")
		}
		open.passes()
		newNetProbe(t, "unix", "{path: %q, free: true}", name[:len(name)-1]).passes()
		fixture.Must(t, listener.Close())
		fixture.Eventually(t, free.run)
	}
}
