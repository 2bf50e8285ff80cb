package traps

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/gate/host"
	"readygate/units/unitfile"
)

func (f *finder) checkUserData(file string) error {
	data, err := readUserData(file)
	if err != nil {
		return err
	}
	scripts, err := cloudinit.Parse(data)
	if err != nil {
		return err
	}
	// User-data may bring its own gates, or be checked far from any config.
	knowsGates := len(f.gates) > 0 && !bytes.Contains(data, []byte("/etc/readygate/"))
	boot := f.firstBoot(file, scripts)
	boot.findStalls()
	boot.checkWrittenUnits()
	f.findings = boot.findings
	// A closing status reports the waits before it.
	n, lastStatus := 0, 0
	for _, script := range scripts {
		for _, command := range script.Commands {
			if n++; f.reportsUnmet(command) {
				lastStatus = n
			}
		}
	}
	n = 0
	for _, script := range scripts {
		for _, command := range script.Commands {
			n++
			c := f.parseCall(command)
			at, who := gate.Position{File: file, Line: command.Line}, "cloud-init's "+string(script.Stage)
			if c == nil || f.checkUsage(at, who, c) || !c.waits() {
				continue
			}
			if knowsGates {
				f.checkNames(at, who, c)
			}
			if script.Stage == cloudinit.BootCmd {
				f.checkBootCmd(at, c)
			}
			recorded := !c.has("once") && c.Fate != shell.Background
			if c.Fate.Lost() && (!recorded || n > lastStatus) {
				f.warn(at, fmt.Sprintf("the failure of %s in %s is lost: %s, so `cloud-init status` says done", c, who, lossOf(c.Fate)),
					"end the wait with `|| exit` (a step written as a list cannot have one), begin with `set -e`, or end with `readygate status --unmet`")
			}
		}
	}
	return nil
}

func (f *finder) firstBoot(file string, scripts []cloudinit.Script) firstBoot {
	with := *f
	with.gates, with.byName = slices.Clone(f.gates), maps.Clone(f.byName)
	b := firstBoot{finder: &with, file: file, effects: map[string][]touch{}}
	for _, script := range scripts {
		if b.files = append(b.files, script.Files...); script.Stage != cloudinit.BootCmd {
			b.commands = append(b.commands, script.Commands...)
		}
	}
	for _, written := range b.files {
		if !strings.HasPrefix(written.Path, "/etc/readygate/") {
			continue
		}
		// A config that needs other files, or the node's own name, is checked on the node.
		text, _ := written.Text()
		if brought, err := host.Loader(f.node.Root).Parse(written.Path, text); err == nil {
			for i, g := range brought.Gates {
				b.gates, b.byName[g.Name] = append(b.gates, g), &brought.Gates[i]
			}
		}
	}
	return b
}

// checkWrittenUnits finds the waits whose failure is lost in the units and drop-ins of write_files.
func (b firstBoot) checkWrittenUnits() {
	for _, written := range b.files {
		text, err := written.Text()
		if err != nil || !strings.Contains(written.Path, "/systemd/system/") {
			continue
		}
		for _, s := range unitfile.Parse(written.Path, text) {
			if s.Section != "Service" || s.Key != "ExecCondition" && !strings.HasPrefix(s.Key, "ExecStart") {
				continue
			}
			line := strings.TrimLeft(s.Value, "-+!@:")
			setting := unitfile.Command{Prefix: strings.TrimSuffix(s.Value, line)}
			commands, _ := cloudinit.Reader(b.files).Script(line, nil) // systemd's quoting is close to a shell's
			for _, command := range commands {
				if c := b.parseCall(command); c != nil && c.waits() {
					at, who := gate.Position{File: b.file, Line: written.Line(s.Source.Line)}, path.Clean(written.Path)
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

func readUserData(file string) ([]byte, error) {
	r, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, cloudinit.MaxSize+1))
}

func (f *finder) reportsUnmet(command shell.Command) bool {
	c := f.parseCall(command)
	return c != nil && c.verb == "status" && c.has("unmet") && !c.Fate.Lost()
}

// checkBootCmd finds a wait for a service, of which none starts before bootcmd has ended.
func (f *finder) checkBootCmd(at gate.Position, c *call) {
	for _, g := range c.gates {
		if g.Name == gate.Adhoc {
			f.addGate(g)
		}
		if way, found := f.graph.explore(passes(g), isSure).route(active("basic.target")); found {
			f.warn(at, fmt.Sprintf("cloud-init's bootcmd %s, which waits for bootcmd to end", append(route{waitEdge(g, at)}, way...)), "move the wait to runcmd")
		}
	}
}
