package traps

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"readygate/gate"
	"readygate/units/dropin"
	"readygate/units/unitfile"
)

// A hold is a wait in the way of a unit's or a static pod's start.
type hold struct {
	name  gate.Unit
	unit  *unitfile.Unit // without the drop-in that readygate writes; nil for a pod
	gates []*gate.Gate
	at    gate.Position
	key   string // the setting that waits, such as ExecStartPre

	// Of a hand-written wait:
	call    *call
	setting unitfile.Command
}

func (h hold) String() string { return describe(h.name) }

// blocks returns what cannot happen before the wait ends.
func (h hold) blocks() []vertex {
	switch {
	case h.key == "ExecStartPost":
		return []vertex{active(h.name)}
	case h.unit == nil, h.key == "ExecStart" && slices.Contains([]string{"simple", "exec", "idle"}, serviceType(h.unit)):
		return []vertex{running(h.name)}
	}
	return []vertex{active(h.name), running(h.name)}
}

// waitFor returns the edge of the wait for one of its gates. A wait that names
// a gate is a real one, even if that gate's holds only observe.
func (h hold) waitFor(g *gate.Gate) edge {
	e := edge{to: passes(g), reason: byHold, phrase: fmt.Sprintf("waits for gate %q", g.Name), at: h.at}
	if g.Name == gate.Adhoc {
		e.phrase = "runs a one-off wait"
	}
	if h.call == nil {
		e.at, e.observed = g.Source, g.Observe
	}
	return e
}

// timeout returns how long the wait may last, or 0 if that cannot be known.
func (h hold) timeout() (longest time.Duration) {
	if h.call != nil {
		return h.call.timeout
	}
	for _, g := range h.gates {
		longest = max(longest, cmp.Or(g.Timeout, gate.DefaultTimeout))
	}
	return longest
}

func serviceType(u *unitfile.Unit) string { return cmp.Or(u.Value("Service", "Type"), "simple") }

func (f *finder) isHeld(name gate.Unit) bool { return len(f.holdersOf(name)) > 0 }

// holdersOf returns the gates that hold a unit or a pod, under any of its names or through its template.
func (f *finder) holdersOf(name gate.Unit) []*gate.Gate {
	name = f.node.Canonical(name)
	if template := unitfile.Template(name); template != name {
		return slices.Concat(f.held[name], f.held[template])
	}
	return f.held[name]
}

func (f *finder) collectHolds() {
	for _, name := range f.node.UnitNames() {
		u := handWritten(f.node.Units[name])
		if gates := f.holdersOf(name); len(gates) > 0 {
			f.holds = append(f.holds, hold{name: name, unit: u, gates: gates, at: gates[0].Source, key: "ExecStartPre"})
		}
		for _, key := range []string{"ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost"} {
			for _, exec := range f.node.Execs(u, key) {
				if c := f.parseCall(exec.Command); c != nil && c.waits() && u.State == unitfile.Loaded {
					f.holds = append(f.holds, hold{name: name, unit: u, gates: c.gates, at: f.onHost(exec.Setting.Source), key: key, call: c, setting: exec.Setting})
				}
			}
		}
	}
	for _, pod := range f.node.Pods {
		name := gate.PodUnit(pod.Name)
		if gates := f.holdersOf(name); len(gates) > 0 {
			f.holds = append(f.holds, hold{name: name, gates: gates, at: gates[0].Source})
		}
		for _, command := range pod.Commands {
			if c := f.parseCall(command); c != nil && c.waits() {
				f.holds = append(f.holds, hold{name: name, gates: c.gates, at: f.onHost(pod.Source), call: c})
			}
		}
	}
}

// handWritten drops readygate's own drop-in: the config says what it will be.
func handWritten(u *unitfile.Unit) *unitfile.Unit { return u.Without(dropin.IsOurs) }
