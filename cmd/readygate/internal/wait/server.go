package wait

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units"
	"readygate/units/systemd"
)

const (
	storeTimeout = 2 * sys.DiskGlance
	// askTimeout bounds a question to systemd about a wait.
	askTimeout = time.Second
	// firstHumanUID is UID_MIN, as every distribution ships it.
	firstHumanUID = 1000
)

// A Server is the daemon's side of waits.
type Server struct {
	Config   string // its path
	Host     *host.Host
	Recorder *record.Recorder
	Systemd  *systemd.Manager
	Late     *units.LateStarter
	Early    *units.EarlyFailures
	Queue    func(gates []gate.Gate, req socket.WaitRequest, pid int, notice func(string)) gate.Queue

	waits sync.Map // has a socket.Waiting for each wait in progress
}

// Record takes an event from a command, such as the end of a wait that it ran itself. It implements socket.Service.
func (s *Server) Record(ctx context.Context, peer socket.Peer, event gate.Event) socket.Receipt {
	w := event.Wait
	if w == nil {
		if !record.Privileged(peer.UID) {
			event.Unit = ""
		}
		return s.store(event)
	}
	if len(event.ConfiguredGates()) > 0 && w.OtherConfig == "" {
		w.Config = cmp.Or(w.Config, s.Config)
		w.NoteConfig(s.Config)
	}
	// Under a gate's name, a one-off would keep that gate's alert firing, open or not.
	if _, err := s.Host.Engine.Gate(w.OneOff); err == nil {
		for _, names := range [][]gate.Name{event.Gates, w.Closed} {
			if i := slices.Index(names, w.OneOff); i >= 0 {
				names[i] = gate.Adhoc
			}
		}
		w.OneOff = gate.Adhoc
	}
	// A user's word must get no unit started.
	if w.Service = isSystemService(peer); !s.speaksFor(ctx, peer, event.Unit, w.Invocation) {
		event.Unit, w.Invocation, w.Hold, w.Dependents = "", "", false, nil
	} else if !record.Privileged(peer.UID) {
		w.Dependents = dependentsOf(s.Systemd, event)
	}
	return s.store(event)
}

// ofKilled returns the record of a wait whose process was killed, which may have been systemd's start timeout.
func (s *Server) ofKilled(event gate.Event) gate.Event {
	if event.Type == gate.WaitInterrupted {
		event.Message = fmt.Sprintf("%v: %s", socket.ErrKilled, event.Message)
		if event.Wait.Invocation != "" && startTimedOut(s.Systemd, event.Unit) {
			event.Type, event.Message = gate.WaitTimedOut, endedBySystemd(event.Message)
		}
	}
	return event
}

// speaksFor reports whether peer may act as unit's start: root may, and so may
// the very process that systemd is running for that start.
func (s *Server) speaksFor(ctx context.Context, peer socket.Peer, unit gate.Unit, invocation string) bool {
	if record.Privileged(peer.UID) {
		return true
	}
	if unit == "" || invocation == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	is, err := s.Systemd.IsStarting(ctx, unit, invocation, peer.PID)
	return is && err == nil
}

// isSystemService reports whether peer is a system account's process within a service, such as a step of
// its script. The cgroup alone would not do: a user's cron job is in a service too.
func isSystemService(peer socket.Peer) bool {
	if record.Privileged(peer.UID) || peer.UID >= firstHumanUID {
		return false
	}
	cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", peer.PID)) // a process that has gone is no service's
	return strings.Contains(string(cgroups), ":/system.slice/")
}

// Waiting returns the waits in progress, oldest first.
func (s *Server) Waiting() (waits []socket.Waiting) {
	for _, w := range s.waits.Range {
		waits = append(waits, w.(socket.Waiting))
	}
	slices.SortFunc(waits, func(a, b socket.Waiting) int { return a.Since.Compare(b.Since) })
	return waits
}
