package traps

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/unitfile"
)

// checkHeldUnit looks for the settings of a unit that defeat its wait.
func (f *finder) checkHeldUnit(h hold) {
	if h.call == nil {
		f.checkInstalled(h.name, h.gates[0], "holds")
	}
	if h.unit == nil || h.unit.State != unitfile.Loaded {
		return
	}
	// Most units have no setting to compare these with.
	subjects := sync.OnceValue(func() []subject { return f.subjectsOf(h.gates) })
	f.checkSandbox(h, subjects)
	f.checkHiddenPaths(h, subjects)
	f.checkLateStart(h)
	f.checkStartLimit(h)
	if h.key == "ExecStartPre" {
		f.checkEarlierLines(h, subjects)
		f.checkEarlierSettings(h, subjects)
	}
}

// checkInstalled reports a unit or a pod that a gate names and that cannot start.
func (f *finder) checkInstalled(name gate.Unit, g *gate.Gate, verb string) {
	say := func(fault, advice string) {
		f.warn(g.Source, fmt.Sprintf("gate %q %s %s, which %s", g.Name, verb, name, fault), advice)
	}
	switch u := f.node.Units[name]; {
	case u != nil && u.State == unitfile.Masked:
		say("is masked and cannot start", fmt.Sprintf("run `systemctl unmask %s`, or take it out of the gate", name))
	case f.bringsConfig: // which may yet install it
	case u != nil && u.State == unitfile.NotFound:
		say("is not installed", f.adviseOnMissing(name, "install it before the next boot"))
	case name.IsPod() && !f.hasManifest[name] && (len(f.hasManifest) > 0 || f.services[name] == nil): // kubeadm has yet to write its own
		say("has no manifest in "+f.node.PodPath, f.adviseOnMissing(name, "write its manifest"))
	}
}

// maySuggest bounds the searches for a near name, of which each reads every other.
func (f *finder) maySuggest() bool {
	const most = 20
	f.suggestions++
	return f.suggestions <= most
}

func (f *finder) adviseOnMissing(name gate.Unit, remedy string) string {
	if !f.maySuggest() {
		return remedy + ", or correct the name"
	}
	short := func(u gate.Unit) string { return path.Base(strings.TrimSuffix(string(u), ".service")) }
	installed := map[string]gate.Unit{}
	for other := range f.hasManifest {
		installed[short(other)] = other
	}
	for other, u := range f.node.Units {
		if u.State == unitfile.Loaded && path.Ext(string(other)) == ".service" {
			installed[short(other)] = other
		}
	}
	if near, ok := option.Nearest(short(name), slices.Sorted(maps.Keys(installed))); ok {
		return fmt.Sprintf("did you mean %s? If not, %s", installed[near], remedy)
	}
	return remedy + ", or correct the name"
}
