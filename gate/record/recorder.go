package record

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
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
	jobs      chan func() // for the disk's goroutine

	// Only that goroutine touches these.
	troubled bool // the last event could not be stored
	unread   int  // events stored since the disk was last read

	mu      sync.Mutex // guards the rest
	ledger  *Ledger
	seen    map[keyOfEvent]bool
	older   map[keyOfEvent]bool // the generation before seen
	changed chan struct{}       // closed and replaced when the ledger changes
}

// NewRecorder returns a recorder that works until ctx ends. Sync loads what is on disk.
func NewRecorder(ctx context.Context, disk Disk, listeners Listeners) *Recorder {
	r := &Recorder{
		disk: disk, listeners: listeners, jobs: make(chan func(), backlog),
		ledger: NewLedger(nil), seen: map[keyOfEvent]bool{}, changed: make(chan struct{}),
	}
	go func() {
		for {
			select {
			case job := <-r.jobs:
				job()
			case <-ctx.Done():
				return
			}
		}
	}()
	return r
}

// Record stamps and records an event, unless it has been. It does not block. The channel tells how storing it went.
// Another process's event may have lain in the socket of a paused daemon, so it keeps its time if that is recent.
func (r *Recorder) Record(event gate.Event) <-chan error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stamped := sys.Stamp(event)
	if age := stamped.Uptime - event.Uptime; event.Boot == stamped.Boot && 0 < age && age <= maxReportAge {
		stamped.Time, stamped.Uptime = stamped.Time.Add(-age), event.Uptime
	}
	return r.record(stamped)
}

func (r *Recorder) record(event gate.Event) <-chan error {
	done := make(chan error, 1)
	met, isNew := r.admit(event, true)
	if !isNew {
		done <- nil
	} else if !r.enqueue(isIncident(event), func() { r.store(event, done) }) {
		done <- errBacklog
	}
	for _, m := range met {
		r.record(sys.Stamp(m))
	}
	return done
}

// enqueue reports whether there was room for a job. It needs r.mu, and so never blocks.
func (r *Recorder) enqueue(urgent bool, job func()) bool {
	room := len(r.jobs) < backlog/2 || urgent && len(r.jobs) < backlog
	if room {
		r.jobs <- job
	}
	return room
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
	met = r.ledger.Apply(event)
	r.listeners.OnEvent(event, own)
	if event.Type != gate.WaitPassed {
		close(r.changed)
		r.changed = make(chan struct{})
	}
	return met, true
}

// Sync returns once all that was recorded is stored, and all that other
// processes have stored is in the ledger.
func (r *Recorder) Sync(ctx context.Context) error {
	done := make(chan error, 1)
	r.mu.Lock()
	if !r.enqueue(false, func() { done <- r.catchUp() }) {
		done <- errBacklog
	}
	r.mu.Unlock()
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

func (r *Recorder) store(event gate.Event, done chan<- error) {
	err := r.disk.Append(event)
	if done <- err; err != nil && !r.troubled {
		r.listeners.OnTrouble(err)
	}
	r.troubled = err != nil
	// Pass our own events on disk while we can still recognise them.
	if r.unread++; r.unread >= backlog/8 {
		_ = r.catchUp() // the next Sync reports it
	}
}

func (r *Recorder) catchUp() error {
	r.unread = 0
	events, err := r.disk.Read()
	r.mu.Lock()
	defer r.mu.Unlock()
	var met []gate.Event
	for _, event := range events {
		more, _ := r.admit(event, false)
		met = append(met, more...)
	}
	for _, m := range met {
		r.record(sys.Stamp(m))
	}
	return err
}
