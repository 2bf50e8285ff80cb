package systemd

import (
	"time"

	"readygate/gate"
)

// A Refusal is a start of a unit that a wait ended without opening.
type Refusal struct {
	Unit       gate.Unit
	Invocation string
	At         time.Duration // when the wait ended, on CLOCK_MONOTONIC
	Signalled  bool          // a signal ended the wait, not its own timeout
	NeverRan   bool          // the start failed before the wait; with no Invocation, before it began
	Dependents []gate.Unit   // their queued starts failed with it
	// Warn, if set, hears why a stop would go unseen.
	Warn func(error)
	// Marker, if set, is a file that exists from the reset of the unit's failure
	// to its start. It tells the successor of a daemon that was killed between
	// the two that the reset was not an operator's.
	Marker string
}

// An Outcome says that a unit was started late, or why it will not be.
type Outcome struct {
	Unit    gate.Unit
	Started bool
	Reason  string // a clause about the unit, such as "it was stopped"
}

const (
	timeoutExitCode = 124
	// lingerLimit is how long a unit whose main process is the wait may
	// outlive the refusal before it is taken to have carried on.
	lingerLimit = 30 * time.Second

	reasonOpen       = "its gates have opened"
	reasonStopped    = "it was stopped"
	reasonMasked     = "it was masked"
	reasonDisabled   = "it was disabled"
	reasonShutdown   = "the system is shutting down"
	reasonCarriedOn  = "it ran in spite of the wait's failure"
	reasonNotFailed  = "it is no longer failed: it was reset, stopped or skipped"
	reasonInterrupt  = "its start was stopped or killed"
	reasonStarted    = "it has been started since"
	reasonFailedAnew = "it has been started since, and failed"
)

// judge applies the rules of late release to the refused unit. It returns reasonOpen if the unit is
// to be started once its gates are open, "" while systemd is still at work on it, and otherwise
// why it will not be started. stopped says that a stop was seen, and now is the monotonic clock.
func (r Refusal) judge(s state, stopped bool, now time.Duration) (reason string) {
	later, neverBegan := s.invocation != r.Invocation, r.NeverRan && r.Invocation == ""
	if neverBegan {
		later = s.began > r.At || s.active.up()
	}
	switch {
	case s.load != "loaded":
		return unloadedReason(s)
	case stopped:
		return reasonStopped
	case later && (s.active.up() || s.oneshot && s.active == inactive && s.result == "success" && s.mainBegan > r.At):
		return reasonStarted
	case !later && r.carriedOn(s, now):
		return reasonCarriedOn
	case s.hasJob || !s.active.atRest():
		return ""
	case s.active == inactive && (later || !neverBegan):
		return reasonNotFailed
	case later && len(r.Dependents) > 0:
		return "" // they follow whichever start gets through
	case later:
		return reasonFailedAnew
	case r.Signalled && s.result != "timeout":
		return reasonInterrupt
	}
	return reasonOpen
}

// carriedOn reports whether the refused invocation swallowed the failure.
func (r Refusal) carriedOn(s state, now time.Duration) bool {
	switch {
	case s.mainBegan > r.At:
		return true
	case !s.mainRanSince(r.At):
		return false
	// The wait ran as, or under, the main process, which should end as the wait did.
	case s.mainPID != 0:
		return s.active.up() && now > r.At+lingerLimit
	}
	return !r.Signalled && s.mainStatus != timeoutExitCode
}

// judgeDependent returns why a dependent will not be started, or "".
func (r Refusal) judgeDependent(s state, stopped bool) string {
	switch {
	case s.load != "loaded":
		return unloadedReason(s)
	case s.active.up() || s.began > r.At:
		return reasonStarted
	case stopped:
		return reasonStopped
	}
	return ""
}

func unloadedReason(s state) string {
	if s.load == "masked" {
		return reasonMasked
	}
	return "systemd cannot load it: " + s.load
}
