package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// finalCheckLead is how long before its deadline a wait has its failing checks run once more.
const finalCheckLead = 250 * time.Millisecond

// A waiter is one call of Wait.
type waiter struct {
	engine *Engine
	req    Request
	began  time.Time
	wake   Signal

	// Guarded by engine.mu.
	plan     *plan
	gates    []*gateState // those of the plan, and the bypassed
	bypassed []Name
	missing  Name      // a gate that a reload took away
	fresh    tick      // only runs begun after it count
	asked    time.Time // when it last asked for such runs
	eager    bool      // it wants the quick pace
	// Every result of a blocker wakes the wait. Other checks do so only by failing
	// anew, so a wait does not look at all its checks each time that one runs.
	blockers []*step

	// Only the waiting goroutine touches these.
	turn      turn
	timesheet Timesheet
	judged    *plan // at the last look
}

// Wait blocks until the gates are open, the timeout passes or ctx ends. It
// passes only on runs begun after the call.
func (e *Engine) Wait(ctx context.Context, req Request) (Result, error) {
	w := &waiter{engine: e, req: req, began: time.Now(), wake: NewSignal(), plan: &plan{}, eager: !req.Idle}
	if err := w.enter(); err != nil {
		return Result{}, err
	}
	defer w.leave()
	for {
		result, news, pause := w.look(ctx)
		switch {
		case result.Outcome == Passed && (w.outdated() || !w.turn.keep()):
			continue
		case result.Outcome != "":
			return result, nil
		case news.Cause != "" && req.Progress != nil:
			req.Progress(news)
		}
		w.wake.Await(ctx, pause)
	}
}

func (w *waiter) enter() error {
	if len(w.req.Gates) == 0 {
		return errors.New("no gate to wait for")
	}
	e := w.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.lookUp(w.req.Gates, e.bypassed); err != nil {
		return err
	}
	e.waiters[w], w.fresh = true, e.clock
	w.timesheet.Start(w.began)
	w.replan()
	return nil
}

func (w *waiter) leave() {
	w.turn.leave()
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	w.plan.drop()
	delete(w.engine.waiters, w)
}

// replan works out what the wait rests on, from the current gates and bypasses.
func (w *waiter) replan() {
	e, skip := w.engine, w.engine.bypassed
	if w.req.IgnoreBypass {
		skip = nil
	}
	w.gates, w.bypassed, w.missing = e.needsFirst(w.req.Gates, skip), nil, ""
	for _, name := range w.req.Gates {
		if e.gates[name] == nil && slices.Contains(skip, name) {
			w.bypassed = append(w.bypassed, name)
		} else if e.gates[name] == nil {
			w.missing = name
		}
	}
	var judged []*gateState
	for _, g := range w.gates {
		if slices.Contains(skip, g.Name) {
			w.bypassed = append(w.bypassed, g.Name)
			continue
		}
		judged = append(judged, g)
		for i, check := range g.Checks {
			if check.Advisory { // it decides nothing, so one result is enough
				g.runners[i].runAfter(0)
			}
		}
	}
	w.plan.drop()
	w.plan = newPlan(judged, skip, w)
	w.renew(w.fresh)
	w.setPace()
}

// renew discards the evidence of runs begun up to t, and asks for new ones.
func (w *waiter) renew(t tick) {
	w.fresh, w.asked = t, time.Now()
	for _, s := range w.plan.steps {
		s.runner.runAfter(t)
	}
}

// setPace tells the runners of a new plan, or of a change of w.eager.
func (w *waiter) setPace() {
	w.plan.sampleDensely(func(*part) bool { return w.eager })
	for _, s := range w.plan.steps {
		s.runner.rescheduled.Raise()
	}
}

