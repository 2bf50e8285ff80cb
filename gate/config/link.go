package config

import (
	"cmp"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/option"
)

// link checks what only the whole set of gates can show.
func (d *decoder) link() {
	l := linker{decoder: d, passesOn: map[*draft]bool{}, onPath: map[*draft]bool{}, slowest: map[*draft]*draft{}}
	for _, g := range d.drafts {
		l.visit(g)
	}
	for _, g := range d.drafts {
		d.about(g)
		if !g.faulty && !l.passesOn[g] && !slices.ContainsFunc(g.Checks, isBinding) {
			d.failAt(g.Source.Line, "nothing could close it: %s", whyAlwaysOpen(g))
		}
		if !g.faulty {
			d.checkTimeToSettle(g, l.slowest[g])
		}
		if g.Turn != nil {
			d.linkTurn(g)
		}
	}
}

func (d *decoder) about(g *draft) { d.file, d.subject = g.Source.File, subjectOf(g.Name) }

func isBinding(check gate.Check) bool { return !check.Advisory }

func whyAlwaysOpen(g *draft) string {
	switch {
	case len(g.Needs) > 0:
		return "it has no check that is not advisory, and the gates that it needs have only advisory and start_only checks, which needs does not pass on"
	case len(g.Checks) > 0:
		return "all its checks are advisory"
	}
	return "it has no checks and needs no gate"
}

func (d *decoder) checkTimeToSettle(g, slowest *draft) {
	timeout := cmp.Or(g.Timeout, gate.DefaultTimeout)
	if slowest.StableFor < timeout {
		return
	}
	what := "stable_for"
	if slowest != g {
		what = "it needs " + subjectOf(slowest.Name) + ", whose stable_for"
	}
	d.failAt(g.Source.Line, "%s (%s) must be shorter than timeout (%s), or every wait would time out",
		what, option.Duration(slowest.StableFor), option.Duration(timeout))
}

// A linker follows needs, depth first.
type linker struct {
	*decoder
	// passesOn says, for each gate visited, whether it could close a gate that
	// needs it. After an error it is true, so that one fault is reported once.
	passesOn map[*draft]bool
	// slowest is, of a gate and all that it needs, the one with the longest stable_for.
	slowest map[*draft]*draft
	onPath  map[*draft]bool
	path    []*draft
}

func (l *linker) visit(g *draft) bool {
	if passes, visited := l.passesOn[g]; visited {
		return passes
	}
	l.onPath[g], l.path, l.slowest[g] = true, append(l.path, g), g
	passes := g.faulty || slices.ContainsFunc(g.Checks, func(c gate.Check) bool { return isBinding(c) && !c.StartOnly })
	for _, name := range g.Needs {
		l.about(g)
		switch needed := l.byName[name]; {
		case needed == nil:
			l.unknownGate(g, "needs", name, g.needLines[name])
			passes = true
		case l.onPath[needed]:
			l.failAt(g.needLines[name], "needs: a cycle, in which no gate could open: %s", l.cycleFrom(needed))
			passes = true
		default:
			passes = l.visit(needed) || passes
			if l.slowest[needed].StableFor > l.slowest[g].StableFor {
				l.slowest[g] = l.slowest[needed]
			}
		}
	}
	l.onPath[g], l.path = false, l.path[:len(l.path)-1]
	l.passesOn[g] = passes
	return passes
}

func (l *linker) cycleFrom(start *draft) string {
	if l.errs.full() {
		return ""
	}
	var names []string
	for _, g := range l.path[slices.Index(l.path, start):] {
		names = append(names, string(g.Name))
	}
	return strings.Join(append(names, string(start.Name)), " -> ")
}

func (d *decoder) unknownGate(from *draft, key string, name gate.Name, line int) {
	var others []string
	if !d.errs.full() {
		for _, g := range d.drafts {
			if g != from {
				others = append(others, string(g.Name))
			}
		}
	}
	advice := "there is no other gate"
	if len(others) > 0 {
		advice = suggest(string(name), others)
	}
	d.failAt(line, "%s: unknown gate %s; %s", key, option.Quote(string(name)), advice)
}

func (d *decoder) linkTurn(g *draft) {
	until := d.byName[g.Turn.Until]
	if until == nil {
		d.unknownGate(g, "until", g.Turn.Until, g.untilLine)
	} else if d.reaches(g, until, map[*draft]bool{}) {
		d.failAt(g.untilLine, "until: gate %q is open before the turn begins, so it cannot end it; name a gate that opens when the started service is ready", until.Name)
	}
	etcdChecks := 0
	for _, check := range g.Checks {
		if check.Kind == "etcd" {
			etcdChecks++
		}
	}
	if etcdChecks != 1 && !g.faulty {
		d.failAt(g.Turn.Source.Line, "one_at_a_time: the gate has %d etcd checks, want exactly one, whose connection the lock uses", etcdChecks)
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
