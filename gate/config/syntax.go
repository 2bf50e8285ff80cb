package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Inside [...] and {...} YAML would end a value at the brace of ${NAME}. So the
// parser sees these in the braces' place: Unicode keeps them for private ends.
const (
	hiddenOpen  = "\ufdd0"
	hiddenClose = "\ufdd1"
)

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{([^{}\s"']*)\}`) })

func hideBraces(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return reference().ReplaceAllString(text, "$$"+hiddenOpen+"${1}"+hiddenClose)
}

func showBraces(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, hiddenOpen, "{"), hiddenClose, "}")
}

// Documents parses a YAML file that is not readygate's with the same limits, and
// the same words for its faults. It returns the root of each document.
func Documents(file string, raw []byte) ([]*yaml.Node, error) {
	d := Loader{}.newDecoder()
	d.file = file
	roots := d.documents(raw)
	return roots, d.err()
}

// documents parses a file and returns the root of each of its documents, or none after an error.
func (d *decoder) documents(raw []byte) []*yaml.Node {
	text, err := cleanText(raw)
	if err != nil {
		d.failAt(0, "%v", err)
		return nil
	}
	// YAML takes the first three for line breaks, which editors do not show.
	if i := strings.IndexAny(text, "\u0085\u2028\u2029"+hiddenOpen+hiddenClose); i >= 0 {
		d.failAt(1+strings.Count(text[:i], "\n"), "this line has an invisible character (%U); type the line again", []rune(text[i:min(i+3, len(text))])[0])
		return nil
	}
	// The parser knows only the version number 1.1; the values here mean the same in both.
	text = hideBraces(strings.Replace("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1", 1)[1:])
	roots, err := parseYAML(text)
	if err != nil && strings.Contains(text, "\t") {
		text = dropIdleTabs(text)
		roots, err = parseYAML(text)
	}
	if err != nil {
		line, message := explainSyntax(text, err)
		d.failAt(line, "%s", message)
		return nil
	}
	if !d.screen(text, roots) {
		return nil
	}
	return roots
}

func parseYAML(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for parser := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

// dropIdleTabs removes the indentation of blank lines and comments, where YAML refuses a tab too.
func dropIdleTabs(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		rest := strings.TrimLeft(line, " \t")
		if strings.Contains(line[:len(line)-len(rest)], "\t") && (rest == "" || rest[0] == '\n' || rest[0] == '#') {
			line = rest
		}
		b.WriteString(line)
	}
	return b.String()
}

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
	return index + 1, "invalid YAML: " + syntaxHint(problem, strings.TrimSpace(lines[index]))
}

func syntaxHint(problem, line string) string {
	says := func(s string) bool { return strings.Contains(problem, s) }
	has := func(s string) bool { return strings.Contains(line, s) }
	switch {
	case strings.HasPrefix(line, "<<<<<<<") || strings.HasPrefix(line, "=======") || strings.HasPrefix(line, "```"):
		return "this line is left over from a merge conflict or from Markdown"
	case says("unknown anchor"):
		return `no anchor above has this name; quote a value that begins with "*"`
	case says("alphabetic or numeric"):
		return `quote a value that begins with "*" or "&"`
	case has("!") && (says("expected whitespace") || says("tag")):
		return `YAML reads a leading "!" as a tag, not as text; quote the value`
	case has("[::"):
		return `quote a value that begins with "[", such as "[::1]:80"`
	case says("cannot start any token"):
		return "quote a value that begins with \"@\", \"%\" or \"`\""
	case says("unknown escape") || says("hexdecimal"):
		return `a backslash begins an escape in "double quotes"; use 'single quotes'`
	case says("end of stream") || says("document indicator"):
		return "a quote is not closed"
	case says("mapping values are not allowed"):
		return `unexpected ": "; check the indentation and the colon of the line above, or quote a value that contains ": "`
	case says("expected ':'"):
		return `want "key: value", with a space after the colon`
	case says("expected ',' or"):
		return problem + `; close the bracket or quote, and inside brackets quote a value that contains any of , ? [ ] { }`
	case (says("expected key") || says("'-' indicator")) && (has(": [") || has("- [")) && !strings.HasSuffix(line, "]"):
		return `quote a value that begins with "[", such as "[::1]:80"`
	case (says("expected key") || says("'-' indicator")) && (has(`"`) || has("'")):
		return "this line is not indented like the others of its block, or has a quote out of place"
	case says("expected key") || says("'-' indicator") || says("document start"):
		return "this line is not indented like the others of its block"
	}
	return problem
}
