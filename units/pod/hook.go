package pod

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

const (
	// attempt is how long one hook holds its container. kubelet gives up after
	// two minutes, and cannot replace or stop the pod meanwhile. It also doubles
	// its back-off from an earlier crash at each attempt, up to five minutes,
	// and that would overtake attempts of less than 50 s.
	attempt = time.Minute
	// leastAttempt outlasts the second in which kubelet lists containers. If one
	// comes and goes between two lists, kubelet tries again only after 10 s.
	leastAttempt = 1200 * time.Millisecond
	hookPoll     = 250 * time.Millisecond
)

// The lines between a hook and its waiter, after the hook has sent its container's id.
const (
	lineCause = "cause " // from the waiter, with what holds the wait now
	linePass  = "pass"   // from the waiter
	lineAgain = "again"  // from the waiter: a pass from before this container was made
	lineGoing = "going"  // from the hook, if it lets the container start
)

// Hook returns nil if the container may start. kubelet shows its error in the pod's status.
func Hook(ctx context.Context, pod gate.Unit, container string, volumes Volumes, wait Wait) error {
	ctx, cancel := context.WithTimeout(ctx, attempt)
	defer cancel()
	runc := os.Getppid()
	return hook(ctx, pod, container, hookWorld{
		wanted: func() bool { return os.Getppid() == runc },
		stale:  volumes.changed,
		holds:  func() (Holds, error) { return ReadHolds("") },
		dial: func(h Holds, pod gate.Unit) (net.Conn, error) {
			conn, err := h.dialWaiter(pod)
			if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
				return waitHere(ctx, wait, err), nil
			}
			return conn, err
		},
	})
}

// A hookWorld is what a hook depends on.
type hookWorld struct {
	wanted func() bool // false once the start was given up, as when containerd restarts
	stale  func() bool // the container does not see what the checks saw
	holds  func() (Holds, error)
	dial   func(Holds, gate.Unit) (net.Conn, error)
}

func hook(ctx context.Context, pod gate.Unit, container string, world hookWorld) error {
	began, cause := time.Now(), "the checks have not answered yet"
	var waiter net.Conn
	var lines <-chan string
	defer func() {
		if waiter != nil {
			waiter.Close()
		}
	}()
	poll := time.NewTicker(hookPoll)
	defer poll.Stop()
	for due := true; world.wanted() && ctx.Err() == nil; {
		if due {
			h, err := world.holds()
			if err == nil && !slices.Contains(h.Pods, pod) { // as after "units remove"
				return going(waiter)
			}
			if err == nil && waiter == nil {
				if waiter, err = world.dial(h, pod); err == nil {
					fmt.Fprintln(waiter, container)
					lines = readLines(ctx, waiter)
				}
			}
			if err != nil && waiter == nil {
				cause = err.Error()
			}
		}
		due = false
		select {
		case <-ctx.Done():
		case <-poll.C:
			due = true
		case line, open := <-lines:
			switch {
			case !open: // it has ended or died, so the next poll starts another
				waiter.Close()
				waiter, lines = nil, nil
			case line == linePass && world.stale():
				gate.Sleep(ctx, leastAttempt-time.Since(began))
				return fmt.Errorf("%s may start, but its volumes changed while it waited; kubelet's next attempt has the new ones", pod)
			case line == linePass, line == lineAgain:
				return going(waiter)
			default:
				cause = strings.TrimPrefix(line, lineCause)
			}
		}
	}
	return fmt.Errorf("%s is held: %s", pod, cause)
}

func going(waiter net.Conn) error {
	if waiter != nil {
		fmt.Fprintln(waiter, lineGoing)
	}
	return nil
}

// readLines closes its channel when the peer hangs up.
func readLines(ctx context.Context, conn net.Conn) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(conn); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}

// waitHere stands in for a waiter that cannot be started, for this attempt only.
func waitHere(ctx context.Context, wait Wait, why error) net.Conn {
	ours, theirs := net.Pipe()
	go io.Copy(io.Discard, theirs) //nolint:errcheck // it ends with the hook
	go func() {
		tell := func(cause string) {
			fmt.Fprintln(theirs, lineCause+gate.OneLine(fmt.Sprintf("%s (and %v)", cause, why)))
		}
		if wait(ctx, tell) {
			fmt.Fprintln(theirs, linePass)
		}
	}()
	return ours
}

// dialWaiter connects to the pod's waiter, and starts one if there is none.
func (h Holds) dialWaiter(pod gate.Unit) (net.Conn, error) {
	// A pod's name may be longer than a socket's path.
	path, err := h.path(fmt.Sprintf("%.20s-%.4x", nameOf(pod), sha256.Sum256([]byte(pod))))
	if err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(path+".lock", os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another hook is starting the wait: %w", err)
	}
	if conn, err := net.Dial("unix", path); err == nil {
		return conn, nil
	}
	if err := h.startWaiter(pod, path); err != nil {
		return nil, fmt.Errorf("cannot start the wait: %w", err)
	}
	return net.Dial("unix", path)
}

// startWaiter hands the waiter a socket that listens already, as its stdin.
func (h Holds) startWaiter(pod gate.Unit, path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	argv := h.argv("wait", string(pod))
	// It gets neither our pipes, for whose end runc waits, nor the container's directory.
	waiter := exec.Command(argv[0], argv[1:]...)
	waiter.Stdin, waiter.Dir, waiter.SysProcAttr = socket, "/", &syscall.SysProcAttr{Setsid: true}
	if err := waiter.Start(); err != nil {
		return err
	}
	return waiter.Process.Release()
}
