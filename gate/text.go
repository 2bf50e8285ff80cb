package gate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// maxLine is the most bytes of one cause.
const maxLine = 1024

// OneLine is Printable for a cause: trimmed, and of bounded length.
func OneLine(text string) string { return escape(strings.TrimSpace(text), maxLine) }

// Printable makes text safe to print or store as one line: valid UTF-8, with
// every character that could drive a terminal or forge a line escaped.
func Printable(text string) string { return escape(text, math.MaxInt) }

func escape(text string, limit int) string {
	var line strings.Builder
	for _, r := range text {
		switch {
		case line.Len() >= limit:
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

// ListSome joins the first few items and counts the rest.
func ListSome[T any](items []T) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, OneLine(fmt.Sprint(item)))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(items)-most)
	}
	return strings.Join(words, ", ")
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
	switch len(names) {
	case 0:
		return "no gate"
	case 1:
		return "gate " + QuoteNames(names)
	}
	return "gates " + QuoteNames(names)
}

// ConsistsOf reports whether text has only ASCII's letters and digits, and the given punctuation.
func ConsistsOf(text, punctuation string) bool {
	return strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+punctuation) == ""
}

// AppendNew appends an item, unless it is empty or the list has it.
func AppendNew[T comparable](list []T, item T) []T {
	if item == *new(T) || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
