package validate

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
)

// addEdges works out what waits for what: holds for gates, gates for servers, and those for each other.
func (b *boot) addEdges() {
	b.graph = graph{}
	for _, g := range b.gates {
		addGate(b, g)
	}
	for _, h := range b.holds {
		b.started[h.name] = true
		for _, g := range h.gates {
			if g.Name == gate.Adhoc {
				addGate(b, g)
			}
			for _, v := range h.blocks() {
				b.graph.add(v, h.waitFor(g))
			}
		}
	}
	addOrdering(b)
	for _, s := range b.servers {
		addServer(b, s)
	}
}

func addGate(b *boot, g *gate.Gate) {
	b.graph.add(passes(g), edge{to: opens(g)})
	for _, name := range g.Needs {
		b.graph.add(opens(g), edge{to: opens(b.gates[name]), phrase: fmt.Sprintf("needs gate %q", name)})
	}
	for _, check := range g.Checks {
		if !check.Advisory && check.StartOnly {
			b.graph.add(passes(g), providers(b, b.scopeOf(check))...)
		} else if !check.Advisory {
			b.graph.add(opens(g), providers(b, b.scopeOf(check))...)
		}
	}
	if g.ProvidedBy != "" {
		provider := b.tree.Canonical(g.ProvidedBy)
		b.graph.add(opens(g), edge{to: answers(provider), advice: "correct provided_by", phrase: "is provided by " + provider.Describe()})
		b.graph.add(answers(provider), edge{to: running(provider)})
	}
}

func addServer(b *boot, s *server) {
	const holdPods = " only for what exists without it, such as disks, and hold the pods that must wait, as pod/NAME"
	b.graph.add(answers(s.unit), edge{to: running(s.unit)})
	runtime := edge{to: answers(b.runtime()), advice: "hold the container runtime" + holdPods, phrase: "needs the container runtime " + string(b.runtime())}
	if s.unit.IsPod() {
		b.graph.add(running(s.unit), edge{to: running(b.Kubelet()), advice: "hold kubelet" + holdPods, phrase: "is started by " + string(b.Kubelet())}, runtime)
	} else if s.role == node.Kubelet {
		b.graph.add(answers(s.unit), runtime) // it exits if it finds none
	}
	needy := running(s.unit)
	if s.isSocket() {
		needy = answers(s.unit) // it takes connections without its service
	}
	for _, need := range s.needs {
		b.graph.add(needy, edge{to: answers(need), phrase: "needs " + need.Describe()})
		b.graph.add(answers(need), edge{to: running(need)})
	}
	for _, etcd := range b.all(node.Etcd) {
		if slices.ContainsFunc(s.stores, func(to gate.Endpoint) bool { return b.serves(etcd, to) || b.among(to, etcd.peers) }) {
			b.graph.add(answers(s.unit), edge{to: answers(etcd.unit), phrase: "keeps its data in " + etcd.unit.Describe()})
		}
	}
}

// providers returns what must happen on this node before a check can pass.
func providers(b *boot, checked gate.Scope) (edges []edge) {
	if checked.Unit != "" {
		name := b.tree.Canonical(checked.Unit)
		edges = append(edges, edge{to: active(name), phrase: "checks " + string(name)})
	}
	for _, disk := range b.mounts {
		if disk.Path == checked.Mount {
			edges = append(edges, edge{to: active(disk.Unit), phrase: fmt.Sprintf("checks %s, which is mounted by %s", disk.Path, disk.Unit)})
		}
	}
	for _, s := range b.servers {
		for _, file := range checked.Files {
			if slices.ContainsFunc(s.makes, func(own string) bool { return overlaps(file, own) || within(file, own) }) {
				edges = append(edges, edge{to: running(s.unit), advice: "make that check advisory: a service cannot wait for a file that it makes itself", phrase: fmt.Sprintf("checks %s, which is created by %s", file, s.unit.Describe())})
			}
		}
		if s.role == node.APIServer && checked.AsksServer && slices.Contains(b.kubeconfigs, checked.Kubeconfig) {
			edges = append(edges, edge{to: answers(s.unit), phrase: fmt.Sprintf("checks the server of %s, which on every master is %s", checked.Kubeconfig, s.unit.Describe())})
		}
	}
	for _, to := range checked.Endpoints {
		edges = append(edges, serversAt(b, to, checked.PortOnly)...)
	}
	return edges
}

// serversAt returns what answers at an endpoint. Every master has the same
// config, so what holds this node's member of a cluster holds the others too.
func serversAt(b *boot, to gate.Endpoint, portOnly bool) (edges []edge) {
	// A load balancer may take a connection with no apiserver behind it.
	isOwnCluster := !portOnly && slices.ContainsFunc(b.kubeconfigs, func(file string) bool {
		context, err := b.Kubeconfig(file)
		return err == nil && b.among(to, endpoint.ParseAll([]string{context.Server}, 443))
	})
	for _, s := range b.servers {
		var format string
		switch {
		case b.serves(s, to):
			format = "checks %s, which is served by %s"
		case s.role == node.Etcd && b.among(to, s.peers):
			format = "checks %s, which is a member that has no quorum while every master holds %s"
		case s.role == node.APIServer && (isOwnCluster || b.among(to, s.peers)):
			format = "checks %s, which on every master is %s"
		default:
			continue
		}
		e := edge{to: answers(s.unit), phrase: fmt.Sprintf(format, to, s.unit.Describe())}
		if portOnly {
			e.to = running(s.unit)
		}
		edges = append(edges, e)
	}
	return edges
}
