package config

import (
	"cmp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

// A section is the value of one top-level key.
type section struct {
	file  string
	key   string
	value *yaml.Node
}

func (d *decoder) topLevel(root *yaml.Node) []section {
	if root = resolve(root); isNull(root) {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		d.fail(root, `found %s, want a mapping that begins with "gates:"`, shape(root))
		return nil
	}
	var sections []section
	fields := fieldsOf[FileKeys]()
	for _, e := range d.entries(root, fold) {
		if field, ok := findField(fields, e.key); ok {
			sections = append(sections, section{d.file, field.Key, e.value})
		} else if strings.HasPrefix(strings.ToLower(e.key), "x-") || e.key == "$schema" {
			continue
		} else if _, near := option.Nearest(e.key, keysOf(fields)); !near && looksLikeGate(e.value) {
			d.failAt(e.line, `unknown key %s; indent a gate under "gates:", or begin a key that only holds anchors with "x-"`, option.Quote(e.key))
		} else {
			d.unknown(e, "key", keysOf(fields))
		}
	}
	return sections
}

func looksLikeGate(n *yaml.Node) bool {
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		return n.Anchor != ""
	}
	_, ok := findField(fieldsOf[GateKeys](), n.Content[0].Value)
	return ok || n.Anchor != ""
}

func (d *decoder) readSections(sections []section, key string, read func(*yaml.Node)) {
	for _, s := range sections {
		if s.key == key && !isNull(s.value) {
			d.file, d.subject = s.file, ""
			read(s.value)
		}
	}
}

// A draft is a gate whose references to others are not yet checked.
type draft struct {
	gate.Gate
	needLines map[gate.Name]int
	untilLine int
	// faulty says that an error left part of the gate out, so its lack proves nothing.
	faulty bool
}

func subjectOf(name gate.Name) string { return "gate " + option.Quote(string(name)) }

func (d *decoder) gates(n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		d.fail(n, `gates: found %s, want each gate's name as a key, such as "etcd:", with no "-" before it`, shape(n))
		return
	}
	for _, e := range d.entries(n, func(name string) string { return name }) {
		if len(d.drafts) > maxGates {
			return
		}
		d.subject = ""
		name, err := option.ParseName(e.key)
		if err != nil {
			d.failAt(e.line, "gates: %v", err)
			continue
		}
		if first := d.byName[name]; first != nil {
			d.failAt(e.line, "%s is defined twice; the first is at %s", subjectOf(name), first.Source)
			continue
		}
		if name == gate.Adhoc {
			d.failAt(e.line, "no gate may be called %q, the name under which one-off waits are recorded", name)
		}
		g := &draft{Gate: gate.Gate{Name: name, Source: d.position(e.line)}, needLines: map[gate.Name]int{}}
		d.byName[name] = g
		if d.drafts = append(d.drafts, g); len(d.drafts) > maxGates {
			d.failAt(e.line, "more than the limit of %d gates", maxGates)
			return
		}
		before := d.errs.count
		d.gate(g, e.value)
		g.faulty = d.errs.count > before
	}
}

func (d *decoder) gate(g *draft, n *yaml.Node) {
	if isNull(n) {
		return // link reports that nothing could close it
	}
	fields := fieldsOf[GateKeys]()
	if _, isKey := findField(fields, string(g.Name)); isKey && n.Kind != yaml.MappingNode {
		d.failAt(g.Source.Line, "%q is a key of a gate; indent it under the gate's name", g.Name)
		return
	}
	d.subject = subjectOf(g.Name)
	if n.Kind != yaml.MappingNode {
		d.fail(n, `found %s, want keys such as "checks:" and "holds:"`, shape(n))
		return
	}
	var keys GateKeys
	for _, e := range d.entries(n, fold) {
		field, ok := findField(fields, e.key)
		switch {
		case !ok:
			d.unknownGateKey(e, fields)
		case field.Key == "checks":
			g.Checks = d.checkList(e.value)
		case field.Key == "needs":
			d.needs(g, e.value)
		case field.Key == "holds":
			g.Holds = d.holds(e.value)
		case field.Key == "one_at_a_time":
			d.turn(g, e)
		default:
			d.setField(&keys, field, e.value)
		}
	}
	g.Timeout, g.StableFor = time.Duration(keys.Timeout), time.Duration(keys.StableFor)
	g.Observe, g.ProvidedBy = keys.Enforce != nil && !*keys.Enforce, gate.Unit(keys.ProvidedBy)
}

func (d *decoder) unknownGateKey(e entry, fields []option.Field) {
	_, isKind := d.kinds[fold(e.key)]
	_, isCheckKey := findField(fieldsOf[CheckKeys](), e.key)
	_, isTurnKey := findField(fieldsOf[TurnKeys](), e.key)
	switch key := option.Quote(e.key); {
	case looksLikeGate(e.value) && e.value.Anchor == "":
		d.failAt(e.line, "unknown key %s; if it is another gate, indent it like the name of this one", key)
	case isKind:
		d.failAt(e.line, `%s is a kind of check; list it under "checks:"`, key)
	case isCheckKey:
		d.failAt(e.line, "%s is a key of a check, not of a gate; indent it like the check's kind", key)
	case isTurnKey:
		d.failAt(e.line, `%s belongs under "one_at_a_time:"`, key)
	default:
		d.unknown(e, "key", keysOf(fields))
	}
}

func (d *decoder) needs(g *draft, n *yaml.Node) {
	for _, w := range d.words("needs", n) {
		if name := gate.Name(w.text); g.needLines[name] == 0 {
			g.needLines[name] = w.line
			g.Needs = append(g.Needs, name)
		}
	}
}

func (d *decoder) holds(n *yaml.Node) []gate.Unit {
	var units []gate.Unit
	seen := map[gate.Unit]bool{}
	for _, w := range d.words("holds", n) {
		unit, err := option.ParseHeld(w.text)
		if err != nil {
			d.failAt(w.line, "holds: %v", err)
		} else if !seen[unit] {
			seen[unit] = true
			units = append(units, unit)
		}
	}
	return units
}

func (d *decoder) turn(g *draft, e entry) {
	const example = "{until: GATE}, naming the gate that opens when the started service is ready"
	var keys TurnKeys
	fields := fieldsOf[TurnKeys]()
	given := []entry{{key: "until", line: e.line, value: e.value}}
	if e.value.Kind == yaml.MappingNode {
		given = d.entries(e.value, fold)
	} else if on, err := option.ParseBool(e.value.Value); err == nil && !on {
		return
	} else if err == nil || isNull(e.value) {
		given = nil
	}
	before := d.errs.count
	for _, e := range given {
		field, ok := findField(fields, e.key)
		if !ok {
			d.unknown(e, "key", keysOf(fields))
			continue
		}
		d.setField(&keys, field, e.value)
		if field.Key == "until" {
			g.untilLine = e.line
		} else if _, err := option.ParseName(keys.Lock); field.Key == "lock" && keys.Lock != "" && err != nil {
			d.failAt(e.line, "lock: %v", err)
		}
	}
	if keys.Until == "" {
		if d.errs.count == before {
			d.failAt(e.line, "one_at_a_time: want %s", example)
		}
		return
	}
	g.Turn = &gate.Turn{
		Lock:    cmp.Or(keys.Lock, string(g.Name)),
		Until:   gate.Name(strings.TrimSpace(keys.Until)),
		MaxTurn: cmp.Or(time.Duration(keys.MaxTurn), gate.DefaultMaxTurn),
		Source:  d.position(e.line),
	}
}
