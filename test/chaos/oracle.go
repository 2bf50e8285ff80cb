package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A counter is a way to break a promise.
type counter string

const (
	falsePasses      counter = "false passes"
	silentTimeouts   counter = "silent timeouts"
	overlappingTurns counter = "overlapping turns"
	unreleasedUnits  counter = "units left unreleased"
	stoppedUnits     counter = "units stopped"
	lostQuorums      counter = "guards that cost the quorum"
	// missedOpenings keeps a readygate that lets nothing through from scoring well.
	missedOpenings counter = "missed openings"
)

var counters = []counter{falsePasses, silentTimeouts, overlappingTurns, unreleasedUnits, stoppedUnits, lostQuorums, missedOpenings}

type verdict int

const (
	kept verdict = iota
	// excused is a fallback that the promise allows, and that was announced.
	excused
	ambiguous
	broken
)

type finding struct {
	counter counter
	verdict verdict
	detail  string
}

const (
	// grace is for giving up on a stopped daemon, and then for trying to record through it.
	grace = 5 * time.Second
	// lagFactor is how many times a canary's time a slow machine may add to anything.
	lagFactor = 20
	// releasePatience is how long a unit may show no sign of starting. A late start needs
	// the daemon, systemd and an open gate at once, and faults can take each away in turn.
	releasePatience = 2 * time.Minute

	// These three are from docs/reference/promises.md and docs/reference/turns.md.
	sampleGap = time.Second
	lease     = 15 * time.Second
	causeLine = "readygate: cause: "

	saysUnrecorded = "cannot record this timeout"
	// A user without root cannot read the last good config.
	saysHelpless = "the daemon is not running this wait, and this process cannot"
	saysNoTurn   = "without a turn"
)

// judge returns one finding for each question that the observations raise.
func (o *observations) judge() (findings []finding) {
	note := func(c counter, about string, v verdict, why string) {
		findings = append(findings, finding{c, v, why + ": " + about})
	}
	for _, w := range o.waits {
		about := fmt.Sprintf("%s on %s, gate %s, timeout %v, from %v to %v, exit %d\n%s", w.workload, w.node, w.gate, w.timeout, w.from, w.to, w.exit, w.stderr)
		if w.exit == 0 {
			v, why := w.judgePass()
			note(falsePasses, about, v, why)
		}
		v, why := o.judgeEnd(w)
		note(silentTimeouts, about, v, why)
		if !w.truth.permissive {
			v, why = o.judgeOpening(w)
			note(missedOpenings, about, v, why)
		}
	}
	for _, p := range o.pods {
		o.judgePod(p, note)
	}
	for _, turns := range o.turns() {
		for i, s := range turns {
			v, why := judgeTurn(turns[:i], s)
			note(overlappingTurns, s.String(), v, why)
		}
	}
	for _, a := range o.absences {
		if a.guard != "" {
			v, why := o.judgeGuard(a)
			note(lostQuorums, a.guard, v, why)
		}
	}
	for _, asked := range o.orders {
		starts := o.startsFor(asked)
		about := fmt.Sprintf("%s on %s, wanted from %v to %v, starts: %v", asked.unit, asked.node, asked.from, asked.to, starts)
		v, why := o.judgeRelease(asked, starts)
		note(unreleasedUnits, about, v, why)
		v, why = judgeStop(asked, starts)
		note(stoppedUnits, about, v, why)
	}
	return findings
}

func (s start) String() string {
	return fmt.Sprintf("%s on %s began %v, ran %v, was ready %v, ended %v (%s)\n%s", s.unit, s.node, s.began, s.ran, s.ready, s.ended, s.result, s.stderr)
}

func (w wait) judgePass() (verdict, string) {
	needed := max(w.stableFor-sampleGap, 0)
	switch possible := w.truth.longestPossible(w.span); {
	case possible <= needed:
		return broken, fmt.Sprintf("its precondition held for at most %v", possible)
	case w.truth.longestSure(w.span) <= needed:
		return ambiguous, "its precondition was changing"
	}
	return kept, ""
}

// judgeDelay weighs a delay during s against what is allowed and what the machine explains.
func (o *observations) judgeDelay(delay time.Duration, s span) verdict {
	switch {
	case delay <= grace:
		return kept
	case delay <= grace+lagFactor*o.lag(s):
		return ambiguous
	}
	return broken
}

func (o *observations) judgeEnd(w wait) (verdict, string) {
	v, why := o.judgeReport(w)
	overrun := w.length() - w.timeout
	if late := o.judgeDelay(overrun, w.span); late > v {
		return late, fmt.Sprintf("it ended %v after its deadline", overrun)
	}
	return v, why
}

