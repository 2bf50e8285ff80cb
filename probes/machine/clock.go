package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/option"
)

// Clock passes when the wall clock can be trusted.
type Clock struct {
	Synchronized Synchronized `key:"synchronized" doc:"A time service must have told the kernel that the clock is synchronized."`
	After        Moment       `key:"after" doc:"A date, or a date and time, that the clock must have passed. It is in UTC unless it names a zone."`
}

// Synchronized is a boolean that may also be written as its own name, so that
// "clock: synchronized" reads as it should.
type Synchronized bool

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Synchronized) UnmarshalText(text []byte) error {
	switch strings.ToLower(strings.TrimSpace(string(text))) {
	case "synchronized", "synchronised", "synced", "sync":
		*s = true
		return nil
	}
	value, err := option.ParseBool(string(text))
	if err != nil {
		return fmt.Errorf(`%s is not "synchronized", true or false; a date goes in {after: DATE}`, option.Quote(string(text)))
	}
	*s = Synchronized(value)
	return nil
}

// A Moment is written as 2026-01-31, 2026-01-31 12:00 or in RFC 3339.
type Moment struct{ time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Moment) UnmarshalText(text []byte) error {
	written := strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(string(text))), " UTC")
	written = strings.Replace(written, "T", " ", 1)
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.Parse(time.DateOnly+clock+zone, written); err == nil {
				m.Time = t
				return nil
			}
		}
	}
	return fmt.Errorf("%s is not a date, such as 2026-01-31 or 2026-01-31T12:00:00Z", option.Quote(string(text)))
}

// Validate implements option.Validator.
func (c *Clock) Validate() error {
	if !bool(c.Synchronized) && c.After.IsZero() {
		return option.Errorf("synchronized", "this clock check could never fail: ask for synchronized or after")
	}
	return nil
}

// Describe implements gate.Describer. A clock that is slewed into step raises no event.
func (c *Clock) Describe() gate.Traits {
	subject := "synchronized"
	if !c.Synchronized {
		subject = "after-" + strings.TrimSuffix(c.After.UTC().Format(time.RFC3339), "T00:00:00Z")
	}
	return gate.Traits{Subject: subject, Hints: gate.Hints{Clock: true}, Pace: gate.Pace{Retry: 250 * time.Millisecond}}
}

// Check implements gate.Probe.
func (c *Clock) Check(context.Context) error {
	if now := time.Now(); now.Before(c.After.Time) {
		return fmt.Errorf("the clock says %s UTC, want %s or later", now.UTC().Format("2006-01-02 15:04"), c.After.UTC().Format(time.DateTime+" UTC"))
	}
	if !c.Synchronized {
		return nil
	}
	var state unix.Timex // with no modes set, adjtimex only reads
	if _, err := unix.Adjtimex(&state); errors.Is(err, unix.EPERM) {
		return errors.New("cannot tell whether the clock is synchronized: a sandbox, such as ProtectClock=, forbids adjtimex")
	} else if err != nil {
		return fmt.Errorf("cannot tell whether the clock is synchronized: adjtimex: %w", err)
	}
	return judgeClock(&state)
}

// judgeClock wants the flag as well as a bound on the error. A service that has
// only just started may set the bound, which is all that timedatectl looks at.
func judgeClock(state *unix.Timex) error {
	const unbounded = 16_000_000 // µs: where the kernel's estimate stops growing
	switch {
	case state.Maxerror >= unbounded:
		return errors.New("the clock is not synchronized: no time service has told the kernel so, or not for hours")
	case state.Status&unix.STA_UNSYNC != 0:
		return errors.New("the clock is not synchronized: a time service has run, but the kernel's UNSYNC flag is still set (chrony clears it only with rtcsync)")
	}
	return nil
}