// outdated reports whether the last look judged gates that have been replaced.
func (w *waiter) outdated() bool {
	e := w.engine
	if e.opts.Renew != nil {
		e.opts.Renew()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return w.plan != w.judged
}

// look ends the wait, or returns any new cause and how long to sleep at most.
func (w *waiter) look(ctx context.Context) (end Result, news Span, pause time.Duration) {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	if w.turn.follow(w.bypassed) {
		w.renew(w.engine.clock)
	}
	now := time.Now()
	v, cause := w.judge(now)
	if v.finding == passing && w.req.Queue != nil {
		w.turn.join(w.req.Queue, w.bypassed, w.wake.Raise)
	}
	// Checks that are merely being run again do not hide the queue as the cause.
	queued := w.turn.place != nil && !w.turn.taken
	if queued && (v.finding == passing || v.finding == pending) {
		cause = w.turn.behind
	}
	left := w.req.Timeout - now.Sub(w.began)
	if outcome := w.outcome(ctx, v, queued, left); outcome != "" {
		return w.result(outcome, cause, now), Span{}, 0
	}
	if v.finding == failing && !v.silent && w.turn.taken {
		w.turn.leave() // a turn that it cannot use must block no one else
	}
	pause = w.requestRuns(v, left, now)
	if quiet := slowAnswer - now.Sub(w.asked); v.unanswered != nil && quiet > 0 { // the cause may yet turn out to be deeper
		return Result{}, Span{}, min(pause, quiet)
	}
	if w.timesheet.Note(cause, now) {
		news = cause
	}
	return Result{}, news, pause
}

// judge returns the verdict on the wait's gates, and its cause.
func (w *waiter) judge(now time.Time) (verdict, Span) {
	ev := evidence{w.fresh, w.began, now}
	v := ev.ofWait(w.plan, w.req)
	if w.judged = w.plan; w.missing != "" {
		return verdict{finding: failing}, Span{Phase: PhaseCheck, Gate: w.missing, Cause: fmt.Sprintf("gate %q is no longer in the config", w.missing)}
	}
	if v.finding != passing {
		return v, v.explain(now)
	}
	// All must pass together: a pass proves nothing if it has expired, or began before another check recovered.
	for _, s := range w.plan.steps {
		if ev.fresh = max(ev.fresh, s.runner.streak.failedUntil); s.runner.expired(now) {
			ev.fresh = max(ev.fresh, s.runner.last.tick)
		}
	}
	if ev.fresh > w.fresh {
		w.renew(ev.fresh)
		v = ev.ofWait(w.plan, w.req)
	}
	return v, v.explain(now)
}

func (w *waiter) outcome(ctx context.Context, v verdict, queued bool, left time.Duration) Outcome {
	seenClosed := v.finding == aborted || v.finding == failing && v.unanswered == nil || v.finding == settling && v.window.broken != nil
	switch {
	case ctx.Err() != nil:
		return Cancelled
	case v.finding == passing && !queued:
		return Passed
	case w.req.Once && (seenClosed || left <= 0):
		return NotOpen
	case v.finding == aborted:
		return Aborted
	case left <= 0:
		return TimedOut
	}
	return ""
}

// requestRuns asks for the runs that v lacks and arranges to be woken by them. It
// returns how long to sleep if none comes.
func (w *waiter) requestRuns(v verdict, left time.Duration, now time.Time) (pause time.Duration) {
	if eager := !w.req.Idle || v.finding != failing; eager != w.eager {
		w.eager = eager
		w.setPace()
	}
	w.blockers = w.blockersOf(v, now)
	// Slowly polled checks run once more just before the deadline, so that no wait times out on an old failure.
	if pause = left; left > finalCheckLead {
		pause -= finalCheckLead
	} else if v.finding == failing {
		w.rerun(func(s *step) bool { return !s.runner.last.passed() && now.Sub(s.runner.last.ended) > finalCheckLead })
	}
	if v.finding == settling && now.Before(v.window.end) {
		pause = min(pause, v.window.end.Sub(now))
	} else if v.finding == settling {
		w.rerun(func(s *step) bool { return s.dense && s.runner.lacksSample(v.window.end, now) })
	}
	return pause
}

// blockersOf returns the checks whose next results could end v.
func (w *waiter) blockersOf(v verdict, now time.Time) []*step {
	if v.finding == pending {
		return []*step{v.unanswered}
	}
	if v.finding == settling && now.Before(v.window.end) {
		// Any one will do to keep the cause current, but not v.cause: the oldest sample is always the next to be replaced.
		for _, s := range slices.Backward(w.plan.steps) {
			if s.dense {
				return []*step{s}
			}
		}
	}
	return []*step{v.cause, v.unanswered}
}

func (w *waiter) rerun(wanted func(*step) bool) {
	for _, s := range w.plan.steps {
		if wanted(s) {
			s.runner.runAfter(s.runner.last.tick)
		}
	}
}

// result describes the gates as the wait sees them: on its own runs, and with its start_only checks and --stable-for.
func (w *waiter) result(outcome Outcome, cause Span, now time.Time) Result {
	e := w.engine
	e.review() // so that the record has a gate's change before the end of the wait
	result := Result{Outcome: outcome, Gates: []Status{}, Bypassed: w.bypassed}
	for _, g := range w.gates {
		p := cmp.Or(w.plan.byName[g.Name], e.standing.byName[g.Name]) // its own plan lacks the bypassed
		result.Gates = append(result.Gates, e.describe(p, evidence{w.fresh, w.began, now}))
	}
	if outcome != Passed {
		result.Cause = cause
		if cause.Cause == "" {
			result.Cause = Span{Phase: PhaseCheck, Gate: w.req.Gates[0], Cause: "the wait ended just as its gates opened"}
		}
		w.timesheet.Note(result.Cause, now)
	}
	result.Spent = w.timesheet.Spans(now)
	return result
}
