package record

import (
	"maps"
	"slices"
	"time"

	"readygate/gate"
)

// maxUnmetPerUser bounds what a user without root can make the daemon remember and follow.
const maxUnmetPerUser = 32

// A Ledger is what the events of one boot add up to.
type Ledger struct {
	// Unmet holds the timeouts that nothing has made good, oldest first. Of
	// equal waits it keeps the latest.
	Unmet []gate.Event
	// Refused holds the units that a gate refused and that may yet be started.
	Refused map[gate.Unit]Refusal
	// LateStarts counts the late starts of each unit since a wait of it last passed.
	LateStarts map[gate.Unit]int
	// LastStart holds the invocation of each unit's latest wait that has ended.
	LastStart map[gate.Unit]string
	// LastWait holds the uptime at which the latest wait that did run ended, whatever the order of the events.
	LastWait  map[gate.Unit]time.Duration
	WouldHold map[Hold]Tally
	Unheld    map[gate.Unit]Tally // starts of held pods that had no hook
	Timeouts  map[gate.Name]Tally
	Expired   map[gate.Name]Tally // turns
	Fallbacks map[gate.Fallback]Tally
}

// A Hold is a unit and one of its gates.
type Hold struct {
	Unit gate.Unit
	Gate gate.Name
}

// A Tally counts events of one sort.
type Tally struct {
	Count int
	Last  time.Time
}

// A Refusal is the latest wait that failed a unit's start.
type Refusal struct {
	Event gate.Event
	// Dependents lost their starts to this refusal or to one that it replaced.
	Dependents []gate.Unit
	// Overtaken is set once a later wait of the unit has passed.
	Overtaken bool
}

// NewLedger adds up events, which are of one boot and in order.
func NewLedger(events []gate.Event) *Ledger {
	l := &Ledger{
		Refused: map[gate.Unit]Refusal{}, LateStarts: map[gate.Unit]int{}, Timeouts: map[gate.Name]Tally{},
		Expired: map[gate.Name]Tally{}, Fallbacks: map[gate.Fallback]Tally{},
		LastStart: map[gate.Unit]string{}, LastWait: map[gate.Unit]time.Duration{}, WouldHold: map[Hold]Tally{}, Unheld: map[gate.Unit]Tally{},
	}
	for _, event := range events {
		l.Apply(event)
	}
	return l
}

// Apply adds an event. For a wait that passed, it returns an event for each
// timeout thereby met: passes age out of the record sooner than timeouts do.
func (l *Ledger) Apply(event gate.Event) (met []gate.Event) {
	if isStart(event) {
		if l.LastStart[event.Unit] = event.Wait.Invocation; !event.Wait.NeverRan {
			l.LastWait[event.Unit] = max(l.LastWait[event.Unit], event.Uptime)
		}
	}
	switch event.Type {
	case gate.WouldHold:
		if event.Unit != "" && len(event.Gates) == 1 { // a user's word has no unit
			count(l.WouldHold, event, Hold{event.Unit, event.Gates[0]})
		}
	case gate.WaitTimedOut:
		if OfTheSystem(event) {
			count(l.Timeouts, event, event.Blamed()...)
		}
		l.addUnmet(event)
		l.addRefusal(event)
	case gate.WaitInterrupted:
		l.addRefusal(event)
	case gate.WaitPassed:
		delete(l.LateStarts, event.Unit)
		return l.addPass(event)
	case gate.TimeoutMet, gate.TimeoutDismissed:
		l.Unmet = slices.DeleteFunc(l.Unmet, func(t gate.Event) bool {
			return t.ID == event.Ref && (t.UID == event.UID || event.Type == gate.TimeoutDismissed)
		})
	case gate.UnitReleased, gate.UnitWithdrawn:
		l.settleRefusal(event)
	case gate.StartedUnheld:
		count(l.Unheld, event, event.Unit)
	case gate.TurnExpired:
		count(l.Expired, event, event.Gates...)
	case gate.FallbackTaken:
		if OfTheSystem(event) {
			count(l.Fallbacks, event, event.Fallback)
		}
	}
	return nil
}

// OfTheSystem reports whether an event is root's or a system service's. Only those reach
// the metrics, so that no local user can page the operator.
func OfTheSystem(event gate.Event) bool {
	return Privileged(event.UID) || event.Unit != "" || event.Wait != nil && event.Wait.Service
}

// UnmetFor returns the timeouts that concern a user: the system's and their own.
func UnmetFor(uid uint32, unmet []gate.Event) []gate.Event {
	return slices.DeleteFunc(append([]gate.Event{}, unmet...), func(t gate.Event) bool { return !OfTheSystem(t) && t.UID != uid })
}

func count[K comparable](tallies map[K]Tally, event gate.Event, keys ...K) {
	for _, key := range keys {
		tallies[key] = Tally{Count: tallies[key].Count + 1, Last: event.Time}
	}
}

