package traps

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// findDeadlocks reports each wait that waits, in the end, for itself.
func (f *finder) findDeadlocks() {
	reported := map[string]bool{}
	for _, h := range f.holds {
		for _, g := range h.gates {
			back, found := f.graph.explore(passes(g), nil).route(h.blocks()...)
			if !found {
				f.checkUnknownStaticPod(h, g)
				continue
			}
			cycle := append(route{waitEdge(g, h.at)}, back...)
			// A cycle through two holds is found from each.
			phrases := strings.Split(cycle.String(), ", which ")
			slices.Sort(phrases)
			if key := strings.Join(phrases, "\n"); !reported[key] {
				reported[key] = true
				finding := Finding{Severity: Error, At: h.at, Message: fmt.Sprintf("deadlock: %s %s", h, cycle), Advice: f.wayOut(h, g, cycle)}
				if h.call == nil {
					finding.Gate = g.Name
				}
				f.report(finding)
			}
		}
	}
}

func (f *finder) wayOut(h hold, g *gate.Gate, cycle route) string {
	release := fmt.Sprintf("take %s out of the holds of gate %q", h, g.Name)
	if h.call != nil {
		release = "take the wait out of " + h.String()
	}
	if _, ok := cycle.find(byOwnFile); ok {
		return "make that check advisory, or " + release + "; a service cannot wait for a file that it makes itself"
	}
	if _, ok := cycle.find(byKubelet); ok {
		return release + "; hold kubelet only for what exists without it, such as disks, and let the pod wait by itself with `readygate exec`"
	}
	if order, ok := cycle.find(byOrder); ok {
		return fmt.Sprintf("remove the ordering at %s, or %s", order.at, release)
	}
	if slices.ContainsFunc(f.node.All(survey.Etcd), func(s *survey.Service) bool { return slices.Contains(h.blocks(), processOf(s)) }) {
		return release + "; hold etcd only for its certificates, disk and address, and hold its clients for etcd"
	}
	return release + ", or make the check advisory"
}

// checkUnknownStaticPod covers an image on which kubeadm has yet to write the manifests.
func (f *finder) checkUnknownStaticPod(h hold, g *gate.Gate) {
	if h.unit == nil || h.unit.Name != f.node.Kubelet() || h.key == "ExecStartPost" {
		return
	}
	for _, check := range f.checksOf(g) {
		sub := f.subjectOf(check)
		local := slices.ContainsFunc(sub.endpoints, func(e survey.Endpoint) bool { return f.node.Host.IsLocal(e.Host) })
		if sub.speaks != "" && local && len(f.node.All(sub.speaks)) == 0 {
			f.warn(h.at, fmt.Sprintf("%s waits for %s on this node, which no unit runs and no manifest in %s describes: as a static pod it would never start", h, sub.speaks, f.node.PodPath),
				"hold kubelet only for what exists without it")
		}
	}
}

// findBootDelays reports the orderings through which a wait holds up the boot
// target, and so cloud-init's runcmd, which may be what opens the gate.
func (f *finder) findBootDelays() {
	const harm = "cloud-init's runcmd runs only after that, so a gate that runcmd opens stays closed until its timeout"
	atBoot := f.bootUnits()
	ordering := func(e edge) bool { return e.reason == byOrder || e.reason == byDefault }
	boot := f.graph.explore(active(survey.BootTarget), func(e edge) bool { return ordering(e) && atBoot[e.to.unit] && !f.held[e.to.unit] })
	for _, v := range boot.order {
		for _, e := range f.graph[v] {
			if !ordering(e) || !f.held[e.to.unit] {
				continue
			}
			message := fmt.Sprintf("%s is ordered after the held %s, so the wait delays %s again: %s", v.unit, e.to.unit, survey.BootTarget, harm)
			advice := "remove the ordering"
			if strings.HasSuffix(string(v.unit), ".service") {
				advice = fmt.Sprintf("list %s under a gate's holds too, or remove the ordering", v.unit)
			}
			f.warn(e.at, message, advice)
		}
	}
	for _, h := range f.holds {
		if h.call == nil || h.unit == nil || h.call.has("once") || !slices.Contains(h.blocks(), active(h.unit.Name)) {
			continue
		}
		if _, delays := boot.steps[active(h.unit.Name)]; delays {
			f.warn(h.at, fmt.Sprintf("%s in %s delays %s: %s", h.call, h, survey.BootTarget, harm),
				"list the unit under the gate's holds and run `readygate units sync`, whose drop-in takes it out of the boot's way")
		}
	}
}

// bootUnits returns the units that the boot starts.
func (f *finder) bootUnits() map[gate.Unit]bool {
	started := map[gate.Unit]bool{}
	for todo := []gate.Unit{survey.BootTarget, f.node.Canonical("default.target")}; len(todo) > 0; todo = todo[1:] {
		if u := f.node.Units[todo[0]]; u != nil && !started[u.Name] {
			started[u.Name] = true
			for _, dep := range survey.Pulls(u) {
				todo = append(todo, dep.Unit)
			}
		}
	}
	return started
}
