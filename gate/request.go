package gate

import (
	"slices"
	"time"
)

// A Request asks the engine to wait for gates.
type Request struct {
	Gates []Name
	// Timeout runs from the call of Wait. It may be Never.
	Timeout time.Duration
	// StableFor applies to all the checks, beside each gate's own stable_for.
	StableFor time.Duration
	// Once ends the wait at the first failure.
	Once bool
	// IgnoreBypass judges bypassed gates by their checks.
	IgnoreBypass bool
	// Started leaves out start_only checks, for a service that already runs.
	Started bool
	// Idle leaves failing checks at their idle pace.
	Idle bool
	// Queue, if set, must be passed after the gates open.
	Queue Queue
	// Progress hears of each new cause, on the goroutine that called Wait.
	Progress func(Span)
}

// An Outcome is how a wait ended.
type Outcome string

// The ends of a wait.
const (
	Passed    Outcome = "passed"
	TimedOut  Outcome = "timeout"
	Aborted   Outcome = "aborted" // by a failure marker
	NotOpen   Outcome = "closed"  // at the one look of Request.Once
	Cancelled Outcome = "cancelled"
)

// A Result is the end of a wait.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Cause is the root cause of any outcome but Passed.
	Cause    Span     `json:"cause,omitzero"`
	Spent    []Span   `json:"spent,omitempty"`
	Gates    []Status `json:"gates"`
	Bypassed []Name   `json:"bypassed,omitempty"`
}

// Event returns the record of a wait that ended so, without its stamp.
func (r Result) Event(req Request, took time.Duration) Event {
	event := Event{Type: WaitTimedOut, Gates: req.Gates, Message: r.Cause.Cause, Wait: &WaitRecord{
		Took: took, StableFor: req.StableFor, Spent: r.Spent, Bypassed: r.Bypassed, Queued: r.Cause.Phase == PhaseTurn,
	}}
	for _, g := range r.Gates {
		queuedAt := event.Wait.Queued && g.Name == r.Cause.Gate
		if r.Outcome != Passed && (g.State == Closed || queuedAt) && slices.Contains(req.Gates, g.Name) {
			event.Wait.Closed = append(event.Wait.Closed, g.Name)
		}
	}
	switch r.Outcome {
	case Passed:
		event.Type = WaitPassed
	case Cancelled:
		event.Type = WaitInterrupted
	}
	return event
}

// NextStep returns the command that mends the cause of a wait, or "".
func (r Result) NextStep() string {
	for _, g := range r.Gates {
		for _, check := range g.Checks {
			if g.Name == r.Cause.Gate && check.ID == r.Cause.Check {
				return check.Try
			}
		}
	}
	return ""
}
