package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/unitfile"
)

// checkHeldUnit looks for the settings of a unit that defeat its wait.
func (f *finder) checkHeldUnit(h hold) {
	if h.unit == nil {
		return
	}
	switch h.unit.State {
	case unitfile.NotFound:
		f.warn(h.at, fmt.Sprintf("gate %q holds %s, which is not installed", h.gates[0].Name, h), f.adviseOnMissing(h.unit.Name))
		return
	case unitfile.Masked:
		f.warn(h.at, fmt.Sprintf("gate %q holds %s, which is masked and cannot start", h.gates[0].Name, h), fmt.Sprintf("run `systemctl unmask %s`, or take it out of holds", h))
		return
	}
	// These follow every need, and most units have no setting to compare them with.
	subjects := sync.OnceValue(func() (all []subject) {
		for _, g := range h.gates {
			for _, check := range f.checksOf(g) {
				all = append(all, f.subjectOf(check))
			}
		}
		return all
	})
	f.checkSandbox(h, subjects)
	if h.key == "ExecStartPre" {
		f.checkEarlierLines(h, subjects)
		f.checkEarlierSettings(h, subjects)
	}
}

func (f *finder) adviseOnMissing(name gate.Unit) string {
	var installed []string
	for _, other := range f.node.UnitNames() {
		if f.node.Units[other].State == unitfile.Loaded && path.Ext(string(other)) == ".service" {
			installed = append(installed, strings.TrimSuffix(string(other), ".service"))
		}
	}
	short := strings.TrimSuffix(string(name), ".service")
	if slices.ContainsFunc(f.node.Pods, func(p *survey.Pod) bool { return p.Name == short }) {
		return "it is a static pod here, which only `readygate exec` in its manifest can hold"
	}
	if near, ok := option.Nearest(short, installed); ok {
		return fmt.Sprintf("did you mean %s.service? If not, install it before the next boot", near)
	}
	return "install it before the next boot, or correct the name"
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
