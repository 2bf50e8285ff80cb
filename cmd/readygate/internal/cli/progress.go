package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/systemd"
)

const (
	// A log gets the first few changes of cause at once, and then one in each quietPeriod.
	freeLines     = 10
	quietPeriod   = 5 * time.Second
	reminderEvery = 30 * time.Second
	clearLine     = "\r\x1b[K"
	// stderrTimeout is how long a wait lets a full pipe, or a terminal after ^S, hold it up.
	stderrTimeout = 2 * time.Second
)

// A progress shows what a wait is waiting for: in one live line on a terminal,
// as changes and reminders in a log, and in systemctl status.
type progress struct {
	out      io.Writer
	terminal *os.File // nil in a log

	mu        sync.Mutex // guards the rest, and out
	quiet     bool
	began     time.Time
	what      string
	timeout   time.Duration
	cause     string
	printed   string // the cause of the last line in a log
	printedAt time.Time
	lines     int
	told      map[string]bool
	live      bool // the terminal shows an unfinished line
	timer     *time.Timer
}

// terminalOf returns out if it is a terminal that can redraw, or nil.
func terminalOf(out io.Writer) *os.File {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return file
	}
	return nil
}

// newProgress also keeps a stderr that blocks from holding the wait up.
func (a *app) newProgress(quiet bool) *progress {
	p := &progress{terminal: terminalOf(a.stderr), began: time.Now(), quiet: quiet, told: map[string]bool{}}
	a.stderr = &droppingWriter{out: a.stderr}
	p.out, p.timer = a.stderr, time.AfterFunc(gate.Never, func() { p.update(func() {}) })
	return p
}

// update makes a change, shows what is due, and sets the timer for what is next.
func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch change(); {
	case p.quiet || p.cause == "":
		p.erase()
	case p.terminal != nil:
		p.draw()
		p.timer.Reset(time.Second)
	default:
		p.timer.Reset(p.log())
	}
}

func (p *progress) stop() { p.update(func() { p.quiet = true }) }

// pause leaves the terminal to a command. What is shown next has a clock of its own.
func (p *progress) pause() { p.update(func() { p.cause, p.printed, p.began = "", "", time.Now() }) }

func (p *progress) show(what, cause string, timeout time.Duration) {
	p.update(func() {
		p.what, p.cause, p.timeout = what, cause, timeout
		systemd.Notify(systemd.Status(fmt.Sprintf("readygate: waiting for %s: %s", what, cause)))
	})
}

// Notice prints a line. One that comes again with each connection is printed once.
func (p *progress) Notice(line string) {
	p.update(func() {
		if !p.told[line] {
			p.told[line] = true
			p.erase()
			fmt.Fprintf(p.out, "readygate: %s\n", line)
		}
	})
}

// durations matches the figures in a cause that change by the second.
var durations = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b([0-9.]+(ms|µs|[dhms]))+\b`) })

// log prints the cause if it is time to, and returns when it next may be.
func (p *progress) log() time.Duration {
	changed := p.cause != p.printed && (p.printed == "" || durations().ReplaceAllString(p.cause, "") != durations().ReplaceAllString(p.printed, ""))
	pause, verb := reminderEvery, "still waiting"
	if changed {
		if pause, verb = quietPeriod, "waiting"; p.lines < freeLines {
			pause = 0
		}
	}
	if left := pause - time.Since(p.printedAt); left > 0 {
		return left
	}
	fmt.Fprintf(p.out, "readygate: %s for %s (%s): %s\n", verb, p.what, p.clock(), p.cause)
	p.printed, p.printedAt = p.cause, time.Now()
	p.lines++
	return reminderEvery
}

func (p *progress) clock() string {
	elapsed := time.Since(p.began).Truncate(time.Second).String()
	if p.timeout == gate.Never {
		return elapsed + ", no timeout"
	}
	return elapsed + " of " + gate.FormatDuration(p.timeout)
}

func (p *progress) draw() {
	line := []rune(fmt.Sprintf("waiting for %s (%s): %s", p.what, p.clock(), p.cause))
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 2 && len(line) >= width {
		line = append(line[:width-2], '…') // a line that wraps could not be erased
	}
	fmt.Fprint(p.out, clearLine+string(line))
	p.live = true
}

func (p *progress) erase() {
	if p.live {
		fmt.Fprint(p.out, clearLine)
		p.live = false
	}
}

// A droppingWriter drops what its reader does not take in time, so that a
// wait meets its deadline whatever becomes of its output.
type droppingWriter struct {
	out  io.Writer
	mu   sync.Mutex  // orders writes
	busy atomic.Bool // a write has not returned, though it may have been given up on
}

func (w *droppingWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy.Swap(true) {
		return 0, os.ErrDeadlineExceeded
	}
	own := slices.Clone(text)
	return sys.Within(stderrTimeout, "stderr", func() (int, error) {
		defer w.busy.Store(false)
		return w.out.Write(own)
	})
}
