package config

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"readygate/gate"
)

// An assignment is a variable's value in an env file.
type assignment struct {
	value string
	at    gate.Position
	// fault says why the value cannot be trusted. It is an error only if the
	// variable is used, since env files are written for other programs.
	fault string
}

const (
	faultExpands = `has a "$" or "` + "`" + `" that a shell would expand and systemd would not; write the value out, in 'single quotes' if it is meant as it stands`
	faultComment = `is followed by a "#" that is a comment to a shell and part of the value to systemd; move the comment to its own line, or quote the value`
	faultQuote   = `has a quote in mid-value, which a shell would drop and systemd would keep; quote the whole value`
	faultPasted  = `has a curly quote, a non-breaking space or a byte that is not UTF-8; type it again`
)

// parseEnvFile adds the assignments of a file in the syntax that systemd's
// EnvironmentFile= and a shell share. Like systemd, it skips other lines.
func parseEnvFile(file, text string, into map[string]assignment) error {
	for line := 1; text != ""; {
		first, rest, _ := strings.Cut(text, "\n")
		name, _, assigns := strings.Cut(first, "=")
		valueStart := len(name) + 1
		if fields := strings.Fields(name); len(fields) == 2 && fields[0] == "export" {
			name = fields[1]
		}
		if name = strings.TrimSpace(name); assigns && isVariableName(name) {
			at := gate.Position{File: file, Line: line}
			s := envScanner{rest: text[valueStart:]}
			if !s.scan() {
				return fmt.Errorf("%s: the value of %s has a quote that is not closed", at, name)
			}
			into[name] = assignment{value: string(s.value), at: at, fault: s.fault}
			rest = s.rest
		}
		line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return nil
}

// An envScanner reads one value, which may span lines.
type envScanner struct {
	rest  string
	value []byte
	fault string
}

func (s *envScanner) next() (c byte, ok bool) {
	if s.rest == "" {
		return 0, false
	}
	c, s.rest = s.rest[0], s.rest[1:]
	return c, true
}

// scan reports whether every quote was closed.
func (s *envScanner) scan() bool {
	s.rest = strings.TrimLeft(s.rest, " \t")
	for s.rest != "" && (s.rest[0] == '"' || s.rest[0] == '\'') {
		if !s.quoted() {
			return false
		}
	}
	s.unquoted()
	if strings.ContainsRune(string(s.value), utf8.RuneError) {
		s.fault = faultPasted
	}
	return true
}

func (s *envScanner) quoted() bool {
	quote, _ := s.next()
	for {
		c, ok := s.next()
		switch {
		case !ok || c == quote:
			return ok
		case quote == '\'':
			s.value = append(s.value, c)
		case c == '\\' && s.rest != "" && strings.IndexByte("\"\\$`\n", s.rest[0]) >= 0:
			s.escape()
		default:
			s.add(c)
		}
	}
}

func (s *envScanner) unquoted() {
	start, kept := len(s.value), len(s.value) // trailing blanks are dropped
	for c, ok := s.next(); ok && c != '\n'; c, ok = s.next() {
		switch {
		case c == '\\':
			s.escape()
		case c == '#' && len(s.value) > kept:
			s.fault = faultComment
			s.add(c)
		case c == '"' || c == '\'':
			if s.fault == "" {
				s.fault = faultQuote
			}
			s.add(c)
		default:
			s.add(c)
		}
		if c != ' ' && c != '\t' {
			kept = len(s.value)
		}
	}
	s.value = s.value[:kept]
	if pasteDamage(string(s.value[start:])) != "" {
		s.fault = faultPasted
	}
}

// escape takes the byte after a backslash as it is, or joins two lines.
func (s *envScanner) escape() {
	if c, ok := s.next(); ok && c != '\n' {
		s.value = append(s.value, c)
	}
}

func (s *envScanner) add(c byte) {
	if c == '`' || c == '$' && s.rest != "" && (isVariableName(s.rest[:1]) || s.rest[0] == '{' || s.rest[0] == '(') {
		s.fault = faultExpands
	}
	s.value = append(s.value, c)
}
