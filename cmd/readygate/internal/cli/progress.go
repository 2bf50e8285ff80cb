package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"time"

	"golang.org/x/term"

	"readygate/gate"
	"readygate/units/notify"
)

const (
	// A log gets the first few changes of cause at once, and then one in each quietPeriod.
	freeLines     = 10
	quietPeriod   = 5 * time.Second
	reminderEvery = 30 * time.Second
	clearLine     = "\r\x1b[K"
)

// A progress shows what a wait is waiting for: in one live line on a terminal,
// as changes and reminders in a log, and in systemctl status.
type progress struct {
	out      io.Writer
	terminal *os.File           // nil in a log
	names    func() []gate.Name // of a wait
	began    time.Time
	quiet    bool
	// onFirstCause is called, on a goroutine of its own, once the wait proves not to pass at once.
	onFirstCause func(timeout time.Duration)

	mu        sync.Mutex // guards the rest, and out
	what      string
	timeout   time.Duration
	cause     string
	printed   string // the cause of the last line in a log
	printedAt time.Time
	lines     int
	told      map[string]bool
	live      bool // the terminal shows an unfinished line
	timer     *time.Timer
	stopped   bool
}

// terminalOf returns out if it is a terminal that can redraw, or nil.
func terminalOf(out io.Writer) *os.File {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return file
	}
	return nil
}

// newProgress also keeps a stderr that blocks from holding the wait up.
func (a *app) newProgress(names func() []gate.Name, quiet bool) *progress {
	p := &progress{terminal: terminalOf(a.stderr), names: names, began: time.Now(), quiet: quiet, told: map[string]bool{}}
	a.stderr = &droppingWriter{out: a.stderr}
	p.out, p.timer = a.stderr, time.AfterFunc(gate.Never, p.tick)
	return p
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.timer.Stop()
	p.erase()
}

// Cause implements wait.Listener.
func (p *progress) Cause(span gate.Span, timeout time.Duration) {
	p.show(gate.DescribeGates(p.names()), span.Cause, timeout)
}

// pause leaves the terminal to a command. What is shown next has a clock of its own.
func (p *progress) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.cause, p.printed, p.began = "", "", time.Now()
}

func (p *progress) show(what, cause string, timeout time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == "" && p.onFirstCause != nil {
		go p.onFirstCause(timeout)
	}
	p.what, p.cause, p.timeout = what, cause, timeout
	notify.Send(notify.Status(fmt.Sprintf("readygate: waiting for %s: %s", p.what, p.cause)))
	p.refresh()
}

// Notice implements wait.Listener. A line that comes again with each connection is printed once.
func (p *progress) Notice(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.told[line] {
		p.told[line] = true
		p.erase()
		fmt.Fprintf(p.out, "readygate: %s\n", line)
		p.refresh()
	}
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refresh()
}

// refresh shows what is due and sets the timer for what is next.
func (p *progress) refresh() {
	switch {
	case p.stopped || p.quiet || p.cause == "":
	case p.terminal != nil:
		p.draw()
		p.timer.Reset(time.Second)
	default:
		p.timer.Reset(p.log())
	}
}

// durations matches the figures in a cause that change by the second.
var durations = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b([0-9.]+(ms|µs|[dhms]))+\b`) })

// log prints the cause if it is time to, and returns when it next may be.
func (p *progress) log() time.Duration {
	gist := p.cause
	changed := gist != p.printed && (p.printed == "" || durations().ReplaceAllString(gist, "") != durations().ReplaceAllString(p.printed, ""))
	pause, verb := reminderEvery, "still waiting"
	if changed {
		if pause, verb = quietPeriod, "waiting"; p.lines < freeLines {
			pause = 0
		}
	}
	if left := pause - time.Since(p.printedAt); left > 0 {
		return left
	}
	fmt.Fprintf(p.out, "readygate: %s for %s (%s): %s\n", verb, p.what, p.clock(), gist)
	p.printed, p.printedAt = gist, time.Now()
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
