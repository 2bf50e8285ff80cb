package derive

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
)

// A program is one that `control_plane` can name, other than an installer.
type program struct {
	role node.Role
	// holding are the gates that hold it on any node, and own the one that looks at it, or kubelet's only one.
	holding []gate.Name
	own     gate.Name
}

func programs() []program {
	return []program{
		{node.Kubelet, nil, "kubelet"},
		{node.Etcd, []gate.Name{"etcd-disk", "etcd-certs", "etcd-address"}, "etcd-member"},
		{node.APIServer, []gate.Name{"apiserver-certs", "apiserver-address", "apiserver-kms", "etcd", "etcd-overrides"}, "apiserver"},
		{node.Scheduler, []gate.Name{"scheduler-files", "scheduler-address", "apiserver-for-scheduler"}, "scheduler"},
		{node.ControllerManager, []gate.Name{"controller-manager-files", "controller-manager-address", "apiserver-for-controller-manager"}, "controller-manager"},
	}
}

// installers are programs too. Each has a gate of its own name.
func installers() []string { return []string{"k3s", "rke2", "k0s", "microk8s"} }

// ProgramNames lists what Request.Programs may name.
func ProgramNames() (names []string) {
	for _, program := range programs() {
		names = append(names, string(program.role))
	}
	return append(names, installers()...)
}

// GateNames lists all that can be derived. A second gate of a name ends in -2.
func GateNames() (names []gate.Name) {
	for _, program := range programs() {
		names = append(append(names, program.holding...), program.own)
	}
	for _, installer := range installers() {
		names = append(names, gate.Name(installer))
	}
	return names
}

// covers lists the usual names of the programs, so that one `units sync` on a bare node is enough.
func (p *plane) covers() (units []gate.Unit) {
	for _, name := range ProgramNames() {
		switch {
		case !p.selects(name):
		case slices.Contains(installers(), name):
			units = append(units, node.InstallerUnits(name)...)
		case name == string(node.Kubelet) || p.noPodHolds != nil:
			units = append(units, gate.Unit(name+".service"))
		default:
			units = append(units, gate.Unit(name+".service"), gate.PodUnit(name))
		}
	}
	return units
}

// addAbsent lets the gates' names exist before their programs do.
func (p *plane) addAbsent() {
	for _, program := range programs() {
		for _, name := range append(program.holding, program.own) {
			if !p.selects(string(program.role)) || p.has(name) {
				continue
			}
			d := &draft{name: name, absent: p.whyAbsent(program.role)}
			// These count once the config adds a check.
			switch services := append(p.all(program.role), p.node.All(program.role)...); {
			case name == "kubelet":
				d.holds = []gate.Unit{p.node.Kubelet()}
			case len(services) == 0:
			case name != program.own:
				p.hold(d, services[0])
			default:
				d.providedBy = services[0].Unit
			}
			p.drafts = append(p.drafts, d)
		}
	}
}

func (p *plane) whyAbsent(role node.Role) string {
	services := p.node.All(role)
	for _, note := range p.notes {
		if note.Kind == gate.CannotTell && slices.ContainsFunc(services, func(s *node.Service) bool { return s.Unit == note.Unit }) {
			return "cannot tell: " + note.Text
		}
	}
	if len(services) > 0 {
		return fmt.Sprintf("%s declares nothing for this gate to check", services[0])
	}
	// What could not be read at all may be the program that seems to be missing.
	if unread := slices.Concat(p.node.Gaps, p.node.Strangers); len(unread) > 0 {
		why := strings.TrimPrefix(fmt.Sprintf("%s: %v", unread[0].Unit, unread[0].Err), ": ")
		return gate.Printable(fmt.Sprintf("cannot tell whether this node has %s: %s", role, why))
	}
	return fmt.Sprintf("no %s is configured on this node yet", role)
}
