package gate

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// MaxSpans bounds what one wait records, however often its checks flap.
const MaxSpans = 16

// A Timesheet adds up what a wait spends its time on.
type Timesheet struct {
	spans []Span
	since time.Time // of the time not yet booked to the last span
}

// Start begins the clock. The time until the first Note goes to its span.
func (t *Timesheet) Start(now time.Time) { t.since = now }

// Note says what holds the wait from now on, and reports whether that is news.
func (t *Timesheet) Note(span Span, now time.Time) bool {
	if span.Cause == "" {
		return false
	}
	span.Took = 0
	if len(t.spans) > 0 {
		last := &t.spans[len(t.spans)-1]
		if last.Phase == span.Phase && last.Gate == span.Gate && last.Check == span.Check && withoutFigures(last.Cause) == withoutFigures(span.Cause) {
			news := last.Cause != span.Cause
			last.Cause = span.Cause
			return news
		}
		last.Took += now.Sub(t.since)
		t.since = now
	}
	if len(t.spans) == MaxSpans { // the shortest stretch is folded into the next
		i := slices.Index(t.spans, slices.MinFunc(t.spans[:MaxSpans-1], func(a, b Span) int { return cmp.Compare(a.Took, b.Took) }))
		t.spans[i+1].Took += t.spans[i].Took
		t.spans = slices.Delete(t.spans, i, i+1)
	}
	t.spans = append(t.spans, span)
	return true
}

// withoutFigures drops each number and its unit, as in "1m5s", so that a cause
// whose figures tick stays one cause.
func withoutFigures(cause string) string {
	inFigure := false
	return strings.Map(func(r rune) rune {
		if inFigure = unicode.IsDigit(r) || inFigure && (r == '.' || unicode.IsLetter(r)); inFigure {
			return -1
		}
		return r
	}, cause)
}

// JoinSpans returns the spans of a wait that went on in another process, within MaxSpans.
func JoinSpans(before, after []Span) []Span {
	var sheet Timesheet
	var now time.Time
	for _, span := range slices.Concat(before, after) {
		sheet.Note(span, now)
		now = now.Add(span.Took)
	}
	return sheet.Spans(now)
}

// Spans returns the stretches up to now.
func (t *Timesheet) Spans(now time.Time) []Span {
	spans := slices.Clone(t.spans)
	if len(spans) > 0 {
		spans[len(spans)-1].Took += now.Sub(t.since)
	}
	return spans
}
