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
	"readygate/units/systemd"
)

const (
	// A wait asks systemd for more time in small steps, so that one that is
	// itself stuck still meets the start timeout.
	extendEvery = 10 * time.Second
	// ExtendBy is the length of each step.
	ExtendBy = 90 * time.Second
	// unsureAfter is how long a wait leaves the start timeout alone while it cannot tell what that is.
	unsureAfter = time.Second
)

func extend() { systemd.Notify(systemd.Extend(ExtendBy)) }

// keepExtending keeps systemd's start timeout from ending the wait, until ctx ends.
func keepExtending(ctx context.Context) {
	for systemd.Listens() {
		if extend(); !gate.Sleep(ctx, extendEvery) {
			return
		}
	}
}

// A Start is the start of the service that runs a wait as one of its Exec lines.
type Start struct {
	Unit gate.Unit
	Say  func(string)
	// StopOn hears the signal with which systemd will stop the service.
	StopOn func(syscall.Signal)

	mu     sync.Mutex // guards the rest, and the drop-in
	sure   bool       // of its own timeout, and of systemd's
	raised bool
	ended  bool
}

// Begin bridges the time until Protect, which a slow daemon or systemd may keep past the start timeout.
func (s *Start) Begin() {
	if !systemd.Listens() {
		return
	}
	time.AfterFunc(unsureAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.sure {
			s.raise(gate.Never) // any limit might be less than the unit's own
		}
	})
}

// Protect keeps a daemon-reload from ending a wait that has proved not to pass at once.
func (s *Start) Protect(ctx context.Context, timeout time.Duration) {
	asking, cancel := context.WithTimeout(ctx, systemd.CallTimeout)
	defer cancel()
	start, err := systemd.NewManager().Start(asking, s.Unit)
	if err == nil {
		s.StopOn(start.KillSignal)
	}
	if !systemd.Listens() {
		s.warn(start.Timeout, timeout, err)
		return
	}
	if err != nil { // what Begin raised stays
		return
	}
	s.mu.Lock()
	s.sure = true
	// systemctl status calls a unit with a new drop-in changed, so short waits write none.
	// But a timeout that an earlier wait has raised is gone at the next reload.
	atOnce := s.raised || slices.ContainsFunc(start.DropIns, systemd.IsRaise)
	s.mu.Unlock()
	limit := max(start.Timeout, min(timeout, gate.Never-ExtendBy)+ExtendBy) // outlasts the wait
	if atOnce || limit != start.Timeout && gate.Sleep(ctx, start.Timeout/3-start.Age) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.raise(limit)
	}
}

// raise needs s.mu.
func (s *Start) raise(limit time.Duration) {
	if s.ended {
		return
	}
	if systemd.RaiseTimeout(s.Unit, limit) != nil && os.Geteuid() == 0 && !s.raised {
		s.Say("warning: cannot write to /run/systemd/system, so a daemon-reload may end this wait")
	}
	s.raised = true
	extend() // for a reload that came before the drop-in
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
	systemd.RemoveRaise(s.Unit)
}

// startTimedOut reports whether systemd's start timeout is what ended a wait. If unsure, the unit was stopped.
func startTimedOut(manager *systemd.Manager, unit gate.Unit) bool {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	start, _ := manager.Start(ctx, unit)
	return start.TimedOut
}
