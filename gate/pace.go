package gate

import (
	"cmp"
	"reflect"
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

func (t Traits) hasHints() bool { return !reflect.ValueOf(t.Hints).IsZero() }

// paceOf leaves the retries at 0 for a probe whose poll is a Backstop.
func paceOf(traits Traits) Pace {
	pace := traits.Pace
	if !traits.hasHints() {
		pace.Retry = cmp.Or(pace.Retry, polledRetry)
	}
	pace.CheapRetry = cmp.Or(pace.CheapRetry, pace.Retry)
	pace.Floor = cmp.Or(pace.Floor, defaultFloor)
	return pace
}

// nextRun returns when the next run should begin, and whether the time until then is spent in Pace.Knock.
func (r *runner) nextRun(now time.Time) (next time.Time, knock bool) {
	var awaited, dense bool
	for s := range r.steps {
		awaited, dense = awaited || s.waiter != nil && s.waiter.eager, dense || s.dense
	}
	knock = awaited && r.last.cheap && r.pace.Knock != nil && r.check.Interval == 0
	next = r.last.ended.Add(r.pause(awaited, knock))
	if soon := r.last.began.Add(denseInterval); r.wanted.Load() {
		next = now
	} else if dense && r.last.passed() && soon.Before(next) {
		next = soon
	}
	return later(next, r.throttledUntil.Add(-max(r.pace.Floor, minBurst))), knock
}

func (r *runner) pause(awaited, knock bool) time.Duration {
	backstop := Backstop(r.last.began.Sub(r.lastAsked))
	switch {
	case r.check.Interval > 0:
		return r.check.Interval
	case !awaited:
		return idleInterval
	case r.last.passed():
		return passingInterval
	case knock:
		return backstop
	case r.last.cheap:
		return cmp.Or(r.pace.CheapRetry, backstop)
	default:
		return cmp.Or(r.pace.Retry, backstop)
	}
}

// expired reports whether the last result is too old to let a wait pass.
func (r *runner) expired(now time.Time) bool {
	return now.Sub(r.last.ended) > cmp.Or(r.check.Interval, passingInterval)+r.timeout
}
