package wait

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units/systemd"
)

const (
	// A failure may take a while to get on the record. Other events hold up a start.
	failureTimeout = 3 * time.Second
	routineTimeout = time.Second
	// A daemon that has been silent may be back. If not, it reads the event when it is.
	silentTimeout  = 250 * time.Millisecond
	journalTimeout = 500 * time.Millisecond
)

// A Reporter puts a command's events on the record: through the daemon or,
// failing that, straight onto the disk and into the journal.
type Reporter struct {
	Paths host.Paths
	Say   func(string)
	Quiet bool // announce, but record nothing
	// DaemonSilent is set once the daemon has failed to answer.
	DaemonSilent func() bool

	announced []string
	pending   sync.WaitGroup
}

// Announce tells of a fallback or a would-hold once, and records it without holding up the checks.
func (r *Reporter) Announce(event gate.Event) {
	line := event.Message
	if event.Type != gate.FallbackTaken {
		line = event.String()
	}
	if slices.Contains(r.announced, line) {
		return
	}
	r.announced = append(r.announced, line)
	if r.Say(line); r.Quiet {
		return
	}
	timeout := routineTimeout
	if r.DaemonSilent() {
		timeout = 0
	}
	r.pending.Go(func() { r.tell(string(event.Type), r.record(event, timeout)) })
}

// Finish returns when all that was announced is recorded.
func (r *Reporter) Finish() { r.pending.Wait() }

// Record records an event, and says so if it cannot. what names the event there.
func (r *Reporter) Record(what string, event gate.Event) {
	r.Finish()
	passed, timeout := event.Type == gate.WaitPassed, failureTimeout
	// For a user without root, the daemon is the only way onto the record.
	if r.DaemonSilent() && (os.Geteuid() == 0 || passed) {
		timeout = silentTimeout
	} else if passed {
		timeout = routineTimeout
	}
	if err := r.record(event, timeout); !passed { // only a failure must not go unseen
		r.tell(what, err)
	}
}

func (r *Reporter) tell(what string, err error) {
	if err != nil {
		r.Say(gate.OneLine(fmt.Sprintf("cannot record this %s in the history: %v", what, err)))
	}
}

// record returns an error unless the event is in the state directory.
func (r *Reporter) record(event gate.Event, daemonTimeout time.Duration) error {
	event = sys.Stamp(event)
	event.UID = uint32(os.Geteuid())
	if daemonTimeout > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), daemonTimeout)
		defer cancel()
		receipt, err := socket.Client{RuntimeDir: r.Paths.RuntimeDir}.Record(ctx, event)
		if err == nil {
			return receipt.Err()
		}
	}
	if event.Type != gate.WaitPassed {
		_ = sys.DoWithin(journalTimeout, "the journal", systemd.EntryOf(event).Journal) // not every host has one
	}
	return sys.DoWithin(sys.DiskTimeout, r.Paths.StateDir, func() error {
		if _, err := os.Stat(r.Paths.StateDir); err != nil && r.Paths.StateDir == host.Defaults().StateDir && inContainer() {
			return fmt.Errorf("this is a container, with neither %s nor %s mounted from the host", r.Paths.RuntimeDir, r.Paths.StateDir)
		}
		return record.NewStore(r.Paths.StateDir, r.Paths.RuntimeDir).AppendAlone(event)
	})
}

// inContainer reports whether a directory made here would vanish with the process.
func inContainer() bool {
	// Under containerd, a static pod that starts before the apiserver has only
	// the last of these files: kubelet cannot know the service's address yet.
	for _, marker := range []string{"/.dockerenv", "/run/.containerenv", "/dev/termination-log"} {
		if _, err := os.Stat(marker); err == nil {
			return true
		}
	}
	return os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}
