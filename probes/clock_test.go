package probes

import (
	"testing"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestClockAfter(t *testing.T) {
	playLocal(t, "/", []localStep{
		{"", "clock: {after: 2020-01-31}", ""},
		{"", "clock: {after: 2200-01-31}", "the clock says … UTC, want 2200-01-31 00:00:00 UTC or later"},
		{"", "clock: {after: 2200-01-31 12:30}", "…want 2200-01-31 12:30:00 UTC or later"},
		{"", "clock: {after: '2200-01-31T12:30:15+02:00'}", "…want 2200-01-31 10:30:15 UTC or later"},
		{"", "clock: {after: '2200-01-31 12:30:15 UTC'}", "…want 2200-01-31 12:30:15 UTC or later"},
	})
}

// A test may not change the clock's state, so only one answer is the real kernel's.
func TestClockSynchronized(t *testing.T) {
	var state unix.Timex
	code, err := unix.Adjtimex(&state)
	fixture.Must(t, err)
	want := probetest.Passes
	if code == unix.TIME_ERROR || state.Maxerror >= 16e6 {
		want = "the clock is not synchronized: …"
	}
	playLocal(t, "/", []localStep{{"", "clock: synchronized", want}, {"", "clock: true", want}, {"", "clock: {synchronized: yes, after: 2020-01-31}", want}})
}
