package gate

import (
	"errors"
	"strings"
	"unicode"
)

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

// NextStep returns the command that mends the cause of a wait, or "".
func (r Result) NextStep() string {
	for _, g := range r.Gates {
		for _, check := range g.Checks {
			if g.Name == r.Cause.Gate && check.ID == r.Cause.Check {
				return check.Try
			}
		}
	}
	return ""
}
