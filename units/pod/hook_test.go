package pod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
)

const etcd gate.Unit = "pod/etcd"

// A rig runs the real hook and waiter, joined by pipes, on a gate that the test opens.
type rig struct {
	ctx                    context.Context
	open                   chan struct{}
	unheld, givenUp, stale atomic.Bool
	waits, ended           atomic.Int32
	noWaiter               error

	mu       sync.Mutex
	listener *pipes
	kill     context.CancelFunc
	refused  []string
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, &rig{ctx: t.Context(), open: make(chan struct{})}) })
}

func (r *rig) attempt(container string) error {
	ctx, cancel := context.WithTimeout(r.ctx, attempt)
	defer synctest.Wait()
	defer cancel()
	return hook(ctx, etcd, container, hookWorld{
		wanted: func() bool { return !r.givenUp.Load() },
		stale:  r.stale.Load,
		holds: func() (Holds, error) {
			if r.unheld.Load() {
				return Holds{}, nil
			}
			return Holds{Pods: []gate.Unit{etcd}}, nil
		},
		dial: func(Holds, gate.Unit) (net.Conn, error) {
			if r.noWaiter != nil {
				return waitHere(ctx, r.wait, r.noWaiter), nil
			}
			return r.dial()
		},
	})
}

func (r *rig) dial() (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener != nil {
		if conn, err := r.listener.dial(); err == nil {
			return conn, nil
		}
	}
	ctx, kill := context.WithCancel(r.ctx)
	r.listener, r.kill = &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}, kill
	go serve(ctx, r.listener, r.wait, func(container string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refused = append(r.refused, container)
	})
	return r.listener.dial()
}

func (r *rig) wait(ctx context.Context, tell func(string)) bool {
	r.waits.Add(1)
	defer r.ended.Add(1)
	tell("the disk\nis not mounted")
	select {
	case <-r.open:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *rig) want(t *testing.T, waits, ended int32, refused ...string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waits.Load() != waits || r.ended.Load() != ended || !slices.Equal(r.refused, refused) {
		t.Fatalf("%d waits, %d ended, refused %q; want %d, %d, %q", r.waits.Load(), r.ended.Load(), r.refused, waits, ended, refused)
	}
}

type pipes struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
}

func (p *pipes) Close() error { close(p.closed); return nil }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial() (net.Conn, error) {
	ours, theirs := net.Pipe()
	select {
	case p.conns <- theirs:
		return ours, nil
	case <-p.closed:
		return nil, errors.New("connection refused")
	}
}

func TestOneWaitSpansTheAttempts(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var refused []string
		for i := range 10 {
			refused = append(refused, fmt.Sprint(i))
			if err := r.attempt(refused[i]); err == nil || !strings.HasPrefix(err.Error(), "pod/etcd is held: the disk") || !strings.HasSuffix(err.Error(), "not mounted") {
				t.Fatalf("attempt %d: %v", i, err)
			}
			time.Sleep(time.Second)
		}
		time.AfterFunc(7*time.Second, func() { close(r.open) })
		began := time.Now()
		if err := r.attempt("last"); err != nil || time.Since(began) != 7*time.Second {
			t.Fatalf("got %v after %v, want a start as the gate opens", err, time.Since(began))
		}
		r.want(t, 1, 1, refused...)
	})
}

func TestAPassBetweenAttemptsCountsOnlyWhileFresh(t *testing.T) {
	for gap, waits := range map[time.Duration]int32{passLife - time.Second: 1, passLife + time.Second: 2} {
		withRig(t, func(t *testing.T, r *rig) {
			_ = r.attempt("first")
			close(r.open)
			time.Sleep(gap)
			if err := r.attempt("second"); err != nil {
				t.Fatal(err)
			}
			r.want(t, waits, waits, "first")
		})
	}
}

func TestAContainerWithStaleVolumesIsReplacedOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stale.Store(true)
		close(r.open)
		began := time.Now()
		if err := r.attempt("first"); err == nil || !strings.Contains(err.Error(), "volumes changed") || time.Since(began) != leastAttempt {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		if err := r.attempt("second"); err != nil {
			t.Fatal(err)
		}
		r.want(t, 1, 1, "first")
	})
}

func TestAContainerThatIsRefusedAsThePassGoesStaleIsRemoved(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_ = r.attempt("first")
		close(r.open)
		r.stale.Store(true)
		time.Sleep(passLife - time.Millisecond)
		_ = r.attempt("second")
		r.want(t, 1, 1, "first", "second")
	})
}

func TestEachStartHasAWaitOfItsOwn(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		close(r.open)
		if err := errors.Join(r.attempt("first"), r.attempt("second")); err != nil {
			t.Fatal(err)
		}
		r.want(t, 2, 2)
	})
}

func TestAHookOutlivesItsWaiterAndDoesNotPass(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.kill()
		})
		if r.attempt("first") == nil {
			t.Fatal("it passed")
		}
		r.want(t, 2, 1, "first")
	})
}

func TestAStartThatIsGivenUpLeavesNothingBehind(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, func() { r.givenUp.Store(true) })
		began := time.Now()
		if err := r.attempt("first"); err == nil || time.Since(began) > time.Second+hookPoll {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		r.want(t, 1, 0, "first")
		time.Sleep(abandonedAfter)
		r.want(t, 1, 1, "first")
	})
}

func TestRemovingTheHoldLetsAWaitingContainerStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, func() { r.unheld.Store(true) })
		if err := r.attempt("first"); err != nil {
			t.Fatal(err)
		}
		r.want(t, 1, 1)
	})
}

func TestAHookThatCanStartNoWaiterWaitsItself(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.noWaiter = errors.New("no room")
		if err := r.attempt("first"); err == nil || !strings.HasSuffix(err.Error(), "not mounted (and no room)") {
			t.Fatalf("got %v", err)
		}
		close(r.open)
		if err := r.attempt("second"); err != nil {
			t.Fatal(err)
		}
	})
}
