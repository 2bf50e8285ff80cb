package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/cri"
)

const etcd gate.Unit = "pod/etcd"

// A rig runs the real hook and waiter, joined by pipes, on a gate that the test
// opens. It is also their runtime. The real kubelet drives them in test/kubeadm.
type rig struct {
	api.RuntimeServiceClient

	ctx                       context.Context
	open, unheld, stale, gone atomic.Bool
	waits, waiters            atomic.Int32
	noWaiter                  error
	dropsLogs                 bool
	restOfRound               time.Duration

	mu         sync.Mutex
	listener   *pipes
	kill       context.CancelFunc
	containers []*api.ContainerStatus
	made       int
	sandbox    string
	woken      time.Time // when the last marker was removed
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, &rig{ctx: t.Context(), sandbox: "first"}) })
}

func (r *rig) add(name string, state api.ContainerState, ran bool) *api.ContainerStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.made++
	c := &api.ContainerStatus{Id: fmt.Sprint(r.made), Metadata: &api.ContainerMetadata{Name: name}, State: state, CreatedAt: time.Now().UnixNano()}
	if ran {
		c.StartedAt = c.GetCreatedAt()
	}
	r.containers = append(r.containers, c)
	return c
}

// attempt is one of kubelet's.
func (r *rig) attempt() error {
	c := r.add("main", created, false)
	err := hook{
		pod: etcd, attempt: attempt{Container: c.GetId(), Name: "main", Sandbox: r.sandbox}, gates: r.gates(),
		isStale: r.stale.Load, dial: r.dial, startWaiter: r.startWaiter,
	}.run(r.ctx)
	defer synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.State = exited; err == nil {
		c.State, c.StartedAt = running, time.Now().UnixNano()
	}
	return err
}

func (r *rig) gates() Gates {
	look := func(_ context.Context, _ gate.Launch, tell func(string)) bool {
		if r.open.Load() {
			return true
		}
		tell("the disk\nis not mounted" + gate.Secret("password"))
		return false
	}
	return Gates{Look: look, Wait: func(ctx context.Context, launch gate.Launch, tell func(string)) bool {
		r.waits.Add(1)
		for open := look(ctx, launch, tell); !open; open = r.open.Load() {
			if !gate.Sleep(ctx, 100*time.Millisecond) {
				return false
			}
		}
		return true
	}}
}

func (r *rig) dial() (net.Conn, error) {
	r.mu.Lock()
	listener := r.listener
	r.mu.Unlock()
	if listener == nil {
		return nil, errors.New("no such file")
	}
	ours, theirs := net.Pipe()
	select {
	case listener.conns <- theirs:
		return ours, nil
	case <-listener.closed:
		return nil, errors.New("connection refused")
	}
}

