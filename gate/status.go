package gate

import (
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
	Absent   State = "absent" // its program is not configured here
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
			return withOrigin(check.Message, check.From)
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
	Try       string     `json:"try,omitempty"`  // the one command that surely mends it
	From      string     `json:"from,omitempty"` // as in Check
}

// Status describes the named gates, or all, with those that they need, needs first.
func (e *Engine) Status(names []Name) ([]Status, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.review()
	gates, err := e.selected(names)
	statuses := make([]Status, len(gates))
	for i, g := range gates {
		statuses[i] = e.describe(e.standing.byName[g.Name], evidence{now: time.Now()})
		if g.Absent != "" && statuses[i].State != Bypassed {
			statuses[i].State, statuses[i].Cause = Absent, g.Absent
		}
	}
	return statuses, err
}

// describe puts the latest verdict on a gate into a Status.
func (e *Engine) describe(p *part, ev evidence) Status {
	status := Status{
		Name: p.Name, State: Open, Since: p.since, Cause: p.found.explain(ev.now).Cause, Checks: make([]CheckStatus, len(p.Checks)),
		Needs: p.Needs, Holds: p.Holds, Observe: p.Observe, ProvidedBy: p.ProvidedBy, Settling: p.found.finding == settling,
	}
	if slices.Contains(e.bypassed, p.Name) {
		status.State = Bypassed
	} else if p.found.finding != passing {
		status.State = Closed
	}
	for i, check := range p.Checks {
		c := CheckStatus{ID: check.ID, Kind: check.Kind, State: Passing, Advisory: check.Advisory, StartOnly: check.StartOnly, From: check.From}
		switch r := p.runners[i]; {
		case r.last.tick == 0 || !check.Advisory && !r.answeredAfter(ev.fresh):
			c.State, c.Message = Unknown, r.silence(check.ID, ev.now)
		case !r.last.passed():
			c.State, c.Message, c.Try = Failing, r.last.failure, r.last.try
		}
		status.Checks[i] = c
	}
	return status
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
