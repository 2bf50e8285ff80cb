package gate

import (
	"fmt"
	"slices"
	"time"
)

// A plan lists what must hold for a wait to pass. Equal waits share one.
type plan struct {
	key           planKey
	names         []Name
	stableFor     time.Duration
	ignoreBypass  bool
	skipStartOnly bool // see the named gates as needs would: without their start_only checks

	gates    []*gateState // needs first, without the bypassed
	steps    []step       // deepest first
	advisory []*runner
	missing  Name // a gate that a reload took away
	bypassed []Name
	skip     map[Name]bool // every gate that counts as bypassed

	waiters map[*waiter]bool
	eager   int  // waiters that want the quick pace
	newest  tick // the latest mark of any waiter
}

type planKey string

// A step is a check in the gate through which a plan came to it.
type step struct {
	gate   Name
	check  CheckID
	runner *runner
}

func (e *Engine) planFor(req Request) *plan {
	key := planKey(fmt.Sprintf("%q %d %t %t", req.Gates, req.StableFor, req.IgnoreBypass, req.Started))
	p := e.plans[key]
	if p == nil {
		p = &plan{
			key: key, names: req.Gates, stableFor: req.StableFor, ignoreBypass: req.IgnoreBypass,
			skipStartOnly: req.Started, waiters: map[*waiter]bool{},
		}
		e.compile(p)
		e.plans[key] = p
	}
	return p
}

// compile fills p from the current gates and bypasses, and ties it to their runners.
func (e *Engine) compile(p *plan) {
	p.detach()
	e.fill(p)
	for _, s := range p.steps {
		s.runner.plans[p] = p.stableFor > 0
	}
	covered := map[*gateState]bool{} // by the stable_for of a gate that needs it
	for _, g := range slices.Backward(p.gates) {
		if g.StableFor == 0 && !covered[g] {
			continue
		}
		for _, s := range g.appendSteps(nil, g.StableFor > 0 && p.withStartOnly(g)) {
			s.runner.plans[p] = true
		}
		for _, need := range g.needs {
			covered[need] = true
		}
	}
	p.reschedule()
}

func (e *Engine) fill(p *plan) {
	p.gates, p.steps, p.advisory, p.missing, p.bypassed = nil, nil, nil, "", nil
	if !p.ignoreBypass {
		p.skip = e.bypassed
	}
	var roots []*gateState
	for _, name := range p.names {
		switch g := e.gates[name]; {
		case g != nil:
			roots = append(roots, g)
		case p.skip[name]:
			p.bypassed = append(p.bypassed, name)
		default:
			p.missing = name
		}
	}
	for _, g := range needsFirst(roots, p.skip) {
		if p.skip[g.Name] {
			p.bypassed = append(p.bypassed, g.Name)
			continue
		}
		p.gates, p.steps = append(p.gates, g), g.appendSteps(p.steps, p.withStartOnly(g))
		for i, check := range g.Checks {
			if check.Advisory {
				p.advisory = append(p.advisory, g.runners[i])
			}
		}
	}
}

func (p *plan) withStartOnly(g *gateState) bool {
	return !p.skipStartOnly && slices.Contains(p.names, g.Name)
}

func (p *plan) detach() {
	for _, s := range p.steps {
		delete(s.runner.plans, p)
	}
}

func (p *plan) reschedule() {
	for _, s := range p.steps {
		s.runner.reschedule()
	}
}

// runAfter asks for a run of each check after t. Advisory checks decide
// nothing, so one result of theirs is enough.
func (p *plan) runAfter(t tick) {
	p.newest = max(p.newest, t)
	for _, s := range p.steps {
		s.runner.runAfter(t)
	}
	for _, r := range p.advisory {
		r.runAfter(0)
	}
}

// needsFirst returns the roots and all that they need, each after its needs.
// It does not look behind a gate in leaves.
func needsFirst(roots []*gateState, leaves map[Name]bool) []*gateState {
	var order []*gateState
	seen := map[*gateState]bool{}
	var visit func(*gateState)
	visit = func(g *gateState) {
		if seen[g] {
			return
		}
		seen[g] = true
		if !leaves[g.Name] {
			for _, need := range g.needs {
				visit(need)
			}
		}
		order = append(order, g)
	}
	for _, g := range roots {
		visit(g)
	}
	return order
}

// appendSteps adds the checks of g that can close it.
func (g *gateState) appendSteps(steps []step, withStartOnly bool) []step {
	for i, check := range g.Checks {
		if !check.Advisory && (withStartOnly || !check.StartOnly) {
			steps = append(steps, step{gate: g.Name, check: check.ID, runner: g.runners[i]})
		}
	}
	return steps
}
