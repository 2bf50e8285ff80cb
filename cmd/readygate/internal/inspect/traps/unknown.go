package traps

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// findUnknownProviders admits where the search for deadlocks ends too soon: at
// a port of this node that nothing is known to serve.
func (f *finder) findUnknownProviders() {
	seen := map[*gate.Gate]bool{}
	// A wait in the way of all static pods is the likeliest deadlock, so it is the one to be named.
	for _, stopsPods := range []bool{true, false} {
		for _, h := range f.holds {
			if f.stopsPods(h) != stopsPods {
				continue
			}
			for _, g := range f.addNeeds(seen, h.gates...) {
				if g.ProvidedBy == "" && (g.Name != gate.Adhoc || stopsPods) {
					f.checkProviders(h, g)
				}
			}
		}
	}
}

func (f *finder) checkProviders(h hold, g *gate.Gate) {
	// Until kubeadm has run, nothing tells a master from a worker, which may wait for its apiserver.
	undecided := f.stopsPods(h) && len(f.node.Pods)+len(f.node.All(survey.APIServer)) == 0 && !f.node.Exists("/etc/kubernetes/kubelet.conf")
	advice := fmt.Sprintf("hold %s only for what exists without it", strings.TrimSuffix(h.String(), ".service"))
	remote := func(what string) {
		if undecided {
			f.warn(h.waitFor(h.gates[0]).at, fmt.Sprintf("%s waits for the apiserver of %s, and %s has no manifests yet: if this node becomes a master, that is a static pod that would never start", h, what, f.node.PodPath),
				"on a master, "+advice)
		}
	}
	for _, check := range g.Checks {
		if check.Advisory || check.StartOnly && !slices.Contains(h.gates, g) {
			continue
		}
		sub := f.subjectOf(check)
		if sub.unreadable != nil {
			remote(sub.Kubeconfig)
		}
		for _, to := range sub.Endpoints {
			switch {
			case to.Socket != "" || len(f.servers(sub, to, g))+len(f.assigners(to.Host)) > 0:
			case !f.node.Host.IsLocal(to.Host):
				if sub.isAPIServer(to) {
					remote(to.String())
				}
			case f.stopsPods(h):
				f.warn(check.Source, fmt.Sprintf("%s waits for %s on this node, which no unit or manifest is known to serve: as a static pod it would never start", h, to),
					advice+"; if a unit serves it, name that in the gate's provided_by")
			case !f.isClientOf(h.name, to):
				f.warn(check.Source, fmt.Sprintf("%s waits for %s on this node, and it is not known what serves that port: if it needs %[1]s, that is a deadlock", h, to),
					fmt.Sprintf("name that unit or pod in the provided_by of gate %q", g.Name))
			}
		}
	}
}

// isClientOf reports whether a service is set up to call an endpoint, and so is not what serves it.
func (f *finder) isClientOf(name gate.Unit, to probes.Endpoint) bool {
	s := f.services[name]
	return s != nil && slices.Contains(probes.ParseEndpoints(s.Flags.List("etcd-servers"), survey.EtcdPort), to)
}
