package option

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"readygate/gate"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// maxDuration keeps sums of durations far from overflow.
	maxDuration = 100 * year
)

// A Duration is written as 60, 90s, 5min, 1h 30m or 30d.
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler with ParseDuration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// String returns the shortest usual form, such as "1h30m" or "30d", which ParseDuration reads back.
func (d Duration) String() string {
	rest := time.Duration(d)
	if rest == gate.Never {
		return "never"
	}
	if rest < time.Minute {
		return rest.String()
	}
	var b strings.Builder
	for i, size := range []time.Duration{day, time.Hour, time.Minute} {
		if rest >= size {
			fmt.Fprintf(&b, "%d%c", rest/size, "dhm"[i])
			rest %= size
		}
	}
	if rest > 0 {
		b.WriteString(rest.String())
	}
	return b.String()
}

// durationUnits has the words of Go and of systemd.
var durationUnits = map[time.Duration]string{
	time.Nanosecond: "nsec ns", time.Microsecond: "usec us µs", time.Millisecond: "milliseconds millisecond msec ms",
	time.Second: "seconds second secs sec s", time.Minute: "minutes minute mins min m", time.Hour: "hours hour hrs hr h",
	day: "days day d", 7 * day: "weeks week w", year: "years year y",
}

// ParseDuration reads a duration as Go or systemd writes it. A bare number is seconds.
func ParseDuration(s string) (time.Duration, error) {
	var total time.Duration
	s = strings.TrimSpace(s)
	for rest := s; ; {
		number, after := cutWhile(rest, isDecimal)
		word, after := cutWhile(after, unicode.IsLetter)
		if number == s {
			word = "s"
		}
		value, notNumber := strconv.ParseFloat(number, 64)
		unit, err := durationUnit(word)
		switch {
		case strings.HasPrefix(s, "-"):
			err = errors.New("it is negative")
		case notNumber != nil || word == "":
			err = errors.New("want a number and a unit, such as 90s, 1.5h, 1h 30m or 30d")
		case value*float64(unit) > float64(maxDuration-total):
			err = errors.New("it is longer than 100 years")
		}
		if err != nil {
			return 0, fmt.Errorf("%s is not a duration: %w", Quote(s), err)
		}
		if total, rest = total+time.Duration(math.Round(value*float64(unit))), after; rest == "" {
			return total, nil
		}
	}
}

func durationUnit(word string) (time.Duration, error) {
	if word == "M" {
		return 0, errors.New(`"M" is months to systemd and minutes to others; write "m" for minutes or "d" for days`)
	}
	lower := strings.ToLower(word)
	var known []string
	for _, size := range slices.Backward(slices.Sorted(maps.Keys(durationUnits))) {
		if known = append(known, strings.Fields(durationUnits[size])...); slices.Contains(known, lower) {
			return size, nil
		}
	}
	if near, ok := Nearest(lower, known); ok {
		return 0, fmt.Errorf("unknown unit %s; did you mean %q?", Quote(word), near)
	}
	return 0, fmt.Errorf("unknown unit %s; want ms, s, m, h, d, w or y", Quote(word))
}

// ParseTimeout reads a wait's timeout: a duration above zero, or "never" for gate.Never.
func ParseTimeout(s string) (time.Duration, error) {
	word := strings.ToLower(strings.TrimSpace(s))
	_, meansNever := Nearest(word, []string{"never", "infinity", "infinite", "forever", "none", "off"})
	d, err := ParseDuration(s)
	switch {
	case word == "never":
		return gate.Never, nil
	case err != nil && (meansNever || word == "-1"):
		err = fmt.Errorf(`%s is not a duration; did you mean "never"?`, Quote(s))
	case err == nil && d == 0:
		err = errors.New(`0 means "for ever" to some tools and "once" to others; write "never" or a duration such as 10m`)
	}
	return d, err
}
