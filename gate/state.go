package gate

import (
	"slices"
	"time"
)

// A gateState is a gate and its standing, as status and the history show it.
// Waits do not rely on it: each judges the checks itself, on fresh runs.
type gateState struct {
	Gate
	runners  []*runner // one for each of Checks
	needs    []*gateState
	neededBy []*gateState

	known bool // its first opening or closing has been announced
	open  bool
	since time.Time
	cause string
	// unsure is set while it is closed only because a check has yet to answer.
	unsure bool
	// blocker is the check whose passing could change the state.
	blocker *runner
	// While settling, all passes but its stable_for, whose checks are in sampled.
	settling bool
	sampled  []step
	lacking  *runner // one that has yet to reach the end of the window
}

// inherit carries a gate's standing over a reload.
func (g *gateState) inherit(old *gateState) {
	if old == nil {
		return
	}
	g.known, g.open, g.since = old.known, old.open, old.since
	// What an edited gate had proved stable was something else.
	if g.open && g.StableFor > 0 && (g.StableFor > old.StableFor || !slices.Equal(g.runners, old.runners)) {
		g.known, g.open, g.since = false, false, time.Now()
	}
}

func (e *Engine) updateWithDependents(g *gateState, known summary) {
	if e.update(g, known) {
		for _, dependent := range g.neededBy {
			e.updateWithDependents(dependent, known)
		}
	}
}

// update works out g's standing from its checks and needs, and reports whether that changed.
func (e *Engine) update(g *gateState, known summary) bool {
	now := time.Now()
	oldCause, wasUnsure := g.cause, g.unsure
	g.cause, g.unsure, g.blocker = e.closedCause(g, now)
	var sampled []step
	if g.cause == "" && !g.open {
		if v := known.judge(g, e.bypassed, false, time.Time{}, now); v.finding != passing {
			g.cause, g.lacking, sampled = v.span(now).Cause, v.step.runner, v.window.steps
		}
	}
	g.sample(sampled)

	open := g.cause == ""
	if !g.unsure && (open != g.open || !g.known) {
		g.known, g.open, g.since = true, open, now
		event := Event{Type: GateOpened, Gates: []Name{g.Name}}
		if !open {
			event.Type, event.Message = GateClosed, g.cause
		}
		e.emit(event)
	}
	return g.cause != oldCause || g.unsure != wasUnsure
}

// closedCause returns the deepest reason for g to be closed, stable_for aside.
func (e *Engine) closedCause(g *gateState, now time.Time) (cause string, unsure bool, blocker *runner) {
	for _, need := range g.needs {
		switch {
		case need.cause == "" || e.bypassed[need.Name]:
		case need.unsure || need.settling:
			cause, unsure = need.cause, need.unsure
		default:
			return need.cause, false, nil
		}
	}
	var unanswered step
	for i, check := range g.Checks {
		switch r := g.runners[i]; {
		case check.Advisory || check.StartOnly || r.last.passed():
		case r.last.tick != 0:
			return r.last.failure, false, r
		default:
			unanswered = step{gate: g.Name, check: check.ID, runner: r}
		}
	}
	if unanswered.runner != nil {
		return unanswered.describeUnanswered(now), true, unanswered.runner
	}
	return cause, unsure, nil
}

// sample makes steps the checks that g needs close samples of.
func (g *gateState) sample(steps []step) {
	for _, s := range g.sampled {
		delete(s.runner.settlingGates, g)
	}
	for _, s := range steps {
		// Waking them all for each gate of a chain would starve the checks of their samples.
		if _, dense := s.runner.demand(); !dense && !g.settling {
			s.runner.reschedule()
		}
		s.runner.settlingGates[g] = true
	}
	g.sampled, g.settling = steps, len(steps) > 0
}
