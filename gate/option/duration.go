package option

import (
	"errors"
	"fmt"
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
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}} {
		if rest >= unit.size {
			fmt.Fprintf(&b, "%d%s", rest/unit.size, unit.name)
			rest %= unit.size
		}
	}
	if rest > 0 {
		b.WriteString(rest.String())
	}
	return b.String()
}

var durationUnits = []struct {
	size  time.Duration
	words []string
}{
	{time.Second, []string{"seconds", "second", "secs", "sec", "s"}},
	{time.Minute, []string{"minutes", "minute", "mins", "min", "m"}},
	{time.Hour, []string{"hours", "hour", "hrs", "hr", "h"}},
	{day, []string{"days", "day", "d"}},
	{7 * day, []string{"weeks", "week", "w"}},
	{year, []string{"years", "year", "y"}},
	{time.Millisecond, []string{"milliseconds", "millisecond", "msec", "ms"}},
	{time.Microsecond, []string{"usec", "us", "µs"}},
	{time.Nanosecond, []string{"nsec", "ns"}},
}

// ParseDuration reads a duration as Go or systemd writes it. A bare number is seconds.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.TrimSpace(s)
	d, err := sumDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%s is not a duration: %w", Quote(s), err)
	}
	return d, nil
}

func sumDuration(s string) (time.Duration, error) {
	if strings.HasPrefix(s, "-") {
		return 0, errors.New("it is negative")
	}
	var total time.Duration
	for rest := s; ; {
		number, after := cutNumber(rest)
		value, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return 0, errors.New("want a number and a unit, such as 90s, 5min, 1h 30m or 30d")
		}
		after = strings.TrimSpace(after)
		rest = strings.TrimLeftFunc(after, unicode.IsLetter)
		word := after[:len(after)-len(rest)]
		rest = strings.TrimSpace(rest)
		switch {
		case number == s:
			word = "s"
		case word == "" && strings.HasPrefix(rest, ","):
			return 0, errors.New("write a number without commas, such as 1.5s or 1500s")
		case word == "":
			return 0, fmt.Errorf("%s has no unit, such as s, m, h or d", Quote(number))
		}
		unit, err := durationUnit(word)
		if err != nil {
			return 0, err
		}
		if value*float64(unit) > float64(maxDuration-total) {
			return 0, errors.New("it is longer than 100 years")
		}
		total += time.Duration(math.Round(value * float64(unit)))
		if rest == "" {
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
	for _, unit := range durationUnits {
		if slices.Contains(unit.words, lower) {
			return unit.size, nil
		}
		known = append(known, unit.words...)
	}
	if strings.HasPrefix(lower, "mo") {
		return 0, errors.New("months differ in length; write days, such as 30d")
	}
	if near, ok := Nearest(lower, known); ok {
		return 0, fmt.Errorf("unknown unit %s; did you mean %q?", Quote(word), near)
	}
	return 0, fmt.Errorf("unknown unit %s; want ms, s, m, h, d, w or y", Quote(word))
}

// ParseTimeout reads a wait's timeout: a duration above zero, or "never" for gate.Never.
func ParseTimeout(s string) (time.Duration, error) {
	word := strings.ToLower(strings.TrimSpace(s))
	if word == "never" {
		return gate.Never, nil
	}
	d, err := ParseDuration(s)
	if err != nil {
		if _, ok := Nearest(word, []string{"never", "infinity", "infinite", "forever", "none", "off"}); ok || word == "-1" {
			return 0, fmt.Errorf(`%s is not a duration; did you mean "never"?`, Quote(s))
		}
		return 0, err
	}
	if d == 0 {
		return 0, errors.New(`0 means "for ever" to some tools and "once" to others; write "never" or a duration such as 10m`)
	}
	return d, nil
}
