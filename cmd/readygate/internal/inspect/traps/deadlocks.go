package traps

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// findDeadlocks reports each wait that waits, in the end, for itself.
func (f *finder) findDeadlocks() {
	reported := map[string]bool{}
	// A search from every hold is slow in a large config, and only these can be on a cycle.
	stuck := f.graph.stuck()
	for _, h := range f.holds {
		for _, g := range h.gates {
			back, found := f.graph.explore(passes(g), func(e edge) bool { return stuck[e.to] && isSure(e) }).route(h.blocks()...)
			if !found {
				back, found = f.graph.explore(passes(g), func(e edge) bool { return stuck[e.to] }).route(h.blocks()...)
			}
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
				finding := Finding{Severity: Error, At: h.at, Message: fmt.Sprintf("deadlock: %s %s", h, cycle), Advice: f.deadlockAdvice(h, g, cycle)}
				if h.call == nil {
					finding.Gate = g.Name
				}
				f.report(addCaveats(finding, cycle))
			}
		}
	}
}

// addCaveats adds to a deadlock what the node's files leave open about its cycle.
func addCaveats(finding Finding, cycle route) Finding {
	for _, e := range cycle {
		if e.premise != "" {
			finding.Message += "; " + e.premise
			finding.Advice += "; if it is another cluster, give its names and the members' their addresses in /etc/hosts, or give the check that cluster's own ca"
		}
		if e.doubt != "" {
			if finding.Severity == Error {
				finding.Severity, finding.Message = Warning, "possible "+finding.Message
			}
			finding.Message += "; it cannot be told, since " + e.doubt
		}
	}
	return finding
}

func (f *finder) deadlockAdvice(h hold, g *gate.Gate, cycle route) string {
	release := fmt.Sprintf("take %s out of the holds of gate %q", h, g.Name)
	if h.call != nil {
		release = "take the wait out of " + h.String()
	}
	if _, ok := cycle.find(byOwnFile); ok {
		return "make that check advisory, or " + release + "; a service cannot wait for a file that it makes itself"
	}
	if _, ok := cycle.find(byRuntime); ok {
		return release + "; hold the container runtime only for what exists without it, such as disks, and let the pod wait by itself with `readygate exec`"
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
	if !f.stopsPods(h) {
		return
	}
	advice := fmt.Sprintf("hold %s only for what exists without it", strings.TrimSuffix(h.String(), ".service"))
	// Until then nothing tells a master from a worker, which may wait for its apiserver.
	undecided := len(f.node.Pods) == 0 && !f.node.Exists("/etc/kubernetes/kubelet.conf")
	ports := map[int]survey.Role{
		6443: survey.APIServer, survey.EtcdPort: survey.Etcd, 2380: survey.Etcd, 2381: survey.Etcd,
		10257: survey.ControllerManager, 10259: survey.Scheduler,
	}
	remote := func(what any) {
		if undecided && len(f.node.All(survey.APIServer)) == 0 {
			f.warn(h.at, fmt.Sprintf("%s waits for the apiserver of %v, and %s has no manifests yet: if this node becomes a master, that is a static pod that would never start", h, what, f.node.PodPath),
				"on a master, "+advice)
		}
	}
	for _, check := range f.checksOf(g) {
		sub := f.subjectOf(check)
		if sub.unreadable != nil {
			remote(sub.Kubeconfig)
		}
		for _, to := range sub.Endpoints {
			switch role := cmp.Or(sub.speaks, ports[to.Port]); {
			case role == "" || len(f.node.All(role)) > 0 || len(f.servers(sub, to, g)) > 0:
			case f.node.Host.IsLocal(to.Host):
				f.warn(h.at, fmt.Sprintf("%s waits for %s on this node, which no unit runs and no manifest in %s describes: as a static pod it would never start", h, role, f.node.PodPath), advice)
			case role == survey.APIServer:
				remote(to)
			}
		}
	}
}

// findBootDelays reports the orderings through which a wait holds up the boot
// target or cloud-init's own units, and so runcmd, which may be what opens the gate.
func (f *finder) findBootDelays() {
	const harm = "cloud-init's runcmd runs only after that, so a gate that runcmd opens stays closed until its timeout"
	atBoot := f.bootUnits()
	ordering := func(e edge) bool { return e.reason == byOrder || e.reason == byDefault }
	delayed := map[vertex]gate.Unit{} // what each start holds up
	for _, goal := range append([]gate.Unit{survey.BootTarget}, cloudInitUnits()...) {
		for _, v := range f.graph.explore(active(goal), func(e edge) bool { return ordering(e) && atBoot[e.to.unit] && !f.held[e.to.unit] }).order {
			if delayed[v] != "" {
				continue
			}
			delayed[v] = goal
			for _, e := range f.graph[v] {
				if !ordering(e) || !f.held[e.to.unit] {
					continue
				}
				advice := "remove the ordering"
				if strings.HasSuffix(string(v.unit), ".service") && !slices.Contains(cloudInitUnits(), v.unit) {
					advice = fmt.Sprintf("list %s under a gate's holds too, or remove the ordering", v.unit)
				}
				f.delays = append(f.delays, e)
				f.warn(e.at, fmt.Sprintf("%s is ordered after the held %s, so the wait delays %s: %s", v.unit, e.to.unit, goal, harm), advice)
			}
		}
	}
	for _, h := range f.holds {
		if h.call == nil || h.unit == nil || h.call.has("once") || !slices.Contains(h.blocks(), active(h.unit.Name)) {
			continue
		}
		if goal := delayed[active(h.unit.Name)]; goal != "" {
			f.delays = append(f.delays, edge{to: active(h.unit.Name), at: h.at})
			f.warn(h.at, fmt.Sprintf("%s in %s delays %s: %s", h.call, h, goal, harm),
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
