package gate

import (
	"cmp"
	"time"
)

const (
	// idleInterval is the pace while no one waits.
	idleInterval = 10 * time.Second
	// passingInterval is the pace of a passing check while someone waits for another.
	passingInterval = time.Second
	// A failing check is retried at one of these while someone waits. For a
	// probe with hints the poll only backs up the events.
	polledRetry = 250 * time.Millisecond
	hintedRetry = time.Second
	// maxSampleGap is the furthest apart that the samples of a stable_for may be.
	maxSampleGap = time.Second
	// denseInterval leaves a run most of maxSampleGap to answer in.
	denseInterval = 300 * time.Millisecond
	// defaultFloor keeps a file that is written without pause from using up a core.
	defaultFloor = 5 * time.Millisecond
	// minBurst is how far runs may get ahead of the floor, so that the few
	// events of one install, or a recheck, are answered at once.
	minBurst = 50 * time.Millisecond
)

func paceOf(probe Probe) Pace {
	var pace Pace
	if pacer, ok := probe.(Pacer); ok {
		pace = pacer.Pace()
	}
	retry := polledRetry
	if _, ok := probe.(Hinter); ok {
		retry = hintedRetry
	}
	pace.Retry = cmp.Or(pace.Retry, retry)
	pace.CheapRetry = cmp.Or(pace.CheapRetry, pace.Retry)
	pace.Floor = cmp.Or(pace.Floor, defaultFloor)
	return pace
}

// nextRun returns when the next run should begin.
func (r *runner) nextRun(now time.Time) time.Time {
	next := now
	if !r.wanted && !r.hinted.Load() {
		awaited, dense := r.demand()
		next = r.last.ended.Add(r.pause(awaited))
		if soon := r.last.began.Add(denseInterval); dense && r.last.passed() && soon.Before(next) {
			next = soon
		}
	}
	return later(next, r.paidTo.Add(-max(r.pace.Floor, minBurst)))
}

// demand reports whether someone waits for this check, and whether its
// samples must be close enough together for a stable_for.
func (r *runner) demand() (awaited, dense bool) {
	for p, needsStreak := range r.plans {
		if p.eager > 0 {
			awaited, dense = true, dense || needsStreak
		}
	}
	return awaited, dense || len(r.settlers) > 0
}

func (r *runner) pause(awaited bool) time.Duration {
	switch {
	case r.check.Interval > 0:
		return r.check.Interval
	case !awaited:
		return idleInterval
	case r.last.passed():
		return passingInterval
	case r.last.cheap:
		return r.pace.CheapRetry
	default:
		return r.pace.Retry
	}
}

// expired reports whether the last result is too old to let a wait pass.
func (r *runner) expired(now time.Time) bool {
	return now.Sub(r.last.ended) > cmp.Or(r.check.Interval, passingInterval)+r.timeout
}
