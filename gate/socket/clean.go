package socket

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// Any local user can write to the socket, and what they write ends up in file
// names, labels and root's terminal. It is checked here, once.

const (
	// MaxGates is the most gates that one wait may name. It bounds every other list too.
	MaxGates    = 256
	maxToken    = 64
	maxDuration = 100 * 365 * 24 * time.Hour
)

func cleanWait(r *WaitRequest) error {
	r.ID = cmp.Or(r.ID, gate.NewEventID())
	if r.Hold && (r.Unit == "" || r.Turn) || !r.Hold && len(r.Gates) == 0 || r.Timeout < 0 {
		return errors.New("a wait names gates, or else the unit of a hold, and its timeout is not negative")
	}
	return cmp.Or(check("gate", isName, r.Gates...), check("id", IsToken, string(r.ID), r.Invocation), check("unit", isUnit, r.Unit),
		check("duration", isDuration, r.Elapsed, r.StableFor), cleanSpans(r.Spent))
}

func cleanEvent(e *gate.Event) error {
	switch {
	case e.Type.EndsWait() && e.Wait != nil && (len(e.Gates) > 0 || e.Wait.Hold):
		e.Fallback = ""
	case e.Type == gate.FallbackTaken && slices.Contains(gate.Fallbacks(), e.Fallback):
		e.Wait = nil
	case e.Type == gate.WouldHold || isRootsAlone(e.Type):
		e.Wait, e.Fallback = nil, ""
	default:
		return fmt.Errorf("a command cannot report such a %q event", e.Type)
	}
	e.Message = gate.OneLine(e.Message)
	w, err := e.Wait, cmp.Or(check("gate", isName, e.Gates...), check("id", IsToken, string(e.ID), string(e.Ref)), check("unit", isUnit, e.Unit))
	if err != nil || w == nil {
		return err
	}
	w.Config, w.OtherConfig, w.NeverRan = gate.OneLine(w.Config), gate.OneLine(w.OtherConfig), false
	w.Closed = slices.DeleteFunc(slices.Clone(e.Gates), func(name gate.Name) bool { return !slices.Contains(w.Closed, name) })
	if w.OneOff != "" && !slices.Contains(e.Gates, w.OneOff) {
		return errors.New("the one-off's name is not among the gates")
	}
	return cmp.Or(check("gate", isName, w.Bypassed...), check("id", IsToken, w.Invocation, w.Checks), check("unit", isUnit, w.Dependents...),
		check("duration", isDuration, w.Took, w.StableFor), cleanSpans(w.Spent))
}

func cleanSpans(spans []gate.Span) error {
	if len(spans) > gate.MaxSpans {
		return Errorf(TooLarge, "more than %d spans", gate.MaxSpans)
	}
	for i := range spans {
		s := &spans[i]
		s.Phase, s.Check, s.Cause = gate.Phase(gate.OneLine(string(s.Phase))), gate.CheckID(gate.OneLine(string(s.Check))), gate.OneLine(s.Cause)
	}
	return check("span", func(s gate.Span) bool { return isName(s.Gate) && isDuration(s.Took) }, spans...)
}

// check refuses too many values, or the first that is not valid.
func check[T any](what string, valid func(T) bool, values ...T) error {
	if len(values) > MaxGates {
		return Errorf(TooLarge, "more than %d %ss", MaxGates, what)
	}
	if i := slices.IndexFunc(values, func(value T) bool { return !valid(value) }); i >= 0 {
		return fmt.Errorf("%q is not a valid %s", fmt.Sprint(values[i]), what)
	}
	return nil
}

// isRootsAlone reports whether only root's commands report events of this type.
func isRootsAlone(t gate.EventType) bool {
	return t == gate.BypassSet || t == gate.BypassEnded || t == gate.TimeoutDismissed || t.OfGuard()
}

func isName(name gate.Name) bool {
	parsed, err := option.ParseTarget(string(name))
	return name == gate.Adhoc || err == nil && parsed == name
}

// IsToken reports whether text can be an id: short, and safe in a file name.
func IsToken(text string) bool {
	return len(text) <= maxToken && gate.ConsistsOf(text, "-")
}

func isUnit(unit gate.Unit) bool {
	name, _ := unit.Pod()
	return len(unit) <= 255 && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '/' })
}

func isDuration(d time.Duration) bool { return 0 <= d && d <= maxDuration }
