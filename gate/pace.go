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
	// polledRetry is the pace of a failing check without hints while someone waits.
	polledRetry = 250 * time.Millisecond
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

// Backstop returns the pause of a poll that only backs up a quicker way of
// learning something, after nothing has changed for quiet. Waking is most of
// what a long wait costs, so the pause grows from 1 s to 4 s.
func Backstop(quiet time.Duration) time.Duration {
	return min(max(quiet/2, time.Second), 4*time.Second)
}

// paceOf leaves the retries at 0 for a probe whose poll is a Backstop.
func paceOf(probe Probe) Pace {
	var pace Pace
	if pacer, ok := probe.(Pacer); ok {
		pace = pacer.Pace()
	}
	if _, ok := probe.(Hinter); !ok {
		pace.Retry = cmp.Or(pace.Retry, polledRetry)
	}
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
	return later(next, r.throttledUntil.Add(-max(r.pace.Floor, minBurst)))
}

// demand reports whether someone waits for this check, and whether its
// samples must be close enough together for a stable_for.
func (r *runner) demand() (awaited, dense bool) {
	for p, needsStreak := range r.plans {
		if p.eager > 0 {
			awaited, dense = true, dense || needsStreak
		}
	}
	return awaited, dense || len(r.settlingGates) > 0
}

func (r *runner) pause(awaited bool) time.Duration {
	backstop := Backstop(r.last.began.Sub(r.lastAsked))
	switch {
	case r.check.Interval > 0:
		return r.check.Interval
	case !awaited:
		return idleInterval
	case r.last.passed():
		return passingInterval
	case r.knocks(awaited):
		return backstop
	case r.last.cheap:
		return cmp.Or(r.pace.CheapRetry, backstop)
	default:
		return cmp.Or(r.pace.Retry, backstop)
	}
}

// knocks reports whether the pause until the next run is spent in Pace.Knock.
func (r *runner) knocks(awaited bool) bool {
	return awaited && r.last.cheap && r.pace.Knock != nil && r.check.Interval == 0
}

// expired reports whether the last result is too old to let a wait pass.
func (r *runner) expired(now time.Time) bool {
	return now.Sub(r.last.ended) > cmp.Or(r.check.Interval, passingInterval)+r.timeout
}
