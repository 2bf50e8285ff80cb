package unitfile

import (
	"errors"
	"strconv"
	"strings"

	"readygate/gate"
)

const whitespace = " \t\n\r"

// A Setting is one Key=Value line, with its continuations joined and nothing expanded.
type Setting struct {
	Section, Key, Value string
	Source              gate.Position // its first line
}

// Parse returns the settings of one file. Like systemd, it skips lines that are none.
func Parse(path string, text []byte) (settings []Setting) {
	unix := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\n").Replace(strings.TrimPrefix(string(text), "\ufeff"))
	var joined []string // the lines that continue each other
	section, first := "", 0
	for i, line := range strings.Split(unix+"\n", "\n") { // an empty line ends the last continuation
		if start := strings.TrimLeft(line, whitespace); start != "" && (start[0] == '#' || start[0] == ';') {
			continue // also in the middle of a continued line
		}
		if joined == nil {
			first = i + 1
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			joined = append(joined, line[:len(line)-1])
			continue
		}
		line, joined = strings.Trim(strings.Join(append(joined, line), " "), whitespace), nil
		if strings.HasPrefix(line, "[") {
			section = strings.TrimSuffix(line[1:], "]")
		} else if key, value, ok := strings.Cut(line, "="); ok && section != "" && key != "" {
			settings = append(settings, Setting{section, strings.Trim(key, whitespace), strings.Trim(value, whitespace), gate.Position{File: path, Line: first}})
		}
	}
	return settings
}

// A word is one item of a value, as meant and as written.
type word struct{ text, raw string }

// An escaper reads what follows a backslash, and returns its meaning and the rest.
type escaper func(after string) (meaning, rest string)

// splitWords splits at whitespace outside quotes. On an error it still returns what it read.
func splitWords(value string, escape escaper) (words []word, _ error) {
	for value = strings.TrimLeft(value, whitespace); value != ""; {
		var text []byte
		quote, rest := byte(0), value
		for rest != "" && (quote != 0 || strings.IndexByte(whitespace, rest[0]) < 0) {
			c := rest[0]
			switch rest = rest[1:]; {
			case c == '\\' && rest != "":
				meaning, after := escape(rest)
				text, rest = append(text, meaning...), after
			case quote != 0 && c == quote:
				quote = 0
			case quote == 0 && (c == '"' || c == '\''):
				quote = c
			default:
				text = append(text, c)
			}
		}
		words = append(words, word{string(text), value[:len(value)-len(rest)]})
		if quote != 0 {
			return words, errors.New("a quote is not closed")
		}
		value = strings.TrimLeft(rest, whitespace)
	}
	return words, nil
}

// cEscape reads C's escapes, and keeps unknown ones as written.
func cEscape(after string) (meaning, rest string) {
	switch after[0] {
	case 's':
		return " ", after[1:]
	case '"', '\'':
		return after[:1], after[1:]
	}
	escape := `\` + after[:min(len(after), len("U0010ffff"))]
	r, multibyte, tail, err := strconv.UnquoteChar(escape, 0)
	if err != nil || r == 0 {
		return keepEscape(after)
	}
	rest = after[len(escape)-len(tail)-1:]
	if multibyte {
		return string(r), rest
	}
	return string([]byte{byte(r)}), rest
}

func keepEscape(after string) (meaning, rest string) { return `\` + after[:1], after[1:] }
func dropEscape(after string) (meaning, rest string) { return after[:1], after[1:] }
