package config

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

// A ControlPlane is the control_plane key: which gates to derive from the node.
type ControlPlane struct {
	Programs   []string // nil for all
	Observe    bool     // enforce: false
	EtcdPrefix string
	Without    []string
	Source     gate.Position
}

// Derivable says what control_plane can stand for on any node, so that no node makes a config invalid.
type Derivable struct {
	Programs []string
	Gates    []gate.Name
}

// has also knows the gates of a program's second instance, such as etcd-certs-2.
func (v Derivable) has(name gate.Name) bool {
	stem, numbered := strings.CutSuffix(strings.TrimRight(string(name), "0123456789"), "-")
	return slices.Contains(v.Gates, name) || numbered && slices.Contains(v.Gates, gate.Name(stem))
}

func (d *decoder) controlPlane(n *yaml.Node) {
	if d.subject = "control_plane"; d.plane != nil {
		d.fail(n.Line, "it is given twice; the first is at %s", d.plane.Source)
		return
	}
	d.plane = &ControlPlane{Source: d.position(n.Line)}
	if isNull(n) {
		d.fail(n.Line, `it has no value; want "all", a list of programs, or a mapping`)
		return
	}
	keys, given := ControlPlaneKeys{}, entrySet{}
	d.setMapping(given, "key", entry{line: n.Line, value: n}, &keys)
	d.plane.Observe, d.plane.EtcdPrefix = keys.Enforce != nil && !*keys.Enforce, keys.EtcdPrefix
	for _, word := range keys.Programs {
		switch program := strings.ToLower(word); {
		case program == "all" && len(keys.Programs) == 1:
		case slices.Contains(d.Derivable.Programs, program):
			d.plane.Programs = append(d.plane.Programs, program)
		case program == "all":
			d.fail(given["programs"].line, `"all" goes with no other program`)
		default:
			d.fail(given["programs"].line, "unknown program %s; %s", option.Quote(word), suggest(word, append([]string{"all"}, d.Derivable.Programs...)))
		}
	}
	for _, word := range keys.Without {
		if strings.Contains(word, "/") {
			var err error
			word, err = d.path(word)
			d.failIf(given["without"].line, "without", err)
		} else if !d.Derivable.has(gate.Name(word)) {
			d.fail(given["without"].line, "without: %s is neither a file nor a derived gate; %s", option.Quote(word), suggest(word, d.Derivable.Gates))
		}
		d.plane.Without = append(d.plane.Without, word)
	}
	// Otherwise it would fail only in the derived checks, which no fault makes invalid.
	if etcd, ok := d.findKind("etcd"); ok && keys.EtcdPrefix != "" {
		d.check(&draft{}, etcd, textEntry("etcd", "localhost", given["etcd_prefix"].line), nil)
	}
}

// takeDerived removes a key that only derived gates have, and returns its value.
func (d *decoder) takeDerived(entries *[]entry, key string) (value string) {
	if i := slices.IndexFunc(*entries, func(e entry) bool { return e.key == key }); i >= 0 && d.derivedFrom != nil {
		value = (*entries)[i].value.Value
		*entries = slices.Delete(*entries, i, i+1)
	}
	return value
}

// useDerivable reports whether control_plane could supply a gate of this name, which then always exists.
func (d *decoder) useDerivable(name gate.Name) bool {
	ok := d.plane != nil && d.Derivable.has(name)
	if ok {
		d.named = gate.AppendNew(d.named, name)
	}
	return ok
}

// Derived is what control_plane stands for on a node at one moment.
type Derived struct {
	// Config is a config's mapping, in which a gate may have "absent" and a check "from".
	Config *yaml.Node
	Notes  []gate.Note
	Covers []gate.Unit
	// Unknown says why Config lacks a gate, if that is not for want of its program.
	Unknown string
}

// fails is the derived check for a fault in the declaration itself, such as a file that no volume brings into its pod.
type fails struct {
	Why string `key:"why"`
}

func (f *fails) Check(context.Context) error { return errors.New(f.Why) }

