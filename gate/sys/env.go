package sys

import (
	"cmp"
	"strings"

	"readygate/gate"
)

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
			all = append(all, Assignment{Name: words[len(words)-1], Line: line, Exported: exported})
			rest = all[len(all)-1].scan(text[len(left)+1:])
		}
		line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return all
}

// IsVariableName reports whether s is letters, digits and "_", with no digit first.
func IsVariableName(s string) bool {
	return s != "" && gate.ConsistsOf(s, "_") && (s[0] < '0' || s[0] > '9')
}

// scan reads a value, which may span lines: quoted pieces, then bare text up to the end of the line.
func (a *Assignment) scan(text string) (rest string) {
	var value []byte
	for text = strings.TrimLeft(text, " \t"); strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'"); {
		quote := text[0]
		for text = text[1:]; text != "" && text[0] != quote; {
			if quote == '\'' || text[0] == '\\' && !strings.ContainsAny(text[1:min(2, len(text))], "\"\\$`\n") {
				value, text = append(value, text[0]), text[1:]
			} else {
				value, text = a.take(value, text)
			}
		}
		after, closed := strings.CutPrefix(text, string(quote))
		text, a.Unclosed = strings.TrimLeft(after, " \t"), !closed
		if text != after && strings.HasPrefix(text, "#") {
			a.Ambiguous = shellComment
		} else if text != after && text != "" && text[0] != '\n' {
			a.Ambiguous = shellQuote
		}
	}
	start, kept := len(value), len(value) // trailing blanks are dropped
	for text != "" && text[0] != '\n' {
		c := text[0]
		if c == '#' && len(value) > kept {
			a.Ambiguous = shellComment
		} else if c == '"' || c == '\'' {
			a.Ambiguous = cmp.Or(a.Ambiguous, shellQuote)
		}
		if value, text = a.take(value, text); c != ' ' && c != '\t' {
			kept = len(value)
		}
	}
	a.Value, a.Unquoted = string(value[:kept]), string(value[start:kept])
	return strings.TrimPrefix(text, "\n")
}

// take moves one byte from text to value. A backslash instead takes the next byte as it is, or joins two lines.
func (a *Assignment) take(value []byte, text string) (longer []byte, rest string) {
	c, next := text[0], text[1:min(2, len(text))]
	if c == '\\' {
		return append(value, strings.TrimPrefix(next, "\n")...), text[1+len(next):]
	}
	if c == '`' || c == '$' && (IsVariableName(next) || next == "{" || next == "(") {
		a.Ambiguous = shellExpands
	}
	return append(value, c), text[1:]
}
