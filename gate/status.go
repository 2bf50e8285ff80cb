package gate

import (
	"cmp"
	"slices"
	"time"
)

// A State is the standing of a gate.
type State string

// The states of a gate.
const (
	Open     State = "open"
	Closed   State = "closed"
	Bypassed State = "bypassed"
)

// A CheckState is the standing of a check.
type CheckState string

// The states of a check.
const (
	Passing CheckState = "passing"
	Failing CheckState = "failing"
	Unknown CheckState = "unknown"
)

// A Status describes one gate, as --json prints it.
type Status struct {
	Name  Name      `json:"name"`
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Cause is why the gate is closed, or would be without its bypass.
	Cause  string        `json:"cause"`
	Checks []CheckStatus `json:"checks"`
	Needs  []Name        `json:"needs,omitempty"`
	Holds  []Unit        `json:"holds,omitempty"`
	// Observe is enforce: false.
	Observe    bool `json:"observe,omitempty"`
	ProvidedBy Unit `json:"provided_by,omitempty"`
	// Provider says what ProvidedBy is doing, while the gate is closed.
	Provider string `json:"provider,omitempty"`
	Settling bool   `json:"settling,omitempty"`
}

// Obstacle returns what would fail a start at this gate now, or "". Unlike
// Cause it covers start_only checks, and leaves out a stable_for that is running.
func (s Status) Obstacle() string {
	if s.State == Closed && !s.Settling {
		return s.Cause
	}
	for _, check := range s.Checks {
		if s.State != Bypassed && !check.Advisory && check.State != Passing {
			return check.Message
		}
	}
	return ""
}

// A CheckStatus describes one check.
type CheckStatus struct {
	ID        CheckID    `json:"id"`
	Kind      Kind       `json:"kind"`
	State     CheckState `json:"state"`
	Advisory  bool       `json:"advisory"`
	StartOnly bool       `json:"start_only,omitempty"`
	Message   string     `json:"message"`
	Try       string     `json:"try,omitempty"` // the one command that surely mends it
}

// Status describes the named gates, or all, with those that they need, needs first.
func (e *Engine) Status(names []Name) ([]Status, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	states, err := e.selected(names)
	now := time.Now()
	statuses := make([]Status, len(states))
	for i, g := range states {
		statuses[i] = e.describe(g, 0, now)
	}
	return statuses, err
}

// describe gives g's standing. Results from before fresh count as unknown.
func (e *Engine) describe(g *gateState, fresh tick, now time.Time) Status {
	status := Status{
		Name: g.Name, State: Open, Since: g.since, Cause: g.cause, Checks: make([]CheckStatus, len(g.Checks)),
		Needs: g.Needs, Holds: g.Holds, Observe: g.Observe, ProvidedBy: g.ProvidedBy, Settling: g.settling,
	}
	if e.bypassed[g.Name] {
		status.State = Bypassed
	} else if g.cause != "" {
		status.State = Closed
	}
	for i, check := range g.Checks {
		r := g.runners[i]
		c := CheckStatus{ID: check.ID, Kind: check.Kind, State: Passing, Advisory: check.Advisory, StartOnly: check.StartOnly}
		switch {
		case r.last.tick == 0 || !check.Advisory && !r.answeredAfter(fresh):
			c.State, c.Message = Unknown, step{check: check.ID, runner: r}.describeUnanswered(now)
		case !r.last.passed():
			c.State, c.Message, c.Try = Failing, r.last.failure, r.last.try
		}
		status.Checks[i] = c
	}
	return status
}

// describeWait gives the standing of a wait's gates as that wait sees them:
// on its own runs, and with its start_only checks and --stable-for.
func (w *waiter) describeWait(now time.Time) []Status {
	e := w.engine
	var roots []*gateState
	for _, name := range w.plan.names {
		if g := e.gates[name]; g != nil {
			roots = append(roots, g)
		}
	}
	statuses := []Status{}
	passed := w.plan.judge(w.fresh, w.began, now).finding == passing
	known, passedOn := summary{}, map[*gateState]verdict{}
	for _, g := range needsFirst(roots, e.bypassed) {
		status := e.describe(g, w.fresh, now)
		if status.State != Bypassed {
			status.State, status.Cause, status.Settling = Open, "", false
		}
		if status.State != Bypassed && !passed {
			v := w.judgeGate(g, false, known, passedOn, now)
			if passedOn[g] = v; slices.Contains(w.plan.names, g.Name) {
				v = w.judgeGate(g, true, known, passedOn, now)
			}
			if v.finding != passing {
				status.State, status.Cause, status.Settling = Closed, v.span(now).Cause, v.finding == settling
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// judgeGate judges g alone, given the verdicts of the gates that it needs.
// Of equally bad verdicts it returns the deepest.
func (w *waiter) judgeGate(g *gateState, named bool, known summary, passedOn map[*gateState]verdict, now time.Time) verdict {
	var verdicts []verdict
	for _, need := range g.needs {
		if v, ok := passedOn[need]; ok {
			verdicts = append(verdicts, v)
		}
	}
	own := (&plan{steps: g.appendSteps(nil, named)}).judge(w.fresh, w.began, now)
	stable := known.window(g, w.engine.bypassed, named)
	if named {
		stable.length = max(stable.length, w.plan.stableFor)
	}
	if stable.length > 0 {
		verdicts = append(verdicts, stable.judge(w.began, now))
	}
	return slices.MinFunc(append(verdicts, own), func(a, b verdict) int { return cmp.Compare(a.finding, b.finding) })
}

// Expiries returns when each certificate that a check has read ends, by path.
func (e *Engine) Expiries() map[string]time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	expiries := map[string]time.Time{}
	for _, r := range e.runners {
		if expirer, ok := r.check.Probe.(Expirer); ok {
			for path, notAfter := range expirer.Expiries() {
				if other, ok := expiries[path]; !ok || notAfter.Before(other) {
					expiries[path] = notAfter
				}
			}
		}
	}
	return expiries
}
