package history

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
)

const (
	// backlog is how many events may wait for a slow disk. Routine events and
	// other users' get only half of it, which leaves room for timeouts.
	backlog = 8192
	// remembered is how many recent events are told from their copies.
	remembered = 2 * backlog
	// maxReportAge is how far back a client may date its event. The watchdog ends a daemon that is paused for longer.
	maxReportAge = time.Minute
)

// errBacklog is the fate of an event for which the disk is too far behind.
var errBacklog = errors.New("the disk is too far behind")

// A Disk is where a Recorder keeps events, and finds those of other processes.
type Disk interface {
	Append(event gate.Event) error
	// Read returns the events of this boot that it has not returned before.
	Read() ([]gate.Event, error)
}

// Listeners hear from a Recorder. None may block or call it.
type Listeners struct {
	// OnEvent hears of each event once. own is false for one found on disk.
	OnEvent func(event gate.Event, own bool)
	// OnTrouble hears when the disk starts to fail. It may call the Recorder.
	OnTrouble func(error)
}

// A Recorder is the daemon's record. Its ledger changes at once; the disk
// follows on a goroutine of its own, so that no gate ever waits for it.
type Recorder struct {
	disk      Disk
	listeners Listeners
	jobs      chan job

	mu      sync.Mutex // guards the rest
	ledger  *Ledger
	seen    map[keyOfEvent]bool
	older   map[keyOfEvent]bool // the generation before seen
	drafts  map[keyOfEvent]*time.Timer
	changed chan struct{} // closed and replaced when the ledger changes
}

// A job stores an event or, with none, catches up with the disk.
type job struct {
	event *gate.Event
	done  chan error
}

// NewRecorder returns a recorder that works until ctx ends. Sync loads what is on disk.
func NewRecorder(ctx context.Context, disk Disk, listeners Listeners) *Recorder {
	r := &Recorder{
		disk: disk, listeners: listeners, jobs: make(chan job, backlog),
		ledger: NewLedger(nil), seen: map[keyOfEvent]bool{}, drafts: map[keyOfEvent]*time.Timer{}, changed: make(chan struct{}),
	}
	go r.work(ctx)
	return r
}

// Record stamps and records an event, unless it has been. It does not block.
// The channel tells how storing it went.
func (r *Recorder) Record(event gate.Event) <-chan error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record(boot.Stamp(event))
}

// RecordReported is Record for another process's event, which may have lain in
// the socket of a paused daemon. It keeps its time if that is recent.
func (r *Recorder) RecordReported(event gate.Event) <-chan error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stamped := boot.Stamp(event)
	if age := stamped.Uptime - event.Uptime; event.Boot == stamped.Boot && 0 < age && age <= maxReportAge {
		stamped.Time, stamped.Uptime = stamped.Time.Add(-age), event.Uptime
	}
	return r.record(stamped)
}

func (r *Recorder) record(event gate.Event) <-chan error {
	done := make(chan error, 1)
	met, isNew := r.admit(event, true)
	switch {
	case !isNew:
		done <- nil
	case len(r.jobs) >= backlog/2 && (!Privileged(event.UID) || !isIncident(event.Type)):
		done <- errBacklog
	default:
		select {
		case r.jobs <- job{event: &event, done: done}:
		default:
			done <- errBacklog
		}
	}
	for _, m := range met {
		r.record(boot.Stamp(m))
	}
	return done
}

func (r *Recorder) admit(event gate.Event, own bool) (met []gate.Event, isNew bool) {
	key := keyOf(event)
	if r.seen[key] || r.older[key] {
		return nil, false
	}
	if len(r.seen) >= remembered {
		r.older, r.seen = r.seen, map[keyOfEvent]bool{}
	}
	r.seen[key] = true
	if draft := r.drafts[draftKey(event)]; draft != nil {
		draft.Stop()
		delete(r.drafts, draftKey(event))
	}
	met = r.ledger.Apply(event)
	r.listeners.OnEvent(event, own)
	if event.Type != gate.WaitPassed {
		close(r.changed)
		r.changed = make(chan struct{})
	}
	return met, true
}

// Expect records draft after grace, unless a record of the same wait comes
// first. A client reports its own failure, with what only it knows; this
// covers one that dies before it can. One that goesOn, if given, gets no draft.
func (r *Recorder) Expect(draft gate.Event, grace time.Duration, goesOn func() bool) {
	draft = boot.Stamp(draft)
	key := draftKey(draft)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drafts[key] != nil {
		return
	}
	r.drafts[key] = time.AfterFunc(grace, func() {
		alive := goesOn != nil && goesOn()
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = r.Sync(ctx) // the client may have written to the disk itself; if unsure, record
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.drafts, key)
		if !alive && !r.hasEnded(key) {
			r.record(draft)
		}
	})
}

func draftKey(event gate.Event) keyOfEvent { return keyOfEvent{id: event.ID, uid: event.UID} }

func (r *Recorder) hasEnded(wait keyOfEvent) bool {
	for _, wait.typ = range []gate.EventType{gate.WaitPassed, gate.WaitTimedOut, gate.WaitInterrupted} {
		if r.seen[wait] || r.older[wait] {
			return true
		}
	}
	return false
}

// Sync returns once all that was recorded is stored, and all that other
// processes have stored is in the ledger.
func (r *Recorder) Sync(ctx context.Context) error {
	if len(r.jobs) >= backlog/2 {
		return errBacklog
	}
	done := make(chan error, 1)
	select {
	case r.jobs <- job{done: done}:
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("the state directory does not answer")
	}
}

// Ledger returns a copy of the ledger.
func (r *Recorder) Ledger() *Ledger {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger.clone()
}

// Changes yields the ledger now, and again whenever it may have changed, until ctx ends.
func (r *Recorder) Changes(ctx context.Context) iter.Seq[*Ledger] {
	return func(yield func(*Ledger) bool) {
		for ctx.Err() == nil {
			r.mu.Lock()
			ledger, changed := r.ledger.clone(), r.changed
			r.mu.Unlock()
			if !yield(ledger) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

func (r *Recorder) work(ctx context.Context) {
	troubled, unread := false, 0
	for {
		select {
		case <-ctx.Done():
			return
		case j := <-r.jobs:
			if j.event == nil {
				unread = 0
				j.done <- r.catchUp()
				continue
			}
			err := r.disk.Append(*j.event)
			j.done <- err
			if err != nil && !troubled {
				r.listeners.OnTrouble(err)
			}
			troubled = err != nil
			// Pass our own events on disk while we can still recognise them.
			if unread++; unread >= backlog/8 {
				unread = 0
				_ = r.catchUp() // the next Sync reports it
			}
		}
	}
}

func (r *Recorder) catchUp() error {
	events, err := r.disk.Read()
	r.mu.Lock()
	defer r.mu.Unlock()
	var met []gate.Event
	for _, event := range events {
		more, _ := r.admit(event, false)
		met = append(met, more...)
	}
	for _, m := range met {
		r.record(boot.Stamp(m))
	}
	return err
}
