package wait

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"readygate/gate"
	"readygate/units/dropin"
	"readygate/units/notify"
	"readygate/units/systemd"
)

const (
	// A wait asks systemd for more time in small steps, so that one that is
	// itself stuck still meets the start timeout.
	extendEvery = 10 * time.Second
	// ExtendBy is the length of each step.
	ExtendBy = 90 * time.Second
	// systemdTimeout bounds a wait's question to systemd.
	systemdTimeout = time.Second
	// unsureAfter is how long a wait goes without a cover while it cannot tell when it needs one.
	unsureAfter = time.Second
)

// ExtendStart keeps systemd's start timeout from ending the wait, until ctx ends.
func ExtendStart(ctx context.Context) {
	for notify.Allowed() {
		if notify.Send(notify.Extend(ExtendBy)); !gate.Sleep(ctx, extendEvery) {
			return
		}
	}
}

// StartLimit returns a start timeout that outlasts a wait's, and is no shorter than the unit's own.
func StartLimit(own, timeout time.Duration) time.Duration {
	return max(own, min(timeout, gate.Never-ExtendBy)+ExtendBy)
}

// A Start is the start of the service that runs a wait as one of its Exec lines.
type Start struct {
	Unit gate.Unit
	Say  func(string)
	// StopOn hears the signal with which systemd will stop the service.
	StopOn func(syscall.Signal)

	mu      sync.Mutex // guards the rest, and the cover
	sure    bool       // of its own timeout, and of systemd's
	covered bool
	ended   bool
}

// Begin bridges the time until Protect, which a slow daemon or systemd may keep past the start timeout.
func (s *Start) Begin() {
	if !notify.Allowed() {
		return
	}
	time.AfterFunc(unsureAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.sure {
			s.cover(gate.Never) // any limit might be less than the unit's own
		}
	})
}

// Protect keeps a daemon-reload from ending a wait that has proved not to pass at once.
func (s *Start) Protect(ctx context.Context, timeout time.Duration) {
	start, err := s.ask(ctx, systemd.CallTimeout)
	if err == nil {
		s.StopOn(start.KillSignal)
	}
	if !notify.Allowed() {
		s.warn(start.Timeout, timeout, err)
		return
	}
	if err != nil { // Begin's cover stays
		return
	}
	s.mu.Lock()
	s.sure = true
	// systemctl status calls a unit with a new drop-in changed, so short waits write none.
	// But a timeout that an earlier cover has raised is gone at the next reload.
	atOnce := s.covered || slices.ContainsFunc(start.DropIns, dropin.IsCover)
	s.mu.Unlock()
	limit := StartLimit(start.Timeout, timeout)
	if atOnce || limit != start.Timeout && gate.Sleep(ctx, start.Timeout/3-start.Age) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cover(limit)
	}
}

// cover needs s.mu.
func (s *Start) cover(limit time.Duration) {
	if s.ended {
		return
	}
	if dropin.ByWait.Write(s.Unit, limit) != nil && os.Geteuid() == 0 && !s.covered {
		s.Say("warning: cannot write to /run/systemd/system, so a daemon-reload may end this wait")
	}
	s.covered = true
	notify.Send(notify.Extend(ExtendBy)) // for a reload that came before the cover
}

// warn says so if systemd will kill the wait before its own timeout.
func (s *Start) warn(limit, timeout time.Duration, unknown error) {
	if unknown == nil && (limit == gate.Never || limit > timeout) {
		return
	}
	when := "at its start timeout"
	if unknown == nil {
		when = "after TimeoutStartSec=" + gate.FormatDuration(limit)
	}
	s.Say(fmt.Sprintf("warning: systemd will end this wait %s, because %s does not let it ask for more time; "+
		"set NotifyAccess=exec there, or name the unit in holds: and run readygate units sync", when, s.Unit))
}

// Unprotect undoes Begin and Protect. It comes last, because recording a timeout may take seconds.
func (s *Start) Unprotect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	dropin.ByWait.Remove(s.Unit)
	dropin.ByReload.Remove(s.Unit) // there may be no daemon to do it
}

// End reports whether systemd's start timeout is what ended the wait.
func (s *Start) End(outcome gate.Outcome) (timedOut bool) {
	if outcome == gate.TimedOut || outcome == gate.Aborted {
		notify.Send(notify.Extend(ExtendBy)) // time to record it, though a reload came before any cover
	}
	if outcome != gate.Cancelled {
		return false
	}
	start, _ := s.ask(context.Background(), systemdTimeout) // if unsure, it was stopped
	return start.TimedOut
}

func (s *Start) ask(ctx context.Context, limit time.Duration) (systemd.Start, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return systemd.NewManager().Start(ctx, s.Unit)
}
