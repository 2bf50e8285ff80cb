package traps

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// providers returns what must happen on this node before a check of g can pass.
func (f *finder) providers(sub subject, g *gate.Gate) []edge {
	var edges []edge
	if sub.Unit != "" {
		name := f.node.Canonical(sub.Unit)
		edges = append(edges, edge{to: active(name), reason: byCheck, phrase: "checks " + string(name)})
	}
	if sub.Mount != "" {
		for _, m := range f.mounts {
			if m.Path == sub.Mount {
				edges = append(edges, edge{to: active(m.Unit), reason: byCheck, phrase: fmt.Sprintf("checks %s, which is mounted by %s", m.Path, m.Unit)})
			}
		}
	}
	for _, file := range sub.Files {
		edges = append(edges, f.fileProviders(file)...)
	}
	for _, to := range sub.Endpoints {
		edges = slices.Concat(edges, f.servers(sub, to, g), f.assigners(to.Host))
	}
	if sub.unreadable != nil {
		edges = append(edges, f.unseenAPIServers(sub)...)
	}
	return append(edges, f.assigners(sub.Address)...)
}

// servers returns what answers at an endpoint. Every master has the same
// config, so what holds this node's member of a cluster holds the others too.
func (f *finder) servers(sub subject, to probes.Endpoint, g *gate.Gate) []edge {
	var edges []edge
	for _, s := range f.node.Services {
		v := answers(s)
		if sub.PortOnly {
			v = processOf(s)
		}
		var e edge
		var related bool
		switch {
		case f.listensAt(s, to):
			e.phrase, related = fmt.Sprintf("checks %s, which is served by %s", to, s), true
		case s.Role == survey.Etcd:
			e, related = f.etcdCluster(sub, to, s, g)
		case s.Role == survey.APIServer:
			e, related = f.apiserverCluster(sub, to, s)
		}
		if related {
			e.to, e.reason = v, byCheck
			edges = append(edges, e)
		}
	}
	if len(edges) > 0 {
		return edges
	}
	for _, l := range f.listenersAt(to) {
		e := edge{to: l.owner, reason: byCheck, phrase: fmt.Sprintf("checks %s, which is served by %s", to, describe(l.owner.unit))}
		switch {
		case l.activated && sub.PortOnly:
		case f.node.Host.Reaches(to, l.at):
			edges = append(edges, e)
		case l.clustered:
			e.phrase = fmt.Sprintf("checks %s, which on every server is %s", to, l.owner.unit)
			e.doubt = fmt.Sprintf("%s may be of this cluster, whose servers would all wait for each other after a power cut", to.Host)
			edges = append(edges, e)
		}
	}
	return edges
}

func (f *finder) listensAt(s *survey.Service, to probes.Endpoint) bool {
	return slices.ContainsFunc(s.Listeners(), func(l probes.Endpoint) bool { return f.node.Host.Reaches(to, l) })
}

// fileProviders returns the services without which a file does not come, or expires.
func (f *finder) fileProviders(file string) []edge {
	var edges []edge
	add := func(v vertex, verb string) {
		edges = append(edges, edge{to: v, reason: byOwnFile, phrase: fmt.Sprintf("checks %s, which is %s by %s", file, verb, describe(v.unit))})
	}
	for _, kubelet := range f.node.All(survey.Kubelet) {
		dir := cmp.Or(kubelet.Path("cert-dir"), "/var/lib/kubelet/pki")
		kubeconfig := cmp.Or(kubelet.Path("kubeconfig"), "/etc/kubernetes/kubelet.conf")
		made := []string{dir + "/kubelet-client-current.pem", dir + "/kubelet-server-current.pem", dir + "/kubelet.crt", dir + "/kubelet.key"}
		made = slices.DeleteFunc(made, func(own string) bool {
			return own == kubelet.Path("tls-cert-file") || own == kubelet.Path("tls-private-key-file")
		})
		switch {
		case slices.ContainsFunc(made, func(own string) bool { return matches(file, own) }):
			add(processOf(kubelet), "created and renewed only")
		case file == kubeconfig && (kubelet.Flags.Get("bootstrap-kubeconfig") != "" || kubelet.Opaque && !f.node.Exists(file)):
			add(processOf(kubelet), "written on joining")
		}
	}
	for _, etcd := range f.node.All(survey.Etcd) {
		if dir := etcd.DataDir(); dir != "" && survey.Within(file, dir+"/member") {
			add(processOf(etcd), "created")
		} else if dir := etcd.Path("wal-dir"); dir != "" && path.Dir(file) == dir && isWAL(path.Base(file)) {
			add(processOf(etcd), "created")
		}
	}
	for _, s := range f.node.All(survey.APIServer) {
		if cert, generated := s.ServingCert(); generated && !s.Opaque && survey.RunPath(cert) == survey.RunPath(file) {
			add(processOf(s), "created")
		}
	}
	for _, installation := range f.node.Installations {
		if slices.ContainsFunc(installation.Files, func(own string) bool { return overlaps(file, own) || survey.Within(file, own) }) {
			add(running(installation.Unit.Name), "created and renewed")
		}
	}
	return edges
}

// isWAL reports whether a name or glob is for etcd's own files, and not for one
// such as lost+found or a provisioner's marker.
func isWAL(name string) bool {
	return slices.Contains([]string{".wal", ".tmp"}, path.Ext(name)) || matches(name, "0000000000000000-0000000000000000.wal")
}

// matches reports whether name is, or matches, a path or glob.
func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok || pattern == name
}
