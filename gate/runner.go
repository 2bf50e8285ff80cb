package gate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"
)

// LateAnswerGrace lets a probe explain its own timeout before the engine calls it hung.
const LateAnswerGrace = 100 * time.Millisecond

// A runner runs one check, one run at a time, for all who depend on it.
type runner struct {
	engine      *Engine
	check       Check
	pace        Pace
	timeout     time.Duration
	ctx         context.Context
	cancel      context.CancelFunc
	rescheduled Signal        // the schedule may have changed
	released    chan struct{} // closed when its goroutine has ended
	wanted      atomic.Bool   // a wait or an event has asked for a run since the last began

	// Only the runner's goroutine touches unwatched, which is the probe's hints until they are subscribed to.
	unwatched *Hints

	// Guarded by engine.mu.
	started        bool
	due            time.Time // of its next move; zero while none is expected
	lastAsked      time.Time // when a wait or an event last asked for a run
	throttledUntil time.Time // until when past runs have used up the floor
	running        *activeRun
	last           sample
	streak         streak
	changedAfter   int            // how many reviews there had been when its result last changed
	steps          map[*step]bool // its places in all plans
}

// An activeRun is a run that has not returned.
type activeRun struct {
	tick     tick
	began    time.Time
	activity atomic.Pointer[string]
	hung     bool
}

// A sample is the result of one run. Its tick is 0 if there has been none.
type sample struct {
	tick         tick
	began, ended time.Time
	failure, try string
	cheap, final bool
}

func (s sample) passed() bool { return s.tick != 0 && s.failure == "" }

// A streak describes the passing samples that lead up to the last one.
type streak struct {
	failedUntil tick      // the last tick before the run with which it last recovered
	from        time.Time // since when they are at most maxSampleGap apart
	broke       time.Time // when the streak before this one ended, and why
	reason      string
	sparse      bool // it ended for want of samples, not by a failure
}

