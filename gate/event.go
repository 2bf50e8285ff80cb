package gate

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"
)

// An EventType says what happened. The values are stored and printed.
type EventType string

// The things that go on the record.
const (
	GateOpened       EventType = "opened"
	GateClosed       EventType = "closed"
	WaitPassed       EventType = "passed"
	WaitTimedOut     EventType = "timeout"     // also a wait that a failure marker ended
	WaitInterrupted  EventType = "interrupted" // by a signal
	TimeoutMet       EventType = "met"         // Ref is the timeout
	TimeoutDismissed EventType = "dismissed"   // by root; Ref as above
	TurnTaken        EventType = "turn-taken"
	TurnEnded        EventType = "turn-ended"   // Ref is the turn-taken event
	TurnExpired      EventType = "turn-expired" // max_turn passed or the lease was lost; Ref as above
	UnitReleased     EventType = "released"     // started late
	UnitWithdrawn    EventType = "withdrawn"    // will not be started late
	StartedUnheld    EventType = "unheld"       // a held pod ran without its hook
	WouldHold        EventType = "would-hold"   // a gate with enforce: false was closed at a start
	FileRepaired     EventType = "repaired"
	BypassSet        EventType = "bypass-set"
	BypassEnded      EventType = "bypass-ended"
	FallbackTaken    EventType = "fallback"
	DaemonStarted    EventType = "started"
	ConfigReloaded   EventType = "reloaded"
	GuardRefused     EventType = "guard-refused" // its command was not run
	GuardStarted     EventType = "guard-started" // its command is about to run
	GuardEnded       EventType = "guard-ended"   // it has the ID of the guard-started event
	GuardExpired     EventType = "guard-expired" // the target was not back in time; ID as above
	ConfigRefused    EventType = "reload-failed"
)

// EndsWait reports whether events of this type carry a WaitRecord.
func (t EventType) EndsWait() bool {
	return t == WaitPassed || t == WaitTimedOut || t == WaitInterrupted
}

// OfGuard reports whether events of this type are a guard's. Their Unit is its target, which may be "node".
func (t EventType) OfGuard() bool {
	return t == GuardRefused || t == GuardStarted || t == GuardEnded || t == GuardExpired
}

// A Fallback is a way in which readygate carried on without one of its parts.
type Fallback string

// The values are the reason label of readygate_fallbacks_total.
const (
	NoDaemon         Fallback = "no_daemon"
	DaemonSilent     Fallback = "daemon_unresponsive"
	LastGoodConfig   Fallback = "last_good_config"
	NoTurn           Fallback = "no_turn"
	BypassOnItsOwn   Fallback = "bypass_without_config"
	DaemonOutOfDate  Fallback = "daemon_config_differs"
	HistoryInRuntime Fallback = "history_unwritable"
	ForcedSync       Fallback = "forced_sync"
)

// Fallbacks lists every Fallback.
func Fallbacks() []Fallback {
	return []Fallback{NoDaemon, DaemonSilent, LastGoodConfig, NoTurn, BypassOnItsOwn, DaemonOutOfDate, HistoryInRuntime, ForcedSync}
}

// An EventID is unique to one event, so that a copy of it counts once.
type EventID string

// NewEventID returns a fresh id.
func NewEventID() EventID { return EventID(rand.Text()[:16]) }

// A BootID is the kernel's id of one boot.
type BootID string

// An Event is one line of the history.
type Event struct {
	ID   EventID   `json:"id"`
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	Boot BootID    `json:"boot"`
	// Uptime orders the events of a boot, during which the wall clock may
	// step. It is the kernel's monotonic clock, as in systemd's timestamps.
	Uptime   time.Duration `json:"uptime_ns"`
	Gates    []Name        `json:"gates,omitempty"`
	Unit     Unit          `json:"unit,omitempty"`
	Message  string        `json:"message,omitempty"` // the cause, where there is one
	Fallback Fallback      `json:"fallback,omitempty"`
	Ref      EventID       `json:"ref,omitempty"`
	UID      uint32        `json:"uid"` // of the user whose command this was
	Wait     *WaitRecord   `json:"wait,omitempty"`
}

// A WaitRecord describes a wait that has ended. It began at the event's Uptime less Took.
type WaitRecord struct {
	Took      time.Duration `json:"took_ns"`
	StableFor time.Duration `json:"stable_for_ns,omitempty"`
	// Spent lists what held the wait, in order.
	Spent []Span `json:"spent,omitempty"`
	// OneOff is the name of the wait's one-off checks, if it had any. It is
	// among the event's Gates. Checks is their fingerprint.
	OneOff Name   `json:"one_off,omitempty"`
	Checks string `json:"checks,omitempty"`
	// Config is the config that the gates are from, where that is known.
	// OtherConfig repeats it if the daemon runs another.
	Config      string `json:"config,omitempty"`
	OtherConfig string `json:"other_config,omitempty"`
	// Hold says that the wait was for whatever holds its unit. Gates lists what that was at its end.
	Hold bool `json:"hold,omitempty"`
	// NeverRan says that the unit's start failed before it came to the wait.
	NeverRan bool `json:"never_ran,omitempty"`
	// Closed lists those of the event's Gates that kept the wait from passing.
	Closed []Name `json:"closed,omitempty"`
	// Bypassed lists the gates that counted as open without being so.
	Bypassed []Name `json:"bypassed,omitempty"`
	// AskedTurn is set for exec --turn.
	AskedTurn bool `json:"asked_turn,omitempty"`
	// Queued is set if the gates were open and the wait ended without its turn.
	Queued bool `json:"queued,omitempty"`
	// Invocation is systemd's id of the start that this wait was part of.
	Invocation string `json:"invocation,omitempty"`
	// Service says that a system account waited within a service, though not as its start.
	Service bool `json:"service,omitempty"`
	// Dependents are the units whose queued starts failed with this one.
	Dependents []Unit `json:"dependents,omitempty"`
}

