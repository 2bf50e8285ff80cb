package derive

import (
	"cmp"
	"path"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
)

// addKubelet adds the gate for what kubelet needs before it can run any pod.
func (p *plane) addKubelet(etcds []*service) {
	s := &service{plane: p, Service: cmp.Or(p.node.Service(p.node.Kubelet()), &node.Service{Unit: p.node.Kubelet()})}
	alone := s.Role != "" && len(p.services)+len(p.node.Installations) == 0
	if !p.selects(string(node.Kubelet)) || len(p.node.Pods) == 0 && !p.node.Enabled(s.Unit) && !alone {
		return
	}
	d := &draft{name: "kubelet", holds: []gate.Unit{s.Unit}, comment: "What kubelet needs, and that exists without it. It must never wait for one of its pods."}
	if socket := p.node.Runtime(); !path.IsAbs(socket) || s.Opaque {
		s.cannotTell("the socket of kubelet's container runtime, so kubelet is not held for it")
	} else if socket != node.Dockershim && s.fitsConfig(socket) {
		d.add(s.from("container-runtime-endpoint"), "cri", set("socket", socket))
	}
	if s.Flags.Get("cloud-provider") == "" && !s.Opaque { // a cloud's addresses need not be on an interface
		addAddresses(d, s.from("node-ip"), s.Flags.List("node-ip")...)
	}
	inPlaceOfPod := p.noPodHolds != nil && p.selects(string(node.Etcd)) && !slices.Contains(p.Without, "etcd-disk")
	for _, etcd := range etcds {
		for _, disk := range etcd.disk.checks {
			if inPlaceOfPod && disk.kind == "mount" && etcd.Unit.IsPod() && !slices.Contains(p.stale, etcd.Unit) {
				c := d.add(disk.from, disk.kind, disk.options...)
				c.advisory, c.comment = disk.advisory, "In place of a hold on etcd's pod."
			}
		}
	}
	if !p.keep(d) {
		return
	}
	watchFirst := func(id string, files ...string) {
		if i := slices.IndexFunc(files, p.node.Exists); i >= 0 && s.fitsConfig(files[i]) {
			d.add(s.from(), kindOf(files[i]), set("path", files[i])).reportAs(id).comment = "Only a running kubelet renews it, so it never closes the gate."
		}
	}
	dir := s.CertDir()
	watchFirst("expiry-client", dir+"/kubelet-client-current.pem", cmp.Or(s.Path("kubeconfig"), "/etc/kubernetes/kubelet.conf"))
	watchFirst("expiry-server", cmp.Or(s.Path("tls-cert-file"), dir+"/kubelet-server-current.pem"), dir+"/kubelet.crt")
}
