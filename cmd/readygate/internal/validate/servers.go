package validate

import (
	"cmp"
	"path"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
	"readygate/units/cri"
)

// A server is a unit or a static pod, and what it provides.
type server struct {
	unit    gate.Unit
	role    node.Role     // "" outside the control plane
	service *node.Service // nil unless its flags are known
	pod     *node.Pod     // nil unless it has a manifest
	listens []gate.Endpoint
	peers   []gate.Endpoint // where the same program listens on every master
	makes   []string        // the files, globs and directories that it creates or renews
	needs   []gate.Unit     // without which it does not run or, for a socket unit, answer
	stores  []gate.Endpoint // an apiserver's etcd
}

func (s *server) isSocket() bool { return path.Ext(string(s.unit)) == ".socket" }

// addServers lists what the node declares, and what the named units and pods will be once they are installed.
func (b *boot) addServers() {
	for _, service := range b.Services {
		b.addProgram(service)
	}
	for _, name := range b.named {
		name = b.tree.Canonical(name)
		b.Expect(name)
		role := node.Role(shortName(name))
		if b.serverOf(name) == nil && oneOf(role, node.Etcd, node.APIServer, node.Scheduler, node.ControllerManager, node.Kubelet) {
			b.addProgram(&node.Service{Role: role, Unit: name, Opaque: true})
		} else if name.IsPod() {
			b.add(name)
		}
	}
	for _, pod := range b.Pods {
		s := b.add(gate.PodUnit(pod.Name))
		s.pod = pod
		for _, port := range pod.Ports {
			s.listens = append(s.listens, gate.Endpoint{Port: port})
		}
	}
	for _, in := range b.Installations {
		s := b.add(in.Unit.Name)
		s.listens, s.makes, s.needs = in.Listeners, in.Files, in.Needs
	}
	b.add("containerd.service").listens = []gate.Endpoint{{Socket: cri.DefaultSocket}}
	b.add(b.tree.Canonical("crio.service")).listens = []gate.Endpoint{{Socket: cri.CRIOSocket}}
	shim := b.add("cri-docker.service")
	shim.listens, shim.needs = []gate.Endpoint{{Socket: "/run/cri-dockerd.sock"}}, []gate.Unit{"docker.service"}
}

// add returns the server of a unit, which may be a new one.
func (b *boot) add(name gate.Unit) *server {
	if b.serverOf(name) == nil {
		b.servers = append(b.servers, &server{unit: name})
	}
	return b.serverOf(name)
}

func (b *boot) addProgram(service *node.Service) {
	s := b.add(service.Unit)
	if s.role, s.listens = service.Role, append(s.listens, service.Listeners()...); service.Opaque {
		if s.role == node.APIServer && s.unit.IsPod() && service.Source.File == "" { // as kubeadm will write it
			s.stores = []gate.Endpoint{{Host: "127.0.0.1", Port: node.EtcdPort}}
		}
		return
	}
	s.service = service
	if file := b.KubeconfigOf(service); file != "" {
		b.kubeconfigs = append(b.kubeconfigs, file)
	}
	switch s.role {
	case node.Etcd:
		s.peers = onEach(service.Members(), s.listens)
		if dir := service.DataDir(); dir != "" {
			s.makes = append(s.makes, dir+"/member")
		}
		if dir := service.Path("wal-dir"); dir != "" {
			s.makes = append(s.makes, dir+"/*.wal")
		}
	case node.APIServer:
		s.stores = endpoint.ParseAll(service.Flags.List("etcd-servers"), node.EtcdPort)
		for _, etcd := range b.All(node.Etcd) {
			s.peers = append(s.peers, onEach(etcd.Members(), s.listens)...)
		}
	case node.Kubelet:
		dir := service.CertDir()
		s.makes = []string{dir + "/kubelet-client-current.pem", dir + "/kubelet-server-current.pem"}
		if service.Flags.Get("tls-cert-file") == "" {
			s.makes = append(s.makes, dir+"/kubelet.crt", dir+"/kubelet.key")
		}
		if service.Flags.Get("bootstrap-kubeconfig") != "" {
			s.makes = append(s.makes, service.Path("kubeconfig"))
		}
	}
}

// onEach returns the ports of listens on each of hosts.
func onEach(hosts, listens []gate.Endpoint) (all []gate.Endpoint) {
	for _, host := range hosts {
		for _, at := range listens {
			all = append(all, gate.Endpoint{Host: host.Host, Port: at.Port})
		}
	}
	return all
}

// first returns the first server that passes a test, or nil.
func (b *boot) first(test func(*server) bool) *server {
	if i := slices.IndexFunc(b.servers, test); i >= 0 {
		return b.servers[i]
	}
	return nil
}

func (b *boot) serverOf(name gate.Unit) *server {
	return b.first(func(s *server) bool { return s.unit == name })
}

func (b *boot) all(role node.Role) []*server {
	return slices.DeleteFunc(slices.Clone(b.servers), func(s *server) bool { return s.role != role })
}

// runtime returns the unit that kubelet needs to run a pod, or "".
func (b *boot) runtime() gate.Unit {
	return cmp.Or(b.first(func(s *server) bool { return b.serves(s, b.cri) }), &server{}).unit
}

// serves reports whether a client of to arrives at s, on this node.
func (b *boot) serves(s *server, to gate.Endpoint) bool {
	return slices.ContainsFunc(s.listens, func(at gate.Endpoint) bool { return b.Host.Reaches(to, at) })
}

// among reports whether to is one of endpoints, under any of its names.
func (b *boot) among(to gate.Endpoint, endpoints []gate.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e gate.Endpoint) bool {
		return e.Port == to.Port && node.RunPath(e.Socket) == node.RunPath(to.Socket) && b.Host.Same(e.Host, to.Host)
	})
}
