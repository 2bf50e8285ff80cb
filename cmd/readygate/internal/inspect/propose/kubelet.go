package propose

import (
	"path"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// kubeletGate returns the gate for what kubelet needs before it can run any pod, or nil.
func (p *Proposal) kubeletGate(services []*service) *draft {
	pods := slices.DeleteFunc(slices.Clone(services), func(s *service) bool { return s.Pod == nil })
	if len(pods) == 0 && p.node.Plan == nil && !p.node.Enabled(p.node.Kubelet()) {
		return nil
	}
	d := &draft{name: "kubelet", holds: []gate.Unit{p.node.Kubelet()}, comment: "What kubelet needs, and that exists without it. It must never wait for one of its pods."}
	if socket := p.runtimeSocket(); socket != "" {
		d.add(newCheck("cri", paths("socket", socket)))
	}
	p.addNodeAddress(d, pods)
	for _, s := range pods {
		for _, c := range s.disk.checks {
			if c.kind == "mount" && p.noPodHolds != nil {
				c.comment = "In place of a hold on etcd's pod."
				d.add(c)
			}
		}
	}
	if len(d.checks) == 0 {
		return nil
	}
	p.addKubeletExpiries(d)
	return d
}

// runtimeSocket returns the socket that kubelet uses, or "". Where no file names it,
// it is that of the one runtime that is installed, as for kubeadm.
func (p *Proposal) runtimeSocket() string {
	socket := p.node.CRI
	if installed := p.node.InstalledRuntimes(); socket == "" && len(installed) == 1 {
		socket = installed[0].Socket
	}
	if !path.IsAbs(socket) {
		p.gap("The socket of kubelet's container runtime, so kubelet is not held for it.")
	} else if socket != survey.Dockershim && p.fitsConfig(socket) {
		return socket
	}
	return ""
}

// addNodeAddress checks the addresses that are surely this node's. One that is
// only advertised may be a load balancer's, or be translated on the way.
func (p *Proposal) addNodeAddress(d *draft, pods []*service) {
	before := len(d.checks)
	var flags survey.Flags
	for _, kubelet := range p.node.All(survey.Kubelet) {
		flags = kubelet.Flags
	}
	if p.node.Plan != nil {
		flags = p.node.Plan.Kubelet
	}
	if flags.Get("cloud-provider") == "" { // a cloud's addresses need not be on an interface
		for _, address := range flags.List("node-ip") {
			p.addAddress(d, address)
		}
	}
	for _, s := range pods {
		if len(d.checks) == before && len(s.address.checks) > 0 && s.address.checks[0].kind == "address" {
			d.add(s.address.checks[0])
		}
	}
	for _, s := range pods {
		if advertised := s.Flags.Get("advertise-address"); len(d.checks) == before && p.node.Host.IsLocal(advertised) {
			p.addAddress(d, advertised)
		}
	}
	if len(d.checks) == before && p.node.Plan != nil && p.node.Plan.Server == "" {
		c := defaultRoute()
		c.comment = "The node's address is that of the default route."
		d.add(c)
	}
}
