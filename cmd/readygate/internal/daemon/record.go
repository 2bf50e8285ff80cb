package daemon

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"golang.org/x/time/rate"

	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/sys"
	"readygate/units/systemd"
)

const (
	logBacklog = 4096
	// Users without root share this many lines a second, and this burst, so that
	// they cannot use up journald's allowance for the daemon.
	userLines = 5
	userBurst = 100
)

// A logger writes to the journal or to stderr, on a goroutine of its own: either can block.
type logger struct {
	stderr       io.Writer
	underSystemd bool
	jobs         chan func()
	users        *rate.Limiter
}

func newLogger(stderr io.Writer) *logger {
	l := &logger{stderr, systemd.StderrIsJournal(), make(chan func(), logBacklog), rate.NewLimiter(userLines, userBurst)}
	go func() {
		for job := range l.jobs {
			job()
		}
	}()
	return l
}

// write drops the entry if the log is far behind. The history still has the event.
func (l *logger) write(entry systemd.Entry) {
	emit := func() {
		// A timeout reaches the journal even from a daemon that was started by hand.
		journaled := (l.underSystemd || entry.Priority <= journal.PriErr) && entry.Journal() == nil
		if !l.underSystemd || !journaled {
			fmt.Fprintf(l.stderr, "readygate: %s\n", entry.Message)
		}
	}
	select {
	case l.jobs <- emit:
	default:
	}
}

// close gives the log a second to catch up.
func (l *logger) close() {
	_ = sys.DoWithin(time.Second, "the log", func() error { // there is nowhere to say that it is stuck
		done := make(chan error)
		l.jobs <- func() { close(done) }
		return <-done
	})
}

func (l *logger) warn(message string) { l.write(systemd.Warning(message)) }

// record puts one of the daemon's own events on the record. It does not block.
func (d *daemon) record(event gate.Event) {
	event.UID = uint32(os.Geteuid())
	d.Recorder.Record(event)
}

func (d *daemon) onEvent(event gate.Event, own bool) {
	if own && (record.Privileged(event.UID) || d.log.users.Allow()) { // whoever stored the others has told the journal
		d.log.write(systemd.EntryOf(event))
	}
	if event.Type == gate.ConfigReloaded || event.Type == gate.GuardStarted {
		d.cluster.news.Raise()
	}
	if record.OfTheSystem(event) {
		d.metrics.Observe(event)
	}
}

func (d *daemon) onDiskTrouble(err error) {
	d.record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.HistoryInRuntime, Message: gate.OneLine("cannot write the history: " + err.Error())})
}

func (d *daemon) syncRecord(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return d.Recorder.Sync(ctx)
}
