package config

import (
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	invisibleCharacter = "this line has an invisible character (%U); type the line again"
	leadingBang        = `YAML reads a leading "!" as a tag, not as text; quote the value`
	notUTF8            = "this line has a byte that is not UTF-8; save the file as UTF-8"
)

// explainSyntax finds the line of a syntax error and its likely cause. It never
// repeats the line, which may hold a secret.
func explainSyntax(text string, err error) (line int, message string) {
	// The parser names the line where the enclosing block began, or none. The
	// faulty one is the first with which the same error appears.
	lines := slices.Collect(strings.Lines(text))
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, prefixErr := parseYAML(strings.Join(lines[:i+1], ""))
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(problem, "line ") {
		_, problem, _ = strings.Cut(problem, ": ")
	}

	// Damage on one line often shows as an error on the next.
	for i, looked := index, 0; i >= 0 && looked < 2; i-- {
		code, _, _ := strings.Cut(" "+lines[i], " #")
		if strings.TrimSpace(code) == "" && pasteDamage(code) == "" {
			continue
		}
		looked++
		if indent := code[:len(code)-len(strings.TrimLeft(code, " \t-"))]; strings.Contains(indent, "\t") {
			return i + 1, "this line is indented with a tab; YAML allows only spaces"
		}
		if damage := pasteDamage(code); damage != "" {
			return i + 1, damage
		}
	}
	for _, h := range syntaxHints {
		if regexp.MustCompile(h.problem).MatchString(problem) && regexp.MustCompile(h.line).MatchString(strings.TrimSpace(lines[index])) {
			return index + 1, "invalid YAML: " + h.hint
		}
	}
	return index + 1, "invalid YAML: " + problem
}

// syntaxHints has patterns for the parser's words and for the faulty line. The first row that matches both has the likely cause.
var syntaxHints = []struct{ problem, line, hint string }{
	{"", "^(<<<<<<<|=======|```)", "this line is left over from a merge conflict or from Markdown"},
	{"unknown anchor", "", `no anchor above has this name; quote a value that begins with "*"`},
	{"expected whitespace|tag", "!", leadingBang},
	{"alphabetic or numeric|cannot start any token", "", "quote a value that begins with \"*\", \"&\", \"@\", \"%\" or \"`\""},
	{"", `\[::`, `quote a value that begins with "[", such as "[::1]:80"`},
	{"unknown escape|hexdecimal", "", `a backslash begins an escape in "double quotes"; use 'single quotes'`},
	{"end of stream|document indicator", "", "a quote is not closed"},
	{"mapping values are not allowed", "", `unexpected ": "; check the indentation and the colon of the line above, or quote a value that contains ": "`},
	{"expected ':'", "", `want "key: value", with a space after the colon`},
	{"expected ',' or", "", `close the bracket or quote, and inside brackets quote a value that contains any of , ? [ ] { }`},
	{"expected key|'-' indicator|document start", "", `this line is not indented like the others of its block, or has a quote or a "[" out of place`},
}

// pasteDamage describes a character in unquoted text that a web page or word
// processor put in place of the one meant. It returns "" if there is none.
func pasteDamage(text string) string {
	previous := ' '
	for i, r := range text {
		opens := strings.ContainsRune(" \n[{,=", previous)
		previous = r
		switch {
		case r < utf8.RuneSelf:
		case r == utf8.RuneError:
			return notUTF8
		case r == '\u00a0' || r == '\u202f':
			return fmt.Sprintf("this line has a non-breaking space (%U); replace it with a plain space", r)
		case unicode.IsSpace(r) || unicode.Is(unicode.Cf, r):
			return fmt.Sprintf(invisibleCharacter, r)
		case opens && strings.ContainsRune("‘’‚“”„«»", r):
			return fmt.Sprintf(`this line has a curly quote (%c); replace it with a straight one (" or ')`, r)
		case strings.ContainsRune("‐‑–—−", r) && strings.TrimSpace(text[:i]) == "":
			return fmt.Sprintf(`this line has a typographic dash (%c); replace it with "-"`, r)
		}
	}
	return ""
}
