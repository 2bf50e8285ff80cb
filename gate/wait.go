package gate

import (
	"cmp"
	"context"
	"errors"
	"time"
)

const (
	// slowAnswer is how long a check may take before a wait names it as its cause.
	slowAnswer = 500 * time.Millisecond
	// finalCheckLead is how long before its deadline a wait has its failing checks run once more.
	finalCheckLead = 250 * time.Millisecond
)

// A waiter is one call of Wait.
type waiter struct {
	engine *Engine
	req    Request
	plan   *plan
	began  time.Time
	wake   chan struct{}

	// Guarded by engine.mu.
	fresh   tick // only runs begun after it count
	eager   bool
	blocker *runner

	// Only the waiting goroutine touches these.
	turn          turn
	timesheet     Timesheet
	pendingSince  time.Time
	didFinalCheck bool
	loads         int // the engine's, at the last look
}

// Wait blocks until the gates are open, the timeout passes or ctx ends. It
// passes only on runs begun after the call.
func (e *Engine) Wait(ctx context.Context, req Request) (Result, error) {
	w, err := e.newWaiter(req)
	if err != nil {
		return Result{}, err
	}
	defer w.leave()
	timer := time.NewTimer(Never)
	defer timer.Stop()
	for {
		result, cause, pause := w.look(ctx)
		if result.Outcome == Passed && w.outdated() {
			continue
		}
		if result.Outcome != "" {
			if w.turn.finish(result.Outcome == Passed) {
				return result, nil
			}
			continue
		}
		if cause.Cause != "" && req.Progress != nil {
			req.Progress(cause)
		}
		timer.Reset(pause)
		select {
		case <-w.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

func (e *Engine) newWaiter(req Request) (*waiter, error) {
	if len(req.Gates) == 0 {
		return nil, errors.New("no gate to wait for")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.knows(req.Gates); err != nil {
		return nil, err
	}
	w := &waiter{engine: e, req: req, plan: e.planFor(req), began: time.Now(), wake: make(chan struct{}, 1)}
	w.turn = turn{queue: req.Queue, wakeUp: w.wakeUp}
	w.timesheet.Start(w.began)
	w.plan.waiters[w] = true
	w.setEager(!req.Idle)
	w.renew()
	return w, nil
}

func (w *waiter) leave() {
	e := w.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	w.blockOn(nil)
	w.setEager(false)
	delete(w.plan.waiters, w)
	if len(w.plan.waiters) == 0 {
		w.plan.detach()
		delete(e.plans, w.plan.key)
	}
}

// renew discards the evidence so far and asks for new runs.
func (w *waiter) renew() {
	w.fresh = w.engine.clock
	w.plan.runAfter(w.fresh)
}

// outdated reports whether the last look judged gates that have been replaced.
func (w *waiter) outdated() bool {
	e := w.engine
	if e.opts.Renew != nil {
		e.opts.Renew()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.loads != w.loads
}

// look ends the wait, or returns any new cause and how long to sleep at most.
func (w *waiter) look(ctx context.Context) (end Result, news Span, pause time.Duration) {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	now := time.Now()
	w.loads = w.engine.loads
	bypassed := w.plan.bypassed
	if w.turn.justTaken(bypassed) {
		w.renew()
	}
	v := w.plan.judge(w.fresh, w.began, now)
	left := w.req.Timeout - now.Sub(w.began)

	var cause Span
	admitted := false
	if v.finding == passing {
		admitted, cause = w.turn.admits(bypassed)
	} else {
		cause = v.span(now)
	}
	// Checks that are merely being run again do not hide the queue as the cause.
	if queued, ok := w.turn.queued(); ok && v.finding == pending {
		cause = queued
	}
	if outcome := w.outcome(ctx, v, admitted, left); outcome != "" {
		return w.result(outcome, cause, now), Span{}, 0
	}
	if v.finding == failing {
		w.turn.giveUp()
	}
	pause = min(left, w.requestRuns(v, now), w.finalCheck(v, left, now))

	if v.finding != pending && v.deeper == nil {
		w.pendingSince = time.Time{}
	} else {
		if w.pendingSince.IsZero() {
			w.pendingSince = now
		}
		if quiet := slowAnswer - now.Sub(w.pendingSince); quiet > 0 {
			return Result{}, Span{}, min(pause, quiet)
		}
	}
	if !w.timesheet.Note(cause, now) {
		cause = Span{}
	}
	return Result{}, cause, pause
}

func (w *waiter) outcome(ctx context.Context, v verdict, admitted bool, left time.Duration) Outcome {
	switch {
	case ctx.Err() != nil:
		return Cancelled
	case admitted:
		return Passed
	case w.req.Once && (v.finding == aborted || v.finding == failing && v.unanswered == nil || v.finding == settling && v.broken != nil):
		return NotOpen
	case v.finding == aborted:
		return Aborted
	case left <= 0 && w.req.Once:
		return NotOpen
	case left <= 0:
		return TimedOut
	}
	return ""
}

// requestRuns asks for the runs that v lacks and arranges to be woken by them. It
// returns how long the verdict stands if none comes.
func (w *waiter) requestRuns(v verdict, now time.Time) time.Duration {
	for _, r := range v.rerun {
		r.runAfter(max(v.mark, r.last.tick))
	}
	w.setEager(!w.req.Idle || v.finding != failing)
	if w.req.Once && v.unanswered != nil {
		w.blockOn(v.unanswered)
	} else {
		w.blockOn(cmp.Or(v.deeper, v.step.runner))
	}
	if v.finding == settling && len(v.rerun) == 0 {
		return v.from.Add(v.window.length).Sub(now)
	}
	return Never
}

// finalCheck runs slowly polled checks once more just before the deadline, so that
// no wait times out on an old failure. It returns how long until then.
func (w *waiter) finalCheck(v verdict, left time.Duration, now time.Time) time.Duration {
	if left > finalCheckLead {
		return left - finalCheckLead
	}
	if v.finding == failing && !w.didFinalCheck {
		w.didFinalCheck = true
		for _, s := range w.plan.steps {
			if r := s.runner; !r.last.passed() && now.Sub(r.last.ended) > finalCheckLead {
				r.runAfter(r.last.tick)
			}
		}
	}
	return Never
}

func (w *waiter) result(outcome Outcome, cause Span, now time.Time) Result {
	result := Result{Outcome: outcome, Gates: w.describeWait(now), Bypassed: w.plan.bypassed}
	if outcome != Passed {
		if cause.Cause == "" {
			cause = Span{Phase: PhaseCheck, Gate: w.req.Gates[0], Cause: "the wait ended just as its gates opened"}
		}
		result.Cause = cause
		w.timesheet.Note(cause, now)
	}
	result.Spent = w.timesheet.Spans(now)
	return result
}

func (w *waiter) setEager(eager bool) {
	if eager == w.eager {
		return
	}
	w.eager = eager
	if !eager {
		w.plan.eager--
	} else if w.plan.eager++; w.plan.eager == 1 {
		w.plan.reschedule()
	}
}

// blockOn makes every result of r wake w. Other checks wake it only by failing
// anew, so a wait does not look at all its checks each time that one runs.
func (w *waiter) blockOn(r *runner) {
	if w.blocker != nil {
		delete(w.blocker.blocked, w)
	}
	if w.blocker = r; r != nil {
		r.blocked[w] = true
	}
}

func (w *waiter) wakeUp() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
