package validate

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/cloudinit"
	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/units/unitfile"
)

func checkUserData(b *boot) {
	for _, n := range b.userData.Notes {
		f := Finding{Severity: Note, At: b.lineAt(n.Line), Message: n.Text, Advice: n.Remedy}
		if n.Remedy != "" {
			f.Severity = Warning
		}
		b.report(f)
	}
	calls := make([]*call, len(b.userData.Steps)) // nil for a step that does not run readygate
	for i, s := range b.userData.Steps {
		calls[i] = parseCall(b, s.Command, b.lineAt(s.Line), "cloud-init's "+string(s.Stage))
		findStalls(b, i, calls[i])
	}
	checkSteps(b, calls)
	checkWrittenUnits(b)
}

func (b *boot) lineAt(line int) gate.Position {
	return gate.Position{File: b.userData.Path, Line: line}
}

// checkSteps finds the waits that would be refused, that come too early, or whose failure is lost.
func checkSteps(b *boot, calls []*call) {
	// User-data may be checked far from any config, or make one as it runs.
	knowsGates := len(b.gates) > 0 && len(writtenConfig(b.userData)) == 0 ||
		slices.ContainsFunc(b.config.Gates, func(g gate.Gate) bool { return strings.HasPrefix(g.Source.File, writtenPrefix) })
	lastStatus := -1 // which reports the waits before it
	for i, s := range b.userData.Steps {
		if c := calls[i]; c != nil && c.verb == "status" && c.has("unmet") && !s.Fate.Lost() && s.Stage != cloudinit.BootHook {
			lastStatus = i
		}
		if slices.ContainsFunc(slices.Concat(s.Argv, s.Writes), func(arg string) bool { return within(arg, configDir()) }) {
			knowsGates = false
		}
	}
	for i, c := range calls {
		if c == nil || checkUsage(b, c) || !c.waits() {
			continue
		}
		if knowsGates {
			checkNames(b, c)
		}
		stage := b.userData.Steps[i].Stage
		if stage.IsEarly() {
			checkEarlyWait(b, c, stage)
		}
		switch recorded := !c.has("once") && c.Fate != shell.Background; {
		case recorded && i < lastStatus:
		case stage == cloudinit.BootHook:
			b.warn(c.at, fmt.Sprintf("the failure of %s in %s is lost: cloud-init only logs it", c, c.who), "move the wait to runcmd")
		case c.Fate.Lost():
			b.warn(c.at, fmt.Sprintf("the failure of %s in %s is lost: %s, so `cloud-init status` says done", c, c.who, c.Fate),
				"end the wait with `|| exit` (a step written as a list cannot have one), begin with `set -e`, or end with `readygate status --unmet`")
		}
	}
}

// checkEarlyWait finds a wait for a service, of which none starts before the stage has ended.
func checkEarlyWait(b *boot, c *call, stage cloudinit.Stage) {
	for _, g := range c.gates {
		if g.Name == gate.Adhoc {
			addGate(b, g)
		}
		if way := b.graph.route(passes(g), isEnforced, active("basic.target")); way != nil {
			b.warn(c.at, fmt.Sprintf("%s %s, which waits for %s to end", c.who, append(route{hold{}.waitFor(g)}, way...), stage), "move the wait to runcmd")
		}
	}
}

// checkWrittenUnits finds the waits whose failure is lost in the units and drop-ins of write_files.
func checkWrittenUnits(b *boot) {
	for _, file := range b.userData.Paths {
		if !strings.Contains(file, "/systemd/system/") {
			continue
		}
		text, _ := b.userData.ReadFile(file) // what cannot be decoded holds no wait
		for _, s := range unitfile.Parse(file, text) {
			if s.Section != "Service" || s.Key != "ExecCondition" && !strings.HasPrefix(s.Key, "ExecStart") {
				continue
			}
			line := strings.TrimLeft(s.Value, "-+!@:")
			commands, _ := b.userData.Commands(line) // systemd's quoting is close to a shell's
			for _, command := range commands {
				h := hold{at: b.userData.Position(file, s.Source.Line), key: s.Key, setting: unitfile.Command{Prefix: strings.TrimSuffix(s.Value, line)}}
				h.call = parseCall(b, command, h.at, file)
				// A shell would misread systemd's specifiers, escapes and bare words.
				if h.call != nil && h.call.waits() && (strings.ContainsAny(line, `%\#;&|<>`) || !checkUsage(b, h.call)) {
					checkLoss(b, h)
				}
			}
		}
	}
}
