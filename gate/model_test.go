package gate_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/sys"
)

// TestModel drives the engine and the record with random results, reloads,
// bypasses, waits and deadlines, and holds each wait's end against the promises.
// A failure prints its seed; -rapid.checks=N makes the run longer.
func TestModel(t *testing.T) {
	var passes, timeouts int
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newModel()
			defer m.close()
			m.reload(t)
			steps := []func(*rapid.T){m.flip, m.flip, m.heal, m.advance, m.advance, m.advance, m.startWait, m.startWait, m.reload, m.bypass}
			for range rapid.IntRange(20, 80).Draw(t, "steps") {
				steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")](t)
				synctest.Wait()
				m.verify(t)
			}
			pass(2 * minute)
			m.verify(t)
			m.verifyRecord(t)
			passes, timeouts = passes+m.passes, timeouts+len(m.timedOut)
		})
	})
	if passes == 0 || timeouts == 0 {
		t.Errorf("%d passes and %d timeouts: the model exercised too little", passes, timeouts)
	}
}

const (
	modelProbes  = 5
	modelGates   = 4
	checkTimeout = 2 * second
)

type model struct {
	rig      *rig
	probes   []*stub
	disk     *memoryDisk
	recorder *record.Recorder
	ctx      context.Context
	cancel   context.CancelFunc

	mu        sync.Mutex
	gates     map[gate.Name]gate.Gate
	bypassed  []gate.Name
	disturbed time.Time // the last change of a probe, the config or a bypass
	waiting   map[*modelWait]bool
	timedOut  []gate.EventID
	passes    int
	faults    []string
}

type modelWait struct {
	gate.Request
	began time.Time
	// earlier is how many runs of each probe had begun before the wait.
	earlier map[*stub]int
}

func newModel() *model {
	m := &model{rig: &rig{wakes: map[string]func(){}}, disk: &memoryDisk{}, waiting: map[*modelWait]bool{}}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.rig.Engine = gate.New(gate.Options{Watcher: m.rig, Monitor: true})
	m.recorder = record.NewRecorder(m.ctx, m.disk, record.Listeners{OnEvent: func(gate.Event, bool) {}})
	for i := range modelProbes {
		m.probes = append(m.probes, passing(fmt.Sprint("p", i)))
	}
	return m
}

func (m *model) close() {
	m.cancel()
	m.rig.Close()
	for _, p := range m.probes {
		p.unblock()
	}
	pass(minute)
}

func (m *model) disturb(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.disturbed = time.Now()
	change()
}

func (m *model) flip(t *rapid.T) {
	p := m.probes[rapid.IntRange(0, modelProbes-1).Draw(t, "probe")]
	changes := []func(){p.fail, p.fail, p.block, func() { p.slow(400 * ms) }, func() { p.slow(1500 * ms) }, func() { p.slow(time.Hour) }}
	m.disturb(changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")])
	if rapid.Bool().Draw(t, "hint") {
		m.rig.hint(p)
	}
}

func (m *model) heal(t *rapid.T) {
	for _, p := range m.probes {
		if rapid.IntRange(0, 3).Draw(t, "heal") < 3 {
			m.disturb(func() { p.set(nil); p.slow(0); p.unblock() })
		}
	}
}

func (m *model) advance(t *rapid.T) {
	pass(rapid.SampledFrom([]time.Duration{ms, 170 * ms, 700 * ms, 2100 * ms, 9 * second}).Draw(t, "advance"))
}

func nameOf(i int) gate.Name { return gate.Name(fmt.Sprint("g", i)) }

func (m *model) reload(t *rapid.T) {
	var list []gate.Gate
	gates := map[gate.Name]gate.Gate{}
	for i := range rapid.IntRange(modelGates-1, modelGates).Draw(t, "gates") {
		g := gate.Gate{Name: nameOf(i), StableFor: rapid.SampledFrom([]time.Duration{0, 0, 2 * second}).Draw(t, "stable_for")}
		for j, index := range rapid.SliceOfNDistinct(rapid.IntRange(0, modelProbes-1), 1, 3, rapid.ID).Draw(t, "checks") {
			check := m.probes[index].check()
			if index%2 == 0 {
				check = m.probes[index].hintedCheck()
			}
			role := rapid.IntRange(0, 5).Draw(t, "role")
			check.Timeout, check.Advisory, check.StartOnly = checkTimeout, j > 0 && role == 4, j > 0 && role == 5
			g.Checks = append(g.Checks, check)
		}
		if i > 0 && rapid.Bool().Draw(t, "needs") {
			g.Needs = []gate.Name{nameOf(rapid.IntRange(0, i-1).Draw(t, "need"))}
		}
		list, gates[g.Name] = append(list, g), g
	}
	m.disturb(func() { m.gates = gates; m.rig.Load(list) })
}

func (m *model) bypass(t *rapid.T) {
	var names []gate.Name
	if i := rapid.IntRange(0, 2*modelGates).Draw(t, "bypass"); i < modelGates {
		names = append(names, nameOf(i))
	}
	m.disturb(func() { m.bypassed = names; m.rig.SetBypassed(names) })
}

func (m *model) startWait(t *rapid.T) {
	w := &modelWait{began: time.Now(), earlier: map[*stub]int{}, Request: gate.Request{
		Timeout:   rapid.SampledFrom([]time.Duration{50 * ms, 3 * second, 20 * second, minute}).Draw(t, "timeout"),
		StableFor: rapid.SampledFrom([]time.Duration{0, 0, second}).Draw(t, "stable-for"),
	}}
	for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, modelGates-1), 1, 2, rapid.ID).Draw(t, "names") {
		w.Gates = append(w.Gates, nameOf(i))
	}
	if m.rig.Knows(w.Gates) != nil {
		return
	}
	for _, p := range m.probes {
		p.change(func() { w.earlier[p] = p.begun })
	}
	client := rapid.IntRange(0, 3).Draw(t, "client")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting[w] = true
	go func() {
		result, _ := m.rig.Wait(m.ctx, w.Request) // its gates are known
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.waiting, w)
		m.ended(w, result, client)
	}()
}

