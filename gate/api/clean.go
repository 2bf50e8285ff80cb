package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// Any local user can write to the socket, and what they write ends up in file
// names, labels and root's terminal. It is checked here, once.

const (
	// MaxGates is the most gates that one wait may name.
	MaxGates      = 256
	maxDependents = 256
	maxToken      = 64
	maxDuration   = 100 * 365 * 24 * time.Hour
)

func (r *WaitRequest) clean() error {
	if r.ID == "" {
		r.ID = gate.NewEventID()
	}
	if r.Hold && (r.Unit == "" || r.Turn || r.Once) {
		return Errorf(BadRequest, "a hold names a unit, and nothing else")
	}
	if len(r.Gates) == 0 && !r.Hold {
		return Errorf(BadRequest, "the wait names no gate")
	}
	if r.Timeout < 0 {
		return Errorf(BadRequest, "the timeout is negative")
	}
	return cmp.Or(
		checkNames(r.Gates), checkTokens(string(r.ID), r.Invocation), checkUnits(r.Unit),
		checkDurations(r.Elapsed, r.StableFor), cleanSpans(r.Spent))
}

func cleanEvent(e *gate.Event) error {
	switch {
	case e.Type.EndsWait() && e.Wait != nil && (len(e.Gates) > 0 || e.Wait.Hold):
	case e.Type == gate.FallbackTaken && slices.Contains(gate.Fallbacks(), e.Fallback), e.Type == gate.BypassSet, e.Type == gate.BypassEnded, e.Type == gate.WouldHold,
		e.Type.OfGuard():
		e.Wait = nil
	default:
		return Errorf(BadRequest, "a command cannot report such a %q event", e.Type)
	}
	if e.Type != gate.FallbackTaken {
		e.Fallback = ""
	}
	e.Message = gate.OneLine(e.Message)
	err := cmp.Or(checkNames(e.Gates), checkTokens(string(e.ID), string(e.Ref)), checkUnits(e.Unit))
	w := e.Wait
	if err != nil || w == nil {
		return err
	}
	w.Config, w.OtherConfig, w.NeverRan = gate.OneLine(w.Config), gate.OneLine(w.OtherConfig), false
	w.Closed = slices.DeleteFunc(slices.Clone(e.Gates), func(name gate.Name) bool { return !slices.Contains(w.Closed, name) })
	if w.OneOff != "" && !slices.Contains(e.Gates, w.OneOff) {
		return Errorf(BadRequest, "the one-off's name is not among the gates")
	}
	if len(w.Dependents) > maxDependents {
		return Errorf(TooLarge, "more than %d dependents", maxDependents)
	}
	return cmp.Or(checkNames(w.Bypassed), checkTokens(w.Invocation, w.Checks), checkUnits(w.Dependents...),
		checkDurations(w.Took, w.StableFor), cleanSpans(w.Spent))
}

func checkNames(names []gate.Name) error {
	if len(names) > MaxGates {
		return Errorf(TooLarge, "more than %d gates", MaxGates)
	}
	for _, name := range names {
		if parsed, err := option.ParseTarget(string(name)); name != gate.Adhoc && (err != nil || parsed != name) {
			return Errorf(BadRequest, "%q is not a gate's name", name)
		}
	}
	return nil
}

// IsToken reports whether text can be an id: short, and safe in a file name.
func IsToken(text string) bool {
	return len(text) <= maxToken && !strings.ContainsFunc(text, func(r rune) bool {
		return !strings.ContainsRune("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-", r)
	})
}

func checkTokens(tokens ...string) error {
	for _, token := range tokens {
		if !IsToken(token) {
			return Errorf(BadRequest, "an id must be at most %d letters, digits and dashes", maxToken)
		}
	}
	return nil
}

func checkUnits(units ...gate.Unit) error {
	for _, unit := range units {
		if name, _ := unit.Pod(); len(unit) > 255 || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }) {
			return Errorf(BadRequest, "%q is not a unit's name", unit)
		}
	}
	return nil
}

func checkDurations(durations ...time.Duration) error {
	for _, d := range durations {
		if d < 0 || d > maxDuration {
			return Errorf(BadRequest, "the duration %s is out of range", d)
		}
	}
	return nil
}

func cleanSpans(spans []gate.Span) error {
	if len(spans) > gate.MaxSpans {
		return Errorf(TooLarge, "more than %d spans", gate.MaxSpans)
	}
	for i := range spans {
		s := &spans[i]
		s.Phase, s.Check, s.Cause = gate.Phase(gate.OneLine(string(s.Phase))), gate.CheckID(gate.OneLine(string(s.Check))), gate.OneLine(s.Cause)
		if err := cmp.Or(checkNames([]gate.Name{s.Gate}), checkDurations(s.Took)); err != nil {
			return err
		}
	}
	return nil
}
