package pod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/units/cri"
)

const (
	// passLife is how long a pass waits for kubelet's next attempt.
	passLife = 3 * time.Second
	// abandonedAfter ends the wait of a pod that kubelet no longer tries to start.
	abandonedAfter = 2 * time.Minute
	removalPoll    = 20 * time.Millisecond
)

// A Wait returns true once the pod may start, and false if ctx ends first. It
// calls tell with each new cause.
type Wait func(ctx context.Context, tell func(cause string)) bool

// RunWaiter makes one wait for all of kubelet's attempts to start a container.
// Their hooks connect to the socket that is its stdin.
func RunWaiter(ctx context.Context, wait Wait, say func(string)) error {
	listener, err := net.FileListener(os.Stdin)
	if err != nil {
		return fmt.Errorf("only a pod's hook can start this: %w", err)
	}
	if err := unix.Dup3(unix.Stdout, unix.Stdin, 0); err != nil { // or the socket would outlive the listener
		return err
	}
	h, err := ReadHolds("")
	if err != nil {
		return err
	}
	serve(ctx, listener, wait, func(container string) {
		if err := removeRefused(ctx, h.Runtime, container); err != nil {
			say(fmt.Sprintf("cannot remove the refused container %.13s, so kubelet will back off: %v", container, err))
		}
	})
	return nil
}

// A waiter tells hooks how its wait stands.
type waiter struct {
	mu       sync.Mutex
	cause    string
	passedAt time.Time
	passSent bool          // to a hook that then refused its container
	changed  chan struct{} // closed and replaced at each change of the above
	hooks    int
	end      *time.Timer
}

// serve returns when a container has started, the pass has gone stale, or no hook comes any more.
func serve(ctx context.Context, listener net.Listener, wait Wait, refused func(container string)) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { listener.Close() })
	w := &waiter{changed: make(chan struct{}), end: time.AfterFunc(abandonedAfter, stop)}
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() {
		if wait(ctx, func(cause string) { w.change(func() { w.cause = cause }) }) {
			w.change(func() { w.passedAt = time.Now() })
			if gate.Sleep(ctx, passLife) && w.count(0) > 0 { // a hook may be about to refuse its container
				gate.Sleep(ctx, leastAttempt+hookPoll)
			}
		}
		stop()
	})
	for {
		conn, err := listener.Accept()
		if err != nil {
			stop()
			return
		}
		work.Go(func() {
			w.count(+1)
			container, outcome := w.answer(ctx, conn)
			conn.Close()
			w.count(-1)
			switch outcome {
			case hookLetStart:
				stop()
			case hookRefused:
				refused(container)
			case hookLeftWaiting:
			}
		})
	}
}

func (w *waiter) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	close(w.changed)
	w.changed = make(chan struct{})
}

// count adds to the number of connected hooks, and returns it.
func (w *waiter) count(hooks int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hooks += hooks; w.hooks == 0 {
		w.end.Reset(abandonedAfter)
	} else {
		w.end.Stop()
	}
	return w.hooks
}

// news returns the line that a hook should have now, if any.
func (w *waiter) news() (line string, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch fresh := !w.passedAt.IsZero() && time.Since(w.passedAt) < passLife; {
	case fresh && w.passSent:
		line = lineAgain
	case fresh:
		line = linePass
	case w.cause != "":
		line = lineCause + gate.OneLine(w.cause)
	}
	return line, w.changed
}

type hookOutcome int

const (
	hookLeftWaiting hookOutcome = iota // it starts another waiter
	hookLetStart
	hookRefused
)

func (w *waiter) answer(ctx context.Context, conn net.Conn) (container string, _ hookOutcome) {
	lines := readLines(ctx, conn)
	for {
		line, changed := w.news()
		if line != "" && container != "" {
			fmt.Fprintln(conn, line) // a hook that has gone shows below
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return container, hookLeftWaiting
		case heard, open := <-lines:
			switch {
			case !open && (container == "" || ctx.Err() != nil):
				return container, hookLeftWaiting
			case !open:
				w.mu.Lock()
				defer w.mu.Unlock()
				w.passSent = w.passSent || line == linePass
				return container, hookRefused
			case container != "":
				return container, hookLetStart
			}
			container = heard
		}
	}
}

// A remover is what removeRefused needs of a cri.Runtime.
type remover interface {
	Status(ctx context.Context, container string) (cri.Status, error)
	Remove(ctx context.Context, container string) error
}

// removeRefused removes a container whose hook has failed, so that kubelet tries
// again at once and does not back off. It never removes one that ran.
func removeRefused(ctx context.Context, runtime remover, container string) error {
	ctx, cancel := context.WithTimeout(ctx, attempt) // containerd may be restarting
	defer cancel()
	for pause := removalPoll; ; pause = min(pause+removalPoll, 25*removalPoll) {
		status, err := runtime.Status(ctx, container)
		switch {
		case errors.Is(err, cri.ErrNotFound), err == nil && (!status.Started.IsZero() || status.State == cri.Running):
			return nil
		case err == nil && status.State == cri.Exited:
			if err = runtime.Remove(ctx, container); err == nil {
				return nil
			}
		}
		// One that stays Created is no crash to kubelet, which replaces it.
		if !gate.Sleep(ctx, pause) {
			return err
		}
	}
}
