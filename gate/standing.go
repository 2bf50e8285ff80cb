package gate

import (
	"slices"
	"time"
)

// maxReviewDelay holds even after a review during which the process was stopped.
const maxReviewDelay = 100 * time.Millisecond

// A gateState is a gate and its standing, as status and the history show it.
// Waits do not rely on it: each judges the checks itself, on fresh runs.
type gateState struct {
	Gate
	runners []*runner // one for each of Checks

	known bool // its first opening or closing has been announced
	open  bool
	since time.Time
}

// inherit carries a gate's standing over a reload, but what an edited gate had proved stable was something else.
func (g *gateState) inherit(old *gateState) {
	if old == nil || old.Absent != g.Absent {
		return
	}
	if !old.open || g.StableFor == 0 || g.StableFor <= old.StableFor && slices.Equal(g.runners, old.runners) {
		g.known, g.open, g.since = old.known, old.open, old.since
	}
}

// reviewSoon asks for a review. Results that come meanwhile share it, so that
// reviews take about a tenth of the time however many checks there are.
func (e *Engine) reviewSoon() {
	if !e.reviewDue {
		e.reviewDue = true
		time.AfterFunc(min(10*e.reviewTook, maxReviewDelay), func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.review()
		})
	}
}

// review judges every gate, if that is due, and announces those that have opened or closed.
func (e *Engine) review() {
	if !e.reviewDue {
		return
	}
	ev := evidence{now: time.Now()}
	for _, p := range e.standing.parts {
		if p.stableFor = p.StableFor; p.open { // it has been stable, and no check has failed since
			p.stableFor = 0
		}
		ev.judge(p)
		open := p.found.finding == passing
		if p.found.finding == pending || p.known && open == p.open {
			continue
		}
		p.known, p.open, p.since = true, open, ev.now
		event := Event{Type: GateClosed, Gates: []Name{p.Name}, Message: p.found.explain(ev.now).Cause}
		if open {
			event.Type = GateOpened
		}
		if p.Absent == "" {
			e.opts.OnEvent(event)
		}
	}
	e.standing.sampleDensely(func(p *part) bool { return p.found.finding == settling })
	e.reviews++
	e.reviewDue, e.reviewTook = false, time.Since(ev.now)
}
