package validate

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/probes/endpoint"
	"readygate/units/install"
	"readygate/units/unitfile"
)

// bootTarget is the unit whose start ends the boot. It counts as loaded, since
// an image may have the links that enable units and not yet the target's file.
const bootTarget gate.Unit = "multi-user.target"

// maxUnits ends the search where templates name ever new instances.
const maxUnits = 20_000

// addUnits loads all of the node's units. Socket units are servers too.
func (b *boot) addUnits() {
	b.units, b.started = map[gate.Unit]*unitfile.Unit{}, map[gate.Unit]bool{bootTarget: true}
	files := slices.DeleteFunc(b.tree.Names(), func(name gate.Unit) bool { return strings.Contains(string(name), "@.") })
	for todo := slices.Concat(files, b.named, []gate.Unit{bootTarget}); len(todo) > 0 && len(b.units) < maxUnits; todo = todo[1:] {
		name := b.tree.Canonical(todo[0])
		if _, seen := b.units[name]; seen || name.IsPod() {
			continue
		}
		u, err := b.tree.Load(name)
		if err != nil {
			b.units[name], b.Gaps = nil, append(b.Gaps, node.Gap{At: gate.Position{File: string(name)}, Unit: name, Err: err})
			continue
		}
		u = u.Without(install.IsOurs)
		b.units[name], b.sorted = u, append(b.sorted, u)
		for _, dep := range pulls(u) {
			b.started[dep.Unit], todo = true, append(todo, dep.Unit)
		}
		b.addSocket(u)
	}
	slices.SortFunc(b.sorted, func(a, b *unitfile.Unit) int { return cmp.Compare(a.Name, b.Name) })
}

func (b *boot) addSocket(u *unitfile.Unit) {
	for _, setting := range u.List("Socket", "ListenStream") {
		address := u.ExpandSpecifiers(setting.Value)
		if path.IsAbs(address) {
			address = "unix://" + address
		} else if _, err := strconv.Atoi(address); err == nil {
			address = ":" + address
		}
		s, service := b.add(u.Name), cmp.Or(u.Value("Socket", "Service"), strings.TrimSuffix(string(u.Name), ".socket")+".service")
		s.listens, s.needs = append(s.listens, endpoint.ParseAll([]string{address}, 0)...), []gate.Unit{b.tree.Canonical(gate.Unit(service))}
	}
}

func canStart(u *unitfile.Unit) bool {
	return u != nil && (u.State == unitfile.Loaded || u.Name == bootTarget)
}

// pulls returns the units that are started along with u.
func pulls(u *unitfile.Unit) []unitfile.Dependency {
	if !canStart(u) {
		return nil
	}
	return u.Dependencies("Wants", "Requires", "BindsTo", "Upholds")
}

func namesUnit(deps []unitfile.Dependency, unit gate.Unit) bool {
	return slices.ContainsFunc(deps, func(dep unitfile.Dependency) bool { return dep.Unit == unit })
}

// An exec is a program that a setting such as ExecStartPre= runs, directly or through wrappers and scripts.
type exec struct {
	shell.Command
	key     string
	setting unitfile.Command
}

// execs returns the programs that keys of [Service] run. What systemd cannot read, it does not run.
func execs(b *boot, u *unitfile.Unit, keys ...string) (all []exec) {
	if u.State != unitfile.Loaded {
		return nil
	}
	env, _ := u.Environment()
	for _, key := range keys {
		settings, _ := u.Commands(key)
		for _, setting := range settings {
			argv, _ := setting.Expand(env)
			for _, command := range (shell.Reader{ReadFile: b.ReadFile}).Argv(argv, env) {
				all = append(all, exec{command, key, setting})
			}
		}
	}
	return all
}

// findMissingUnits reports the units and pods that a gate names and that cannot start.
func findMissingUnits(b *boot) {
	present := map[string]gate.Unit{} // by their short names
	for _, pod := range b.Pods {
		present[pod.Name] = gate.PodUnit(pod.Name)
	}
	for _, u := range b.sorted {
		if u.State == unitfile.Loaded && path.Ext(string(u.Name)) == ".service" {
			present[shortName(u.Name)] = u.Name
		}
	}
	check := func(g gate.Gate, verb string, name gate.Unit) {
		fault, advice := "is not installed", "install it before the next boot, or correct the name"
		switch u, s := b.units[name], b.serverOf(name); {
		case u != nil && u.State == unitfile.Masked:
			fault, advice = "is masked and cannot start", fmt.Sprintf("run `systemctl unmask %s`, or take it out of the gate", name)
		case b.userData != nil && len(writtenConfig(b.userData)) > 0: // it brings the config, and may yet install it
			return
		case name.IsPod() && s.pod == nil && (len(b.Pods) > 0 || s.role == ""): // kubeadm may have yet to write its own
			fault, advice = "has no manifest in "+b.PodPath, "write its manifest, or correct the name"
		case u == nil || u.State != unitfile.NotFound:
			return
		}
		if near, ok := nearest(b, shortName(name), present); ok {
			advice = fmt.Sprintf("did you mean %s? If not, %s", present[near], advice)
		}
		b.warn(g.Source, fmt.Sprintf("gate %q %s %s, which %s", g.Name, verb, name, fault), advice)
	}
	for _, g := range b.config.Gates {
		for _, name := range g.Holds {
			if name = b.tree.Canonical(name); b.held[name][0].Name == g.Name && b.isWritten(&g) {
				check(g, "holds", name)
			}
		}
		if g.ProvidedBy != "" && b.isWritten(&g) && !b.isHeld(g.ProvidedBy) {
			check(g, "is provided by", b.tree.Canonical(g.ProvidedBy))
		}
	}
}
