package config

import (
	"cmp"
	"slices"

	"readygate/gate"
	"readygate/gate/option"
)

// link checks what only the whole set of gates can show.
func (d *decoder) link() {
	sound, seen := d.failures == 0, map[*draft]*closure{}
	for _, g := range d.drafts {
		all := d.follow(g, nil, seen)
		d.about(g)
		if !all.canClose && !slices.ContainsFunc(g.Checks, isBinding) {
			d.fail(g.Source.Line, "nothing could close it: it has no check that is not advisory, and needs no gate with one that is neither advisory nor start_only")
		}
		if timeout := cmp.Or(g.Timeout, gate.DefaultTimeout); all.slowest.StableFor >= timeout && (sound || !g.partial) {
			d.fail(g.Source.Line, "the stable_for of %s (%s) must be shorter than timeout (%s), or every wait would time out",
				subjectOf(all.slowest.Name), option.Duration(all.slowest.StableFor), option.Duration(timeout))
		}
		if g.Turn != nil {
			d.linkTurn(g)
		}
	}
}

func (d *decoder) about(g *draft) { d.file, d.subject = g.Source.File, subjectOf(g.Name) }

func isBinding(check gate.Check) bool { return !check.Advisory }

// A closure describes a gate with all that it needs.
type closure struct {
	// canClose says that it could close a gate that needs it. After an error it is true, so that one fault is reported once.
	canClose bool
	slowest  *draft // with the longest stable_for
	done     bool
}

// follow goes through needs, depth first. path has the gates that led to g.
func (d *decoder) follow(g *draft, path []gate.Name, seen map[*draft]*closure) *closure {
	if seen[g] != nil {
		return seen[g]
	}
	all := &closure{slowest: g, canClose: g.partial || slices.ContainsFunc(g.Checks, func(c gate.Check) bool { return isBinding(c) && !c.StartOnly })}
	seen[g], path = all, append(path, g.Name)
	for _, name := range g.Needs {
		d.about(g)
		switch needed := d.findGate(name, g, "needs", g.given); {
		case needed == nil:
			all.canClose = true
		case seen[needed] != nil && !seen[needed].done:
			if all.canClose = true; !d.full() {
				d.fail(g.given["needs"].line, "needs: a cycle, in which no gate could open: %s -> %s", gate.Join(path[slices.Index(path, name):], " -> "), name)
			}
		default:
			behind := d.follow(needed, path, seen)
			if all.canClose = all.canClose || behind.canClose; behind.slowest.StableFor > all.slowest.StableFor {
				all.slowest = behind.slowest
			}
		}
	}
	all.done = true
	return all
}

// findGate returns the gate that a key names, if it is given. It reports one that neither exists nor can be derived.
func (d *decoder) findGate(name gate.Name, from *draft, key string, given entrySet) *draft {
	if name == "" || d.byName[name] != nil || d.useDerivable(name) {
		return d.byName[name]
	}
	if d.full() {
		d.fail(given[key].line, "%s: unknown gate", key) // only counted, so not worth a search
		return nil
	}
	var others []gate.Name
	if d.plane != nil {
		others = slices.Clone(d.Derivable.Gates)
	}
	for _, g := range d.drafts {
		if g != from {
			others = append(others, g.Name)
		}
	}
	advice := "there is no other gate"
	if len(others) > 0 {
		advice = suggest(string(name), others)
	}
	d.fail(given[key].line, "%s: unknown gate %s; %s", key, option.Quote(string(name)), advice)
	return nil
}

// linkTurn takes away a turn that could not work, since a fault in a derived gate is only a note.
func (d *decoder) linkTurn(g *draft) {
	before := d.failures
	if until := d.findGate(g.Turn.Until, g, "until", g.given); until != nil && d.reaches(g, until, map[*draft]bool{}) {
		d.fail(g.given["until"].line, "until: gate %q is open before the turn begins, so it cannot end it; name a gate that opens when the started service is ready", until.Name)
	}
	etcdChecks := len(slices.DeleteFunc(slices.Clone(g.Checks), func(c gate.Check) bool { return c.Kind != "etcd" }))
	if etcdChecks != 1 && (!g.partial || d.derivedFrom != nil && g.Absent == "") {
		d.fail(g.Turn.Source.Line, "one_at_a_time: the gate has %d etcd checks, want exactly one, whose connection the lock uses", etcdChecks)
	}
	if d.failures > before {
		g.Turn = nil
	}
}

// reaches reports whether from is to, or needs it directly or through others.
func (d *decoder) reaches(from, to *draft, seen map[*draft]bool) bool {
	if from == nil || seen[from] {
		return false
	}
	seen[from] = true
	return from == to || slices.ContainsFunc(from.Needs, func(name gate.Name) bool { return d.reaches(d.byName[name], to, seen) })
}
