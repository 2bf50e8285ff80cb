package gate_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
)

// A stub is a probe whose answer the test sets.
type stub struct {
	name string
	pace gate.Pace

	mu       sync.Mutex
	err      error
	delay    time.Duration
	hang     chan struct{} // a run blocks on it, deaf to its context
	runs     []run
	begun    int
	inFlight int
	overlaps int
	closed   int
}

type run struct {
	number       int
	began, ended time.Time
	passed       bool
}

func passing(name string) *stub { return &stub{name: name} }
func failing(name string) *stub { return &stub{name: name, err: errors.New(name + " is wrong")} }

func (s *stub) Check(ctx context.Context) error {
	s.mu.Lock()
	s.begun++
	number, began, err, delay, hang := s.begun, time.Now(), s.err, s.delay, s.hang
	if s.inFlight++; s.inFlight > 1 {
		s.overlaps++
	}
	s.mu.Unlock()
	if hang != nil {
		gate.Doing(ctx, "reading "+s.name)
		<-hang
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
	if !errors.Is(ctx.Err(), context.Canceled) { // or a reload has dropped the check
		s.runs = append(s.runs, run{number, began, time.Now(), err == nil})
	}
	return err
}

func (s *stub) Describe() gate.Traits { return gate.Traits{Pace: s.pace} }

func (s *stub) Close() error {
	s.change(func() { s.closed++ })
	return nil
}

func (s *stub) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *stub) set(err error)        { s.change(func() { s.err = err }) }
func (s *stub) fail()                { s.set(errors.New(s.name + " is wrong")) }
func (s *stub) slow(d time.Duration) { s.change(func() { s.delay = d }) }

func (s *stub) block() {
	s.change(func() {
		if s.hang == nil {
			s.hang = make(chan struct{})
		}
	})
}

func (s *stub) unblock() {
	s.change(func() {
		if s.hang != nil {
			close(s.hang)
			s.hang = nil
		}
	})
}

func (s *stub) history() []run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.runs)
}

func (s *stub) count() int { return len(s.history()) }

func (s *stub) check() gate.Check {
	return gate.Check{ID: gate.CheckID(s.name), Kind: "stub", Probe: s, Fingerprint: s.name}
}

// A hinted is a stub that events can wake.
type hinted struct{ *stub }

func (h hinted) Describe() gate.Traits {
	return gate.Traits{Hints: gate.Hints{Paths: []string{h.name}}, Pace: h.pace}
}

func (s *stub) hintedCheck() gate.Check {
	check := s.check()
	check.Probe = hinted{s}
	return check
}

func gateOf(name gate.Name, probes ...*stub) gate.Gate {
	g := gate.Gate{Name: name}
	for _, p := range probes {
		g.Checks = append(g.Checks, p.check())
	}
	return g
}

// A rig is an engine in a synctest bubble, and what it has told.
type rig struct {
	*gate.Engine
	t *testing.T

	mu     sync.Mutex
	events []string
	wakes  map[string]func()
}

func inBubble(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, wakes: map[string]func(){}}
		r.Engine = gate.New(gate.Options{Watcher: r, Monitor: true, OnEvent: r.note})
		defer r.Close()
		test(r)
	})
}

func (r *rig) load(gates ...gate.Gate) {
	r.Load(gates)
	synctest.Wait()
}

func (r *rig) note(event gate.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event.String())
}

func (r *rig) wantEvents(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.events, want) {
		r.t.Fatalf("events = %q, want %q", r.events, want)
	}
	r.events = nil
}

func (r *rig) Watch(hints gate.Hints, wake func()) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakes[hints.Paths[0]] = wake
	return func() {}
}

func (r *rig) hint(s *stub) {
	r.mu.Lock()
	wake := r.wakes[s.name]
	r.mu.Unlock()
	if wake != nil {
		wake()
	}
	synctest.Wait()
}

func (r *rig) state(name gate.Name) gate.Status {
	r.t.Helper()
	statuses, err := r.Status([]gate.Name{name})
	if err != nil {
		r.t.Fatal(err)
	}
	return statuses[len(statuses)-1]
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A pending is a wait in progress.
type pending struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	result gate.Result
	took   time.Duration
}

func (r *rig) wait(timeout time.Duration, names ...gate.Name) *pending {
	return r.begin(gate.Request{Gates: names, Timeout: timeout})
}

func (r *rig) begin(req gate.Request) *pending {
	ctx, cancel := context.WithCancel(r.t.Context())
	p := &pending{t: r.t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		began := time.Now()
		var err error
		if p.result, err = r.Wait(ctx, req); err != nil {
			r.t.Error(err)
		}
		p.took = time.Since(began)
	}()
	synctest.Wait()
	return p
}

func (p *pending) stillWaiting() {
	p.t.Helper()
	select {
	case <-p.done:
		p.t.Fatalf("the wait ended after %s: %s %s", p.took, p.result.Outcome, p.result.Cause.Cause)
	default:
	}
}

// ends asserts the outcome, when it came, and a part of the cause.
func (p *pending) ends(outcome gate.Outcome, after time.Duration, cause string) gate.Result {
	p.t.Helper()
	<-p.done
	if got := p.result; got.Outcome != outcome || p.took != after || !strings.Contains(got.Cause.Cause, cause) {
		p.t.Fatalf("the wait ended %s after %s with %q, want %s after %s with %q", got.Outcome, p.took, got.Cause.Cause, outcome, after, cause)
	}
	return p.result
}
