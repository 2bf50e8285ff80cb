package propose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// addInstallations covers k3s and its like. Their unit makes its own
// certificates and is its own etcd and apiserver, so it can wait for none of them.
func (p *Proposal) addInstallations() {
	starts := func(in *survey.Installation) bool { return p.node.Enabled(in.Unit.Name) }
	for _, in := range p.node.Installations {
		if in.DataDir == "" || !p.node.Installed(in.Unit.Name) {
			continue
		}
		// RKE2 installs the units of both a server and an agent.
		if !starts(in) && slices.ContainsFunc(p.node.Installations, starts) {
			p.found = append(p.found, fmt.Sprintf("%s, which is not enabled and is left out", in.Unit.Name))
			continue
		}
		p.found = append(p.found, fmt.Sprintf("%s in %s (%s)", in.Name, in.Unit.Name, in.Unit.Path))
		for _, problem := range in.Problems {
			p.gap("All the settings of %s: %s.", in.Unit.Name, problem)
		}
		p.keep(p.hostGate(in))
		if a := in.Etcd; a.URL != "" && p.fitsConfig(a.CA+a.Cert+a.Key) {
			d := &draft{name: "etcd", stableFor: etcdStableFor, providedBy: in.Unit.Name, comment: "This node's own member commits. It must never hold " + string(in.Unit.Name) + "."}
			d.add(etcdAccess{endpoints: []string{a.URL}, ca: a.CA, cert: a.Cert, key: a.Key}.check())
			p.keep(d)
			p.cluster.etcd = cmp.Or(p.cluster.etcd, d.name)
		}
		if a := in.APIServer; a.URL != "" && p.fitsConfig(a.Kubeconfig) {
			d := &draft{name: "apiserver", providedBy: in.Unit.Name, comment: "This node's apiserver is ready. In a script: readygate wait apiserver || exit"}
			d.add(newCheck("apiserver", text("url", a.URL), paths("kubeconfig", a.Kubeconfig)))
			p.keep(d)
			p.cluster.apiserver = cmp.Or(p.cluster.apiserver, d.name)
		}
	}
}

func (p *Proposal) hostGate(in *survey.Installation) *draft {
	d := &draft{
		name: gate.Name(strings.ToLower(in.Name)), holds: []gate.Unit{in.Unit.Name},
		comment: "What " + string(in.Unit.Name) + " needs of the host. It makes its certificates itself, so it cannot wait for them.",
	}
	if !p.addMount(d, in.DataDir) {
		p.gap("The data disk of %s: %s is on the root file system. If a disk is to be mounted there, add a mount check.", in.Unit.Name, in.DataDir)
	}
	for _, address := range in.Addresses {
		p.addAddress(d, address)
	}
	d.add(defaultRoute())
	clock := newCheck("clock", text("after", time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)))
	clock.comment = "Certificates made under a wrong clock are of no use. Where a time service tells the kernel, `clock: synchronized` is stricter."
	d.add(clock)
	return d
}
