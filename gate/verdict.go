package gate

import (
	"fmt"
	"time"
)

// A finding is what the evidence says of a plan. The worst comes first.
type finding int

const (
	aborted  finding = iota // a check fails for good
	failing                 // a check fails
	pending                 // a check has yet to answer
	settling                // all pass, but not yet for stable_for
	passing
)

// A verdict is a finding and its root cause.
type verdict struct {
	finding finding
	step    step
	// unanswered is a check that has yet to answer, also when another fails.
	unanswered *runner
	// deeper is one that could still turn out to be the root cause of a failure.
	deeper *runner
	// suspect is a deeper check that failed on its last run and is slow to answer
	// again. It is a likelier root cause than step.
	suspect step
	// rerun lists the checks that need a run begun after mark.
	rerun []*runner
	mark  tick
	// While settling: the window, since when it holds, and the step that broke it last.
	window window
	from   time.Time
	broken *step
}

// judge weighs the runs begun after fresh. Time before since does not count
// towards a stable_for. It changes nothing.
func (p *plan) judge(fresh tick, since, now time.Time) verdict {
	if p.missing != "" {
		return verdict{finding: failing, step: step{gate: p.missing}}
	}
	v := verdict{finding: passing, mark: fresh}
	var unanswered step
	for _, s := range p.steps {
		switch r := s.runner; {
		case !r.answeredAfter(fresh):
			unanswered, v.unanswered = s, r
			if v.finding == passing && v.suspect.runner == nil && r.last.failure != "" && now.Sub(since) >= slowAnswer {
				v.suspect = s
			}
		case r.last.final:
			return verdict{finding: aborted, step: s}
		case !r.last.passed():
			if v.finding == passing {
				v.finding, v.step, v.deeper = failing, s, v.unanswered
			}
		case r.history.recovered > v.mark:
			// Checks must pass together: once one has recovered, an older
			// pass of another proves nothing.
			v.mark = r.history.recovered - 1
		}
	}
	if v.finding == failing {
		return v
	}
	if v.unanswered != nil {
		v.finding, v.step = pending, unanswered
		return v
	}
	if unsettled := p.judgeWindows(since, now); unsettled.finding != passing {
		return unsettled
	}
	for _, s := range p.steps {
		if r := s.runner; r.last.tick <= v.mark || r.expired(now) {
			v.finding, v.step, v.rerun = pending, s, append(v.rerun, r)
		}
	}
	return v
}

// span puts a verdict other than passing into words.
func (v verdict) span(now time.Time) Span {
	span := Span{Phase: PhaseCheck, Gate: v.step.gate, Check: v.step.check}
	r := v.step.runner
	switch {
	case r == nil:
		span.Cause = fmt.Sprintf("gate %q is no longer in the config", v.step.gate)
	case v.finding == settling:
		span = Span{Phase: PhaseSettle, Gate: v.window.gate, Cause: v.unsettled(now)}
	case v.finding == pending:
		span.Cause = v.step.describeUnanswered(now)
	case v.finding == failing && v.suspect.runner != nil:
		span = Span{Phase: PhaseCheck, Gate: v.suspect.gate, Check: v.suspect.check, Cause: v.suspect.describeUnanswered(now)}
	default:
		span.Cause = r.last.failure
	}
	return span
}

func (v verdict) unsettled(now time.Time) string {
	cause := fmt.Sprintf("the checks of gate %q pass, but not yet for %s without a break", v.window.gate, FormatDuration(v.window.length))
	for _, s := range v.window.steps {
		if now.Sub(s.runner.last.ended) > maxSampleGap && s.runner.running != nil {
			return cause + "; " + s.describeUnanswered(now)
		}
	}
	switch {
	case v.broken == nil:
		return cause
	case v.broken.runner.history.sparse:
		return fmt.Sprintf("%s; %s is too slow: %s", cause, v.broken.check, v.broken.runner.history.reason)
	default:
		return cause + "; the last break: " + v.broken.runner.history.reason
	}
}

// describeUnanswered describes a check that has not answered.
func (s step) describeUnanswered(now time.Time) string {
	r := s.runner
	cause := string(s.check) + " has not answered yet"
	if run := r.running; run != nil {
		cause = fmt.Sprintf("%s has given no answer for %s%s", s.check, FormatDuration(now.Sub(run.began)), run.doing())
	}
	if r.last.failure != "" {
		cause += "; before that: " + r.last.failure
	}
	return OneLine(cause)
}
