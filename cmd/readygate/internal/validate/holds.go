package validate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/units/unitfile"
)

// A hold is a wait in the way of a unit's or a static pod's start.
type hold struct {
	name    gate.Unit
	unit    *unitfile.Unit // nil for a pod
	gates   []*gate.Gate
	at      gate.Position
	key     string        // the setting that waits, such as ExecStartPre
	timeout time.Duration // 0 if it cannot be known

	// Of a hand-written wait:
	call    *call
	setting unitfile.Command
}

func (h hold) String() string { return h.name.Describe() }

// blocks returns what cannot happen before the wait ends.
func (h hold) blocks() []vertex {
	switch {
	case h.key == "ExecStartPost":
		return []vertex{active(h.name)}
	case h.unit == nil, h.key == "ExecStart" && oneOf(serviceType(h.unit), "simple", "exec", "idle"):
		return []vertex{running(h.name)}
	}
	return []vertex{active(h.name), running(h.name)}
}

func (h hold) stops(v vertex) bool { return slices.Contains(h.blocks(), v) }

// waitFor returns the edge of the wait for one of its gates. A wait that names
// a gate is a real one, even if that gate's holds only observe.
func (h hold) waitFor(g *gate.Gate) edge {
	e := edge{to: passes(g), phrase: fmt.Sprintf("waits for gate %q", g.Name), at: h.at}
	if g.Name == gate.Adhoc {
		e.phrase = "runs a one-off wait"
	}
	if h.call == nil {
		e.at, e.observed = g.Source, g.Observe
	}
	return e
}

func serviceType(u *unitfile.Unit) string { return cmp.Or(u.Value("Service", "Type"), "simple") }

func longestTimeout(gates []*gate.Gate) (longest time.Duration) {
	for _, g := range gates {
		longest = max(longest, cmp.Or(g.Timeout, gate.DefaultTimeout))
	}
	return longest
}

// addHolds lists those of the config, and the waits that units and manifests have by hand.
func (b *boot) addHolds() {
	byConfig := func(h hold) {
		if h.gates = b.holdersOf(h.name); len(h.gates) > 0 {
			h.at, h.timeout = h.gates[0].Source, longestTimeout(h.gates)
			b.holds = append(b.holds, h)
		}
	}
	byHand := func(h hold, command shell.Command) {
		if h.call = parseCall(b, command, h.at, h.String()); h.call != nil && h.call.waits() {
			h.gates, h.timeout = h.call.gates, h.call.timeout
			b.holds = append(b.holds, h)
		}
	}
	for _, u := range b.sorted {
		byConfig(hold{name: u.Name, unit: u, key: "ExecStartPre"})
		for _, e := range execs(b, u, "ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost") {
			byHand(hold{name: u.Name, unit: u, at: b.onHost(e.setting.Source), key: e.key, setting: e.setting}, e.Command)
		}
	}
	for _, s := range b.servers {
		if s.unit.IsPod() {
			byConfig(hold{name: s.unit})
		}
	}
	for _, pod := range b.Pods {
		for _, command := range pod.Commands {
			byHand(hold{name: gate.PodUnit(pod.Name), at: b.onHost(pod.Source)}, command)
		}
	}
}

func (b *boot) isHeld(name gate.Unit) bool { return len(b.holdersOf(name)) > 0 }

// holdersOf returns the gates that hold a unit or a pod, under any of its names or through its template.
func (b *boot) holdersOf(name gate.Unit) []*gate.Gate {
	name = b.tree.Canonical(name)
	if template := unitfile.Template(name); template != name {
		return slices.Concat(b.held[name], b.held[template])
	}
	return b.held[name]
}

// stopsPods reports whether no static pod runs before h has ended.
func (b *boot) stopsPods(h hold) bool {
	return h.stops(running(b.Kubelet())) || h.stops(running(b.runtime()))
}
