package gate

import (
	"errors"
	"strings"
	"unicode"
)

type (
	cheapError struct{ error }
	finalError struct{ error }
)

func (e cheapError) Unwrap() error { return e.error }
func (e finalError) Unwrap() error { return e.error }

// Cheap marks a failure that cost no server anything, such as a refused
// connection, so that it may be retried fast.
func Cheap(err error) error { return cheapError{err} }

// Final marks a failure that ends a wait at once, such as a failure marker.
func Final(err error) error { return finalError{err} }

// IsCheap reports whether err was marked with Cheap.
func IsCheap(err error) bool {
	_, ok := errors.AsType[cheapError](err)
	return ok
}

// IsFinal reports whether err was marked with Final.
func IsFinal(err error) bool {
	_, ok := errors.AsType[finalError](err)
	return ok
}

type tryError struct {
	error
	command []string
}

func (e tryError) Unwrap() error { return e.error }

// Try adds to a failure the one command that surely mends it, in place of any
// that err has. With no command, it takes that away.
func Try(err error, command ...string) error { return tryError{err, command} }

// NextStep returns the command that Try gave err, as a line to paste into a shell, or "".
func NextStep(err error) string {
	e, _ := errors.AsType[tryError](err)
	words := make([]string, len(e.command))
	for i, word := range e.command {
		words[i] = word
		if word == "" || strings.ContainsFunc(word, needsQuotes) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	if line := strings.Join(words, " "); line == OneLine(line) {
		return line
	}
	return "" // escaped or cut short, it would be another command
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+:@,", r)
}
