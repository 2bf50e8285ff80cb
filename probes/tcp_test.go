package probes_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func TestTCP(t *testing.T) {
	port := fixture.FreePort(t)
	forms := []string{"127.0.0.1:%d", "localhost:%d", ":%d", "%d"}
	for _, form := range forms {
		if !newNetProbe(t, "tcp", form, port).fails("connection refused: nothing listens there") {
			t.Errorf("%s: a refusal is not marked cheap", form)
		}
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	fixture.Must(t, err)
	defer listener.Close()
	for _, form := range forms {
		newNetProbe(t, "tcp", form, port).passes()
	}
}

func TestTCPFreeExceptForItsOwnProgram(t *testing.T) {
	own, err := os.Executable()
	fixture.Must(t, err)
	address := fixture.FreeAddress(t)
	mine := newNetProbe(t, "tcp", "{address: %q, free: true, except: [etcd-none, %s]}", address, filepath.Base(own))
	// A program that runs, under a name longer than the kernel keeps, but does not have the port.
	const name = "kube-controller-of-a-test"
	link := fixture.Dir(t) + "/" + name
	fixture.Must(t, os.Symlink("/bin/sh", link))
	start := func(files ...*os.File) *fixture.Process {
		cmd := exec.Command(link, "-c", "kill -STOP $$")
		cmd.ExtraFiles = files
		return fixture.Start(t, cmd)
	}
	start()
	theirs := newNetProbe(t, "tcp", "{address: %q, free: true, except: %s}", address, name)
	theirs.passes()
	listen := func() *net.TCPListener {
		listener, err := net.Listen("tcp", address)
		fixture.Must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		return listener.(*net.TCPListener)
	}
	listener := listen()
	mine.passes()
	theirs.fails(address + " is in use: a process other than " + name + " listens on " + address)

	file, err := listener.File()
	fixture.Must(t, err)
	program := start(file)
	fixture.Must(t, errors.Join(file.Close(), listener.Close()))
	theirs.passes()
	program.Signal(syscall.SIGKILL)
	for range 20 { // with nothing remembered, while it exits
		newNetProbe(t, "tcp", "{address: %q, free: true, except: %s}", address, name).passes()
	}
	program.Wait(t)
	listen()
	theirs.fails("a process other than")
}