// Merge returns c with these derived gates in place of any that it had. Whatever
// is wrong with them becomes a note: nobody wrote them, so nobody could mend an error.
func (l Loader) Merge(c *Config, derived Derived) *Config {
	l.Kinds = append(slices.Clip(l.Kinds), option.Kind{Name: "fails", New: func() gate.Probe { return &fails{} }})
	d := l.newDecoder()
	d.derivedFrom, d.file = &c.ControlPlane.Source, c.ControlPlane.Source.File
	if derived.Config != nil {
		sections := d.topLevel(derived.Config)
		d.readSections(sections, "gates", d.gates)
		d.readSections(sections, "cluster", d.clusterKey)
	}
	merged := *c
	merged.Covers, merged.Cluster, merged.derived = derived.Covers, cmp.Or(c.written.cluster, d.cluster), map[gate.Name]bool{}
	merged.Notes = append(slices.Clone(derived.Notes), d.errorsAsNotes(gate.CannotTell)...)

	names := c.written.named
	if derived.Unknown != "" {
		names = slices.Concat(l.Derivable.Gates, names)
	}
	for _, name := range names {
		if d.byName[name] == nil {
			g := d.addGate(name, 0)
			g.Absent, g.stub = cmp.Or(derived.Unknown, "no program that this gate is for is configured on this node yet"), true
		}
	}
	derivedNeeds := map[*draft][]gate.Name{}
	for _, g := range d.drafts {
		if g.partial && !slices.ContainsFunc(g.Checks, isBinding) {
			g.Absent = "cannot tell what to check; readygate validate says why"
		}
		derivedNeeds[g], g.Needs, g.Observe, g.partial = g.Needs, nil, c.ControlPlane.Observe, true
		if own := c.written.byName[g.Name]; own == nil && g.Absent != "" {
			g.Holds = nil
		} else if own != nil && g.adjust(own, derived.Unknown == "") {
			continue
		}
		merged.derived[g.Name] = true
	}
	for _, own := range c.written.drafts {
		if d.byName[own.Name] == nil {
			*d.addGate(own.Name, 0) = *own
		}
	}
	for _, g := range d.drafts {
		for _, name := range derivedNeeds[g] { // the config's own needs win over those that would close a cycle
			if need := d.byName[name]; need != nil && !d.reaches(need, g, map[*draft]bool{}) {
				g.Needs = gate.AppendNew(g.Needs, name)
			}
		}
	}
	d.link()
	merged.Gates, merged.Notes = d.finished(), append(merged.Notes, d.errorsAsNotes(gate.Warning)...)
	return &merged
}

// adjust adds the checks, needs and holds that the config gives a derived gate, and lets its settings win.
// It reports whether the gate is the config's alone, as where this node has no such program.
func (g *draft) adjust(own *draft, known bool) (alone bool) {
	binds := len(own.Needs) > 0 || slices.ContainsFunc(own.Checks, isBinding)
	alone = binds && g.stub && known
	// An absent gate has holds or a provider where its program is there, and only gave it nothing to check.
	if alone || binds && (len(g.Holds) > 0 || g.ProvidedBy != "") {
		g.Absent = ""
	}
	if g.Absent != "" {
		g.Holds = nil
	}
	g.Source, g.Needs, g.Checks = own.Source, slices.Clone(own.Needs), slices.Concat(g.Checks, own.Checks)
	makeIDsUnique(g.Checks, map[gate.CheckID]int{})
	g.Holds = unique(slices.Concat(g.Holds, own.Holds))
	g.Timeout, g.ProvidedBy = cmp.Or(own.Timeout, g.Timeout), cmp.Or(own.ProvidedBy, g.ProvidedBy)
	if own.given.has("stable_for") {
		g.StableFor = own.StableFor
	} else if g.Timeout != 0 && g.StableFor >= g.Timeout {
		g.StableFor = 0
	}
	if own.given.has("enforce") || alone {
		g.Observe = own.Observe
	}
	if own.given.has("one_at_a_time") {
		g.Turn = own.Turn
	}
	return alone
}

// errorsAsNotes takes the errors so far.
func (d *decoder) errorsAsNotes(kind gate.NoteKind) (notes []gate.Note) {
	for _, fault := range d.faults.List {
		notes = append(notes, gate.Note{Kind: kind, Text: gate.OneLine(fault.Subject + ": " + fault.Message)})
	}
	d.faults, d.failures = Errors{}, 0
	return notes
}

// IsDerived reports whether control_plane supplies a gate.
func (c *Config) IsDerived(name gate.Name) bool { return c.derived[name] }

// IsWritten reports whether the config's files define a gate, or adjust a derived one.
func (c *Config) IsWritten(name gate.Name) bool { return c.written.byName[name] != nil }

// WrittenHold reports whether the config's files themselves have a gate hold a unit.
func (c *Config) WrittenHold(name gate.Name, unit gate.Unit) bool {
	return c.IsWritten(name) && slices.Contains(c.written.byName[name].Holds, unit)
}

// WithCovers returns the gates, and one more that holds Covers: all that units sync must hook.
func (c *Config) WithCovers() []gate.Gate {
	if len(c.Covers) == 0 {
		return c.Gates
	}
	return append(slices.Clip(c.Gates), gate.Gate{Name: "control_plane", Holds: c.Covers, Observe: c.ControlPlane.Observe, Source: c.ControlPlane.Source})
}
