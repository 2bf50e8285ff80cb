package pod

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	// passLife is how old the evidence for a pass may be. Until kubelet comes, it is renewed by a look.
	passLife     = 3 * time.Second
	lookInterval = 500 * time.Millisecond
	// lingerFor is the time in which a healthy master's gates open. During it hooks stay at a closed
	// gate, since kubelet takes a second to come back. Later they are refused at once.
	lingerFor = 8 * time.Second
	// lingerRest lets containerd gather its statistics between two rounds of lingering hooks.
	lingerRest = 200 * time.Millisecond
	// abandonedAfter ends the wait of a pod that kubelet no longer tries to start. It backs off for 5 minutes at most.
	abandonedAfter = 10 * time.Minute
)

// RunWaiter makes one wait for all of kubelet's attempts to start a pod's container.
// Their hooks connect to the socket that is its stdin.
func RunWaiter(ctx context.Context, pod gate.Unit, gates Gates, say func(string)) error {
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
	w := &waiter{gates: gates, kubelet: &kubelet{runtime: h.Runtime.Client(), kind: h.Kind, say: say}, isReplaced: watchFile(listener.Addr().String())}
	w.restOfRound = h.restOfRound
	w.isHeld = func() bool {
		h, err := ReadHolds("")
		return err != nil || slices.Contains(h.Pods, pod)
	}
	w.serve(ctx, listener)
	return nil
}

// restOfRound returns how long a hook may linger. The hooks of all pods leave together,
// because containerd asks one pod after another for its statistics, and would wait for each in turn.
func (h Holds) restOfRound() time.Duration {
	path := filepath.Join(h.Dir, "round-ends")
	ends, _ := sys.ReadJSON[time.Duration](path) // with no file, no round is under way
	if sys.Uptime() > ends+lingerRest {
		ends = sys.Uptime() + attemptLength
		_ = sys.WriteJSON(path, ends, 0o600) // without it, each pod has its own round
	}
	return ends - sys.Uptime()
}

// A waiter tells hooks how its wait stands, and wakes kubelet when it has passed.
type waiter struct {
	gates       Gates
	kubelet     *kubelet
	isReplaced  func() bool // a hook has taken it for frozen
	isHeld      func() bool // false after "units remove"
	restOfRound func() time.Duration

	stop    func()
	abandon *time.Timer
	work    sync.WaitGroup

	mu       sync.Mutex // guards the rest
	first    attempt
	began    time.Time // with the first
	refused  []string  // the names of the containers
	hooks    int       // that are connected, or whose containers are being removed
	cause    string
	passedAt time.Time // zero while the gates are closed
	passSent bool      // to a hook that then refused its container
	changed  chan struct{}
}

// serve returns when a container has started, the pod is gone, or no hook comes any more.
func (w *waiter) serve(ctx context.Context, listener net.Listener) {
	ctx, stop := context.WithCancel(ctx)
	defer w.work.Wait()
	defer stop()
	context.AfterFunc(ctx, func() { listener.Close() })
	w.stop, w.abandon, w.changed = stop, time.AfterFunc(abandonedAfter, stop), make(chan struct{})
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		w.work.Go(func() { w.answer(ctx, conn) })
	}
}

func (w *waiter) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	close(w.changed)
	w.changed = make(chan struct{})
}

// answer sees one attempt through.
func (w *waiter) answer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var a attempt
	fromHook := json.NewDecoder(conn)
	if fromHook.Decode(&a) != nil || !w.admit(ctx, a) {
		return
	}
	started := make(chan bool, 1)
	go func() { started <- fromHook.Decode(new(bool)) == nil }()
	lingers := w.lingers()
	roundEnds := time.After(max(lingers, 0))
	for {
		news, changed := w.news(lingers > 0)
		_ = json.NewEncoder(conn).Encode(news) // a hook that has gone shows below
		if news.Verdict != undecided {
			changed, roundEnds = nil, nil
		}
		select {
		case <-roundEnds:
			lingers = 0
		case <-changed:
		case yes := <-started:
			if yes || ctx.Err() != nil { // if this waiter ends first, the hook starts another
				w.stop()
				return
			}
			w.change(func() { w.passSent = w.passSent || news.Verdict == pass })
			w.kubelet.removeRefused(ctx, a.Container)
			w.change(func() { w.hooks-- })
			return
		}
	}
}

// admit begins the wait at the first attempt. An attempt in another sandbox
// is of another manifest, which needs a wait of its own.
func (w *waiter) admit(ctx context.Context, a attempt) (admitted bool) {
	w.abandon.Reset(abandonedAfter)
	w.change(func() {
		if w.first.Container == "" {
			w.first, w.began = a, time.Now()
			w.work.Go(func() { w.judge(ctx, a.Launch) })
			w.work.Go(func() { w.tendKubelet(ctx, a) })
		}
		if admitted = a.Sandbox == w.first.Sandbox; !admitted {
			w.stop()
			return
		}
		if w.hooks++; !slices.Contains(w.refused, a.Name) {
			w.refused = append(w.refused, a.Name)
		}
	})
	return admitted
}

// lingers returns how long a hook that comes now stays at a closed gate.
func (w *waiter) lingers() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.began) > lingerFor {
		return 0
	}
	return w.restOfRound()
}

// news returns what a hook should know now.
func (w *waiter) news(lingers bool) (news answer, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	news.Cause = gate.OneLine(w.cause)
	switch {
	case w.isFresh() && w.passSent:
		news.Verdict = passAgain
	case w.isFresh():
		news.Verdict = pass
	case w.cause == "":
		news.Cause = noCauseYet
	case !lingers:
		news.Verdict = refuse
	}
	return news, w.changed
}

func (w *waiter) isFresh() bool { return !w.passedAt.IsZero() && time.Since(w.passedAt) < passLife }

// judge waits for the gates, and again if they close before kubelet has come.
func (w *waiter) judge(ctx context.Context, launch gate.Launch) {
	tell := func(cause string) { w.change(func() { w.cause = cause }) }
	for ctx.Err() == nil && w.gates.Wait(ctx, launch, tell) {
		for open := true; open; open = gate.Sleep(ctx, lookInterval) && w.gates.Look(ctx, launch, tell) {
			w.change(func() { w.passedAt, w.cause = time.Now(), "" })
		}
		w.change(func() { w.passedAt, w.passSent = time.Time{}, false })
	}
}

// tendKubelet has kubelet try again whenever an attempt would pass, and ends the waiter once none is wanted.
func (w *waiter) tendKubelet(ctx context.Context, first attempt) {
	defer w.stop()
	if !gate.Sleep(ctx, relistPeriod/4) { // most starts pass at once
		return
	}
	defer w.kubelet.removeMarker(ctx)
	for ctx.Err() == nil && !w.isReplaced() {
		held := w.isHeld()
		w.mu.Lock()
		wake, refused, changed := w.hooks == 0 && (w.isFresh() || !held), slices.Clone(w.refused), w.changed
		w.mu.Unlock()
		if !w.kubelet.tend(ctx, first, refused, wake) {
			return
		}
		pause := relistPeriod
		if wake {
			pause /= 10
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
