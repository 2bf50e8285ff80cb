package textfile

import "strings"

// An Assignment is one NAME=value of an env file.
type Assignment struct {
	Name, Value string
	Line        int
	Exported    bool   // it begins with "export", so systemd skips it
	Unclosed    bool   // a quote runs to the end of the file
	Unquoted    string // the end of Value that was outside quotes
	Ambiguous   string // why a shell would read another value, if it would
}

const (
	shellExpands = `has a "$" or "` + "`" + `" that a shell would expand and systemd would not; write the value out, in 'single quotes' if it is meant as it stands`
	shellComment = `is followed by a "#" that is a comment to a shell and part of the value to systemd; move the comment to its own line, or quote the value`
	shellQuote   = `has a quote in mid-value, which a shell would drop and systemd would keep; quote the whole value`
)

// ParseEnv reads text as systemd reads an EnvironmentFile=: it expands nothing,
// and skips lines that are not assignments.
func ParseEnv(text string) []Assignment {
	var all []Assignment
	for line := 1; text != ""; {
		first, rest, _ := strings.Cut(text, "\n")
		left, _, assigns := strings.Cut(first, "=")
		words := strings.Fields(left)
		exported := len(words) == 2 && words[0] == "export"
		if assigns && (len(words) == 1 || exported) && IsVariableName(words[len(words)-1]) {
			s := envScanner{Assignment: Assignment{Name: words[len(words)-1], Line: line, Exported: exported}, rest: text[len(left)+1:]}
			s.scan()
			all, rest = append(all, s.Assignment), s.rest
		}
		line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return all
}

// IsVariableName reports whether s is letters, digits and "_", with no digit first.
func IsVariableName(s string) bool {
	for i, r := range s {
		letter := r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return s != ""
}

// An envScanner reads one value, which may span lines.
type envScanner struct {
	Assignment
	rest  string
	value []byte
}

func (s *envScanner) next() (c byte, ok bool) {
	if s.rest == "" {
		return 0, false
	}
	c, s.rest = s.rest[0], s.rest[1:]
	return c, true
}

// scan reads quoted pieces, then bare text up to the end of the line.
func (s *envScanner) scan() {
	for s.rest = strings.TrimLeft(s.rest, " \t"); strings.HasPrefix(s.rest, `"`) || strings.HasPrefix(s.rest, "'"); {
		s.quoted()
		if after := strings.TrimLeft(s.rest, " \t"); after != s.rest {
			if s.rest = after; strings.HasPrefix(after, "#") {
				s.Ambiguous = shellComment
			} else if after != "" && after[0] != '\n' {
				s.Ambiguous = shellQuote
			}
		}
	}
	start, kept := len(s.value), len(s.value) // trailing blanks are dropped
	for c, ok := s.next(); ok && c != '\n'; c, ok = s.next() {
		switch {
		case c == '#' && len(s.value) > kept:
			s.Ambiguous = shellComment
		case (c == '"' || c == '\'') && s.Ambiguous == "":
			s.Ambiguous = shellQuote
		}
		if s.add(c, c == '\\'); c != ' ' && c != '\t' {
			kept = len(s.value)
		}
	}
	s.Value = string(s.value[:kept])
	s.Unquoted = s.Value[start:]
}

func (s *envScanner) quoted() {
	quote, _ := s.next()
	for {
		switch c, ok := s.next(); {
		case !ok || c == quote:
			s.Unclosed = !ok
			return
		case quote == '\'':
			s.value = append(s.value, c)
		default:
			s.add(c, c == '\\' && s.rest != "" && strings.IndexByte("\"\\$`\n", s.rest[0]) >= 0)
		}
	}
}

// add appends c. An escape instead takes the next byte as it is, or joins two lines.
func (s *envScanner) add(c byte, escape bool) {
	if escape {
		if c, ok := s.next(); ok && c != '\n' {
			s.value = append(s.value, c)
		}
		return
	}
	if c == '`' || c == '$' && s.rest != "" && (IsVariableName(s.rest[:1]) || s.rest[0] == '{' || s.rest[0] == '(') {
		s.Ambiguous = shellExpands
	}
	s.value = append(s.value, c)
}