func (m *model) ended(w *modelWait, result gate.Result, client int) {
	took := time.Since(w.began)
	switch result.Outcome {
	case gate.Passed:
		m.passes++
		if lack := m.lacks(w); lack != "" || took > w.Timeout {
			m.faults = append(m.faults, fmt.Sprintf("false pass of %v after %s: %s", w.Gates, took, lack))
		}
	case gate.TimedOut:
		if took != w.Timeout || result.Cause.Cause == "" {
			m.faults = append(m.faults, fmt.Sprintf("a timeout of %s came after %s, with cause %q", w.Timeout, took, result.Cause.Cause))
		}
		event := sys.Stamp(result.Event(w.Request, took))
		m.timedOut = append(m.timedOut, event.ID)
		// The daemon ran it, or the client did. That tells the daemon, writes to the disk, or does both.
		if client == 0 {
			m.recorder.Record(event)
		}
		if client&1 != 0 {
			m.recorder.Record(event)
		}
		if client&2 != 0 {
			_ = m.disk.Append(event) // memory does not fail
		}
	default:
	}
}

// required returns the probes that a wait rests on, and how long each must have been passing.
func (m *model) required(w *modelWait) (stable map[*stub]time.Duration, known bool) {
	stable, known = map[*stub]time.Duration{}, true
	var visit func(name gate.Name, named bool, inherited time.Duration)
	visit = func(name gate.Name, named bool, inherited time.Duration) {
		g, defined := m.gates[name]
		if slices.Contains(m.bypassed, name) {
			return
		}
		known = known && defined
		length := max(inherited, g.StableFor)
		for _, check := range g.Checks {
			if !check.Advisory && (named || !check.StartOnly) {
				p := m.probes[slices.IndexFunc(m.probes, func(p *stub) bool { return p.name == check.Fingerprint })]
				stable[p] = max(stable[p], length)
			}
		}
		for _, need := range g.Needs {
			visit(need, false, length)
		}
	}
	for _, name := range w.Gates {
		visit(name, true, w.StableFor)
	}
	return stable, known
}

// lacks returns the evidence that a pass of w at this instant would be without.
func (m *model) lacks(w *modelWait) string {
	required, known := m.required(w)
	if !known {
		return "a gate is not in the config"
	}
	for p, stable := range required {
		runs := p.history()
		// Of runs that end in this very instant, the engine may have seen any.
		for !proves(runs, w.earlier[p], w.began, stable) {
			if len(runs) == 0 || !runs[len(runs)-1].ended.Equal(time.Now()) {
				return fmt.Sprintf("%s has no fresh pass, stable for %s", p.name, stable)
			}
			runs = runs[:len(runs)-1]
		}
	}
	return ""
}

func proves(runs []run, earlier int, began time.Time, stable time.Duration) bool {
	good := func(r run) bool { return r.passed && r.ended.Sub(r.began) <= checkTimeout+100*ms }
	i := len(runs) - 1
	if i < 0 || runs[i].number <= earlier || !good(runs[i]) || time.Since(runs[i].ended) > second+checkTimeout {
		return false
	}
	last := runs[i].ended
	for i > 0 && good(runs[i-1]) && runs[i].ended.Sub(runs[i-1].ended) <= second {
		i--
	}
	return stable == 0 || last.Sub(runs[i].ended) >= stable && last.Sub(began) >= stable && time.Since(last) <= second
}

func (m *model) verify(t *rapid.T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.waiting {
		if time.Since(w.began) >= w.Timeout {
			t.Fatalf("a wait for %v has outlived its timeout of %s", w.Gates, w.Timeout)
		}
		// A slow run, a retry and the longest stable_for fit into this.
		if calm := min(time.Since(w.began), time.Since(m.disturbed)); calm > 7*second && m.healthy(w) {
			t.Fatalf("a wait for %v goes on, though all has been well for %s", w.Gates, calm)
		}
	}
	if err := m.rig.Stalled(100 * ms); err != nil {
		t.Fatal(err)
	}
	if len(m.faults) > 0 {
		t.Fatal(m.faults)
	}
}

func (m *model) healthy(w *modelWait) bool {
	required, well := m.required(w)
	for p := range required {
		p.change(func() { well = well && p.err == nil && p.hang == nil && p.delay < second })
	}
	return well
}

func (m *model) verifyRecord(t *rapid.T) {
	if err := m.recorder.Sync(m.ctx); err != nil {
		t.Fatal(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	stored, want := map[gate.EventID]bool{}, map[gate.Name]int{}
	for _, event := range m.disk.events {
		if !stored[event.ID] {
			for _, name := range event.Blamed() {
				want[name]++
			}
		}
		stored[event.ID] = true
	}
	if len(stored) != len(m.timedOut) {
		t.Fatalf("%d timeouts, but %d on the disk", len(m.timedOut), len(stored))
	}
	counted := m.recorder.Ledger().Timeouts
	for name, n := range want {
		if counted[name].Count != n {
			t.Fatalf("gate %s timed out %d times, but is counted %d times", name, n, counted[name].Count)
		}
	}
}

type memoryDisk struct {
	mu     sync.Mutex
	events []gate.Event
	read   int
}

func (d *memoryDisk) Append(event gate.Event) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.events = append(d.events, event)
	return nil
}

func (d *memoryDisk) Read() ([]gate.Event, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fresh := slices.Clone(d.events[d.read:])
	d.read = len(d.events)
	return fresh, nil
}
