package traps

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

func (f *finder) buildGraph() {
	for i := range f.gates {
		f.addGate(&f.gates[i])
	}
	for _, h := range f.holds {
		for _, g := range h.gates {
			if g.Name == gate.Adhoc {
				f.addGate(g)
			}
			for _, v := range h.blocks() {
				f.graph.add(v, h.waitFor(g))
			}
		}
	}
	f.addOrdering()
	kubelet := f.node.Kubelet()
	for _, pod := range f.node.Pods {
		v := running(gate.PodUnit(pod.Name))
		f.graph.add(v, edge{to: running(kubelet), reason: byKubelet, phrase: "is started by " + string(kubelet)})
		f.graph.add(v, f.runtime...)
	}
	for _, installation := range f.node.Installations {
		for _, need := range installation.Needs {
			f.graph.add(running(installation.Unit.Name), edge{to: running(need), phrase: "needs " + string(need)})
		}
	}
	for _, s := range f.node.Services {
		f.graph.add(answers(s), edge{to: processOf(s)})
		switch s.Role {
		case survey.Kubelet:
			f.graph.add(answers(s), f.runtime...) // it exits if it finds none
		case survey.APIServer:
			f.addStores(s)
		}
	}
}

// addStores adds the etcd members of this node without which an apiserver does not answer.
func (f *finder) addStores(s *survey.Service) {
	stores := probes.ParseEndpoints(s.Flags.List("etcd-servers"), survey.EtcdPort)
	client := subject{trusts: f.node.Certificates(s.Path("etcd-cafile"))}
	for _, etcd := range f.node.All(survey.Etcd) {
		e := edge{to: answers(etcd), phrase: "keeps its data in " + etcd.String()}
		if slices.ContainsFunc(stores, func(to probes.Endpoint) bool { return f.isMember(etcd, to) }) || s.Opaque && (!etcd.Opaque || etcd.Pod != nil) {
			f.graph.add(answers(s), e)
		} else if i := slices.IndexFunc(stores, func(to probes.Endpoint) bool { return !f.isOtherEtcd(client, to, etcd) }); i >= 0 {
			e.doubt = fmt.Sprintf("the initial-cluster of %s and /etc/hosts do not show %s to be another cluster", etcd, stores[i].Host)
			f.graph.add(answers(s), e)
		}
	}
}

func (f *finder) addGate(g *gate.Gate) {
	f.graph.add(passes(g), edge{to: opens(g)})
	for _, name := range g.Needs {
		if need := f.byName[name]; need != nil {
			f.graph.add(opens(g), edge{to: opens(need), phrase: fmt.Sprintf("needs gate %q", name)})
		}
	}
	for _, check := range g.Checks {
		if check.Advisory {
			continue
		}
		from := opens(g)
		if check.StartOnly {
			from = passes(g)
		}
		for _, e := range f.providers(f.subjectOf(check), g) {
			e.at = check.Source
			f.graph.add(from, e)
		}
	}
	if g.ProvidedBy != "" {
		provider := f.node.Canonical(g.ProvidedBy)
		to := running(provider)
		if s := f.services[provider]; s != nil {
			to = answers(s)
		}
		f.graph.add(opens(g), edge{to: to, reason: byProvider, phrase: "is provided by " + describe(provider), at: g.Source})
	}
}
