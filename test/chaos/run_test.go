//go:build node

package chaos

import (
	"context"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
	"readygate/test/node/kubeadm"
)

const (
	usualWaits = 1000
	leastTurns = 20
	// roundLimit only tells a run that is stuck from one on a busy machine.
	roundLimit = 8 * time.Minute
	// shown bounds the findings that are printed for each counter and verdict.
	shown = 5
)

func TestFaultRun(t *testing.T) { faultRun(t) }

func faultRun(t *testing.T, more ...func(*run) *track) {
	seed, rounds := setting(t, "READYGATE_CHAOS_SEED", rand.Uint64N(1e9)), setting(t, "READYGATE_CHAOS_ROUNDS", 1)
	waits := setting(t, "READYGATE_CHAOS_WAITS", usualWaits)
	t.Logf("READYGATE_CHAOS_SEED=%d READYGATE_CHAOS_ROUNDS=%d READYGATE_CHAOS_WAITS=%d", seed, rounds, waits)
	r := newRun(t, seed, int(waits))
	began := time.Now()
	tracks := r.tracks()
	for _, track := range more {
		tracks = append(tracks, track(r))
	}
	r.play(tracks, int(rounds))
	for _, m := range r.masters {
		m.collect()
	}

	findings := r.seen.judge()
	scores := tally(findings)
	t.Logf("seed %d, %d round(s), %v under faults\n\n%s", seed, rounds, time.Since(began).Round(time.Second), report(&r.seen, r.faults, scores))
	printed := map[finding]int{}
	for _, f := range findings {
		sort := finding{counter: f.counter, verdict: f.verdict}
		switch printed[sort]++; {
		case f.verdict == broken && printed[sort] <= shown:
			t.Errorf("%s: %s", f.counter, f.detail)
		case f.verdict == ambiguous && printed[sort] <= shown:
			summary, _, _ := strings.Cut(f.detail, "\n")
			t.Logf("ambiguous, so not among the %s: %s", f.counter, summary)
		}
	}
	for _, c := range counters {
		if !scores[c].decisive() {
			t.Errorf("%s: too few observations were decisive for the count to mean anything", c)
		}
	}
	if t.Failed() {
		t.Logf("the faults were:\n%s", strings.Join(r.diary, "\n"))
	}
	r.keepJournals()
}

func setting(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	value, err := strconv.ParseUint(text, 10, 63)
	if err != nil || value == 0 {
		t.Fatalf("%s is %q, want a positive number", name, text)
	}
	return value
}

// A run is the cluster, and all that has been seen on it.
type run struct {
	t          testing.TB // safe on any goroutine
	seed       uint64
	leastWaits int
	cluster    *node.Cluster
	plane      *controlplane.ControlPlane
	masters    []*master
	ctx        context.Context // ends when no more work is to be begun
	finish     context.CancelFunc
	turns      atomic.Int32 // starts that did not go ahead without one

	mu     sync.Mutex // guards the rest, and every truth
	seen   observations
	faults map[string]int
	diary  []string
}

// A worker lets any goroutine fail the test, and ends the run when one does.
type worker struct {
	testing.TB
	finish context.CancelFunc
}

func (w worker) Fatal(args ...any) {
	w.Helper()
	w.Fatalf("%v", args)
}

func (w worker) Fatalf(format string, args ...any) {
	w.Helper()
	w.Errorf(format, args...)
	w.finish()
	runtime.Goexit()
}

func newRun(t *testing.T, seed uint64, leastWaits int) *run {
	r := &run{seed: seed, leastWaits: leastWaits, faults: map[string]int{}}
	r.ctx, r.finish = context.WithCancel(t.Context())
	r.t = worker{t, r.finish}
	witness, upgrade := fixture.Program(t, "./test/chaos/witness"), node.Deb(t, "1.0.1")
	r.cluster = node.NewCluster(t, 3)
	r.plane = controlplane.WithEtcd(t, r.cluster)
	for _, n := range r.cluster.Nodes {
		kubeadm.AddKubelet(t, n)
	}
	r.cluster.Boot()
	// Three nodes on two cores leave a systemd an eighth of one. A few reloads in a row then keep it away for longer than a wait's grace.
	r.cluster.Must("sh", "-c", "[ ! -e /proc/1/autogroup ] || echo -12 >/proc/1/autogroup")
	for _, n := range r.cluster.Nodes {
		m := newMaster(r, n, witness, upgrade)
		m.Node = n.In(r.t)
		r.masters = append(r.masters, m)
	}
	r.cluster.Must("systemctl", "start", controlplane.Etcd)
	return r
}

// play runs the workload under faults until there has been enough of both.
func (r *run) play(tracks []*track, rounds int) {
	var all, canary sync.WaitGroup
	busy, idle := context.WithCancel(context.Background())
	canary.Go(func() { r.watchLoad(busy) })
	for _, m := range r.masters {
		for _, l := range m.lanes {
			all.Go(func() {
				for random := r.random(m.Name, l.gate); r.ctx.Err() == nil; {
					l.play(random)
				}
			})
		}
	}
	for _, track := range tracks {
		all.Go(track.play)
	}
	for limit := time.Now().Add(time.Duration(max(rounds, r.leastWaits/usualWaits)) * roundLimit); r.ctx.Err() == nil && !r.hasHad(tracks, rounds); {
		if time.Now().After(limit) {
			r.t.Errorf("the run did not get through its faults, waits and turns in %v a round", roundLimit)
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	r.finish()
	all.Wait()
	idle()
	canary.Wait()
}

func (r *run) hasHad(tracks []*track, rounds int) bool {
	for _, track := range tracks {
		if int(track.rounds.Load()) < rounds {
			return false
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.seen.waits) >= r.leastWaits && r.turns.Load() >= leastTurns
}

func (r *run) watchLoad(ctx context.Context) {
	const pause = 100 * time.Millisecond
	for i := 0; ctx.Err() == nil; i++ {
		from := now()
		r.masters[i%len(r.masters)].Must("true")
		time.Sleep(pause)
		// The pause counts too, or a stall that fell into it would go unseen.
		took := span{from, now() - pause}
		r.observe(func(o *observations) { o.canaries = append(o.canaries, took) })
	}
}

func (r *run) observe(add func(*observations)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	add(&r.seen)
}

// keepJournals saves each node's journal and history on request.
func (r *run) keepJournals() {
	dir := os.Getenv("READYGATE_TEST_ARTIFACTS")
	if dir == "" {
		return
	}
	for _, m := range r.masters {
		fixture.WriteFile(r.t, filepath.Join(dir, "chaos-"+m.Name+".journal"), m.Journal("--output=short-monotonic"), 0o644)
		fixture.WriteFile(r.t, filepath.Join(dir, "chaos-"+m.Name+".json"), m.Must("readygate", "history", "--json"), 0o644)
	}
}

// A dice is one goroutine's share of the seed.
type dice struct{ *rand.Rand }

func (r *run) random(names ...string) dice {
	stream := fnv.New64a()
	stream.Write([]byte(strings.Join(names, "/")))
	return dice{rand.New(rand.NewPCG(r.seed, stream.Sum64()))}
}

// seconds returns a time between two numbers of seconds, in whole milliseconds.
func (d dice) seconds(least, most float64) time.Duration {
	return time.Duration((least+d.Float64()*(most-least))*1000) * time.Millisecond
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func now() instant {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // cannot fail for this clock
	return instant(t.Nano())
}
