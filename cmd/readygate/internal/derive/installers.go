package derive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
)

// surelyPast is later than the date at which a clock without a battery starts.
const surelyPast = "2025-01-01"

// addInstallations covers k3s and its like. Their unit makes its own
// certificates and is its own etcd and apiserver, so it can wait for none of them.
func (p *plane) addInstallations() {
	starts := func(in *node.Installation) bool { return p.node.Enabled(in.Unit.Name) }
	for _, in := range p.node.Installations {
		if in.DataDir == "" || !p.selects(strings.ToLower(in.Name)) {
			continue
		}
		// RKE2 installs the units of both a server and an agent.
		if !starts(in) && slices.ContainsFunc(p.node.Installations, starts) {
			p.found = append(p.found, fmt.Sprintf("%s, which is not enabled and is left out", in.Unit.Name))
			continue
		}
		p.found = append(p.found, fmt.Sprintf("%s in %s (%s)", in.Name, in.Unit.Name, in.Unit.Path))
		s := &service{plane: p, Service: &node.Service{Unit: in.Unit.Name, Source: gate.Position{File: in.Unit.Path}}}
		for _, problem := range in.Problems {
			s.cannotTell("all the settings of %s: %s", in.Unit.Name, problem)
		}
		s.addInstallation(in)
	}
}

func (s *service) addInstallation(in *node.Installation) {
	d := &draft{name: gate.Name(strings.ToLower(in.Name)), holds: []gate.Unit{s.Unit}}
	d.comment = "What " + s.String() + " needs of the host. It makes its certificates itself, so it cannot wait for them."
	if len(in.Problems) == 0 { // or else the data may be elsewhere
		s.addMount(d, in.DataDir, s.from())
	}
	addAddresses(d, s.from(), in.Addresses...)
	// All take the node's address from the default route. Rancher's two need one in any case.
	if len(in.Addresses) == 0 || in.Name == "k3s" || in.Name == "RKE2" {
		d.add(s.from(), "route", set("to", "default"))
	}
	clock := d.add(s.from(), "clock", set("after", surelyPast))
	clock.comment = "Certificates made under a wrong clock are of no use. Where a time service tells the kernel, `clock: synchronized` is stricter."
	s.keep(d)

	if a := in.Etcd; a.URL != "" && s.fitsConfig(a.CA+a.Cert+a.Key) {
		d := &draft{name: "etcd", stableFor: etcdStableFor, providedBy: s.Unit, comment: "This node's own member commits. It must never hold " + s.String() + "."}
		s.addEtcdCheck(d, s.from(), etcdAccess{endpoints: []string{a.URL}, ca: a.CA, cert: a.Cert, key: a.Key})
		s.keep(d)
		s.cluster.etcd = cmp.Or(s.cluster.etcd, d.name)
	}
	if a := in.APIServer; a.URL != "" && s.fitsConfig(a.Kubeconfig) {
		d := &draft{name: "apiserver", providedBy: s.Unit, comment: readyComment}
		d.add(s.from(), "apiserver", set("url", a.URL), set("kubeconfig", a.Kubeconfig))
		s.keep(d)
		s.cluster.apiserver = cmp.Or(s.cluster.apiserver, d.name)
	}
}
