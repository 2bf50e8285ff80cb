package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

// A section is the value of one top-level key.
type section struct {
	file string
	entry
}

func (d *decoder) topLevel(root *yaml.Node) (sections []section) {
	if root = resolve(root); isNull(root) {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		d.fail(root.Line, `found %s, want a mapping that begins with "gates:"`, shape(root))
		return nil
	}
	keys := keysOf(option.Fields(&FileKeys{}))
	for _, e := range d.entries(root, fold) {
		if indexKey(keys, e.key) >= 0 {
			sections = append(sections, section{d.file, e})
		} else if !strings.HasPrefix(strings.ToLower(e.key), "x-") && e.key != "$schema" {
			d.unknown(e, "key", keys)
		}
	}
	return sections
}

func (d *decoder) readSections(sections []section, key string, read func(*yaml.Node)) {
	for _, s := range sections {
		if sameKey(s.key, key) && (!isNull(s.value) || key == "control_plane") {
			d.file, d.subject = s.file, ""
			read(s.value)
		}
	}
}

// A draft is a gate whose references to others are not yet checked.
type draft struct {
	gate.Gate
	given      entrySet             // its keys, and those of its one_at_a_time
	writtenIDs map[gate.CheckID]int // the checks whose id is not the default, by index
	// partial says that an error left part of the gate out, or that more may be derived, so a lack proves nothing.
	partial bool
	stub    bool // it stands for a name under which nothing was derived
}

// addGate adds a gate that has nothing but a name.
func (d *decoder) addGate(name gate.Name, line int) *draft {
	g := &draft{Gate: gate.Gate{Name: name, Source: d.position(line)}, given: entrySet{}, writtenIDs: map[gate.CheckID]int{}}
	d.drafts, d.byName[name] = append(d.drafts, g), g
	return g
}

func (d *decoder) finished() (gates []gate.Gate) {
	for _, g := range d.drafts {
		gates = append(gates, g.Gate)
	}
	return gates
}

func subjectOf(name gate.Name) string { return "gate " + option.Quote(string(name)) }

func (d *decoder) gates(n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		d.fail(n.Line, `gates: found %s, want each gate's name as a key, such as "etcd:", with no "-" before it`, shape(n))
		return
	}
	for _, e := range d.entries(n, func(name string) string { return name }) {
		d.subject = ""
		switch name, err := option.ParseName(e.key); {
		case err != nil:
			d.fail(e.line, "gates: %v", err)
		case d.byName[name] != nil:
			d.fail(e.line, "%s is defined twice; the first is at %s", subjectOf(name), d.byName[name].Source)
		case name == gate.Adhoc:
			d.fail(e.line, "no gate may be called %q, the name under which one-off waits are recorded", name)
		case len(d.drafts) == maxGates:
			d.giveUp(e.line, "more than the limit of %d gates", maxGates)
		default:
			g, before := d.addGate(name, e.line), d.failures
			if e.value.Kind == yaml.MappingNode {
				d.gate(g, e.value)
			} else if !isNull(e.value) { // of that, link reports that nothing could close it
				d.fail(e.value.Line, "%s %s", option.Quote(e.key), cmp.Or(d.placeOf(e), `is a gate, and wants keys such as "checks:" and "holds:"`))
			}
			g.partial = d.failures > before || d.useDerivable(name)
		}
	}
}

func (d *decoder) gate(g *draft, n *yaml.Node) {
	d.subject = subjectOf(g.Name)
	entries := slices.DeleteFunc(d.entries(n, fold), func(e entry) bool {
		// "[]" says "none" on purpose, as a template's empty list does.
		return (fold(e.key) == "needs" || fold(e.key) == "holds") && e.value.Kind == yaml.SequenceNode && len(e.value.Content) == 0
	})
	var keys GateKeys
	g.Absent = d.takeDerived(&entries, "absent")
	d.setFields(g.given, "key", entries, &keys)
	if n := g.given["checks"].value; n != nil && !isNull(n) {
		d.checks(g, n)
		delete(g.given, "checks") // or the daemon would keep their YAML in memory
	}
	if g.given.has("one_at_a_time") {
		d.turn(g, g.given["one_at_a_time"])
	}
	for _, name := range unique(keys.Needs) {
		g.Needs = append(g.Needs, gate.Name(name))
	}
	for _, name := range keys.Holds {
		if unit, err := option.ParseHeld(name); err != nil {
			d.fail(g.given["holds"].line, "holds: %v", err)
		} else {
			g.Holds = append(g.Holds, unit)
		}
	}
	g.Holds = unique(g.Holds)
	g.Timeout, g.StableFor = keys.Timeout, time.Duration(keys.StableFor)
	g.Observe, g.ProvidedBy = keys.Enforce != nil && !*keys.Enforce, keys.ProvidedBy
}

// unique drops repeats in place. Unlike gate.AppendNew, it suits a list as long as a config can make it.
func unique[T comparable](list []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(list, func(item T) (again bool) {
		again, seen[item] = seen[item], true
		return again
	})
}

func (d *decoder) turn(g *draft, e entry) {
	keys := TurnKeys{Lock: g.Name, MaxTurn: Period(gate.DefaultMaxTurn)}
	if on, err := option.ParseBool(e.value.Value); on || isNull(e.value) {
		d.validate(&keys, e.line, nil) // to ask for until
	} else if err != nil && d.readKeys(g.given, e, &keys) {
		g.Turn = &gate.Turn{Lock: string(keys.Lock), Until: keys.Until, MaxTurn: time.Duration(keys.MaxTurn), Source: d.position(e.line)}
	}
}