func (r *rig) startWaiter() error {
	if r.noWaiter != nil {
		return r.noWaiter
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, kill := context.WithCancel(r.ctx)
	listener := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	r.listener, r.kill = listener, kill
	w := &waiter{gates: r.gates(), kubelet: &kubelet{runtime: r, say: func(string) {}}, isHeld: func() bool { return !r.unheld.Load() }, isReplaced: func() bool { return false }}
	w.restOfRound = func() time.Duration { return cmp.Or(r.restOfRound, attemptLength) }
	r.waiters.Add(1)
	go func() {
		defer r.waiters.Add(-1)
		w.serve(ctx, listener)
	}()
	return nil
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

func (r *rig) ListPodSandbox(context.Context, *api.ListPodSandboxRequest, ...grpc.CallOption) (*api.ListPodSandboxResponse, error) {
	if r.gone.Load() {
		return &api.ListPodSandboxResponse{}, nil
	}
	return &api.ListPodSandboxResponse{Items: []*api.PodSandbox{{}}}, nil
}

func (r *rig) ListContainers(context.Context, *api.ListContainersRequest, ...grpc.CallOption) (*api.ListContainersResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := &api.ListContainersResponse{}
	for _, c := range r.containers {
		list.Containers = append(list.Containers, &api.Container{Id: c.GetId(), Metadata: c.GetMetadata(), State: c.GetState(), CreatedAt: c.GetCreatedAt()})
	}
	return list, nil
}

func (r *rig) ContainerStatus(_ context.Context, req *api.ContainerStatusRequest, _ ...grpc.CallOption) (*api.ContainerStatusResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.containers {
		if c.GetId() == req.GetContainerId() {
			return &api.ContainerStatusResponse{Status: &api.ContainerStatus{State: c.GetState(), StartedAt: c.GetStartedAt(), LogPath: c.GetLogPath()}}, nil
		}
	}
	return nil, cri.ErrNotFound
}

func (r *rig) CreateContainer(_ context.Context, req *api.CreateContainerRequest, _ ...grpc.CallOption) (*api.CreateContainerResponse, error) {
	c := r.add(req.GetConfig().GetMetadata().GetName(), created, false)
	r.mu.Lock()
	defer r.mu.Unlock()
	if dir, log := req.GetSandboxConfig().GetLogDirectory(), req.GetConfig().GetLogPath(); dir != "" && log != "" && !r.dropsLogs {
		c.LogPath = dir + "/" + log
	}
	return &api.CreateContainerResponse{ContainerId: c.GetId()}, nil
}

func (r *rig) RemoveContainer(_ context.Context, req *api.RemoveContainerRequest, _ ...grpc.CallOption) (*api.RemoveContainerResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.containers = slices.DeleteFunc(r.containers, func(c *api.ContainerStatus) bool {
		if c.GetId() == req.GetContainerId() && c.GetMetadata().GetName() == markerName {
			r.woken = time.Now()
		}
		return c.GetId() == req.GetContainerId()
	})
	return &api.RemoveContainerResponse{}, nil
}

// want checks, a moment from now, how many waits there were, how many waiters live, and which containers are left.
func (r *rig) want(t *testing.T, waits, waiters int32, names ...string) {
	t.Helper()
	time.Sleep(150 * time.Millisecond)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	var left []string
	for _, c := range r.containers {
		left = append(left, c.GetMetadata().GetName())
	}
	if r.waits.Load() != waits || r.waiters.Load() != waiters || !slices.Equal(left, names) {
		t.Fatalf("%d waits, %d waiters, the containers %q; want %d, %d, %q", r.waits.Load(), r.waiters.Load(), left, waits, waiters, names)
	}
}

// wantAttempt makes one that takes so long, and is refused with that text, or with "" passes.
func (r *rig) wantAttempt(t *testing.T, length time.Duration, refusal string) {
	t.Helper()
	began := time.Now()
	err := r.attempt()
	if (err == nil) != (refusal == "") || err != nil && (!strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), "password")) || time.Since(began) != length {
		t.Fatalf("got %v after %v, want %q after %v", err, time.Since(began), refusal, length)
	}
}

const held = "pod/etcd is held: the disk"

func TestOneWaitSpansTheAttemptsAndWakesKubelet(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.add("init", exited, true)
		r.add("main", exited, true)
		r.wantAttempt(t, attemptLength, held)
		for range 10 {
			time.Sleep(5 * time.Minute)
			r.wantAttempt(t, 0, held)
		}
		r.want(t, 1, 1, "init", "main", markerName) // the one that crashed is there to be looked at
		r.open.Store(true)
		r.want(t, 1, 1, "init")
		r.wantAttempt(t, 0, "")
		r.want(t, 1, 0, "init", "main")
	})
}

func TestAGateThatOpensDuringTheFirstAttemptNeedsNoOther(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.add("main", exited, true)
		time.AfterFunc(950*time.Millisecond, func() { r.open.Store(true) })
		r.wantAttempt(t, time.Second, "")
		r.want(t, 1, 0, "main", "main")
		r.wantAttempt(t, 0, "") // with a wait of its own
		r.want(t, 2, 0, "main", "main", "main")
	})
}

func TestHooksLingerOnlyEarlyInAWaitAndToTheEndOfTheRound(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.wantAttempt(t, attemptLength, held)
		r.restOfRound = time.Second
		r.wantAttempt(t, time.Second, held)
		r.restOfRound = -lingerRest
		r.wantAttempt(t, 0, held)
		r.restOfRound = 0
		r.wantAttempt(t, attemptLength, held)
		time.Sleep(lingerFor - 2*attemptLength)
		r.wantAttempt(t, 0, held)
	})
}

