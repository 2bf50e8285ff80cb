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

func (f *finder) adviseOnMissing(name gate.Unit, remedy string) string {
	const mostSuggestions = 20 // each compares the name with every other
	if f.suggestions++; f.suggestions > mostSuggestions {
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

func (f *finder) checkSandbox(h hold, subjects func() []subject) {
	u := h.unit
	warn := func(key, harm, advice string) {
		s, _ := u.Last("Service", key)
		f.warn(f.onHost(s.Source), fmt.Sprintf("%s= of %s defeats its wait: %s", key, h, harm), advice)
	}
	var namespace string
	if u.Bool("Service", "PrivateNetwork", false) {
		namespace = "PrivateNetwork"
	} else if u.Value("Service", "NetworkNamespacePath") != "" {
		namespace = "NetworkNamespacePath"
	}
	if namespace != "" && slices.ContainsFunc(subjects(), func(s subject) bool { return s.Network }) {
		warn(namespace, "the wait runs in the unit's network namespace, so without the daemon its network checks cannot pass",
			"remove the setting, or hold the unit only for checks that need no network")
	}
	for _, key := range []string{"RootDirectory", "RootImage"} {
		if u.Value("Service", key) != "" && (key == "RootImage" || !u.Bool("Service", "RootDirectoryStartOnly", false)) {
			warn(key, "the wait may run inside that root, which has neither readygate nor its socket, and paths mean other files there",
				"hold a separate unit that this one has in Requires= and After=, or use RootDirectory= with RootDirectoryStartOnly=yes")
		}
	}
	readsFiles := func(s subject) bool { return s.ForService }
	if u.Bool("Service", "DynamicUser", false) && slices.ContainsFunc(subjects(), readsFiles) && !f.node.HasUser(u.Value("Service", "User")) && len(u.List("Service", "LoadCredential")) == 0 {
		warn("DynamicUser", "the user is in no /etc/passwd, so readable_by and owner never pass for it, and without them the gate opens on files that it cannot read",
			"give the unit a static User=")
	}
}
