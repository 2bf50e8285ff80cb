package config

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A weight is the size of a YAML value with its aliases written out.
type weight struct{ values, bytes int }

func (w weight) overLimit() bool { return w.values > maxValues || w.bytes > maxExpandedBytes }

// A screener makes one pass over a parsed file, after which following its
// aliases is sure to end soon and its values mean what they seem to.
type screener struct {
	*decoder
	anchors map[*yaml.Node]weight // of the anchored values that have ended
	bangs   map[[2]int]bool       // the line and column of each lone "!"
}

// screen reports whether the documents are fit to decode.
func (d *decoder) screen(text string, roots []*yaml.Node) bool {
	s := screener{decoder: d, anchors: map[*yaml.Node]weight{}, bangs: loneBangs(text)}
	before := d.errs.count
	for _, root := range roots {
		s.walk(root)
	}
	return d.errs.count == before && !d.weight.overLimit()
}

func (s screener) walk(n *yaml.Node) {
	if s.weight.overLimit() {
		return
	}
	start := s.weight
	own := weight{values: 1, bytes: len(n.Value)}
	if n.Kind == yaml.AliasNode {
		var ended bool
		if own, ended = s.anchors[n.Alias]; !ended {
			s.fail(n, "the alias *%s is inside the value that it names", n.Value)
		}
	}
	s.weight = weight{start.values + own.values, start.bytes + own.bytes}
	if s.weight.overLimit() {
		s.fail(n, "with its aliases written out, the config is past the limit of %d values or %d MiB", maxValues, maxExpandedBytes>>20)
		return
	}
	s.screenValue(n)
	for _, child := range n.Content {
		s.walk(child)
	}
	if n.Anchor != "" {
		s.anchors[n] = weight{s.weight.values - start.values, s.weight.bytes - start.bytes}
	}
}

func (s screener) screenValue(n *yaml.Node) {
	// YAML drops the "!" of `run: ! test -e /x`, which would turn the check round.
	tagged := n.Style&yaml.TaggedStyle != 0 && !harmlessTag(n.Tag)
	if tagged || s.bangs[[2]int{n.Line, n.Column}] {
		s.fail(n, `YAML reads a leading "!" as a tag, not as text; quote the value`)
	}
	if n.Kind != yaml.ScalarNode {
		return
	}
	n.Value = showBraces(n.Value)
	if strings.ContainsRune(n.Value, utf8.RuneError) {
		s.fail(n, notUTF8)
	} else if damage := pasteDamage(n.Value); damage != "" && n.Style == 0 {
		s.fail(n, "%s", damage)
	}
}

func harmlessTag(tag string) bool {
	switch tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge":
		return true
	}
	return false
}

// loneBangs finds each "!" that has a space after it. The parser keeps no trace of one but its place.
func loneBangs(text string) map[[2]int]bool {
	bangs := map[[2]int]bool{}
	line, column := 1, 0
	for i, r := range text {
		column++
		switch {
		case r == '\n':
			line, column = line+1, 0
		case r == '!' && i+1 < len(text) && text[i+1] <= ' ':
			bangs[[2]int{line, column}] = true
		}
	}
	return bangs
}
