package config

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

// A decoder holds the state of one load. Its methods report what they find
// wrong and carry on, so that one run shows every fault.
type decoder struct {
	Loader
	oneOff      bool           // flags: no variables, no lines, and paths may be relative
	derivedFrom *gate.Position // of control_plane, while what it stands for is read

	file     string // being read
	subject  string // of the errors that follow
	faults   Errors
	failures int  // counts those that faults leaves out too, so that a step can tell whether it failed
	gaveUp   bool // a limit was passed

	written
	plane   *ControlPlane
	sources Sources
	vars    variables
	opaque  []string                                                         // KEY=TEXT for each option of the check being read that decodes to a struct
	size    struct{ values, bytes, checks, members, expanded, envFiles int } // so far, against the limits
}

func (l Loader) newDecoder() *decoder {
	return &decoder{
		Loader:  l,
		written: written{byName: map[gate.Name]*draft{}},
		sources: Sources{Version: sourcesVersion, Variables: map[string]string{}},
		vars:    variables{defined: map[string]assignment{}, secrets: secrets{}, inCheck: secrets{}},
	}
}

// position is the place that a user would edit to change what is at line.
func (d *decoder) position(line int) gate.Position {
	if d.oneOff {
		line = 0
	} else if d.derivedFrom != nil && line == 0 { // a derived gate has no lines of its own
		return *d.derivedFrom
	}
	return gate.Position{File: d.file, Line: line}
}

// fold makes stable_for, stable-for and StableFor the same key.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}

func sameKey(a, b string) bool { return fold(a) == fold(b) }

func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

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

func textEntry(key, text string, line int) entry {
	return entry{key: key, line: line, value: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: line}}
}

// An entrySet has the entries that a config gives, by their keys' proper spelling.
type entrySet map[string]entry

func (s entrySet) has(key string) bool { return s[key].value != nil }

// entries lists a mapping's keys, then those that it merges in with "<<" and
// does not override. Keys are the same if canonical makes them so.
func (d *decoder) entries(mapping *yaml.Node, canonical func(string) string) (list []entry) {
	taken := map[string]bool{}
	var collect func(*yaml.Node)
	collect = func(m *yaml.Node) {
		if m.Kind != yaml.MappingNode {
			d.fail(m.Line, `"<<" merges mappings, but this is %s`, shape(m))
			return
		}
		var merged []*yaml.Node
		lines := map[string]int{}
		for pair := range slices.Chunk(m.Content, 2) {
			key, value, line := resolve(pair[0]), resolve(pair[1]), pair[0].Line
			switch name := canonical(key.Value); {
			case key.Kind != yaml.ScalarNode:
				d.fail(line, `found %s where a key belongs; quote a value that begins with "{" or "[", and fill in any {{ template }}`, shape(key))
			case key.Tag == "!!merge" && isNull(value): // such as an anchor with nothing under it yet
			case key.Tag == "!!merge":
				merged = append(merged, items(value)...)
			case lines[name] != 0:
				d.fail(line, "%s is given twice; the first is at %s", option.Quote(key.Value), d.position(lines[name]))
			case taken[name]:
				lines[name] = line
			default:
				lines[name], taken[name] = line, true
				list = append(list, entry{key.Value, line, value, m.Style&yaml.FlowStyle != 0 && isNull(value) && value.Value == ""})
			}
		}
		for _, source := range merged {
			collect(source)
		}
	}
	collect(mapping)
	return list
}

// items returns the members of a list. One value stands for a list of one, and
// a list within a list, such as an alias of a shared one, is spliced in.
func items(n *yaml.Node) []*yaml.Node { return appendItems(nil, n) }

// appendItems copies each member once, however deep it is.
func appendItems(list []*yaml.Node, n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return append(list, n)
	}
	for _, child := range n.Content {
		list = appendItems(list, resolve(child))
	}
	return list
}

// unknown reports a key that is not among the valid ones. What is "key" or "kind of check".
func (d *decoder) unknown(e entry, what string, valid []string) {
	if d.full() {
		d.fail(e.line, "unknown %s", what) // only counted, so not worth a search
		return
	}
	// Such a key has its value stuck to it, and a stray one is part of a value: neither is shown.
	if i := strings.IndexAny(e.key, ":= "); i > 0 && indexKey(valid, e.key[:i]) >= 0 && (e.key[i] != ' ' || isNull(e.value)) {
		d.fail(e.line, `want "%s: VALUE", with a colon and a space after it`, e.key[:i])
	} else if place := d.placeOf(e); place != "" {
		d.fail(e.line, "%s %s", option.Quote(e.key), place)
	} else if _, near := option.Nearest(e.key, valid); e.stray && !near {
		d.fail(e.line, "found a value with no key; inside {...} a comma ends a value, so quote one that has commas, or write a list as [a, b]")
	} else {
		d.fail(e.line, "unknown %s %s; %s", what, option.Quote(e.key), suggest(e.key, valid))
	}
}

// placeOf says where an entry belongs, if it would be right somewhere else.
func (d *decoder) placeOf(e entry) string {
	switch _, isKind := d.findKind(e.key); {
	case hasKey(&GateKeys{}, e.key):
		return "is a key of a gate; indent it under the gate's name"
	case hasKey(&CheckKeys{}, e.key):
		return `is a key of a check; indent it like the check's kind, and remove the "-" before it`
	case hasKey(&TurnKeys{}, e.key):
		return `belongs under "one_at_a_time:"`
	case e.value.Anchor != "":
		return `is unknown; begin a key that only holds anchors with "x-"`
	case e.value.Kind == yaml.MappingNode && len(e.value.Content) > 0 && hasKey(&GateKeys{}, e.value.Content[0].Value):
		return `is unknown; if it is a gate, indent it once under "gates:"`
	case isKind:
		return `is a kind of check; list it under "checks:", with "- " before it`
	}
	return ""
}
