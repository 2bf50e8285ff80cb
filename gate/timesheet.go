package gate

import (
	"slices"
	"time"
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
	same := func(s Span) bool { return s.Phase == span.Phase && s.Gate == span.Gate && s.Check == span.Check }
	if last := len(t.spans) - 1; last >= 0 {
		if same(t.spans[last]) {
			news := t.spans[last].Cause != span.Cause
			t.spans[last].Cause = span.Cause
			return news
		}
		t.spans[last].Took += now.Sub(t.since)
		t.since = now
	}
	if len(t.spans) == MaxSpans {
		// Fold an earlier stretch of the same thing into this one; failing that, the two oldest into one.
		if i := slices.IndexFunc(t.spans, same); i >= 0 {
			span.Took = t.spans[i].Took
			t.spans = slices.Delete(t.spans, i, i+1)
		} else {
			t.spans[1].Took += t.spans[0].Took
			t.spans = slices.Delete(t.spans, 0, 1)
		}
	}
	t.spans = append(t.spans, span)
	return true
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
