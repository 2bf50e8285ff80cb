// Package propose drafts a config for the control plane that a survey found.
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
	node     *survey.Node
	services []*survey.Service
	drafts   []*draft
	found    []string
	gaps     []string
	missing  []string // files that the node does not have yet
}

// For drafts the gates for node, in the order in which they open.
func For(node *survey.Node) (*Proposal, error) {
	p := &Proposal{node: node}
	for _, gap := range node.Gaps {
		p.gap("%s: %v", gap.At, gap.Err)
	}
	p.chooseServices()
	if len(p.services) == 0 {
		return nil, p.fail(fmt.Sprintf("found no control plane: no unit in %[1]s/{etc,run,usr/lib,lib}/systemd/system and no static pod in %[1]s%[2]s "+
			"runs etcd, kube-apiserver, kube-scheduler or kube-controller-manager", node.Root, node.PodPath))
	}
	for _, etcd := range p.all(survey.Etcd) {
		p.addDisk(etcd)
		p.addEtcdFiles(etcd)
	}
	for _, apiserver := range p.all(survey.APIServer) {
		p.addAPIServerFiles(apiserver)
	}
	clients := slices.Concat(p.all(survey.Scheduler), p.all(survey.ControllerManager))
	for _, client := range clients {
		p.addClientFiles(client)
	}
	p.addServers(clients)
	if len(p.missing) > 0 {
		p.gap("The issuers and names in these files, which do not exist yet: %s.", strings.Join(p.missing, ", "))
	}
	if len(p.drafts) == 0 {
		return nil, p.fail(fmt.Sprintf("found %s, but nothing to check", p.services[0]))
	}
	return p, nil
}

// chooseServices leaves out a unit that is merely installed, such as a
// distribution's etcd.service beside the etcd that the node really runs.
func (p *Proposal) chooseServices() {
	starts := func(s *survey.Service) bool { return s.Pod != nil || p.node.Enabled(s.Unit.Name) }
	for _, s := range p.node.Services {
		switch {
		case s.Role == survey.Kubelet || s.Unit != nil && s.Unit.State != unitfile.Loaded:
		case !starts(s) && slices.ContainsFunc(p.node.All(s.Role), starts):
			p.found = append(p.found, fmt.Sprintf("%s, which is not enabled and is left out", s))
		case s.Opaque:
			why := cmp.Or(strings.Join(s.Problems, "; "), "its ExecStart= does not run "+string(s.Role)+" in a way that can be followed, as with a container")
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

func (p *Proposal) fail(message string) error {
	if len(p.gaps) > 0 {
		message += "; could not work out: " + strings.Join(p.gaps, " ")
	}
	return errors.New(gate.Printable(message))
}

func (p *Proposal) all(role survey.Role) []*survey.Service {
	return slices.DeleteFunc(slices.Clone(p.services), func(s *survey.Service) bool { return s.Role != role })
}

func (p *Proposal) gap(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.gaps, text) {
		p.gaps = append(p.gaps, text)
	}
}

// keep adds a gate that has checks, under a name that no other has.
func (p *Proposal) keep(d *draft) bool {
	if len(d.checks) == 0 {
		return false
	}
	base := d.name
	for n := 2; slices.ContainsFunc(p.drafts, func(o *draft) bool { return o.name == d.name }); n++ {
		d.name = gate.Name(fmt.Sprintf("%s-%d", base, n))
	}
	p.drafts = append(p.drafts, d)
	return true
}

// hold makes d hold the service's unit. A static pod has none.
func (d *draft) hold(s *survey.Service) {
	if s.Unit != nil {
		d.holds = append(d.holds, s.Unit.Name)
	}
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

func (p *Proposal) addDisk(etcd *survey.Service) {
	dir := etcd.DataDir()
	if dir == "" {
		p.gap("The data disk of %s: its data directory is not on the host.", etcd)
		return
	}
	d := &draft{name: "etcd-disk", comment: "Without its disk, etcd would start on an empty directory, as a member that has lost its data."}
	for _, dir := range []string{dir, etcd.Path("wal-dir")} {
		if m, ok := p.node.Disk(dir); ok && p.writable(m.Path) && p.writable(m.Label+m.UUID) {
			d.add(check{kind: "mount"}.with("path", m.Path).with("label", m.Label).with("uuid", m.UUID).withYAML("writable", "true"))
			if m.Manual {
				p.gap("What mounts %s at boot: it is in %s, but neither fstab nor an enabled unit mounts it.", m.Path, m.Source)
			}
		}
	}
	if d.hold(etcd); etcd.Pod != nil {
		d.holds = []gate.Unit{p.node.Kubelet()}
		d.comment += " kubelet starts etcd, and the disk does not depend on kubelet, so it is safe to hold."
	}
	if !p.keep(d) {
		p.gap("The data disk of %s: %s is on the root file system. If a disk is to be mounted there, add a mount check.", etcd, dir)
	}
}
