package validate

import (
	"cmp"
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/etcd"
)

// maxCycles is how many deadlocks are spelled out among units that all wait
// for each other. Each costs a search of them all.
const maxCycles = 10

// A blame says in which order the holds of a cycle are named for it.
type blame int

const (
	onWritten  blame = iota
	onDerived        // control_plane made it
	onObserved       // its cycle is none until it is enforced
)

func blameOf(b *boot, h hold, g *gate.Gate) blame {
	switch {
	case h.call != nil:
		return onWritten
	case g.Observe:
		return onObserved
	case b.config.IsDerived(g.Name) && !b.config.WrittenHold(g.Name, h.name):
		return onDerived
	}
	return onWritten
}

// findDeadlocks reports each wait that waits, in the end, for itself.
func findDeadlocks(b *boot) {
	var starts []vertex
	for _, h := range b.holds {
		starts = append(starts, h.blocks()...)
	}
	type wait struct {
		unit gate.Unit
		gate *gate.Gate
	}
	reported := map[wait]bool{}
	for turn, follow := range []func(edge) bool{onWritten: isEnforced, onDerived: isEnforced, onObserved: isAny} {
		component, cycles := b.graph.components(starts, follow), map[int]int{}
		for _, h := range b.holds {
			for _, g := range h.gates {
				first, own := h.waitFor(g), component[passes(g)]
				if blameOf(b, h, g) != blame(turn) || reported[wait{h.name, g}] || !slices.ContainsFunc(h.blocks(), func(v vertex) bool { return component[v] == own }) {
					continue
				}
				if cycles[own]++; cycles[own] == maxCycles+1 {
					b.report(Finding{Severity: Note, At: first.at, Message: fmt.Sprintf("more holds wait for themselves, beginning with that of %s; mend the first %d, and run validate again", h, maxCycles)})
				}
				if cycles[own] > maxCycles {
					continue
				}
				inCycle := func(e edge) bool { return follow(e) && component[e.to] == own }
				cycle := append(route{first}, b.graph.route(passes(g), inCycle, h.blocks()...)...)
				for i, e := range cycle[1:] {
					if e.to.event == gatePasses {
						reported[wait{cycle[i].to.unit, e.to.gate}] = true
					}
				}
				reportDeadlock(b, h, g, cycle)
			}
		}
	}
}

func reportDeadlock(b *boot, h hold, g *gate.Gate, cycle route) {
	f := Finding{Severity: Error, At: cycle[0].at, Message: fmt.Sprintf("deadlock: %s %s", h, cycle), Advice: "take the wait out of " + h.String()}
	if h.call == nil {
		f.Gate, f.Advice = g.Name, fmt.Sprintf("take %s out of the holds of gate %q", h.name, g.Name)
		if b.config.IsDerived(g.Name) && !b.config.WrittenHold(g.Name, h.name) {
			f.Advice = fmt.Sprintf("list %s under `without` in control_plane", g.Name)
		}
		if !slices.ContainsFunc(cycle, func(e edge) bool { return e.to.gate != nil && b.isWritten(e.to.gate) }) {
			f.Severity = Warning
		}
	}
	other := "make the check advisory"
	if s := b.serverOf(h.name); s != nil && s.role == node.Etcd {
		other = "hold etcd only for its certificates, disk and address, and hold its clients for etcd"
	}
	for _, e := range cycle { // the last is nearest to what is held
		other = cmp.Or(e.advice, other)
	}
	f.Advice += ", or " + other
	if cycle[0].observed {
		f = f.onceEnforced(g)
	}
	b.report(f)
}

// findUnknownServers admits where the search for deadlocks ends too soon: at a
// port of this node that nothing is known to serve.
func findUnknownServers(b *boot) {
	seen := map[*gate.Gate]bool{}
	for _, h := range b.holds {
		checkAbsentGates(b, h)
		stores := cmp.Or(b.serverOf(h.name), &server{}).stores // which it calls, and so does not serve
		for _, n := range b.awaited(seen, h.gates...) {
			if n.gate.ProvidedBy != "" || !b.isWritten(n.gate) || n.gate.Name == gate.Adhoc && !b.stopsPods(h) {
				continue
			}
			for _, to := range n.Endpoints {
				if to.Socket == "" && b.Host.IsLocal(to.Host) && !slices.Contains(stores, to) && len(serversAt(b, to, false)) == 0 {
					b.warn(n.check.Source, fmt.Sprintf("%s waits for %s on this node, and it is not known what serves that port: if it needs %[1]s, that is a deadlock", h, to),
						fmt.Sprintf("name that unit or pod in the provided_by of gate %q", n.gate.Name))
				}
			}
		}
	}
}

// checkAbsentGates reports a wait, in the way of all static pods, for a program that is yet to be configured.
func checkAbsentGates(b *boot, h hold) {
	if !b.stopsPods(h) {
		return
	}
	written := slices.DeleteFunc(slices.Clone(h.gates), func(g *gate.Gate) bool { return blameOf(b, h, g) != onWritten })
	for _, g := range b.withNeeds(nil, written...) {
		if g.Absent != "" && g.Name != "kubelet" {
			b.warn(h.at, fmt.Sprintf("%s waits for gate %q, but %s: as a static pod it would never start", h, g.Name, g.Absent), "hold the pods that must wait, as pod/NAME")
		}
	}
}

// findBlockedJoins reports a wait for all of etcd's members in the way of a
// static control plane, which kubeadm builds one member at a time.
func findBlockedJoins(b *boot) {
	if !slices.ContainsFunc(b.all(node.Etcd), func(s *server) bool { return s.unit.IsPod() }) {
		return
	}
	seen := map[*gate.Gate]bool{}
	for _, h := range b.holds {
		if s := b.serverOf(h.name); !h.name.IsPod() || s.role == "" || s.role == node.Etcd {
			continue // kubelet's and etcd's own wait is a deadlock
		}
		gates := slices.Clone(h.gates)
		for _, g := range h.gates {
			if g.Turn != nil {
				gates = append(gates, b.gates[g.Turn.Until])
			}
		}
		for _, n := range b.awaited(seen, gates...) {
			if probe, ok := n.check.Probe.(*etcd.Probe); ok && probe.Require == "all" && len(probe.Endpoints) > 1 {
				b.warn(n.check.Source, fmt.Sprintf("%s, or its turn, waits for all of etcd's members: that blocks `kubeadm init` and `kubeadm join` while one is a learner or has yet to join", h),
					"check only this node's member, and make the check of all members advisory")
			}
		}
	}
}