func (l *Ledger) addUnmet(timeout gate.Event) {
	l.Unmet = slices.DeleteFunc(l.Unmet, func(t gate.Event) bool {
		return t.UID == timeout.UID && t.Unit == timeout.Unit && t.Wait.Checks == timeout.Wait.Checks &&
			t.Wait.AskedTurn == timeout.Wait.AskedTurn && t.Wait.StableFor == timeout.Wait.StableFor && sameConfig(t.Wait, timeout.Wait) &&
			(t.Wait.Hold && timeout.Wait.Hold || slices.Equal(t.Gates, timeout.Gates))
	})
	l.Unmet = append(l.Unmet, timeout)
	own := slices.DeleteFunc(slices.Clone(l.Unmet), func(t gate.Event) bool { return t.UID != timeout.UID })
	if len(own) > maxUnmetPerUser && !Privileged(timeout.UID) {
		l.Unmet = slices.DeleteFunc(l.Unmet, func(t gate.Event) bool { return keyOf(t) == keyOf(own[0]) })
	}
}

func (l *Ledger) addPass(pass gate.Event) (met []gate.Event) {
	if refusal, ok := l.Refused[pass.Unit]; ok && pass.Wait.Invocation != "" && pass.Wait.Invocation != refusal.Event.Wait.Invocation {
		refusal.Overtaken = true
		l.Refused[pass.Unit] = refusal
	}
	l.Unmet = slices.DeleteFunc(l.Unmet, func(timeout gate.Event) bool {
		if !meets(pass, timeout) {
			return false
		}
		met = append(met, metEvent(timeout, "a later wait passed"))
		return true
	})
	return met
}

// addRefusal notes a wait that has failed, if it failed a unit's start that may be made late.
func (l *Ledger) addRefusal(event gate.Event) {
	if event.Unit == "" || !isStart(event) || !event.Wait.DaemonCanRepeat() {
		return
	}
	refusal, known := l.Refused[event.Unit]
	dependents := slices.Concat(refusal.Dependents, event.Wait.Dependents)
	// One that went straight to the disk may be read after a later one came through the socket.
	if !known || isLaterStart(event, refusal.Event) {
		refusal = Refusal{Event: event}
	}
	refusal.Dependents = slices.Compact(slices.Sorted(slices.Values(dependents)))
	l.Refused[event.Unit] = refusal
}

// isLaterStart goes by when two waits began, since a daemon that was frozen dates a wait's end too late.
func isLaterStart(event, other gate.Event) bool {
	if event.Wait.NeverRan || other.Wait.NeverRan { // which has only the time when it was noticed
		return event.Uptime >= other.Uptime
	}
	return event.Uptime-event.Wait.Took >= other.Uptime-other.Wait.Took
}

// isStart reports whether event ends the wait of a unit's start.
func isStart(event gate.Event) bool {
	return event.Type.EndsWait() && (event.Wait.Invocation != "" || event.Wait.NeverRan)
}

func (l *Ledger) settleRefusal(event gate.Event) {
	// News of a refusal that has been replaced says nothing of a start that has failed again since.
	outdated := !slices.ContainsFunc(slices.Collect(maps.Values(l.Refused)), func(r Refusal) bool { return r.Event.ID == event.Ref })
	for unit, refusal := range l.Refused {
		if outdated && slices.Contains(refusal.Event.Wait.Dependents, event.Unit) {
			continue
		}
		if unit == event.Unit && refusal.Event.ID == event.Ref {
			delete(l.Refused, unit)
			if event.Type == gate.UnitReleased {
				l.LateStarts[unit]++
			}
		} else if i := slices.Index(refusal.Dependents, event.Unit); i >= 0 {
			refusal.Dependents = slices.Delete(slices.Clone(refusal.Dependents), i, i+1)
			l.Refused[unit] = refusal
		}
	}
}

// owed returns the events that something has yet to make good.
func (l *Ledger) owed() (events []gate.Event) {
	for _, refusal := range l.Refused {
		wait := *refusal.Event.Wait
		wait.Dependents, refusal.Event.Wait = refusal.Dependents, &wait
		events = append(events, refusal.Event)
	}
	return inOrder(append(events, l.Unmet...))
}

func (l *Ledger) clone() *Ledger {
	return &Ledger{
		Unmet: slices.Clone(l.Unmet), Refused: maps.Clone(l.Refused), Timeouts: maps.Clone(l.Timeouts),
		LateStarts: maps.Clone(l.LateStarts), Expired: maps.Clone(l.Expired), Fallbacks: maps.Clone(l.Fallbacks),
		LastStart: maps.Clone(l.LastStart), LastWait: maps.Clone(l.LastWait), WouldHold: maps.Clone(l.WouldHold), Unheld: maps.Clone(l.Unheld),
	}
}
