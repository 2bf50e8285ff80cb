package gate

import (
	"slices"
	"time"
)

// A plan lists gates and the checks that can close them. Each wait has one for
// its gates, and the engine one for all. A reload or a bypass replaces it.
type plan struct {
	parts  []*part // each after those that it needs
	byName map[Name]*part
	steps  []*step // of all parts, in their order
}

// A part is one gate in a plan.
type part struct {
	*gateState
	needs  []*part // without the bypassed
	needed bool
	steps  []*step
	// stableFor is the gate's own. asked is --stable-for, if the wait names this gate.
	stableFor, asked time.Duration
	// found is the latest verdict on the gate. Those that need it get passedOn,
	// which leaves out start_only checks and asked.
	found, passedOn verdict
}

// A step is one check in a plan.
type step struct {
	*Check
	gate   Name
	runner *runner
	waiter *waiter // nil in the engine's own plan
	dense  bool    // a stable_for needs its samples close together
}

// newPlan ties gates, each after its needs, to their runners. Only a gate that w names has its start_only checks.
func newPlan(gates []*gateState, bypassed []Name, w *waiter) *plan {
	pl := &plan{byName: map[Name]*part{}}
	for _, g := range gates {
		p, starts := &part{gateState: g, stableFor: g.StableFor}, false
		if w != nil && slices.Contains(w.req.Gates, g.Name) {
			p.asked, starts = w.req.StableFor, !w.req.Started
		}
		for _, name := range g.Needs {
			if need := pl.byName[name]; !slices.Contains(bypassed, name) {
				p.needs, need.needed = append(p.needs, need), true
			}
		}
		for i, check := range g.Checks {
			if !check.Advisory && (starts || !check.StartOnly) {
				s := &step{Check: &g.Checks[i], gate: g.Name, runner: g.runners[i], waiter: w}
				p.steps, s.runner.steps[s] = append(p.steps, s), true
			}
		}
		pl.parts, pl.byName[g.Name], pl.steps = append(pl.parts, p), p, append(pl.steps, p.steps...)
	}
	return pl
}

// drop unties the plan from its runners.
func (pl *plan) drop() {
	for _, s := range pl.steps {
		delete(s.runner.steps, s)
	}
}

// sampleDensely has close samples taken for the stable_for of each wanted part, which covers all that it needs.
func (pl *plan) sampleDensely(wanted func(*part) bool) {
	covered := map[*part]bool{}
	for _, p := range slices.Backward(pl.parts) {
		own := max(p.stableFor, p.asked) > 0 && wanted(p)
		for _, s := range p.steps {
			was := s.dense
			if s.dense = own || covered[p] && !s.StartOnly; s.dense && !was {
				s.runner.rescheduled.Raise()
			}
		}
		if own || covered[p] {
			for _, need := range p.needs {
				covered[need] = true
			}
		}
	}
}

// needsFirst returns the named gates that exist and all that they need, each
// after its needs. It does not look behind a gate in leaves.
func (e *Engine) needsFirst(names, leaves []Name) (order []*gateState) {
	seen := map[Name]bool{}
	var visit func([]Name)
	visit = func(names []Name) {
		for _, name := range names {
			if g := e.gates[name]; g != nil && !seen[name] {
				if seen[name] = true; !slices.Contains(leaves, name) {
					visit(g.Needs)
				}
				order = append(order, g)
			}
		}
	}
	visit(names)
	return order
}
