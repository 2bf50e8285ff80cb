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
	// A wait asks systemd for more time in small steps, so that one that is
	// itself stuck still meets the start timeout.
	extendEvery = 10 * time.Second
	extendBy    = 90 * time.Second
	clearLine   = "\r\x1b[K"
)

// A progress shows what a wait is waiting for: in one live line on a terminal,
// as changes and reminders in a log, and in systemctl status.
type progress struct {
	out      io.Writer
	terminal *os.File // nil in a log
	what     string
	began    time.Time
	quiet    bool
	// onFirstCause is called, on a goroutine of its own, once the wait proves not to pass at once.
	onFirstCause func(timeout time.Duration)

	mu        sync.Mutex // guards the rest, and out
	timeout   time.Duration
	sheet     gate.Timesheet
	current   gate.Span
	printed   string // the cause of the last line in a log
	printedAt time.Time
	lines     int
	told      map[string]bool
	live      bool // the terminal shows an unfinished line
	extended  time.Time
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

func newProgress(out io.Writer, terminal *os.File, names []gate.Name, began time.Time, quiet bool) *progress {
	p := &progress{out: out, terminal: terminal, what: gate.DescribeGates(names), began: began, quiet: quiet, told: map[string]bool{}}
	p.sheet.Start(began)
	return p
}

func (p *progress) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(gate.Never, p.tick)
	p.refresh()
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.timer.Stop()
	p.erase()
}

func (p *progress) setTimeout(timeout time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timeout = timeout
}

// note shows a new cause.
func (p *progress) note(span gate.Span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.Cause == "" && p.onFirstCause != nil {
		go p.onFirstCause(p.timeout)
	}
	p.current = span
	if p.sheet.Note(span, time.Now()) {
		notify.Send(notify.Status(fmt.Sprintf("readygate: waiting for %s: %s", p.what, span.Cause)))
	}
	p.refresh()
}

// book adds a cause to the record without showing it.
func (p *progress) book(span gate.Span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sheet.Note(span, time.Now())
}

func (p *progress) cause() gate.Span {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *progress) spent() []gate.Span {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sheet.Spans(time.Now())
}

// say prints a line that stays.
func (p *progress) say(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintf(p.out, "readygate: %s\n", line)
	p.refresh()
}

// sayOnce is say for a line that may come again with each connection.
func (p *progress) sayOnce(line string) {
	p.mu.Lock()
	repeated := p.told[line]
	p.told[line] = true
	p.mu.Unlock()
	if !repeated {
		p.say(line)
	}
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refresh()
}

// refresh does what is due and sets the timer for what is next.
func (p *progress) refresh() {
	if p.stopped || p.timer == nil {
		return
	}
	next := gate.Never
	if notify.Allowed() {
		if time.Since(p.extended) >= extendEvery {
			p.extended = time.Now()
			notify.Send(notify.Extend(extendBy))
		}
		next = extendEvery - time.Since(p.extended)
	}
	switch {
	case p.quiet || p.current.Cause == "":
	case p.terminal != nil:
		p.draw()
		next = min(next, time.Second)
	default:
		next = min(next, p.log())
	}
	p.timer.Reset(next)
}

// durations matches the figures in a cause that change by the second.
var durations = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b([0-9.]+(ms|µs|[dhms]))+\b`) })

// log prints the cause if it is time to, and returns when it next may be.
func (p *progress) log() time.Duration {
	gist := p.current.Cause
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
	line := []rune(fmt.Sprintf("waiting for %s (%s): %s", p.what, p.clock(), p.current.Cause))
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
