package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/option"
	"readygate/gate/textfile"
)

// A decoder holds the state of one load. Its methods report what they find
// wrong and carry on, so that one run shows every fault.
type decoder struct {
	kinds     map[string]knownKind // by folded name
	kindNames []string
	vars      variables
	oneOff    bool // flags: no variables, no lines, and paths may be relative

	file    string // being read
	subject string // of the errors that follow
	errs    collector

	weight  weight
	drafts  []*draft
	byName  map[gate.Name]*draft
	cluster *cluster.Config
	checks  int
	listed  int // members of lists
	// opaque holds the text given to those options of the present check whose
	// decoded value may not show it.
	opaque []string
}

type knownKind struct {
	option.Kind
	fields []option.Field
}

func (l Loader) newDecoder() *decoder {
	d := &decoder{kinds: map[string]knownKind{}, byName: map[gate.Name]*draft{}, vars: variables{root: l.Root, defined: map[string]assignment{}}}
	d.vars.readFile, d.vars.standIn = l.ReadEnvFile, l.Hostname
	if l.ReadEnvFile == nil {
		d.vars.readFile = func(path string) ([]byte, error) { return textfile.Read(l.Root, path) }
	}
	for _, kind := range l.Kinds {
		d.kinds[fold(string(kind.Name))] = knownKind{kind, kind.Fields()}
		d.kindNames = append(d.kindNames, string(kind.Name))
	}
	return d
}

func (d *decoder) position(line int) gate.Position {
	if d.oneOff {
		line = 0
	}
	return gate.Position{File: d.file, Line: line}
}

func (d *decoder) failAt(line int, format string, args ...any) {
	d.errs.add(Error{Position: d.position(line), Subject: d.subject, Message: fmt.Sprintf(format, args...)})
}

func (d *decoder) fail(n *yaml.Node, format string, args ...any) { d.failAt(n.Line, format, args...) }

// fold makes stable_for, stable-for and StableFor the same key.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// shape says what a value is without showing it.
func shape(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "no value"
	}
	return "a single value"
}

// An entry is one key of a mapping, with aliases followed.
type entry struct {
	key   string // as written
	line  int
	value *yaml.Node
	// stray marks a bare word in {...}: most likely the rest of a value that has a comma.
	stray bool
}

// entries lists a mapping's keys, then those that it merges in with "<<" and
// does not override. Keys are the same if canonical makes them so.
func (d *decoder) entries(mapping *yaml.Node, canonical func(string) string) []entry {
	var list []entry
	taken := map[string]bool{}
	var collect func(*yaml.Node)
	collect = func(m *yaml.Node) {
		var merged []*yaml.Node
		lines := map[string]int{}
		for pair := range slices.Chunk(m.Content, 2) {
			key, value, line := resolve(pair[0]), resolve(pair[1]), pair[0].Line
			name := canonical(key.Value)
			switch {
			case key.Kind != yaml.ScalarNode:
				d.failAt(line, `found %s where a key belongs; quote a value that begins with "{" or "[", and fill in any {{ template }}`, shape(key))
			case key.Tag == "!!merge":
				merged = append(merged, items(value)...)
			case lines[name] != 0:
				d.failAt(line, "%s is given twice; the first is at %s", option.Quote(key.Value), d.position(lines[name]))
			default:
				lines[name] = line
				if !taken[name] {
					taken[name] = true
					stray := m.Style&yaml.FlowStyle != 0 && isNull(value) && value.Value == ""
					list = append(list, entry{key: key.Value, line: line, value: value, stray: stray})
				}
			}
		}
		for _, source := range merged {
			if source.Kind != yaml.MappingNode {
				d.fail(source, `"<<" merges mappings, but this is %s`, shape(source))
				continue
			}
			collect(source)
		}
	}
	collect(mapping)
	return list
}

// items returns the members of a list. One value stands for a list of one, and
// a list within a list, such as an alias of a shared one, is spliced in.
func items(n *yaml.Node) []*yaml.Node {
	if isNull(n) {
		return nil
	}
	return appendItems(nil, n)
}

func appendItems(list []*yaml.Node, n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return append(list, n)
	}
	for _, child := range n.Content {
		list = appendItems(list, resolve(child))
	}
	return list
}

func findField(fields []option.Field, key string) (option.Field, bool) {
	key = fold(key)
	i := slices.IndexFunc(fields, func(f option.Field) bool { return fold(f.Key) == key })
	if i < 0 {
		return option.Field{}, false
	}
	return fields[i], true
}

func keysOf(fields ...[]option.Field) []string {
	var keys []string
	for _, field := range slices.Concat(fields...) {
		keys = append(keys, field.Key)
	}
	return keys
}

// unknown reports a key that is not among the valid ones. What is "key" or "kind of check".
func (d *decoder) unknown(e entry, what string, valid []string) {
	if d.errs.full() {
		d.failAt(e.line, "unknown %s", what) // only counted, so not worth a search
		return
	}
	isValid := func(word string) bool {
		return slices.ContainsFunc(valid, func(v string) bool { return fold(v) == fold(word) })
	}
	// Such a key has its value stuck to it, and a stray one is part of a value: neither is shown.
	if i := strings.IndexAny(e.key, ":= "); i > 0 && isValid(e.key[:i]) && (e.key[i] != ' ' || isNull(e.value)) {
		d.failAt(e.line, `want "%s: VALUE", with a colon and a space after it`, e.key[:i])
	} else if _, near := option.Nearest(e.key, valid); e.stray && !near {
		d.failAt(e.line, "found a value with no key; inside {...} a comma ends a value, so quote one that has commas, or write a list as [a, b]")
	} else {
		d.failAt(e.line, "unknown %s %s; %s", what, option.Quote(e.key), suggest(e.key, valid))
	}
}
