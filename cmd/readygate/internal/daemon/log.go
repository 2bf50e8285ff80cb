package daemon

import (
	"fmt"
	"io"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"golang.org/x/time/rate"

	"readygate/gate"
	"readygate/gate/history"
	"readygate/units/notify"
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
	entries chan notify.Entry
	flush   chan chan struct{}
	users   *rate.Limiter
}

func newLogger(stderr io.Writer) *logger {
	l := &logger{entries: make(chan notify.Entry, logBacklog), flush: make(chan chan struct{}), users: rate.NewLimiter(userLines, userBurst)}
	go l.work(stderr, notify.StderrIsJournal())
	return l
}

func (l *logger) work(stderr io.Writer, underSystemd bool) {
	emit := func(entry notify.Entry) {
		// A timeout reaches the journal even from a daemon that was started by hand.
		journaled := (underSystemd || entry.Priority <= journal.PriErr) && entry.Journal() == nil
		if !underSystemd || !journaled {
			fmt.Fprintf(stderr, "readygate: %s\n", entry.Message)
		}
	}
	for {
		select {
		case entry := <-l.entries:
			emit(entry)
		case done := <-l.flush:
			for len(l.entries) > 0 {
				emit(<-l.entries)
			}
			close(done)
			return
		}
	}
}

// write drops the entry if the log is far behind. The history still has the event.
func (l *logger) write(entry notify.Entry) {
	select {
	case l.entries <- entry:
	default:
	}
}

func (l *logger) writeEvent(event gate.Event) {
	if history.Privileged(event.UID) || l.users.Allow() {
		l.write(notify.EntryOf(event))
	}
}

func (l *logger) close() {
	done, limit := make(chan struct{}), time.After(time.Second)
	select {
	case l.flush <- done:
		select {
		case <-done:
		case <-limit:
		}
	case <-limit:
	}
}

func (l *logger) warn(message string) { l.write(notify.Warning(message)) }
