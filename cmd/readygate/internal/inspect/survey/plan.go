package survey

import (
	"cmp"
	"slices"

	"readygate/gate"
)

// A Plan is what an installer's own config says that the node will run.
type Plan struct {
	Source  gate.Position
	Pods    []PlannedPod
	Kubelet Flags  // that it adds to kubelet's
	CRI     string // "" if the installer will choose
	// Server is the URL in the kubeconfigs of the scheduler and the controller
	// manager, or "" if the installer will choose the node's address.
	Server     string
	ServerName string   // that the apiserver's certificate will cover in any case
	Files      []string // certificates and kubeconfigs that will be there, though no flag names them
	Assumed    bool     // the flags are the installer's defaults, for want of the real ones
	Unknown    []string // what the config leaves open
}

// A PlannedPod is a static pod that is named after its program.
type PlannedPod struct {
	Role    Role
	Flags   Flags
	Env     map[string]string
	Volumes map[string]string // the host's path for each path inside
}

// Follow makes the node what it will be under plan, whatever control plane it has now.
func (n *Node) Follow(plan *Plan) {
	n.Plan, n.CRI, n.Installations = plan, cmp.Or(socketOf(plan.CRI), n.CRI), nil
	n.Services = n.All(Kubelet)
	n.Pods = slices.DeleteFunc(n.Pods, func(p *Pod) bool { return slices.Contains(roles(), Role(p.Name)) })
	for _, planned := range plan.Pods {
		s := &Service{Role: planned.Role, Pod: &Pod{Name: string(planned.Role), Source: plan.Source}, Source: plan.Source, Flags: planned.Flags, Env: planned.Env}
		for inside, host := range planned.Volumes {
			s.mounts = append(s.mounts, bind{inside, host})
		}
		s.mounts = deepestFirst(s.mounts)
		n.Pods, n.Services = append(n.Pods, s.Pod), append(n.Services, s)
	}
	n.readHost()
}

// WillHave reports whether the node has the file, or its plan makes it.
func (n *Node) WillHave(file string) bool {
	return n.Exists(file) || n.Plan != nil && slices.Contains(n.Plan.Files, file)
}
