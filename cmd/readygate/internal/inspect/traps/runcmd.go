package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/option"
)

// cloudInitUnits end before runcmd begins, but for the first, which runs it.
func cloudInitUnits() []gate.Unit {
	return []gate.Unit{"cloud-final.service", "cloud-config.service", "cloud-config.target", "cloud-init.service", "cloud-init-network.service", "cloud-init-local.service"}
}

// A firstBoot is what user-data does to the node.
type firstBoot struct {
	*finder  // with the gates that the user-data brings
	file     string
	files    []cloudinit.File
	commands []shell.Command    // of runcmd and the scripts, in order
	effects  map[string][]touch // what touches has found
}

// A touch is a command's effect on a path.
type touch struct {
	index  int // in commands
	effect effect
}

// touches returns the commands that do something to wanted, in order.
func (b firstBoot) touches(wanted string) []touch {
	found, known := b.effects[wanted]
	if !known {
		for i, c := range b.commands {
			if effect := effectOn(c, wanted); effect != leavesAlone {
				found = append(found, touch{i, effect})
			}
		}
		b.effects[wanted] = found
	}
	return found
}

// findStalls reports each place where the user-data waits for a held unit
// before it provides what that unit waits for.
func (b firstBoot) findStalls() {
	for i, c := range b.commands {
		for _, unit := range startedBy(c) {
			unit = b.node.Canonical(unit)
			b.checkStall(i, b.gatesBefore(unit), gate.Position{File: b.file, Line: c.Line},
				fmt.Sprintf("cloud-init's `%s` blocks until %s has started, which", c.Program(), unit),
				"use `systemctl start --no-block`, or move the start behind that step")
		}
	}
	// A unit that is held only once the user-data has run is not in its way.
	if slices.ContainsFunc(b.commands, func(c shell.Command) bool { call := b.parseCall(c); return call != nil && call.verb == "units" }) {
		return
	}
	for _, delay := range b.delays {
		if b.node.Enabled(delay.to.unit) {
			b.checkStall(0, b.gatesBefore(delay.to.unit), delay.at,
				fmt.Sprintf("cloud-init's runcmd is ordered after %s, which", delay.to.unit), "remove the ordering")
		}
	}
}

// checkStall looks for a command, from the index next on, that is the first to provide what the gates check.
func (b firstBoot) checkStall(next int, gates []*gate.Gate, at gate.Position, stall, advice string) {
	var doubtful *Finding
	for _, g := range gates {
		for _, check := range b.checksOf(g) {
			sub := b.subjectOf(check)
			for _, wanted := range append(sub.Files, sub.Mount) {
				if wanted == "" {
					continue
				}
				there := wanted != sub.Mount && b.node.Exists(wanted) ||
					slices.ContainsFunc(b.node.Mounts(), func(m survey.Mount) bool { return m.Path == wanted }) ||
					slices.ContainsFunc(b.files, func(file cloudinit.File) bool { return matches(wanted, file.Path) }) ||
					slices.ContainsFunc(b.touches(wanted), func(t touch) bool { return t.index < next && t.effect >= mayWrite })
				for _, t := range b.touches(wanted) {
					message := func() string {
						c := b.commands[t.index]
						return fmt.Sprintf("deadlock: %s waits for gate %q, which checks %s, which a later step (%s, at %s)", stall, g.Name, wanted, c.Program(), gate.Position{File: b.file, Line: c.Line})
					}
					switch effect := t.effect; {
					case t.index < next:
					case effect == writes && !there:
						b.report(Finding{Severity: Error, At: at, Message: message() + " provides", Advice: advice})
						return
					case doubtful == nil && (effect == mayWrite && !there || effect == setsAccess && sub.ForService && !sub.Repairs):
						doubtful = &Finding{Severity: Warning, At: at, Message: "possible " + message() + " may be needed for", Advice: advice}
					}
				}
			}
		}
	}
	if doubtful != nil {
		b.report(*doubtful)
	}
}

// gatesBefore returns the gates that a start of unit waits for.
func (b firstBoot) gatesBefore(unit gate.Unit) []*gate.Gate {
	var gates []*gate.Gate
	for _, v := range b.graph.explore(active(unit), isSure).order {
		if v.event == gatePasses {
			gates = append(gates, v.gate)
		}
	}
	for i, g := range b.gates {
		if slices.ContainsFunc(g.Holds, func(held gate.Unit) bool { return b.node.Canonical(held) == unit }) {
			gates = append(gates, &b.gates[i])
		}
	}
	return gates
}

// startedBy returns the units whose start a command waits for.
func startedBy(c shell.Command) []gate.Unit {
	operands := slices.DeleteFunc(slices.Clone(c.Argv[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	switch {
	case len(operands) < 2 || c.Fate == shell.Background || slices.Contains(c.Argv, "--no-block"):
		return nil
	case c.Program() == "service":
		operands = []string{operands[1], operands[0]}
	case c.Program() != "systemctl":
		return nil
	}
	if !slices.Contains([]string{"start", "restart", "reload-or-restart"}, operands[0]) && (operands[0] != "enable" || !slices.Contains(c.Argv, "--now")) {
		return nil
	}
	var units []gate.Unit
	for _, name := range operands[1:] {
		if unit, err := option.ParseUnit(name); err == nil {
			units = append(units, unit)
		}
	}
	return units
}

// An effect is what a command does to a path.
type effect int

const (
	leavesAlone effect = iota
	setsAccess
	mayWrite
	writes
)

func effectOn(c shell.Command, wanted string) effect {
	program, args := c.Program(), c.Argv[1:]
	if slices.ContainsFunc(c.Writes, func(file string) bool { return matches(wanted, file) }) {
		return writes
	}
	if slices.Contains(strings.Fields("readygate systemctl echo printf logger test [ ls cat stat grep rm"), program) {
		return leavesAlone
	}
	found := leavesAlone
	for i := range args {
		arg := pathIn(c, i)
		isIt, holdsIt := overlaps(wanted, arg), path.IsAbs(arg) && arg != "/" && survey.Within(wanted, arg)
		switch {
		case !isIt && !holdsIt:
		case changesAccess(program):
			if isIt || isRecursive(c) {
				found = max(found, setsAccess)
			}
		case isIt && (isOutput(c, i) || slices.Contains([]string{"touch", "tee", "mount"}, program)):
			return writes
		case isOutput(c, i) && slices.ContainsFunc(args[:i], func(from string) bool { return matches(wanted, path.Join(arg, path.Base(from))) }):
			return writes
		case program != "mkdir" || isIt:
			found = mayWrite
		}
	}
	return found
}
