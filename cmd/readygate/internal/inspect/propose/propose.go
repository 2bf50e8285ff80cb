// Package propose drafts a config for the control plane that a survey found.
// flags.go says what each program asks of what its flags name.
package propose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/units/unitfile"
)

// A Proposal is a config for one node.
type Proposal struct {
	Gaps     []string // what could not be worked out
	Warnings []string // what is wrong with the node today

	node       *survey.Node
	services   []*survey.Service
	noPodHolds error // why pods cannot be held here
	drafts     []*draft
	cluster    struct{ etcd, apiserver gate.Name }
	found      []string
	missing    []string        // files that the node does not have yet
	watched    map[string]bool // files whose expiry is reported
}

func newProposal(node *survey.Node) *Proposal {
	return &Proposal{node: node, watched: map[string]bool{}}
}

// For drafts the gates for node, in the order in which they open.
func For(node *survey.Node) (*Proposal, error) {
	p := newProposal(node)
	p.chooseServices()
	p.noteUnknowns()
	if len(p.services) > 0 || node.Plan != nil {
		p.addControlPlane()
	}
	p.addInstallations()
	switch {
	case len(p.drafts) > 0:
	case len(p.found) > 0:
		return nil, p.fail(fmt.Sprintf("found %s, but nothing to check", p.found[0]))
	default:
		return nil, p.fail(fmt.Sprintf("found no control plane: no unit in %[1]s/{etc,run,usr/lib,lib}/systemd/system and no static pod in %[1]s%[2]s "+
			"runs etcd, kube-apiserver, kube-scheduler or kube-controller-manager; before kubeadm has run, use --kubeadm FILE", node.Root, node.PodPath))
	}
	if len(p.missing) > 0 && node.Plan == nil {
		p.gap("The issuers and names in these files, which do not exist yet: %s.", strings.Join(p.missing, ", "))
	}
	p.tryChecks()
	return p, nil
}

// chooseServices leaves out a unit that is merely installed, such as a
// distribution's etcd.service beside the etcd that the node really runs.
func (p *Proposal) chooseServices() {
	starts := func(s *survey.Service) bool { return s.Pod != nil || p.node.Enabled(s.Unit.Name) }
	for _, s := range p.node.Services {
		switch {
		case s.Role == survey.Kubelet || s.Unit != nil && s.Unit.State != unitfile.Loaded:
		case !starts(s) && (len(p.node.Installations) > 0 || slices.ContainsFunc(p.node.All(s.Role), starts)):
			p.found = append(p.found, fmt.Sprintf("%s, which is not enabled and is left out", s))
		case s.Opaque:
			why := cmp.Or(strings.Join(s.Problems, "; "), "its ExecStart= does not run "+string(s.Role)+" in a way that can be followed")
			p.gap("The flags of %s: %s. Write its gates by hand.", s, why)
		default:
			p.services = append(p.services, s)
			found := fmt.Sprintf("%s in %s (%s)", s.Role, s, s.Source.File)
			if !starts(s) {
				found += ", which is not enabled"
			}
			p.found = append(p.found, found)
			for _, problem := range s.Problems {
				p.gap("All the flags of %s: %s.", s, problem)
			}
		}
	}
}

func (p *Proposal) noteUnknowns() {
	for _, gap := range p.node.Gaps {
		p.gap("%s: %v", gap.At, gap.Err)
	}
	for _, stranger := range p.node.Strangers() {
		p.gap("The flags of %s. Write its gates by hand.", stranger)
	}
	if plan := p.node.Plan; plan != nil {
		p.found = append(p.found, fmt.Sprintf("kubelet, as kubeadm will set it up (%s)", plan.Source))
		for _, unknown := range plan.Unknown {
			p.gap("%s", unknown)
		}
	}
}

func (p *Proposal) addControlPlane() {
	if slices.ContainsFunc(p.services, func(s *survey.Service) bool { return s.Pod != nil }) {
		if _, p.noPodHolds = p.node.Containerd(); p.noPodHolds != nil {
			p.warn("no pod is held: %v; then run init again", p.noPodHolds)
		}
	}
	read := func(roles ...survey.Role) (services []*service) {
		for _, role := range roles {
			for _, s := range p.all(role) {
				services = append(services, p.read(s))
			}
		}
		return services
	}
	etcds, apiservers, clients := read(survey.Etcd), read(survey.APIServer), read(survey.Scheduler, survey.ControllerManager)
	p.keep(p.kubeletGate(slices.Concat(etcds, apiservers)))
	for _, etcd := range etcds {
		etcd.keepOwnGates()
		if member := etcd.memberGate(apiservers); p.keep(member) && (p.cluster.etcd == "" || etcd.servesFirst(apiservers)) {
			p.cluster.etcd = member.name
		}
	}
	var ready *draft // of the first apiserver
	for _, apiserver := range apiservers {
		apiserver.keepOwnGates()
		ready = cmp.Or(ready, apiserver.keepServerGates(clients))
	}
	if ready != nil {
		p.cluster.apiserver = ready.name
	}
	if p.cluster.etcd == "" && len(apiservers) > 0 {
		p.gap("Which the other masters are, since etcd is not on this node. For `readygate guard`, add `cluster: {etcd: etcd, apiserver: apiserver, masters: [HOST, ...]}`.")
	}
	for _, client := range clients {
		client.keepOwnGates()
		client.keepClientGate(ready)
	}
}

