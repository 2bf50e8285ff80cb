package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/units/unitfile"
)

// addOrdering adds what systemd makes a start wait for. Requires= alone makes
// it wait for nothing, and After= only for a unit that is being started too.
func (f *finder) addOrdering() {
	waiting := map[gate.Unit]bool{}
	for _, h := range f.holds {
		waiting[h.name] = true
	}
	order := func(later, earlier gate.Unit, why reason, at gate.Position) {
		if why == byOrder {
			f.followers[earlier] = append(f.followers[earlier], later)
		}
		if f.node.Enabled(earlier) || waiting[earlier] || earlier == survey.BootTarget || why == byDefault {
			e := edge{to: active(earlier), reason: why, phrase: "is ordered after " + string(earlier), at: f.onHost(at)}
			f.graph.add(active(later), e)
			f.graph.add(running(later), e)
		}
	}
	for _, name := range f.node.UnitNames() {
		u := handWritten(f.node.Units[name])
		if u.State != unitfile.Loaded && name != survey.BootTarget {
			continue
		}
		for _, dep := range u.Dependencies("After") {
			order(name, dep.Unit, byOrder, dep.Source)
		}
		for _, dep := range u.Dependencies("Before") {
			order(dep.Unit, name, byOrder, dep.Source)
		}
		for _, dep := range f.defaultOrder(u) {
			order(name, dep.Unit, byDefault, dep.Source)
		}
		for _, s := range u.All("Unit", "RequiresMountsFor") {
			for _, m := range f.mounts {
				if m.Unit != name && slices.ContainsFunc(u.Words(s), func(dir string) bool { return survey.Within(dir, m.Path) }) {
					e := edge{to: active(m.Unit), reason: byOrder, phrase: "requires " + string(m.Unit), at: f.onHost(s.Source)}
					f.graph.add(active(name), e)
					f.graph.add(running(name), e)
				}
			}
		}
	}
	for _, m := range f.mounts {
		for _, text := range m.Options {
			if key, value, _ := strings.Cut(text, "="); key == "x-systemd.after" || key == "x-systemd.requires" {
				order(m.Unit, f.node.Canonical(gate.Unit(value)), byOrder, m.Source)
			}
		}
	}
}

// defaultOrder returns the units that systemd itself orders u after.
func (f *finder) defaultOrder(u *unitfile.Unit) []unitfile.Dependency {
	hasDefaults := func(u *unitfile.Unit) bool {
		return u != nil && handWritten(u).Bool("Unit", "DefaultDependencies", true)
	}
	switch suffix := path.Ext(string(u.Name)); {
	case !hasDefaults(u):
		return nil
	case suffix == ".service":
		return []unitfile.Dependency{{Unit: "sysinit.target"}, {Unit: "basic.target"}}
	case suffix != ".target":
		return nil
	}
	// The drop-in of a held unit takes it out of this order, and so does an After= of its own.
	return slices.DeleteFunc(survey.Pulls(u), func(dep unitfile.Dependency) bool {
		member := f.node.Units[dep.Unit]
		return f.isHeld(dep.Unit) || !hasDefaults(member) ||
			slices.ContainsFunc(member.Dependencies("After"), func(after unitfile.Dependency) bool { return after.Unit == u.Name })
	})
}

// findBootDelays reports the orderings through which a wait holds up the boot
// target or cloud-init's own units, and so runcmd, which may be what opens the gate.
func (f *finder) findBootDelays() {
	const harm = "cloud-init's runcmd runs only after that, so a gate that runcmd opens stays closed until its timeout"
	atBoot := f.bootUnits()
	ordering := func(e edge) bool { return e.reason == byOrder || e.reason == byDefault }
	delayed := map[vertex]gate.Unit{} // what each start holds up
	for _, goal := range append([]gate.Unit{survey.BootTarget}, cloudInitUnits()...) {
		for _, v := range f.graph.explore(active(goal), func(e edge) bool { return ordering(e) && atBoot[e.to.unit] && !f.isHeld(e.to.unit) }).order {
			if delayed[v] != "" {
				continue
			}
			delayed[v] = goal
			for _, e := range f.graph[v] {
				if !ordering(e) || !f.isHeld(e.to.unit) {
					continue
				}
				advice := "remove the ordering"
				if strings.HasSuffix(string(v.unit), ".service") && !slices.Contains(cloudInitUnits(), v.unit) {
					advice = fmt.Sprintf("list %s under a gate's holds too, or remove the ordering", v.unit)
				}
				f.delays = append(f.delays, e)
				f.warn(e.at, fmt.Sprintf("%s is ordered after the held %s, so the wait delays %s: %s", v.unit, e.to.unit, goal, harm), advice)
			}
		}
	}
	for _, h := range f.holds {
		if h.call == nil || h.unit == nil || h.call.has("once") || !slices.Contains(h.blocks(), active(h.unit.Name)) {
			continue
		}
		if goal := delayed[active(h.unit.Name)]; goal != "" {
			f.delays = append(f.delays, edge{to: active(h.unit.Name), at: h.at})
			f.warn(h.at, fmt.Sprintf("%s in %s delays %s: %s", h.call, h, goal, harm),
				"list the unit under the gate's holds and run `readygate units sync`, whose drop-in takes it out of the boot's way")
		}
	}
}

// bootUnits returns the units that the boot starts.
func (f *finder) bootUnits() map[gate.Unit]bool {
	started := map[gate.Unit]bool{}
	for todo := []gate.Unit{survey.BootTarget, f.node.Canonical("default.target")}; len(todo) > 0; todo = todo[1:] {
		if u := f.node.Units[todo[0]]; u != nil && !started[u.Name] {
			started[u.Name] = true
			for _, dep := range survey.Pulls(u) {
				todo = append(todo, dep.Unit)
			}
		}
	}
	return started
}
