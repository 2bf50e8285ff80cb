package probes

import (
	"fmt"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// listSome joins the first few items and counts the rest.
func listSome[T any](items []T) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, gate.OneLine(fmt.Sprint(item)))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(items)-most)
	}
	return strings.Join(words, ", ")
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// roughly cuts a span to its largest units, so that a cause does not change at every run.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		d = d.Truncate(day)
	case d >= 2*time.Hour:
		d = d.Truncate(time.Hour)
	case d >= 2*time.Minute:
		d = d.Truncate(time.Minute)
	case d >= time.Second:
		d = d.Truncate(time.Second)
	default:
		d = d.Truncate(time.Millisecond)
	}
	return option.Duration(d).String()
}
