package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/disk"
	"readygate/gate/history"
	"readygate/units/notify"
)

const (
	// A failure may take a while to get on the record. Other events hold up a start.
	failurePatience = 3 * time.Second
	routinePatience = time.Second
	// A daemon that has been silent may be back. If not, it reads the event when it is.
	silentPatience  = 250 * time.Millisecond
	journalPatience = 500 * time.Millisecond
)

// A recorder puts a command's events on the record: through the daemon or,
// failing that, straight onto the disk and into the journal.
type recorder struct {
	app        *app
	say        func(string)
	silent     bool // announce, but record nothing
	skipDaemon bool // it has just failed to answer
	pending    sync.WaitGroup
}

// announce tells of a fallback, and records it without holding up the checks.
func (r *recorder) announce(event gate.Event) {
	r.say(event.Message)
	if r.silent {
		return
	}
	skipDaemon := r.skipDaemon
	r.pending.Go(func() {
		if err := r.app.record(event, routinePatience, skipDaemon); err != nil {
			r.say(cannotRecord("fallback", err))
		}
	})
}

// finish returns when all that was announced is recorded.
func (r *recorder) finish() { r.pending.Wait() }

func (r *recorder) recordWait(event gate.Event) {
	r.finish()
	patience := failurePatience
	if event.Type == gate.WaitPassed {
		patience = routinePatience
	}
	// For a user without root, the daemon is the only way onto the record.
	if r.skipDaemon && (os.Geteuid() == 0 || event.Type == gate.WaitPassed) {
		patience = silentPatience
	}
	if event.Type == gate.WaitPassed {
		_ = r.app.record(event, patience, false) // only a failure must not go unseen
		return
	}
	what := "timeout"
	if event.Type == gate.WaitInterrupted {
		what = "interrupted wait"
	}
	if err := r.app.record(event, patience, false); err != nil {
		r.say(cannotRecord(what, err))
	}
}

func cannotRecord(what string, err error) string {
	return gate.OneLine(fmt.Sprintf("cannot record this %s in the history: %v", what, err))
}

// record returns an error unless the event is in the state directory.
func (a *app) record(event gate.Event, patience time.Duration, skipDaemon bool) error {
	event = boot.Stamp(event)
	event.UID = uint32(os.Geteuid())
	if !skipDaemon {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		receipt, err := a.daemon().Record(ctx, event)
		if err == nil && receipt.StoreError != "" {
			return errors.New("the daemon has it, but: " + receipt.StoreError)
		} else if err == nil {
			return nil
		}
	}
	if event.Type != gate.WaitPassed {
		_ = disk.DoWithin(journalPatience, "the journal", notify.EntryOf(event).Journal) // not every host has one
	}
	return disk.DoWithin(setup.DiskPatience, a.paths.StateDir, func() error { return a.store(event) })
}

func (a *app) store(event gate.Event) error {
	if _, err := os.Stat(a.paths.StateDir); err != nil && a.paths.StateDir == setup.Defaults().StateDir && inContainer() {
		return fmt.Errorf("this is a container, with neither %s nor %s mounted from the host", a.paths.RuntimeDir, a.paths.StateDir)
	}
	store := history.NewStore(a.paths.StateDir, a.paths.RuntimeDir)
	events := []gate.Event{event}
	if event.Type == gate.WaitPassed {
		reader := store.Reader()
		reader.Boot, reader.SkipRoutine = event.Boot, true
		earlier, _ := reader.Read() // the pass itself meets them too, for as long as it is kept
		for _, met := range history.NewLedger(earlier).Apply(event) {
			events = append(events, boot.Stamp(met))
		}
	}
	var errs []error
	for _, e := range events {
		errs = append(errs, store.Append(e))
	}
	return errors.Join(errs...)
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
