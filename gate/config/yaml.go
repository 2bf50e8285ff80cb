package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"readygate/gate/sys"
)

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
		d.fail(0, "%v", err)
		return nil
	}
	// YAML takes the first three for line breaks, which editors do not show.
	if i := strings.IndexAny(text, "\u0085\u2028\u2029"+hiddenOpen+hiddenClose); i >= 0 {
		r, _ := utf8.DecodeRuneInString(text[i:])
		d.fail(1+strings.Count(text[:i], "\n"), invisibleCharacter, r)
		return nil
	}
	// The parser knows only the version number 1.1; the values here mean the same in both.
	text = hideBraces(strings.Replace("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1", 1)[1:])
	roots, err := parseYAML(text)
	if err != nil { // YAML refuses a tab even before a comment, and in a blank line
		text = regexp.MustCompile(`(?m)^ *\t[ \t]*(#|$)`).ReplaceAllString(text, "$1")
		roots, err = parseYAML(text)
	}
	if err != nil {
		line, message := explainSyntax(text, err)
		d.fail(line, "%s", message)
		return nil
	}
	before, bangs := d.failures, loneBangs(text)
	for _, root := range roots {
		d.screen(root, bangs, map[*yaml.Node]bool{})
	}
	if d.failures > before {
		return nil
	}
	return roots
}

// cleanText undoes what editors and other systems do to a text file, and keeps
// its line numbers. A byte that is not UTF-8 becomes U+FFFD, which is harmless
// in a comment and refused in a value.
func cleanText(raw []byte) (string, error) {
	if len(raw) > sys.MaxFileSize {
		return "", sys.ErrTooLarge
	}
	text := strings.ToValidUTF8(sys.DecodeText(raw), "\ufffd")
	if strings.ContainsRune(text, 0) {
		return "", errors.New("has NUL bytes: it is damaged, or is UTF-16 with no byte order mark; save it as UTF-8")
	}
	text = strings.TrimSuffix(text, "\x1a") // DOS's end-of-file mark
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	// Joining files leaves byte order marks at the start of later lines too.
	return strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n"), nil
}

// Inside [...] and {...} YAML would end a value at the brace of ${NAME}. So the
// parser sees these in the braces' place: Unicode keeps them for private ends.
const (
	hiddenOpen  = "\ufdd0"
	hiddenClose = "\ufdd1"
)

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{([^{}\s"']*)\}`) })

func hideBraces(text string) string {
	return reference().ReplaceAllString(text, "$$"+hiddenOpen+"${1}"+hiddenClose)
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

var harmlessTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge"}

// screen goes through a value with its aliases written out. If it finds no fault, decoding is sure to
// end soon, and values mean what they seem to. inside has the values that n is part of.
func (d *decoder) screen(n *yaml.Node, bangs map[place]bool, inside map[*yaml.Node]bool) {
	if inside[n.Alias] {
		d.giveUp(n.Line, "the alias *%s is inside the value that it names", n.Value)
		return
	}
	n = resolve(n)
	d.size.values++
	if d.size.bytes += len(n.Value); d.gaveUp || d.size.values > maxValues || d.size.bytes > maxExpandedBytes {
		d.giveUp(n.Line, "with its aliases written out, the config is past the limit of %d values or %d MiB", maxValues, maxExpandedBytes>>20)
		return
	}
	// YAML drops the "!" of `run: ! test -e /x`, which would turn the check round.
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(harmlessTags, n.Tag) || bangs[place{n.Line, n.Column}] {
		d.fail(n.Line, leadingBang)
	}
	n.Value = strings.ReplaceAll(strings.ReplaceAll(n.Value, hiddenOpen, "{"), hiddenClose, "}")
	if strings.ContainsRune(n.Value, utf8.RuneError) {
		d.fail(n.Line, notUTF8)
	} else if damage := pasteDamage(n.Value); damage != "" && n.Style == 0 {
		d.fail(n.Line, "%s", damage)
	}
	inside[n] = true
	for _, child := range n.Content {
		d.screen(child, bangs, inside)
	}
	delete(inside, n)
}

type place struct{ line, column int }

// loneBangs finds each "!" that has a space after it. The parser keeps no trace of one but its place.
func loneBangs(text string) map[place]bool {
	bangs, at := map[place]bool{}, place{line: 1}
	for i, r := range text {
		if at.column++; r == '\n' {
			at = place{line: at.line + 1}
		} else if r == '!' && i+1 < len(text) && text[i+1] <= ' ' {
			bangs[at] = true
		}
	}
	return bangs
}
