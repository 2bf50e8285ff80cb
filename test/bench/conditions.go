package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"readygate/test/fixture"
)

// A condition is something to wait for, in each tool's words. It starts out false.
type condition struct {
	subject     string // a path, an address or a URL
	check       check
	wait4x      []string
	interpreter string
	shell       string
	// fulfil makes it true with its first system call, and reset makes it false again.
	fulfil, reset func() error
}

func missingFile(t fixture.TB) condition {
	path := filepath.Join(fixture.Dir(t), "key")
	test := fmt.Sprintf("test -e '%s'", path)
	return condition{
		subject: path, check: check{"file", path},
		wait4x: []string{"exec", test}, interpreter: "sh", shell: test, // wait4x has no check of files
		fulfil: func() error { return create(path) },
		reset:  func() error { return os.Remove(path) },
	}
}

func create(path string) error { return syscall.Mknod(path, syscall.S_IFREG|0o600, 0) }

// foreignFile is to become the file of the user who runs this, which test -O can see.
func foreignFile(t fixture.TB) condition {
	const nobody = 65534
	path := fixture.WriteFile(t, filepath.Join(fixture.Dir(t), "key"), "key", 0o600)
	test, owner := fmt.Sprintf("test -O '%s'", path), os.Geteuid()
	c := condition{
		subject: path, check: check{"file", fmt.Sprintf("{path: %q, owner: root}", path)},
		wait4x: []string{"exec", test}, interpreter: "sh", shell: test,
		fulfil: func() error { return syscall.Chown(path, owner, -1) },
		reset:  func() error { return syscall.Chown(path, nobody, -1) },
	}
	fixture.Must(t, c.reset())
	return c
}

// closedPort binds ahead of time, so that opening is listen(2) alone. The
// kernel completes connections, so nothing has to accept them.
func closedPort(t fixture.TB) condition {
	port := fixture.FreePort(t)
	address := fmt.Sprintf("127.0.0.1:%d", port)
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	fixture.Must(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	fixture.Must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}))
	return condition{
		subject: address, check: check{"tcp", address},
		wait4x: []string{"tcp", address}, interpreter: "bash", shell: fmt.Sprintf(": >/dev/tcp/127.0.0.1/%d", port),
		fulfil: func() error { return syscall.Listen(fd, 128) },
		reset:  func() error { return syscall.Shutdown(fd, syscall.SHUT_RD) }, // stops listening, and stays bound
	}
}

func unavailablePage(t fixture.TB) condition {
	listener, err := net.Listen("tcp", fixture.FreeAddress(t))
	fixture.Must(t, err)
	var ready atomic.Bool
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	go func() { _ = server.Serve(listener) }() // until Close
	t.Cleanup(func() { _ = server.Close() })
	url := "http://" + listener.Addr().String() + "/ready"
	set := func(to bool) func() error {
		return func() error {
			ready.Store(to)
			return nil
		}
	}
	return condition{
		subject: url, check: check{"http", url},
		wait4x: []string{"http", url, "--expect-status-code=200"}, interpreter: "sh", shell: "curl -fs " + url,
		fulfil: set(true), reset: set(false),
	}
}
