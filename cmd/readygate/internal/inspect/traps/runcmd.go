package traps

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// cloudInitUnits end before runcmd begins, but for the first, which runs it.
func cloudInitUnits() []gate.Unit {
	return []gate.Unit{"cloud-final.service", "cloud-config.service", "cloud-config.target", "cloud-init.service", "cloud-init-network.service", "cloud-init-local.service"}
}

// A touch is a command's effect on a path.
type touch struct {
	index  int // in steps
	effect effect
}

// touches returns the commands that do something to wanted, in order.
func (b firstBoot) touches(wanted string) []touch {
	found, known := b.effects[wanted]
	if !known {
		for i, s := range b.steps {
			if effect := effectOn(s.Command, wanted); effect != leavesAlone {
				found = append(found, touch{i, effect})
			}
		}
		b.effects[wanted] = found
	}
	return found
}

// A stall is a place where the boot stands still until some gates open.
type stall struct {
	next   int // the first step that runs only after it
	at     gate.Position
	who    string // continues with "waits for gate ..."
	advice string
}

// findStalls reports each place where the user-data waits for what only a later step provides.
func (b firstBoot) findStalls() {
	kubeadm := slices.IndexFunc(b.steps, func(s bootStep) bool { return kubeadmVerb(s.Command) != "" })
	for i, s := range b.steps {
		if c := s.call; c != nil && c.waits() && !c.has("once") && c.Fate != shell.Background {
			for _, g := range c.gates {
				b.checkBeforeKubeadm(stall{i, b.at(s), "cloud-init's " + string(s.stage), "move the wait behind that step"}, g, kubeadm)
			}
		}
		for _, unit := range startedBy(s.Command) {
			unit = b.node.Canonical(unit)
			who := fmt.Sprintf("cloud-init's `%s` blocks until %s has started, which", s.Program(), unit)
			b.checkStart(stall{i, b.at(s), who, "use `systemctl start --no-block`, or move the start behind that step"}, unit, kubeadm)
		}
	}
	// A unit that is held only once the user-data has run is not in its way.
	if slices.ContainsFunc(b.steps, func(s bootStep) bool { return s.call != nil && s.call.verb == "units" }) {
		return
	}
	first, errorsAt := slices.IndexFunc(b.steps, func(s bootStep) bool { return !s.stage.IsEarly() }), map[gate.Position]bool{}
	for _, delay := range b.delays {
		if who := fmt.Sprintf("cloud-init's runcmd is ordered after %s, which", delay.to.unit); first >= 0 && b.node.Enabled(delay.to.unit) {
			errorsAt[delay.at] = b.checkStart(stall{first, delay.at, who, "remove the ordering"}, delay.to.unit, kubeadm) || errorsAt[delay.at]
		}
	}
	// The error says more than the warning about the same ordering.
	b.findings = slices.DeleteFunc(b.findings, func(w Finding) bool { return w.Severity == Warning && errorsAt[w.At] })
}

// checkStart looks at the gates that a unit's start waits for, and reports whether it found an error.
func (b firstBoot) checkStart(s stall, unit gate.Unit, kubeadm int) bool {
	before := len(b.findings)
	for _, v := range b.graph.explore(active(unit), isCertain).order {
		if v.event == gatePasses {
			b.checkBeforeKubeadm(s, v.gate, kubeadm)
			b.checkLaterWrites(s, v.gate)
		}
	}
	return slices.ContainsFunc(b.findings[before:], func(f Finding) bool { return f.Severity == Error })
}

// reportStall says that step, which comes after s, provides what g checks.
func (b firstBoot) reportStall(s stall, g *gate.Gate, checked string, step bootStep, sure bool) {
	waits := hold{}.waitFor(g)
	message := fmt.Sprintf("deadlock: %s %s, which checks %s, which a later step (%s, at %s)", s.who, waits.phrase, checked, step.Program(), b.at(step))
	finding := Finding{Severity: Error, At: s.at, Message: message + " provides", Advice: s.advice}
	if !sure {
		finding.Severity, finding.Message = Warning, "possible "+message+" may be needed for"
	}
	if g.Observe && b.steps[s.next].call == nil {
		finding = finding.onceEnforced(g)
	}
	b.report(finding)
}

// checkLaterWrites looks for a later step that is the first to provide a file or a mount that g checks.
func (b firstBoot) checkLaterWrites(s stall, g *gate.Gate) {
	doubtful, doubted := -1, ""
	for _, sub := range b.subjectsOf([]*gate.Gate{g}) {
		for _, wanted := range slices.Concat(sub.Files, []string{sub.Mount}) {
			if wanted == "" {
				continue
			}
			there := wanted != sub.Mount && b.node.Exists(wanted) ||
				slices.ContainsFunc(b.mounts, func(m survey.Mount) bool { return m.Path == wanted }) || b.isWritten(wanted, s.next)
			for _, t := range b.touches(wanted) {
				switch {
				case t.index < s.next:
				case t.effect == writes && !there:
					b.reportStall(s, g, wanted, b.steps[t.index], true)
					return
				case doubtful < 0 && (t.effect == mayWrite && !there || t.effect == setsAccess && sub.ForService && !sub.Repairs):
					doubtful, doubted = t.index, wanted
				}
			}
		}
	}
	if doubtful >= 0 {
		b.reportStall(s, g, doubted, b.steps[doubtful], false)
	}
}

// isWritten reports whether write_files or a step before next may have made a file.
func (b firstBoot) isWritten(wanted string, next int) bool {
	return slices.ContainsFunc(b.data.Paths, func(file string) bool { return matches(wanted, file) }) ||
		slices.ContainsFunc(b.touches(wanted), func(t touch) bool { return t.index < next && t.effect >= mayWrite })
}
