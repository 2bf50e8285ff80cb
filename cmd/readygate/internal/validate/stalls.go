package validate

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/cloudinit"
	"readygate/cmd/readygate/internal/node"
	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/gate/option"
)

// findStalls reports where a step of the user-data waits for what only a later one provides. c is its call of readygate, or nil.
func findStalls(b *boot, step int, c *call) {
	s := b.userData.Steps[step]
	if s.Fate == shell.Background {
		return
	}
	report := func(g *gate.Gate, who, advice string) {
		// A file may well come from outside meanwhile: that is what a wait in a step is for.
		if what, by := comesLater(b, g, step, c == nil); by != nil {
			f := Finding{Severity: Error, At: b.lineAt(s.Line), Advice: advice, Message: fmt.Sprintf("deadlock: %s %s, which checks %s, which a later step (%s, at %s) provides",
				who, hold{}.waitFor(g).phrase, what, by.Program(), b.lineAt(by.Line))}
			if g.Observe && c == nil {
				f = f.onceEnforced(g)
			}
			b.report(f)
		}
	}
	if c != nil && c.waits() && !c.has("once") {
		for _, g := range c.gates {
			report(g, c.who, "move the wait behind that step")
		}
	}
	for _, unit := range startedBy(s.Command) {
		reached, _ := b.graph.reach(active(b.tree.Canonical(unit)), isAny)
		for _, v := range reached {
			if v.event == gatePasses {
				report(v.gate, fmt.Sprintf("cloud-init's `%s` blocks until %s has started, which", s.Program(), unit), "use `systemctl start --no-block`, or move the start behind that step")
			}
		}
	}
}

// startedBy returns the units whose start a command waits for.
func startedBy(c shell.Command) (units []gate.Unit) {
	words := slices.DeleteFunc(slices.Clone(c.Argv[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if c.Program() == "service" {
		slices.Reverse(words)
	} else if c.Program() != "systemctl" || hasWord(c, "--no-block") {
		return nil
	}
	if len(words) > 0 && (oneOf(words[0], "start", "restart", "reload-or-restart") || words[0] == "enable" && hasWord(c, "--now")) {
		for _, name := range words[1:] {
			if unit, err := option.ParseUnit(name); err == nil {
				units = append(units, unit)
			}
		}
	}
	return units
}

// comesLater returns something that g checks, and the step after now that is the first to provide it:
// `kubeadm init` or `join` or, if anyWrite, one that writes a file or a mount that the node lacks.
func comesLater(b *boot, g *gate.Gate, now int, anyWrite bool) (what string, by *cloudinit.Step) {
	steps, needs := b.userData.Steps, b.awaited(nil, g)
	if g.Absent != "" && g.Name == "apiserver" { // what control_plane will make of it
		needs = append(needs, need{Scope: gate.Scope{Endpoints: []gate.Endpoint{{Host: "127.0.0.1", Port: 6443}}}})
	}
	kubeadm := slices.IndexFunc(steps, func(s cloudinit.Step) bool {
		return s.Program() == "kubeadm" && hasWord(s.Command, "init", "join") && !hasWord(s.Command, "phase", "--dry-run")
	})
	byKubeadm := kubeadm > now && !slices.ContainsFunc(b.all(node.APIServer), func(s *server) bool { return !s.unit.IsPod() })
	for _, n := range needs {
		for _, file := range n.paths() {
			if byKubeadm && within(file, kubeadmDir) && slices.Contains(b.kubeconfigs, file) && !mayBeWritten(b, file, now) {
				return file, &steps[kubeadm]
			}
			there := file != n.Mount && b.Exists(file) || slices.ContainsFunc(b.mounts, func(m node.Mount) bool { return m.Path == file })
			if i := slices.IndexFunc(steps[now:], func(s cloudinit.Step) bool { return writes(s.Command, file) }); anyWrite && i >= 0 && !there && !mayBeWritten(b, file, now) {
				return file, &steps[now+i]
			}
		}
		for _, to := range n.Endpoints {
			// On a worker that port may be a proxy's, and on a joining master one may take connections until then.
			if byKubeadm && to.Port == 6443 && b.Host.IsLocal(to.Host) && (hasWord(steps[kubeadm].Command, "init") || hasWord(steps[kubeadm].Command, "--control-plane") && !n.PortOnly) {
				return to.String(), &steps[kubeadm]
			}
		}
	}
	return "", nil
}

// mayBeWritten reports whether write_files has a file, or a step before now names it or a directory above it.
func mayBeWritten(b *boot, file string, now int) bool {
	named := slices.Clone(b.userData.Paths)
	for _, s := range b.userData.Steps[:now] {
		if named = append(named, s.Writes...); !oneOf(s.Program(), "mkdir", "chown", "chmod", "echo", "readygate") {
			named = append(named, operands(s.Command)...)
		}
	}
	return slices.ContainsFunc(named, func(name string) bool { return overlaps(file, name) || name != "/" && within(file, name) })
}
