package traps

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// etcdCluster returns the edge of a check of to, if that is or may be the
// cluster of etcd, which does not listen there itself.
func (f *finder) etcdCluster(sub subject, to probes.Endpoint, etcd *survey.Service, g *gate.Gate) (edge, bool) {
	if f.isMember(etcd, to) {
		return edge{phrase: fmt.Sprintf("checks %s, which is a member that has no quorum while every master holds %s", to, etcd)}, true
	}
	if sub.speaks != survey.Etcd && (sub.speaks != "" || !usesPort(etcd, to)) || f.isOtherEtcd(sub, to, etcd) {
		return edge{}, false
	}
	e := edge{phrase: fmt.Sprintf("checks %s, which is taken for the cluster of %s", to, etcd)}
	why := fmt.Sprintf("the initial-cluster of %s and /etc/hosts do not show %s to be another cluster", etcd, to.Host)
	if len(etcd.Members()) == 0 {
		why = fmt.Sprintf("%s has no initial-cluster to show that %s is another cluster", etcd, to.Host)
	}
	// A member is hardly ever held for another cluster, so that needs proof.
	if sub.speaks == survey.Etcd && f.isHeldBy(etcd, g) {
		e.premise = why
	} else {
		e.doubt = why
	}
	return e, true
}

// isOtherEtcd reports whether the node's files show that to is not of etcd's cluster.
func (f *finder) isOtherEtcd(sub subject, to probes.Endpoint, etcd *survey.Service) bool {
	host, members := f.node.Host, etcd.Members()
	switch {
	case to.Socket != "" || host.IsLocal(to.Host):
		return !etcd.Opaque
	case f.rejectsCert(sub, etcd.Path("cert-file")):
		return true
	case f.among(to.Host, members):
		return true // on another port, or it would be a member
	case len(members) == 0 || !host.Resolves(to.Host) || f.covers(etcd.Path("cert-file"), to.Host):
		return false
	}
	// Where clients and peers use separate networks, the peers' addresses prove nothing.
	separate := slices.ContainsFunc(probes.ParseEndpoints(etcd.Flags.List("advertise-client-urls"), 0), func(e probes.Endpoint) bool {
		return !survey.IsLoopback(e.Host) && !f.among(e.Host, members)
	})
	return !separate && !slices.ContainsFunc(members, func(m probes.Endpoint) bool { return !host.Resolves(m.Host) })
}

// isMember reports whether to is etcd itself or another member of its cluster.
func (f *finder) isMember(etcd *survey.Service, to probes.Endpoint) bool {
	return f.listensAt(etcd, to) || usesPort(etcd, to) && f.among(to.Host, etcd.Members())
}

// isHeldBy reports whether a wait for g stands directly before s, or before the kubelet or runtime that runs it.
func (f *finder) isHeldBy(s *survey.Service, g *gate.Gate) bool {
	if f.waitedFor[s] == nil {
		f.waitedFor[s] = map[*gate.Gate]bool{}
		for _, h := range f.holds {
			if f.holdsService(h, s) {
				f.addNeeds(f.waitedFor[s], h.gates...)
			}
		}
	}
	return f.waitedFor[s][g]
}

func (f *finder) holdsService(h hold, s *survey.Service) bool {
	return slices.Contains(h.blocks(), processOf(s)) || s.Pod != nil && f.stopsPods(h)
}

// apiserverCluster returns the edge of a check of to, if that is or may be
// another master or a load balancer of the cluster of s.
func (f *finder) apiserverCluster(sub subject, to probes.Endpoint, s *survey.Service) (edge, bool) {
	e := edge{phrase: fmt.Sprintf("checks %s, which on every master is %s", to, s)}
	inUse := slices.ContainsFunc(f.ownServers(), func(server probes.Endpoint) bool {
		return server.Port == to.Port && f.node.Host.Same(server.Host, to.Host)
	})
	if to.Socket != "" || sub.speaks != survey.APIServer && (sub.speaks != "" || !inUse && !usesPort(s, to)) {
		return e, false
	}
	if f.node.Host.IsLocal(to.Host) { // a proxy on this node
		return e, !s.Opaque && !sub.PortOnly && (inUse || sub.speaks == survey.APIServer)
	}
	master := slices.ContainsFunc(f.node.All(survey.Etcd), func(etcd *survey.Service) bool { return f.among(to.Host, etcd.Members()) })
	cert, _ := s.ServingCert()
	switch {
	case master:
	case f.rejectsCert(sub, cert):
		return e, false
	case sub.PortOnly:
		e.doubt = fmt.Sprintf("%s may be a master, or a load balancer that takes no connection while every master is down", to)
	case !inUse && len(f.node.Certificates(cert)) > 0 && !f.covers(cert, to.Host):
		e.doubt = fmt.Sprintf("%s is not in the certificate of %s, but may be another master of its cluster", to.Host, s)
	}
	return e, true
}

// unseenAPIServers returns the edges of a check whose kubeconfig cannot be read.
func (f *finder) unseenAPIServers(sub subject) []edge {
	var edges []edge
	for _, s := range f.node.All(survey.APIServer) {
		e := edge{to: answers(s), reason: byCheck, phrase: fmt.Sprintf("checks the server of %s, which on every master is %s", sub.Kubeconfig, s)}
		if !slices.Contains(f.ownKubeconfigs(), sub.Kubeconfig) {
			e.doubt = fmt.Sprintf("the check has no url, and its kubeconfig may name this cluster (%v)", sub.unreadable)
		}
		edges = append(edges, e)
	}
	return edges
}

// ownKubeconfigs returns the kubeconfigs that are for this node's cluster, be they there yet or not.
func (f *finder) ownKubeconfigs() []string {
	files := kubeadmConfigs()
	for _, s := range f.node.Services {
		if file := f.node.KubeconfigOf(s); file != "" {
			files = append(files, file)
		}
	}
	return files
}

// readOwnServers returns the apiservers that the node's own kubeconfigs name.
func (f *finder) readOwnServers() (servers []probes.Endpoint) {
	for _, file := range f.ownKubeconfigs() {
		if config, err := f.node.Kubeconfig(file); err == nil {
			servers = append(servers, probes.ParseEndpoints([]string{config.Server}, 443)...)
		}
	}
	return servers
}

// assigners returns what brings up host, if that is a virtual address.
func (f *finder) assigners(host string) []edge {
	var edges []edge
	for _, vip := range f.node.VirtualAddresses {
		if host != "" && f.node.Host.Same(host, vip.Host) {
			edges = append(edges, edge{to: running(vip.Unit), reason: byCheck, phrase: fmt.Sprintf("checks %s, which is a virtual address of %s", host, describe(vip.Unit))})
		}
	}
	return edges
}

func usesPort(s *survey.Service, to probes.Endpoint) bool {
	return to.Port != 0 && slices.ContainsFunc(s.Listeners(), func(l probes.Endpoint) bool { return l.Port == to.Port })
}

func (f *finder) among(host string, endpoints []probes.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e probes.Endpoint) bool { return f.node.Host.Same(host, e.Host) })
}

func (f *finder) covers(cert, host string) bool {
	chain := f.node.Certificates(cert)
	return len(chain) > 0 && chain[0].VerifyHostname(host) == nil
}

// rejectsCert reports whether a check would refuse cert, and so is meant for another cluster.
func (f *finder) rejectsCert(sub subject, cert string) bool {
	chain := f.node.Certificates(cert)
	return len(chain) > 0 && len(sub.trusts) > 0 && !survey.Signed(chain, sub.trusts)
}