// DaemonCanRepeat reports whether the daemon knows all the checks of the wait.
func (w *WaitRecord) DaemonCanRepeat() bool { return w.OneOff == "" && w.OtherConfig == "" }

// NoteConfig marks a wait whose gates are from another config than own.
func (w *WaitRecord) NoteConfig(own string) {
	switch {
	case w == nil || w.Config == "":
	case w.Config == own: // a trial daemon may have stood in its place
		w.OtherConfig = ""
	default:
		w.OtherConfig = w.Config
	}
}

// Blamed returns the gates that a failed wait counts against. Another config's
// gate is not this one's, whatever its name.
func (e Event) Blamed() []Name {
	switch {
	case e.Wait.OtherConfig != "":
		return []Name{Adhoc}
	case len(e.Wait.Closed) > 0:
		return e.Wait.Closed
	}
	return e.Gates
}

// ConfiguredGates returns the event's gates without a wait's one-off checks.
func (e Event) ConfiguredGates() []Name {
	return slices.DeleteFunc(slices.Clone(e.Gates), func(n Name) bool { return e.Wait != nil && n == e.Wait.OneOff })
}

// A Phase is the sort of thing that holds a wait.
type Phase string

// The phases of a wait.
const (
	PhaseCheck  Phase = "check"  // a check fails or has not answered
	PhaseSettle Phase = "stable" // all pass, but not yet for stable_for
	PhaseTurn   Phase = "turn"   // queued behind another master
)

// A Span is a stretch of a wait during which one thing held it.
type Span struct {
	Phase Phase         `json:"phase"`
	Gate  Name          `json:"gate"`
	Check CheckID       `json:"check,omitempty"`
	Cause string        `json:"cause"` // the last one seen
	Took  time.Duration `json:"took_ns"`
}

// headlines has the words for each type of event, with blanks that String fills in.
var headlines = map[EventType]string{
	GateOpened:       "{gates} opened",
	GateClosed:       "{gates} closed",
	WaitPassed:       "{wait} passed after {took}",
	WaitTimedOut:     "{wait} timed out after {took}",
	WaitInterrupted:  "{wait} was interrupted after {took}",
	WouldHold:        "{gates} would have held {unit}",
	TimeoutMet:       "the timeout of {gates} is met",
	TimeoutDismissed: "the timeout of {gates} is dismissed",
	TurnTaken:        "{unit} took the turn of {gates}",
	TurnEnded:        "the turn of {unit} at {gates} ended",
	TurnExpired:      "the turn of {unit} at {gates} was cut short",
	UnitReleased:     "{unit} was started late",
	UnitWithdrawn:    "{unit} needs no late start",
	StartedUnheld:    "{unit} started unheld",
	BypassSet:        "{unit or gates} bypassed",
	BypassEnded:      "the bypass of {unit or gates} ended",
	FallbackTaken:    "fallback ({fallback})",
	GuardRefused:     "the guard of {unit} refused",
	GuardStarted:     "the guard of {unit} runs its command",
	GuardEnded:       "the guard of {unit} ended",
	GuardExpired:     "the guard of {unit} expired",
	DaemonStarted:    "daemon started",
	ConfigReloaded:   "config reloaded",
	ConfigRefused:    "config refused; keeping the last good one",
}

// String puts the event into one line, which ends in its cause if it has one.
func (e Event) String() string {
	line, unit, gates := cmp.Or(headlines[e.Type], string(e.Type)), string(e.Unit), DescribeGates(e.Gates)
	record, wait := cmp.Or(e.Wait, &WaitRecord{}), "a wait for "+gates
	if unit != "" {
		wait = "the wait of " + unit + " for " + gates
	}
	if e.Type == WaitTimedOut && record.NeverRan {
		line = "the start of {unit} failed before its wait for {gates}"
	}
	line = strings.NewReplacer("{gates}", gates, "{unit}", cmp.Or(unit, "a command"), "{unit or gates}", cmp.Or(unit, gates),
		"{wait}", wait, "{took}", FormatDuration(record.Took), "{fallback}", string(e.Fallback)).Replace(line)
	if e.Type == WaitPassed && len(record.Bypassed) > 0 {
		line += ", with " + DescribeGates(record.Bypassed) + " bypassed"
	}
	if e.Message != "" {
		line += ": " + e.Message
	}
	return line
}
