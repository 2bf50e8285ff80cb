package traps

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// maxCycles is how many deadlocks are spelled out among units that all wait
// for each other. Each costs a search of them all.
const maxCycles = 10

// A wait is one unit's or pod's, for one gate.
type wait struct {
	unit gate.Unit
	gate *gate.Gate
}

// findDeadlocks reports each wait that waits, in the end, for itself: first
// those that surely do, then those that may, then those that would if enforced.
func (f *finder) findDeadlocks() {
	var starts []vertex
	for _, h := range f.holds {
		starts = append(starts, h.blocks()...)
	}
	reported := map[wait]bool{}
	for _, follow := range []func(edge) bool{isSure, isEnforced, isAny} {
		component, cycles := f.graph.components(starts, follow), map[int]int{}
		for _, h := range f.holds {
			for _, g := range h.gates {
				first, own := h.waitFor(g), component[passes(g)]
				if reported[wait{h.name, g}] || !follow(first) || !slices.ContainsFunc(h.blocks(), func(v vertex) bool { return component[v] == own }) {
					continue
				}
				reported[wait{h.name, g}] = true
				if cycles[own]++; cycles[own] == maxCycles+1 {
					f.note(first.at, fmt.Sprintf("more holds wait for themselves through the same units, beginning with that of %s; mend the first %d, and run validate again", h, maxCycles))
				}
				if cycles[own] > maxCycles {
					continue
				}
				back, _ := f.graph.explore(passes(g), func(e edge) bool { return follow(e) && component[e.to] == own }).route(h.blocks()...)
				cycle := append(route{first}, back...)
				for i, e := range back {
					if e.reason == byHold {
						reported[wait{cycle[i].to.unit, e.to.gate}] = true
					}
				}
				f.reportDeadlock(h, g, cycle)
			}
		}
	}
}

func (f *finder) reportDeadlock(h hold, g *gate.Gate, cycle route) {
	finding := Finding{Severity: Error, At: cycle[0].at, Message: fmt.Sprintf("deadlock: %s %s", h, cycle), Advice: f.deadlockAdvice(h, g, cycle)}
	if h.call == nil {
		finding.Gate = g.Name
	}
	if i := slices.IndexFunc(cycle, func(e edge) bool { return e.premise != "" }); i >= 0 {
		finding.Message += "; " + cycle[i].premise
		finding.Advice += "; if it is another cluster, give its names and the members' their addresses in /etc/hosts, or give the check that cluster's own ca"
	}
	if i := slices.IndexFunc(cycle, func(e edge) bool { return e.doubt != "" }); i >= 0 {
		finding.Severity, finding.Message = Warning, fmt.Sprintf("possible %s; it cannot be told, since %s", finding.Message, cycle[i].doubt)
	}
	if i := slices.IndexFunc(cycle, func(e edge) bool { return e.observed }); i >= 0 {
		finding = finding.onceEnforced(cycle[i].to.gate)
	}
	f.report(finding)
}

func (f *finder) deadlockAdvice(h hold, g *gate.Gate, cycle route) string {
	release := fmt.Sprintf("take %s out of the holds of gate %q", h.name, g.Name)
	if h.call != nil {
		release = "take the wait out of " + h.String()
	}
	has := func(why reason) bool {
		_, ok := cycle.find(why)
		return ok
	}
	order, ordered := cycle.find(byOrder)
	switch service := f.services[h.name]; {
	case has(byOwnFile):
		return "make that check advisory, or " + release + "; a service cannot wait for a file that it makes itself"
	case has(byRuntime):
		return release + "; hold the container runtime only for what exists without it, such as disks, and hold the pods that must wait, as pod/NAME"
	case has(byKubelet):
		return release + "; hold kubelet only for what exists without it, such as disks, and hold the pods that must wait, as pod/NAME"
	case ordered:
		return fmt.Sprintf("remove the ordering at %s, or %s", order.at, release)
	case service != nil && service.Role == survey.Etcd && h.name.IsPod():
		return release + "; hold etcd only for its certificates, disk and address: `kubeadm join` adds it as a learner, which must run before it is promoted and answers"
	case service != nil && service.Role == survey.Etcd:
		return release + "; hold etcd only for its certificates, disk and address, and hold its clients for etcd"
	case slices.ContainsFunc(f.node.Installations, func(i *survey.Installation) bool { return i.Unit.Name == h.name }):
		return release + "; hold it only for its disk, address, route and clock, or for an external datastore"
	case has(byProvider):
		return release + ", or correct provided_by"
	}
	return release + ", or make the check advisory"
}
