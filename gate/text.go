package gate

import (
	"strconv"
	"strings"
	"time"
	"unicode"
)

// maxLine is the most bytes of one cause.
const maxLine = 1024

// OneLine makes text safe to print or store as one line: bounded, valid UTF-8,
// and with every character that could drive a terminal or forge a line escaped.
func OneLine(text string) string {
	var line strings.Builder
	for _, r := range strings.TrimSpace(text) {
		switch {
		case line.Len() >= maxLine:
			return line.String() + "…"
		case unicode.IsGraphic(r):
			line.WriteRune(r)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}

// FormatDuration writes d with no more digits than a reader needs.
func FormatDuration(d time.Duration) string {
	switch {
	case d == Never:
		return "never"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// Join is strings.Join for names of any type.
func Join[T ~string](names []T, separator string) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	return strings.Join(words, separator)
}

// QuoteNames writes names as `"a", "b"`.
func QuoteNames(names []Name) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(string(name))
	}
	return strings.Join(quoted, ", ")
}

// DescribeGates writes names as `gate "a"` or `gates "a", "b"`.
func DescribeGates(names []Name) string {
	if len(names) == 1 {
		return "gate " + QuoteNames(names)
	}
	return "gates " + QuoteNames(names)
}