// keepOwnGates keeps those that look only at this node.
func (s *service) keepOwnGates() {
	s.addExpiries()
	for _, d := range []*draft{s.disk, s.files, s.address, s.kms} {
		s.keepHolding(d)
	}
}

func (s *service) servesFirst(apiservers []*service) bool {
	return len(apiservers) > 0 && slices.ContainsFunc(apiservers[0].Flags.List("etcd-servers"), func(url string) bool { return s.reaches(url, s.Service) })
}

// keepServerGates keeps an apiserver's gates for etcd, and returns its own, or nil.
func (s *service) keepServerGates(clients []*service) *draft {
	s.keepHolding(s.store)
	for _, d := range s.overrides {
		s.keepHolding(d)
	}
	ready := s.readyGate(clients)
	if s.keep(ready) && s.store != nil {
		ready.needs = []gate.Name{s.store.name}
		// Turns would add up on a cold start. No apiserver that is new enough for a pod hold needs them.
		if s.Pod == nil && len(s.store.holds) > 0 && s.hasOtherMasters() {
			s.store.until = ready.name
		}
	}
	return ready
}

// keepClientGate holds a client for its apiserver or, if no check can ask as it does, for this node's.
func (s *service) keepClientGate(ready *draft) {
	switch {
	case s.server != nil:
		for _, apiserver := range s.all(survey.APIServer) {
			if s.node.Plan != nil && masterOf(s.Service) == "" || len(s.dialled(s.Service, apiserver)) > 0 {
				s.server.providedBy = apiserver.Name()
			}
		}
		s.keepHolding(s.server)
	case ready != nil:
		s.hold(ready)
	default:
		s.gap("Which apiserver %s uses, or how to ask it.", s)
	}
}

func (s *service) keepHolding(d *draft) {
	if s.keep(d) {
		s.hold(d)
	}
}

func (s *service) hold(d *draft) {
	switch {
	case s.Pod != nil && s.noPodHolds != nil:
	case s.Container != nil && s.Container.Early:
		s.warn("%s is not held: its ExecStartPre= starts the container before any wait; start it in ExecStart=, then run init again", s)
	case !slices.Contains(d.holds, s.Name()):
		d.holds = append(d.holds, s.Name())
	}
}

// keep adds a gate that has checks, under a name that no other has.
func (p *Proposal) keep(d *draft) bool {
	if d == nil || len(d.checks) == 0 {
		return false
	}
	base := d.name
	for n := 2; slices.ContainsFunc(p.drafts, func(o *draft) bool { return o.name == d.name }); n++ {
		d.name = gate.Name(fmt.Sprintf("%s-%d", base, n))
	}
	p.drafts = append(p.drafts, d)
	return true
}

func (p *Proposal) all(role survey.Role) []*survey.Service {
	return slices.DeleteFunc(slices.Clone(p.services), func(s *survey.Service) bool { return s.Role != role })
}

func (p *Proposal) gap(format string, args ...any) {
	if text := gate.Printable(fmt.Sprintf(format, args...)); !slices.Contains(p.Gaps, text) {
		p.Gaps = append(p.Gaps, text)
	}
}

func (p *Proposal) fail(message string) error {
	if len(p.Gaps) > 0 {
		message += "; could not work out: " + strings.Join(p.Gaps, " ")
	}
	return errors.New(gate.Printable(message))
}

// Disarm takes a gate's turn away, or else its holds, and notes why. It reports
// whether there was anything to take.
func (p *Proposal) Disarm(name gate.Name, why string) bool {
	for _, d := range p.drafts {
		switch {
		case d.name != name:
		case d.until != "":
			d.until = ""
			p.gap("How masters could take turns at gate %q: %s.", name, why)
			return true
		case len(d.holds) > 0:
			d.holds = nil
			p.gap("What gate %q could safely hold: %s.", name, why)
			return true
		}
	}
	return false
}