func newRunner(e *Engine, check Check) *runner {
	traits := TraitsOf(check.Probe)
	r := &runner{
		engine: e, check: check, pace: paceOf(traits), timeout: cmp.Or(check.Timeout, DefaultCheckTimeout),
		rescheduled: NewSignal(), released: make(chan struct{}), steps: map[*step]bool{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if e.opts.Watcher != nil && traits.hasHints() {
		r.unwatched = &traits.Hints
	}
	return r
}

// runAfter makes sure that there is, or will be, a run begun after t.
func (r *runner) runAfter(t tick) {
	if r.last.tick > t || r.running != nil && r.running.tick > t {
		return
	}
	if r.ask(); !r.started {
		r.started = true
		go r.loop()
	}
}

// answeredAfter reports whether the last result speaks for the time after t.
// That of a hung run does for as long as it hangs.
func (r *runner) answeredAfter(t tick) bool {
	return r.last.tick > t || r.running != nil && r.running.hung
}

// ask has a run begin as soon as the floor allows. It needs no lock.
func (r *runner) ask() {
	r.wanted.Store(true)
	r.rescheduled.Raise()
}

func (r *runner) loop() {
	defer close(r.released)
	if closer, ok := r.check.Probe.(io.Closer); ok {
		defer closer.Close()
	}
	// A lone wait first looks without events, because closing an inotify descriptor takes longer than a check that passes.
	for watch := r.engine.opts.Monitor; r.ctx.Err() == nil; {
		if run, pause, knock := r.startRun(); run == nil {
			r.rest(pause, knock)
		} else {
			r.run(run, watch)
			watch = true
		}
	}
}

func (r *runner) rest(pause time.Duration, knock bool) {
	if knock {
		defer Go(r.ctx, func(ctx context.Context) {
			if r.pace.Knock(ctx, r.pace.CheapRetry); ctx.Err() == nil {
				r.ask()
			}
		})()
	}
	r.rescheduled.Await(r.ctx, pause)
}

// startRun begins a run if one is due, or says how long until one is and whether to knock meanwhile.
func (r *runner) startRun() (run *activeRun, pause time.Duration, knock bool) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if r.due, knock = r.nextRun(now); r.due.After(now) {
		return nil, r.due.Sub(now), knock
	}
	e.clock++
	if r.wanted.Swap(false) {
		r.lastAsked = now
	}
	r.running, r.due = &activeRun{tick: e.clock, began: now}, now.Add(r.timeout)
	return r.running, 0, false
}

func (r *runner) run(run *activeRun, watch bool) {
	ctx, cancel := context.WithTimeout(context.WithValue(r.ctx, activityKey{}, &run.activity), r.timeout)
	defer cancel()
	// Nothing can interrupt a read from a dead mount, so a timer fails the
	// check while this goroutine stays behind with the run.
	alarm := time.AfterFunc(r.timeout+LateAnswerGrace, func() { r.declareHung(run) })
	defer alarm.Stop()
	if watch && r.unwatched != nil {
		Doing(ctx, "looking up its paths")
		context.AfterFunc(r.ctx, r.engine.opts.Watcher.Watch(*r.unwatched, r.ask))
		r.unwatched = nil
		run.activity.Store(nil)
	}
	r.finishRun(run, r.probe(ctx))
}

func (r *runner) probe(ctx context.Context) (err error) {
	defer func() {
		if bug := recover(); bug != nil {
			err = fmt.Errorf("%s: the check crashed: %v", r.check.ID, bug)
		}
	}()
	if repairer, ok := r.check.Probe.(Repairer); ok && r.engine.opts.Monitor {
		return repairer.CheckAndRepair(ctx, r.reportRepair)
	}
	return r.check.Probe.Check(ctx)
}

func (r *runner) reportRepair(change string) {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	event := Event{Type: FileRepaired, Message: r.quote(change)}
	for _, name := range r.engine.listed {
		if slices.Contains(r.engine.gates[name].runners, r) {
			event.Gates = append(event.Gates, name)
		}
	}
	r.engine.review() // so that the record has a gate's closing before its repair
	r.engine.opts.OnEvent(event)
}

func (r *runner) declareHung(run *activeRun) {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	if r.running == run {
		run.hung, r.due = true, time.Time{}
		r.publish(sample{tick: run.tick, began: run.began, ended: time.Now(), failure: r.tooSlow(run)})
	}
}

func (r *runner) finishRun(run *activeRun, err error) {
	e := r.engine
	s := sample{tick: run.tick, began: run.began, ended: time.Now()}
	took := s.ended.Sub(s.began)
	switch {
	case err == nil && took > r.timeout+LateAnswerGrace, err != nil && err.Error() == context.DeadlineExceeded.Error():
		// Such a pass may have been seen long ago, if the process was stopped, and such an error says nothing.
		s.failure = r.tooSlow(run)
	case err != nil:
		s.failure = cmp.Or(r.quote(err.Error()), string(r.check.ID)+" fails")
		s.cheap, s.final, s.try = IsCheap(err), IsFinal(err), r.quote(NextStep(err))
	}
	if e.opts.OnRun != nil {
		e.opts.OnRun(r.check.Kind, took)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	r.running = nil
	if !s.cheap {
		r.throttledUntil = later(r.throttledUntil, s.began).Add(r.pace.Floor)
	}
	if run.hung || r.unwatched != nil && !s.passed() {
		r.ask()
	}
	if !run.hung {
		r.publish(s)
	}
}

func (r *runner) tooSlow(run *activeRun) string {
	return OneLine(fmt.Sprintf("%s gave no answer within its timeout of %s%s", r.check.ID, FormatDuration(r.timeout), r.doing(run)))
}

// quote makes what the probe says fit for a cause.
func (r *runner) quote(text string) string {
	if r.check.Redact != nil {
		text = r.check.Redact(text)
	}
	return OneLine(text)
}

func (r *runner) doing(run *activeRun) string {
	if activity := run.activity.Load(); activity != nil {
		return ", while " + r.quote(*activity)
	}
	return ""
}

// publish makes s the check's result and tells those whom it concerns.
func (r *runner) publish(s sample) {
	if r.ctx.Err() != nil {
		return
	}
	e, previous := r.engine, r.last
	news := s.final || s.failure != previous.failure
	if news {
		if r.changedAfter == e.reviews { // no review has seen the change before this one
			e.review()
		}
		r.changedAfter = e.reviews
	}
	r.streak.add(previous, s)
	r.last = s
	e.answered.Broadcast()
	for use := range r.steps {
		switch w := use.waiter; {
		case w == nil && (news || previous.tick == 0 || use.dense):
			e.reviewSoon()
		case w != nil && (slices.Contains(w.blockers, use) || !s.passed() && (news || previous.tick <= w.fresh)): // an old failure is news to a new wait
			w.wake.Raise()
		}
	}
}

func (h *streak) add(previous, s sample) {
	gap := s.ended.Sub(previous.ended)
	switch {
	case !s.passed():
		h.broke, h.reason, h.sparse = s.ended, s.failure, false
	case previous.tick == 0:
		h.from = s.ended
	case !previous.passed():
		h.failedUntil, h.from = s.tick-1, s.ended
	case gap > maxSampleGap && s.ended.Sub(s.began) < maxSampleGap-denseInterval:
		h.from = s.ended // no one had asked for close samples
	case gap > maxSampleGap:
		h.from, h.broke, h.sparse = s.ended, previous.ended, true
		h.reason = fmt.Sprintf("its samples came %s apart, want at most %s",
			FormatDuration(gap), FormatDuration(maxSampleGap))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
