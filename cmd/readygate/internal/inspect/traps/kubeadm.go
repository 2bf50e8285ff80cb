package traps

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// findBlockedJoins reports a wait for all of etcd's members in the way of a
// static control plane, which kubeadm builds one member at a time.
func (f *finder) findBlockedJoins() {
	if !slices.ContainsFunc(f.node.All(survey.Etcd), func(s *survey.Service) bool { return s.Pod != nil }) {
		return
	}
	seen := map[*gate.Gate]bool{}
	for _, h := range f.holds {
		if s := f.services[h.name]; s == nil || s.Pod == nil || s.Role == survey.Etcd {
			continue // kubelet's and etcd's own wait is a deadlock
		}
		gates := slices.Clone(h.gates)
		for _, g := range h.gates {
			if g.Turn != nil && f.byName[g.Turn.Until] != nil {
				gates = append(gates, f.byName[g.Turn.Until])
			}
		}
		for _, g := range f.addNeeds(seen, gates...) {
			for _, check := range g.Checks {
				if etcd, ok := check.Probe.(*probes.Etcd); ok && !check.Advisory && etcd.Require == "all" && len(etcd.Endpoints) > 1 {
					f.warn(check.Source, fmt.Sprintf("%s, or its turn, waits for all of etcd's members: that blocks `kubeadm init` and `kubeadm join` while one is a learner or has yet to join", h),
						"check only this node's member, and make the check of all members advisory")
				}
			}
		}
	}
}

// checkWrappedPod reports `readygate exec` in a manifest that kubeadm reads back.
func (f *finder) checkWrappedPod(h hold) {
	s := f.services[h.name]
	if s != nil && s.Pod != nil && h.call.verb == "exec" && s.Pod.Source.File == "/etc/kubernetes/manifests/"+string(s.Role)+".yaml" {
		f.warn(h.at, fmt.Sprintf("%s is wrapped in `readygate exec`: kubeadm wants its command to be %s, so `kubeadm init` and `join` fail, and an upgrade drops the wait", h, s.Role),
			fmt.Sprintf("take the wait out of the manifest, and list %s under the gate's holds", h.name))
	}
}

// kubeadmConfigs returns the kubeconfigs that kubeadm writes.
func kubeadmConfigs() (files []string) {
	for _, name := range []string{"admin", "super-admin", "scheduler", "controller-manager", "kubelet", "bootstrap-kubelet"} {
		files = append(files, "/etc/kubernetes/"+name+".conf")
	}
	return files
}

// kubeadmVerb returns "init" or "join", if c runs the whole of that.
func kubeadmVerb(c shell.Command) string {
	i := slices.IndexFunc(c.Argv, func(arg string) bool { return arg == "init" || arg == "join" })
	if i < 0 || c.Program() != "kubeadm" || slices.Contains(c.Argv, "phase") || slices.Contains(c.Argv, "--dry-run") {
		return ""
	}
	return c.Argv[i]
}

// checkBeforeKubeadm reports a wait for the apiserver, or for a kubeconfig, that the step kubeadm is yet to bring.
func (b firstBoot) checkBeforeKubeadm(s stall, g *gate.Gate, kubeadm int) {
	if kubeadm <= s.next || slices.ContainsFunc(b.node.All(survey.APIServer), func(s *survey.Service) bool { return s.Unit != nil }) {
		return
	}
	step := b.steps[kubeadm]
	founds := kubeadmVerb(step.Command) == "init"
	for _, sub := range b.subjectsOf([]*gate.Gate{g}) {
		if i := slices.IndexFunc(sub.Files, func(file string) bool { return slices.Contains(kubeadmConfigs(), file) && !b.isWritten(file, s.next) }); i >= 0 {
			b.reportStall(s, g, sub.Files[i], step, true)
			return
		}
		// Credentials of its own may be for another cluster, and a port alone may be a load balancer's.
		ours := !sub.PortOnly && !slices.ContainsFunc(sub.Files, func(file string) bool { return !survey.Within(file, "/etc/kubernetes") })
		for _, to := range sub.Endpoints {
			if local := b.node.Host.IsLocal(to.Host); sub.isAPIServer(to) && (local || founds && ours) {
				b.reportStall(s, g, to.String(), step, founds || !sub.PortOnly && slices.Contains(step.Argv, "--control-plane"))
				return
			}
		}
	}
}
