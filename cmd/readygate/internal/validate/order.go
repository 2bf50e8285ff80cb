package validate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/units/unitfile"
)

// addOrdering adds what systemd makes a start wait for. Requires= alone makes
// it wait for nothing, and After= only for a unit that is being started too.
func addOrdering(b *boot) {
	order := func(later, earlier gate.Unit, at gate.Position, startsIt bool) {
		e := edge{to: active(earlier), isOrder: true, phrase: "is ordered after " + string(earlier), at: b.onHost(at)}
		if at.File != "" {
			e.advice = "remove the ordering at " + e.at.String()
		}
		if startsIt || b.started[earlier] {
			b.graph.add(active(later), e)
			b.graph.add(running(later), e)
		}
	}
	for _, u := range b.sorted {
		if !canStart(u) {
			continue
		}
		for _, dep := range u.Dependencies("After") {
			order(u.Name, dep.Unit, dep.Source, false)
		}
		for _, dep := range u.Dependencies("Before") {
			order(dep.Unit, u.Name, dep.Source, false)
		}
		for _, dep := range defaultOrder(b, u) {
			order(u.Name, dep.Unit, dep.Source, true)
		}
		for _, s := range u.All("Unit", "RequiresMountsFor") {
			for _, disk := range b.mounts {
				if disk.Unit != u.Name && slices.ContainsFunc(u.Words(s), func(dir string) bool { return within(dir, disk.Path) }) {
					order(u.Name, disk.Unit, s.Source, true)
				}
			}
		}
	}
	for _, disk := range b.mounts {
		for _, text := range disk.Options {
			if key, value, _ := strings.Cut(text, "="); key == "x-systemd.after" || key == "x-systemd.requires" {
				order(disk.Unit, b.tree.Canonical(gate.Unit(value)), disk.Source, false)
			}
		}
	}
}

// defaultOrder returns the units that systemd itself orders u after.
func defaultOrder(b *boot, u *unitfile.Unit) []unitfile.Dependency {
	hasDefaults := func(u *unitfile.Unit) bool { return u != nil && u.Bool("Unit", "DefaultDependencies", true) }
	switch suffix := path.Ext(string(u.Name)); {
	case hasDefaults(u) && suffix == ".service":
		return []unitfile.Dependency{{Unit: "sysinit.target"}, {Unit: "basic.target"}}
	case hasDefaults(u) && suffix == ".target":
		// The drop-in of a held unit takes it out of this order, and so does an After= of its own.
		return slices.DeleteFunc(pulls(u), func(dep unitfile.Dependency) bool {
			member := b.units[dep.Unit]
			return b.isHeld(dep.Unit) || !hasDefaults(member) || namesUnit(member.Dependencies("After"), u.Name)
		})
	}
	return nil
}

// beforeRunCmd are the units that must have started, or be starting, for cloud-init's runcmd to run.
var beforeRunCmd = []gate.Unit{
	bootTarget, "cloud-final.service", "cloud-config.service", "cloud-config.target", "cloud-init.service", "cloud-init-network.service", "cloud-init-local.service",
}

// findBootDelays reports the orderings through which a wait holds up runcmd, which may be what opens the gate.
func findBootDelays(b *boot) {
	const harm = "cloud-init's runcmd runs only after that, so a gate that runcmd opens stays closed until its timeout"
	atBoot := map[gate.Unit]bool{}
	for todo := []gate.Unit{bootTarget, b.tree.Canonical("default.target")}; len(todo) > 0; todo = todo[1:] {
		if !atBoot[todo[0]] {
			atBoot[todo[0]] = true
			for _, dep := range pulls(b.units[todo[0]]) {
				todo = append(todo, dep.Unit)
			}
		}
	}
	delays := map[vertex]gate.Unit{} // what each start holds up
	for _, goal := range beforeRunCmd {
		reached, _ := b.graph.reach(active(goal), func(e edge) bool { return e.isOrder && atBoot[e.to.unit] && !b.isHeld(e.to.unit) })
		for _, v := range slices.DeleteFunc(reached, func(v vertex) bool { return delays[v] != "" }) {
			delays[v] = goal
			advice := "remove the ordering"
			if path.Ext(string(v.unit)) == ".service" && !slices.Contains(beforeRunCmd, v.unit) {
				advice = fmt.Sprintf("list %s under a gate's holds too, or remove the ordering", v.unit)
			}
			for _, e := range b.graph[v] {
				if e.isOrder && b.isHeld(e.to.unit) {
					b.warn(e.at, fmt.Sprintf("%s is ordered after the held %s, so the wait delays %s: %s", v.unit, e.to.unit, goal, harm), advice)
				}
			}
		}
	}
	for _, h := range b.holds {
		if goal := delays[active(h.name)]; goal != "" && h.call != nil && !h.call.has("once") && h.stops(active(h.name)) {
			b.warn(h.at, fmt.Sprintf("%s in %s delays %s: %s", h.call, h, goal, harm),
				"list the unit under the gate's holds and run `readygate units sync`, whose drop-in takes it out of the boot's way")
		}
	}
}