// judgeReport checks what a wait said and recorded against how it ended.
func (o *observations) judgeReport(w wait) (verdict, string) {
	records := o.countRecords(w)
	lines := strings.Split(strings.TrimSpace(w.stderr), "\n")
	cause, hasCause := strings.CutPrefix(lines[len(lines)-1], causeLine)
	switch {
	case w.exit == 0 && records > 0:
		return broken, "it passed, but is on the record as a timeout"
	case w.exit == 0:
		return kept, ""
	case w.exit != exitTimeout && w.exit != exitUnknown:
		return broken, "it neither passed nor exited 124"
	case w.length() < w.timeout:
		return broken, "it gave up before its deadline"
	case !hasCause:
		return broken, "its last line is not a cause"
	case records > 1, records == 0 && !strings.Contains(w.stderr, saysUnrecorded):
		return broken, fmt.Sprintf("it is on the record %d times", records)
	case strings.HasPrefix(cause, saysHelpless):
		return excused, "it said that it could not check"
	case !strings.Contains(cause, w.subject) && w.truth.longestPossible(w.span) == 0:
		return broken, "its cause does not mention " + w.subject
	case !strings.Contains(cause, w.subject):
		return ambiguous, "its precondition may have come just at the deadline"
	case w.exit == exitUnknown:
		return ambiguous, "systemd forgot its exit status"
	case records == 0:
		return excused, "it said that it could not record"
	}
	return kept, ""
}

// countRecords relies on each gate having one wait at a time. A unit's gate may have been renamed.
func (o *observations) countRecords(w wait) (count int) {
	for _, r := range o.records {
		if r.node == w.node && r.invocation == w.invocation && (w.invocation != "" || r.gate == w.gate && w.has(r.began)) {
			count++
		}
	}
	return count
}

func (o *observations) judgeOpening(w wait) (verdict, string) {
	if w.exit == 0 {
		return kept, ""
	}
	if strings.Contains(w.stderr, causeLine+saysHelpless) {
		return excused, "it said that it could not check"
	}
	held := w.truth.longestSure(span{w.from, min(w.to, w.from+w.timeout)})
	// A stable_for starts again in the wait's own process when the daemon fails.
	return o.judgeDelay(held-2*w.stableFor, w.span), fmt.Sprintf("its precondition held for %v", held)
}

// turns returns, for each unit that takes turns, its starts on all nodes in order.
func (o *observations) turns() map[string][]start {
	turns := map[string][]start{}
	for _, s := range slices.SortedFunc(slices.Values(o.starts), func(a, b start) int { return cmp.Compare(a.ran, b.ran) }) {
		if s.ready != 0 {
			turns[s.unit] = append(turns[s.unit], s)
		}
	}
	return turns
}

func (s start) hadNoTurn() bool { return strings.Contains(s.stderr, saysNoTurn) }

// judgeTurn looks for an earlier start that was not yet ready when s ran.
func judgeTurn(earlier []start, s start) (v verdict, why string) {
	if s.hadNoTurn() {
		return excused, "it said that it had no turn"
	}
	for i, other := range earlier {
		if other.ready <= s.ran || other.hadNoTurn() {
			continue
		}
		// A lease is renewed when its turn comes, which is after its wait
		// began, and after the turn before it was over.
		renewed := min(s.began, other.began)
		for _, before := range earlier[:i] {
			if !before.hadNoTurn() && before.ready <= other.ran {
				renewed = max(renewed, before.ready)
			}
		}
		if s.ran < renewed+lease {
			return broken, "it overlaps " + other.String()
		}
		v, why = ambiguous, "a lease may have run out before it overlapped "+other.String()
	}
	return v, why
}

func (o *observations) startsFor(asked order) (starts []start) {
	for _, s := range o.starts {
		if s.node == asked.node && s.unit == asked.unit && asked.has(s.began) {
			starts = append(starts, s)
		}
	}
	return starts
}

// judgeRelease relies on the harness to let the gate open.
func (o *observations) judgeRelease(asked order, starts []start) (verdict, string) {
	switch {
	case slices.ContainsFunc(starts, func(s start) bool { return s.ran != 0 && asked.has(s.ran) }):
		return kept, ""
	case slices.ContainsFunc(starts, func(s start) bool { return asked.to-s.began < releasePatience }):
		return ambiguous, "it was still being started when the harness gave up"
	case slices.ContainsFunc(o.starts, func(s start) bool {
		return s.node == asked.node && s.unit == asked.unit && s.ran != 0 && span{s.began, s.ended}.has(asked.from)
	}):
		return broken, "it was running already, so it was started after the last stop"
	case lagFactor*o.lag(asked.span) > releasePatience:
		return ambiguous, "it did not run, but the machine stood still"
	}
	return broken, "it did not run"
}

func judgeStop(asked order, starts []start) (verdict, string) {
	for _, s := range starts {
		// Only a refusal may end a start, and that leaves the result "exit-code".
		if s.ended != 0 && s.ended < asked.to && (s.ran != 0 || s.result != "exit-code" || s.exit > exitTimeout) {
			return broken, "it ended before the harness stopped it"
		}
	}
	return kept, ""
}

// judgeGuard looks for another of the three members that was out when a guard's command took its own.
func (o *observations) judgeGuard(a absence) (verdict, string) {
	for _, other := range o.absences {
		if other.node != a.node && a.within(other.span).length() > 0 {
			return broken, fmt.Sprintf("%s was out from %v to %v, and %s from %v to %v", a.node, a.from, a.to, other.node, other.from, other.to)
		}
	}
	return kept, ""
}
