package gate

import (
	"cmp"
	"context"
	"fmt"
	"io"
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
	rescheduled chan struct{} // the schedule may have changed
	released    chan struct{} // closed when its goroutine has ended
	hinted      atomic.Bool   // an event came since the last run began

	// Only the runner's goroutine touches unwatch.
	unwatch func()

	// Guarded by engine.mu.
	started        bool
	wanted         bool      // someone needs a new run
	due            time.Time // of the next step; zero while none is expected
	lastAsked      time.Time // when a wait or an event last asked for a run
	throttledUntil time.Time // until when past runs have used up the floor
	running        *activeRun
	last           sample
	history        streak
	gates          []*gateState        // whose state it decides
	settlingGates  map[*gateState]bool // gates that need its streak to open
	plans          map[*plan]bool      // true where the plan needs its streak
	blocked        map[*waiter]bool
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
	recovered tick      // the first passing run after the latest failure
	from      time.Time // since when they are at most maxSampleGap apart
	broke     time.Time // when the streak before this one ended, and why
	reason    string
	sparse    bool // it ended for want of samples, not by a failure
}

func newRunner(e *Engine, check Check) *runner {
	ctx, cancel := context.WithCancel(context.Background())
	return &runner{
		engine: e, check: check, pace: paceOf(check.Probe),
		timeout: cmp.Or(check.Timeout, DefaultCheckTimeout),
		ctx:     ctx, cancel: cancel, rescheduled: make(chan struct{}, 1), released: make(chan struct{}),
		plans: map[*plan]bool{}, blocked: map[*waiter]bool{}, settlingGates: map[*gateState]bool{},
	}
}

// runAfter makes sure that there is, or will be, a run begun after t.
func (r *runner) runAfter(t tick) {
	if r.last.tick > t || r.running != nil && r.running.tick > t {
		return
	}
	r.wanted = true
	if !r.started {
		r.started = true
		go r.loop()
	}
	r.reschedule()
}

// answeredAfter reports whether the last result speaks for the time after t.
// That of a hung run does for as long as it hangs.
func (r *runner) answeredAfter(t tick) bool {
	return r.last.tick > t || r.running != nil && r.running.hung
}

func (r *runner) reschedule() {
	select {
	case r.rescheduled <- struct{}{}:
	default:
	}
}

func (r *runner) hint() {
	r.hinted.Store(true)
	r.reschedule()
}

func (r *runner) loop() {
	defer r.release()
	timer := time.NewTimer(Never)
	defer timer.Stop()
	for r.ctx.Err() == nil {
		run, pause, knock := r.startRun()
		if run != nil {
			r.run(run)
			continue
		}
		timer.Reset(pause)
		r.rest(timer, knock)
	}
}

func (r *runner) rest(timer *time.Timer, knock bool) {
	if knock {
		defer Go(r.ctx, func(ctx context.Context) {
			if r.pace.Knock(ctx, r.pace.CheapRetry); ctx.Err() == nil {
				r.hint()
			}
		})()
	}
	select {
	case <-timer.C:
	case <-r.rescheduled:
	case <-r.ctx.Done():
	}
}

func (r *runner) release() {
	defer close(r.released)
	if r.unwatch != nil {
		r.unwatch()
	}
	if closer, ok := r.check.Probe.(io.Closer); ok {
		_ = closer.Close() // the check is gone, so there is no one to tell
	}
}

// startRun begins a run if one is due, or says how long until one is and whether to knock meanwhile.
func (r *runner) startRun() (run *activeRun, pause time.Duration, knock bool) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if r.due = r.nextRun(now); r.due.After(now) {
		awaited, _ := r.demand()
		return nil, r.due.Sub(now), r.knocks(awaited)
	}
	e.clock++
	if r.hinted.Swap(false) || r.wanted {
		r.lastAsked = now
	}
	r.wanted, r.due = false, now.Add(r.timeout)
	r.running = &activeRun{tick: e.clock, began: now}
	return r.running, 0, false
}

func (r *runner) run(run *activeRun) {
	ctx, cancel := context.WithTimeout(context.WithValue(r.ctx, activityKey{}, &run.activity), r.timeout)
	defer cancel()
	// Nothing can interrupt a read from a dead mount, so a timer fails the
	// check while this goroutine stays behind with the run.
	alarm := time.AfterFunc(r.timeout+LateAnswerGrace, func() { r.declareHung(run) })
	defer alarm.Stop()
	r.watch(ctx, run)
	r.finishRun(run, r.probe(ctx))
}

// watch subscribes to the probe's events. A lone wait first looks without,
// because closing an inotify descriptor takes longer than a check that passes.
func (r *runner) watch(ctx context.Context, run *activeRun) {
	hinter, ok := r.check.Probe.(Hinter)
	e := r.engine
	if !ok || r.unwatch != nil || e.opts.Watcher == nil {
		return
	}
	e.mu.Lock()
	first := r.last.tick == 0
	e.mu.Unlock()
	if first && !e.opts.Monitor {
		return
	}
	Doing(ctx, "looking up its paths")
	r.unwatch = e.opts.Watcher.Watch(hinter.Hints(), r.hint)
	run.activity.Store(nil)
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
	event := Event{Type: FileRepaired, Message: OneLine(change)}
	for _, g := range r.gates {
		event.Gates = append(event.Gates, g.Name)
	}
	r.engine.emit(event)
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
	case err == nil && took > r.timeout+LateAnswerGrace, isBareDeadline(err):
		// Such a pass may have been seen long ago, if the process was stopped.
		s.failure = r.tooSlow(run)
	case err != nil:
		s.failure = cmp.Or(OneLine(err.Error()), string(r.check.ID)+" fails")
		s.cheap, s.final, s.try = IsCheap(err), IsFinal(err), NextStep(err)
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
	_, hints := r.check.Probe.(Hinter)
	unwatched := hints && r.unwatch == nil && e.opts.Watcher != nil
	if run.hung || unwatched && !s.passed() {
		r.wanted = true
	}
	if !run.hung {
		r.publish(s)
	}
}

func isBareDeadline(err error) bool {
	return err != nil && err.Error() == context.DeadlineExceeded.Error()
}

func (r *runner) tooSlow(run *activeRun) string {
	return OneLine(fmt.Sprintf("%s gave no answer within its timeout of %s%s", r.check.ID, FormatDuration(r.timeout), run.doing()))
}

func (run *activeRun) doing() string {
	if activity := run.activity.Load(); activity != nil {
		return ", while " + *activity
	}
	return ""
}

// publish makes s the check's result and tells those whom it concerns.
func (r *runner) publish(s sample) {
	if r.ctx.Err() != nil {
		return
	}
	previous := r.last
	r.history.add(previous, s)
	r.last = s
	news := !s.passed() && (s.final || s.failure != previous.failure)
	for _, g := range r.gates {
		if news || g.blocker == r {
			r.engine.updateWithDependents(g, summary{})
		}
	}
	for g := range r.settlingGates {
		// Only the sample that the window lacks, or a break, can change it.
		if g.lacking == r || r.history.from.Equal(s.ended) {
			defer r.engine.updateWithDependents(g, summary{}) // not in the loop, which it would change
		}
	}
	for w := range r.blocked {
		w.wakeUp()
	}
	for p := range r.plans {
		// A failure that an earlier wait already knows is news to a later one.
		if news || !s.passed() && previous.tick <= p.newest {
			for w := range p.waiters {
				w.wakeUp()
			}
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
		h.recovered, h.from = s.tick, s.ended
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
