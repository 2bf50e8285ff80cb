package gate

import (
	"slices"
	"time"
)

// A window is a stable_for and the checks that must hold through it.
type window struct {
	gate   Name
	length time.Duration
	steps  []step
}

// window returns g's stable_for, which covers the gates that it needs too.
func (g *gateState) window(bypassed map[Name]bool, withStartOnly bool) window {
	w := window{gate: g.Name, length: g.StableFor}
	for _, part := range needsFirst([]*gateState{g}, bypassed) {
		if !bypassed[part.Name] {
			w.steps = part.appendSteps(w.steps, withStartOnly && part == g)
		}
	}
	return w
}

// judge says whether the window's checks, which all pass, have done so for its length.
func (w window) judge(since, now time.Time) verdict {
	v := verdict{finding: passing, window: w, from: since}
	for i, s := range w.steps {
		h := s.runner.history
		v.from = later(v.from, h.from)
		if h.reason != "" && !h.broke.Before(since) && (v.broken == nil || h.broke.After(v.broken.runner.history.broke)) {
			v.broken = &w.steps[i]
		}
	}
	end := v.from.Add(w.length)
	for _, s := range w.steps {
		if ended := s.runner.last.ended; ended.Before(end) || now.Sub(ended) > maxSampleGap {
			v.finding, v.step = settling, s
			if !now.Before(end) {
				v.rerun = append(v.rerun, s.runner)
			}
		}
	}
	return v
}

// A summary has, for each gate, the three checks that decide any window over it
// and its needs: the shortest streak, the oldest sample and the latest break.
// With it, a chain of n windows costs n steps and not n². It is good until the next result.
type summary map[*gateState][]step

// window returns one that is judged as g's is, but lists only the checks that decide.
func (s summary) window(g *gateState, bypassed map[Name]bool, withStartOnly bool) window {
	w := window{gate: g.Name, length: g.StableFor}
	for _, need := range g.needs {
		if _, known := s[need]; !known && !bypassed[need.Name] {
			s[need] = deciding(s.window(need, bypassed, false).steps)
		}
		w.steps = append(w.steps, s[need]...)
	}
	w.steps = g.appendSteps(w.steps, withStartOnly)
	return w
}

func deciding(steps []step) []step {
	if len(steps) <= 3 {
		return steps
	}
	return []step{
		slices.MaxFunc(steps, func(a, b step) int { return a.runner.history.from.Compare(b.runner.history.from) }),
		slices.MinFunc(steps, func(a, b step) int { return a.runner.last.ended.Compare(b.runner.last.ended) }),
		slices.MaxFunc(steps, func(a, b step) int { return a.runner.history.broke.Compare(b.runner.history.broke) }),
	}
}

// judge is that of g's window. One that is not met is judged whole, so that the
// verdict has every check that lacks a sample.
func (s summary) judge(g *gateState, bypassed map[Name]bool, withStartOnly bool, since, now time.Time) verdict {
	if g.StableFor == 0 || s.window(g, bypassed, withStartOnly).judge(since, now).finding == passing {
		return verdict{finding: passing}
	}
	return g.window(bypassed, withStartOnly).judge(since, now)
}

// judgeWindows returns the verdict of the deepest stable_for that is not yet met.
func (p *plan) judgeWindows(since, now time.Time) verdict {
	known := summary{}
	for _, g := range p.gates {
		if v := known.judge(g, p.skip, p.withStartOnly(g), since, now); v.finding != passing {
			return v
		}
	}
	if p.stableFor > 0 {
		return window{gate: p.names[0], length: p.stableFor, steps: p.steps}.judge(since, now)
	}
	return verdict{finding: passing}
}
