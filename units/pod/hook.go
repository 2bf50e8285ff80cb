package pod

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"readygate/gate"
)

const (
	// attemptLength is the longest that a hook holds its container. containerd has no statistics
	// of any container meanwhile, and a request for them may wait through two attempts.
	attemptLength = 2 * time.Second
	// loneAttempt is that of a hook with no waiter. kubelet gives a start up after two minutes.
	loneAttempt = time.Minute
	redialPause = 20 * time.Millisecond
	noCauseYet  = "the checks have not answered yet"
)

// Gates judge the start of one pod. Both functions call tell with each new cause.
type Gates struct {
	// Wait returns true once the pod may start, and false if ctx ends first.
	Wait func(ctx context.Context, launch gate.Launch, tell func(cause string)) bool
	// Look reports whether it may start now, and leaves no record.
	Look func(ctx context.Context, launch gate.Launch, tell func(cause string)) bool
}

// An attempt is one try of kubelet's to start a container. A hook sends it to the waiter,
// reads answers, and sends true if it lets the container start.
type attempt struct {
	Container string // its id
	Name      string // in the manifest
	Image     string
	Sandbox   string // the id of this run of the pod
	Launch    gate.Launch
}

type answer struct {
	Cause   string
	Verdict verdict
}

type verdict string

const (
	undecided verdict = ""
	refuse    verdict = "refuse"
	pass      verdict = "pass"
	passAgain verdict = "again" // the pass is older than this container, and so than its volumes
)

// Hook returns nil if the container that runc names on stdin may start. kubelet shows its error in the pod's status.
func Hook(ctx context.Context, pod gate.Unit, stdin io.Reader, gates Gates) error {
	b, err := readBundle(stdin)
	if err != nil {
		return err
	}
	k := hook{pod: pod, attempt: b.attempt(), isStale: b.isStale, gates: gates}
	h, err := ReadHolds("")
	if err != nil {
		return k.waitHere(ctx, err)
	}
	if !slices.Contains(h.Pods, pod) || !h.owns(pod, b.says("sandbox-name")) {
		return nil
	}
	// A pod's name may be longer than a socket's path.
	socket := fmt.Sprintf("%.20s-%.4x.wait", nameOf(pod), sha256.Sum256([]byte(pod)))
	k.dial = func() (net.Conn, error) { return net.Dial("unix", filepath.Join(h.Dir, socket)) }
	k.startWaiter = func() error { return h.startWaiter(pod, socket) }
	return k.run(ctx)
}

// A hook decides on one container.
type hook struct {
	pod         gate.Unit
	attempt     attempt
	gates       Gates
	isStale     func() bool
	dial        func() (net.Conn, error)
	startWaiter func() error // in place of any other
}

func (k hook) run(ctx context.Context) error {
	deadline, last := time.Now().Add(attemptLength), answer{Cause: noCauseYet}
	for {
		conn, started, err := k.connect()
		if err != nil {
			return k.waitHere(ctx, fmt.Errorf("cannot start the wait: %w", err))
		}
		defer conn.Close()
		_ = conn.SetReadDeadline(deadline) // it is open
		heard := false
		for answers := json.NewDecoder(conn); last.Verdict == undecided && answers.Decode(&last) == nil; {
			heard = true
		}
		switch over := !time.Now().Before(deadline); {
		case last.Verdict == pass && k.isStale():
			return k.staleError()
		case last.Verdict == pass, last.Verdict == passAgain:
			fmt.Fprintln(conn, true)
			return nil
		case over && !heard && !started && k.startWaiter() == nil: // the old one is frozen
			if conn, _, err := k.connect(); err == nil {
				conn.Close()
			}
		case last.Verdict == undecided && !over && gate.Sleep(ctx, redialPause): // the waiter has ended or died
			continue
		}
		return fmt.Errorf("%s is held: %s", k.pod, gate.Public(last.Cause))
	}
}

// connect sends the attempt to the pod's waiter, and reports whether it had to start one.
// kubelet starts a pod's containers one by one, so no other hook does that meanwhile.
func (k hook) connect() (conn net.Conn, started bool, err error) {
	if conn, err = k.dial(); err != nil {
		if err := k.startWaiter(); err != nil {
			return nil, false, err
		}
		if conn, err = k.dial(); err != nil {
			return nil, false, err
		}
		started = true
	}
	_ = conn.SetWriteDeadline(time.Now().Add(2 * attemptLength)) // it is open
	_ = json.NewEncoder(conn).Encode(k.attempt)                  // a waiter that has gone shows at the next read
	return conn, started, nil
}

func (k hook) staleError() error {
	return fmt.Errorf("%s may start, but its volumes changed while it waited; kubelet's next attempt has the new ones", k.pod)
}

// waitHere stands in for a waiter that cannot be started, for this attempt only.
func (k hook) waitHere(ctx context.Context, why error) error {
	ctx, cancel := context.WithTimeout(ctx, loneAttempt)
	defer cancel()
	var cause atomic.Value
	cause.Store(noCauseYet)
	if !k.gates.Wait(ctx, k.attempt.Launch, func(text string) { cause.Store(gate.OneLine(gate.Public(text))) }) {
		return fmt.Errorf("%s is held: %s (and %w)", k.pod, cause.Load(), why)
	}
	if k.isStale() {
		return k.staleError()
	}
	return nil
}

// startWaiter hands the waiter a socket that listens already, as its stdin.
func (h Holds) startWaiter(pod gate.Unit, name string) error {
	listener, err := h.listen(name)
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	argv := h.argv("wait", pod)
	// It gets neither our pipes, for whose end runc waits, nor the container's directory.
	waiter := exec.Command(argv[0], argv[1:]...)
	waiter.Stdin, waiter.Dir, waiter.SysProcAttr = socket, "/", &syscall.SysProcAttr{Setsid: true}
	return errors.Join(waiter.Start(), socket.Close())
}
