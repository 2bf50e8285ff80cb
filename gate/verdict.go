package gate

import (
	"cmp"
	"fmt"
	"time"
)

// slowAnswer is how long a check may take before a wait names it as its cause.
const slowAnswer = 500 * time.Millisecond

// A finding is what the evidence says of some checks. The worst comes first.
type finding int

const (
	aborted  finding = iota // a check fails for good
	failing                 // a check fails
	pending                 // a check has yet to answer
	settling                // all pass, but not yet for stable_for
	passing
)

// A verdict sums up a set of checks. Verdicts add up, so a gate's is made from
// those of its needs, and a chain of n gates costs n steps and not n².
type verdict struct {
	finding    finding
	cause      *step   // the first, and so the deepest, with that finding
	silent     bool    // cause has yet to answer
	window     *window // the stable_for that is not met, while settling
	unanswered *step   // the last that has yet to answer, also when another fails

	// While all pass, three checks decide any stable_for over them: those with
	// the shortest streak, the oldest sample and the latest break.
	shortest, oldest, broken *step
}

// A window is a stable_for that is not met.
type window struct {
	gate   Name
	length time.Duration
	end    time.Time // if nothing breaks it
	broken *step     // what did last, if anything
}

func (v *verdict) add(other verdict) {
	if other.finding < v.finding {
		v.finding, v.cause, v.silent, v.window = other.finding, other.cause, other.silent, other.window
	}
	v.unanswered = cmp.Or(other.unanswered, v.unanswered)
	if v.finding != passing || other.oldest == nil {
		return
	}
	if v.shortest == nil || other.shortest.runner.streak.from.After(v.shortest.runner.streak.from) {
		v.shortest = other.shortest
	}
	if v.oldest == nil || other.oldest.runner.last.ended.Before(v.oldest.runner.last.ended) {
		v.oldest = other.oldest
	}
	if v.broken == nil || other.broken.runner.streak.broke.After(v.broken.runner.streak.broke) {
		v.broken = other.broken
	}
}

// An evidence says which results count. Its methods weigh them, for waits and for status alike.
type evidence struct {
	fresh tick      // runs begun after it
	since time.Time // time before it does not count towards a stable_for
	now   time.Time
}

func (ev evidence) ofCheck(s *step) verdict {
	switch r := s.runner; {
	case r.answeredAfter(ev.fresh) && r.last.passed():
		return verdict{finding: passing, shortest: s, oldest: s, broken: s}
	case r.answeredAfter(ev.fresh) && r.last.final:
		return verdict{finding: aborted, cause: s}
	case r.answeredAfter(ev.fresh):
		return verdict{finding: failing, cause: s}
	case r.last.failure != "" && ev.now.Sub(ev.since) >= slowAnswer:
		// It is slow to fail again, and a likelier cause than the gates that need it.
		return verdict{finding: failing, cause: s, silent: true, unanswered: s}
	}
	return verdict{finding: pending, cause: s, silent: true, unanswered: s}
}

// judge brings the verdicts of p up to date. Those of its needs must be.
func (ev evidence) judge(p *part) {
	if p.needed {
		p.passedOn = ev.ofGate(p, false, p.stableFor)
	}
	p.found = ev.ofGate(p, true, max(p.stableFor, p.asked))
}

func (ev evidence) ofGate(p *part, withStartOnly bool, stableFor time.Duration) verdict {
	v := verdict{finding: passing}
	for _, need := range p.needs {
		v.add(need.passedOn)
	}
	for _, s := range p.steps {
		if withStartOnly || !s.StartOnly {
			v.add(ev.ofCheck(s))
		}
	}
	return ev.settle(v, p.Name, stableFor)
}

// ofWait judges all the gates of a wait, which must be stable for req.StableFor together.
func (ev evidence) ofWait(pl *plan, req Request) verdict {
	v := verdict{finding: passing}
	for _, p := range pl.parts {
		ev.judge(p)
		v.add(p.found)
	}
	return ev.settle(v, req.Gates[0], req.StableFor)
}

// settle turns a pass into settling, unless close samples show that it has lasted for length.
func (ev evidence) settle(v verdict, gate Name, length time.Duration) verdict {
	if v.finding != passing || length == 0 || v.oldest == nil {
		return v
	}
	end := later(ev.since, v.shortest.runner.streak.from).Add(length)
	if v.oldest.runner.lacksSample(end, ev.now) {
		v.finding, v.cause, v.window = settling, v.oldest, &window{gate: gate, length: length, end: end}
		if streak := v.broken.runner.streak; streak.reason != "" && !streak.broke.Before(ev.since) {
			v.window.broken = v.broken
		}
	}
	return v
}

// lacksSample reports whether the last result is too old for a stable_for that lasts until end.
func (r *runner) lacksSample(end, now time.Time) bool {
	return r.last.ended.Before(end) || now.Sub(r.last.ended) > maxSampleGap
}

// explain puts a verdict into words. A pass has none.
func (v verdict) explain(now time.Time) Span {
	switch s := v.cause; {
	case v.finding == passing:
		return Span{}
	case v.finding == settling:
		return Span{Phase: PhaseSettle, Gate: v.window.gate, Cause: v.window.explain(s, now)}
	case v.silent:
		return Span{Phase: PhaseCheck, Gate: s.gate, Check: s.ID, Cause: s.runner.silence(s.ID, now)}
	default:
		return Span{Phase: PhaseCheck, Gate: s.gate, Check: s.ID, Cause: withOrigin(s.runner.last.failure, s.From)}
	}
}

// withOrigin puts before the failure of a derived check the flag that it came from. Its end may be a command to paste.
func withOrigin(failure, from string) string {
	if from == "" {
		return failure
	}
	return OneLine(from + ": " + failure)
}

func (w *window) explain(oldest *step, now time.Time) string {
	cause := fmt.Sprintf("the checks of gate %q pass, but not yet for %s without a break", w.gate, FormatDuration(w.length))
	switch r := oldest.runner; {
	case r.running != nil && now.Sub(r.last.ended) > maxSampleGap:
		return cause + "; " + r.silence(oldest.ID, now)
	case w.broken == nil:
		return cause
	case w.broken.runner.streak.sparse:
		return fmt.Sprintf("%s; %s is too slow: %s", cause, w.broken.ID, w.broken.runner.streak.reason)
	default:
		return cause + "; the last break: " + w.broken.runner.streak.reason
	}
}

// silence describes a check that has not answered.
func (r *runner) silence(id CheckID, now time.Time) string {
	cause := string(id) + " has not answered yet"
	if run := r.running; run != nil {
		cause = fmt.Sprintf("%s has given no answer for %s%s", id, FormatDuration(now.Sub(run.began)), r.doing(run))
	}
	if r.last.failure != "" {
		cause += "; before that: " + r.last.failure
	}
	return OneLine(cause)
}
