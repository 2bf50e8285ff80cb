package main

import (
	"log"
	"sync"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

type benchmark struct {
	name  string
	needs []need
	run   func(*bench)
}

// A session is one run of the command.
type session struct {
	scope     *fixture.Scope
	quick     bool
	readygate string
	programs  map[need]string
	// floor is held by the one benchmark that may measure or make noise. It is
	// a channel because that serves its waiters in order.
	floor chan struct{}
}

// A bench is one benchmark's view of the session. It starts with the floor.
type bench struct {
	*session
	*fixture.Scope
	rows      []score.Row
	startNext func()
}

func newSession(scope *fixture.Scope, binary string, quick bool) *session {
	return &session{
		scope: scope, quick: quick, readygate: readygateBinary(scope, binary),
		programs: map[need]string{}, floor: make(chan struct{}, 1),
	}
}

// run starts each benchmark when the one before has ended or stepped aside.
func (s *session) run(chosen []benchmark) []score.Result {
	results := make([]score.Result, len(chosen))
	for i, b := range chosen { // this compiles, so it comes before any measuring
		results[i] = score.Result{Name: b.name, NotRun: s.provide(b.needs)}
	}
	var running sync.WaitGroup
	for i, b := range chosen {
		if results[i].NotRun != "" {
			log.Printf("%s: not run: %s", b.name, results[i].NotRun)
			continue
		}
		next := make(chan struct{})
		running.Go(func() { results[i] = s.runOne(b, sync.OnceFunc(func() { close(next) })) })
		<-next
	}
	running.Wait()
	return results
}

func (s *session) runOne(benchmark benchmark, startNext func()) score.Result {
	defer startNext()
	s.floor <- struct{}{}
	defer func() { <-s.floor }()
	log.Printf("%s: started", benchmark.name)
	b := &bench{session: s, startNext: startNext}
	err := fixture.Within(func(scope *fixture.Scope) {
		b.Scope = scope
		s.scope.Cleanup(scope.Close)
		benchmark.run(b)
	})
	if err != nil {
		log.Printf("%s: failed: %v", benchmark.name, err)
	} else {
		log.Printf("%s: done", benchmark.name)
	}
	return score.Result{Name: benchmark.name, Rows: b.rows, Failed: err}
}

// aside lets other benchmarks run during a long and quiet wait.
func (b *bench) aside(wait func()) {
	b.startNext()
	<-b.floor
	defer func() { b.floor <- struct{}{} }()
	wait()
}

// round runs f with a scope of its own. First it gives way to any benchmark
// that is back from aside, so that their waits do not run far over.
func (b *bench) round(f func()) {
	<-b.floor
	b.floor <- struct{}{}
	outer, inner := b.Scope, new(fixture.Scope)
	outer.Cleanup(inner.Close)
	b.Scope = inner
	defer func() {
		inner.Close()
		b.Scope = outer
	}()
	f()
}

func (b *bench) report(row score.Row) { b.rows = append(b.rows, row) }

// pick chooses between the settings of a full and a quick run.
func pick[T any](b *bench, full, quick T) T {
	if b.quick {
		return quick
	}
	return full
}
