package traps

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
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
	for i, script := range scripts {
		for j, command := range script.Commands {
			c := f.parseCall(command)
			if c == nil || !c.waits() {
				continue
			}
			at, who := gate.Position{File: file, Line: c.Line}, "cloud-init's "+string(script.Stage)
			if knowsGates {
				f.checkNames(at, who, c)
			}
			if script.Stage == cloudinit.BootCmd {
				f.checkBootCmd(at, c)
			}
			later := slices.Clone(script.Commands[j+1:])
			for _, next := range scripts[i+1:] {
				later = append(later, next.Commands...)
			}
			recorded := !c.has("once") && c.Fate != shell.Background
			if c.Fate.Lost() && (!recorded || !slices.ContainsFunc(later, f.reportsUnmet)) {
				f.warn(at, fmt.Sprintf("the failure of %s in %s is lost: %s, so `cloud-init status` says done", c, who, lossOf(c.Fate)),
					"end the wait with `|| exit` (a step written as a list cannot have one), begin with `set -e`, or end with `readygate status --unmet`")
			}
		}
	}
	return nil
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
		if way, found := f.graph.explore(passes(g), nil).route(active("basic.target")); found {
			f.warn(at, fmt.Sprintf("cloud-init's bootcmd %s, which waits for bootcmd to end", append(route{waitEdge(g, at)}, way...)), "move the wait to runcmd")
		}
	}
}