func TestAllPodsShareARound(t *testing.T) {
	h := Holds{Dir: t.TempDir()}
	endsIn := func(d time.Duration) time.Duration {
		if err := sys.WriteJSON(filepath.Join(h.Dir, "round-ends"), sys.Uptime()+d, 0o600); err != nil {
			t.Fatal(err)
		}
		return h.restOfRound()
	}
	if first, second := h.restOfRound(), h.restOfRound(); first > attemptLength || second >= first {
		t.Errorf("two hooks got %v and then %v, want the rest of one round", first, second)
	}
	if rest := endsIn(time.Hour); rest < time.Minute {
		t.Errorf("a round under way was replaced by one of %v", rest)
	}
	if rest := endsIn(-time.Second); rest <= -time.Second {
		t.Errorf("got %v after the last round had ended, want a new one", rest)
	}
}

func TestAPassLastsForASlowKubeletButNotPastAClosingGate(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.wantAttempt(t, attemptLength, held)
		r.open.Store(true)
		time.Sleep(time.Minute)
		if synctest.Wait(); time.Since(r.woken) > 4*relistPeriod {
			t.Fatalf("kubelet was last woken %v ago", time.Since(r.woken))
		}
		r.open.Store(false)
		time.Sleep(lookInterval + time.Millisecond)
		r.wantAttempt(t, 0, held)
		r.open.Store(true)
		time.Sleep(time.Minute)
		r.wantAttempt(t, 0, "")
		r.want(t, 2, 0, "main")
	})
}

func TestAContainerWithStaleVolumesIsReplacedOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stale.Store(true)
		r.open.Store(true)
		r.wantAttempt(t, 0, "volumes changed")
		time.Sleep(2 * time.Second)
		if synctest.Wait(); r.woken.IsZero() {
			t.Fatal("kubelet was not woken")
		}
		r.wantAttempt(t, 0, "")
		r.want(t, 1, 0, "main")
	})
}

func TestAHookOutlivesItsWaiterAndDoesNotPass(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.kill()
		})
		r.wantAttempt(t, attemptLength, held)
		r.want(t, 2, 1, markerName)
	})
}

func TestAFrozenWaiterIsReplaced(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.listener = &pipes{conns: make(chan net.Conn, 1)}
		go func() { _, _ = (<-r.listener.conns).Read(make([]byte, 1<<16)) }() // as the kernel would
		synctest.Wait()
		r.wantAttempt(t, attemptLength, noCauseYet)
		time.Sleep(time.Second)
		r.want(t, 1, 1, markerName)
	})
}

func TestANewManifestGetsANewWait(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.wantAttempt(t, attemptLength, held)
		r.want(t, 1, 1, markerName)
		r.sandbox = "second"
		r.wantAttempt(t, attemptLength, held)
		r.want(t, 2, 1, markerName)
	})
}

func TestAWaiterThatIsNotWantedLeavesNothingBehind(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*rig)
		after time.Duration
		left  []string
	}{
		"the pod is gone":     {func(r *rig) { r.gone.Store(true) }, relistPeriod, nil},
		"it ran with no hook": {func(r *rig) { r.add("main", exited, true) }, relistPeriod, []string{"main"}},
		"kubelet has stopped": {func(*rig) {}, abandonedAfter, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.wantAttempt(t, attemptLength, held)
				c.event(r)
				time.Sleep(c.after)
				r.want(t, 1, 0, c.left...)
			})
		})
	}
}

func TestNoMarkerWithoutALogIsLeftToKubelet(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.dropsLogs = true
		r.wantAttempt(t, attemptLength, held)
		time.Sleep(time.Minute)
		if r.want(t, 1, 1); r.made != 2 {
			t.Fatalf("%d containers were made, want the refused one and one marker", r.made)
		}
	})
}

func TestRemovingTheHoldWakesKubelet(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.add("main", exited, true)
		r.wantAttempt(t, attemptLength, held)
		r.unheld.Store(true)
		time.Sleep(relistPeriod)
		r.want(t, 1, 1)
	})
}

func TestAHookThatCanStartNoWaiterWaitsItself(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.noWaiter = errors.New("no room")
		r.wantAttempt(t, loneAttempt, "(and cannot start the wait: no room)")
		r.open.Store(true)
		r.wantAttempt(t, 0, "")
	})
}
