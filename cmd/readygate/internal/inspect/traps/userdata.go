package traps

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/units/unitfile"
)

func (f *finder) checkUserData(data *cloudinit.UserData) {
	for _, n := range data.Notes {
		if at := (gate.Position{File: data.Path, Line: n.Line}); n.Remedy != "" {
			f.warn(at, n.Text, n.Remedy)
		} else {
			f.note(at, n.Text)
		}
	}
	b := firstBoot{finder: f, data: data, effects: map[string][]touch{}}
	for _, script := range data.Scripts {
		for _, command := range script.Commands {
			b.steps = append(b.steps, bootStep{Command: command, stage: script.Stage, call: f.parseCall(command)})
		}
	}
	b.findStalls()
	b.checkWaits()
	b.checkWrittenUnits()
}

// A firstBoot is what user-data does to the node.
type firstBoot struct {
	*finder
	data    *cloudinit.UserData
	steps   []bootStep         // in the order in which they run
	effects map[string][]touch // what touches has found
}

// A bootStep is one command of the user-data.
type bootStep struct {
	shell.Command
	stage cloudinit.Stage
	call  *call // if it runs readygate
}

func (b firstBoot) at(s bootStep) gate.Position {
	return gate.Position{File: b.data.Path, Line: s.Line}
}

// checkWaits finds the waits that would be refused, that come too early, or whose failure is lost.
func (b firstBoot) checkWaits() {
	// User-data may be checked far from any config, or make one as it runs.
	knowsGates := len(b.gates) > 0 && (!b.bringsConfig || slices.ContainsFunc(b.gates, func(g gate.Gate) bool { return g.Source.File == b.data.Path }))
	lastStatus := -1 // which reports the waits before it
	for i, s := range b.steps {
		if s.call != nil && s.call.verb == "status" && s.call.has("unmet") && !s.Fate.Lost() && s.stage != cloudinit.BootHook {
			lastStatus = i
		}
		if slices.ContainsFunc(slices.Concat(s.Argv, s.Writes), func(arg string) bool { return survey.Within(arg, configDir()) }) {
			knowsGates = false
		}
	}
	for i, s := range b.steps {
		c, who := s.call, "cloud-init's "+string(s.stage)
		if c == nil || b.checkUsage(b.at(s), who, c) || !c.waits() {
			continue
		}
		if knowsGates {
			b.checkNames(b.at(s), who, c)
		}
		if s.stage.IsEarly() {
			b.checkEarlyWait(s)
		}
		switch recorded := !c.has("once") && c.Fate != shell.Background; {
		case recorded && i < lastStatus:
		case s.stage == cloudinit.BootHook:
			b.warn(b.at(s), fmt.Sprintf("the failure of %s in %s is lost: cloud-init only logs it", c, who), "move the wait to runcmd")
		case c.Fate.Lost():
			b.warn(b.at(s), fmt.Sprintf("the failure of %s in %s is lost: %s, so `cloud-init status` says done", c, who, lossOf(c.Fate)),
				"end the wait with `|| exit` (a step written as a list cannot have one), begin with `set -e`, or end with `readygate status --unmet`")
		}
	}
}

// checkEarlyWait finds a wait for a service, of which none starts before the step has ended.
func (b firstBoot) checkEarlyWait(s bootStep) {
	for _, g := range s.call.gates {
		if g.Name == gate.Adhoc {
			b.addGate(g)
		}
		if way, found := b.graph.explore(passes(g), isSure).route(active("basic.target")); found {
			first := hold{call: s.call}.waitFor(g)
			b.warn(b.at(s), fmt.Sprintf("cloud-init's %s %s, which waits for %[1]s to end", s.stage, append(route{first}, way...)), "move the wait to runcmd")
		}
	}
}

// checkWrittenUnits finds the waits whose failure is lost in the units and drop-ins of write_files.
func (b firstBoot) checkWrittenUnits() {
	for _, file := range b.data.Paths {
		if !strings.Contains(file, "/systemd/system/") {
			continue
		}
		text, _ := b.data.ReadFile(file) // what cannot be decoded holds no wait
		for _, s := range unitfile.Parse(file, text) {
			if s.Section != "Service" || s.Key != "ExecCondition" && !strings.HasPrefix(s.Key, "ExecStart") {
				continue
			}
			line := strings.TrimLeft(s.Value, "-+!@:")
			setting := unitfile.Command{Prefix: strings.TrimSuffix(s.Value, line)}
			commands, _ := b.data.Commands(line) // systemd's quoting is close to a shell's
			for _, command := range commands {
				if c := b.parseCall(command); c != nil && c.waits() {
					at, who := b.data.Position(file, s.Source.Line), file
					// A shell would misread systemd's specifiers, escapes and bare words.
					if !strings.ContainsAny(line, `%\#;&|<>`) && b.checkUsage(at, who, c) {
						continue
					}
					b.checkLoss(who, hold{at: at, key: s.Key, call: c, setting: setting})
				}
			}
		}
	}
}
