package survey

import (
	"slices"

	"readygate/gate"
	"readygate/units/unitfile"
)

// loadTemplates lets a named template stand for its instances, if none is known.
func (n *Node) loadTemplates(named []gate.Unit) {
	known := map[gate.Unit]bool{}
	for name := range n.Units {
		known[unitfile.Template(name)] = true
	}
	for _, name := range named {
		if name = n.Canonical(name); !known[name] && !name.IsPod() && unitfile.Template(name) == name {
			if unit, err := n.tree.Load(name); err == nil { // else its holder's drop-in cannot be planned, which says why
				n.Units[name] = unit
			}
		}
	}
}

// expectPods adds, with no Source, the named pods whose manifests are yet to come.
func (n *Node) expectPods(named []gate.Unit) {
	known := map[string]bool{}
	for _, pod := range n.Pods {
		known[pod.Name] = true
	}
	for _, unit := range named {
		if name, ok := unit.Pod(); ok && !known[name] {
			pod := &Pod{Name: name}
			known[name], n.Pods = true, append(n.Pods, pod)
			if slices.Contains(roles(), Role(name)) {
				n.Services = append(n.Services, &Service{Role: Role(name), Pod: pod, Opaque: true})
			}
		}
	}
}
