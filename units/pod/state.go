package pod

import (
	"context"
	"slices"

	"readygate/gate"
	"readygate/units/cri"
)

// containers returns the containers of those pods, the newest first.
func (h Holds) containers(ctx context.Context, pods []gate.Unit) (map[gate.Unit][]cri.Container, error) {
	sandboxes, err := h.Runtime.Sandboxes(ctx)
	if err != nil {
		return nil, err
	}
	containers, err := h.Runtime.Containers(ctx)
	slices.SortFunc(containers, func(a, b cri.Container) int { return b.Created.Compare(a.Created) })
	owners := map[string]gate.Unit{}
	for _, sandbox := range slices.DeleteFunc(sandboxes, func(s cri.Sandbox) bool { return !s.Static }) {
		if pod, ok := h.which(sandbox.Name, pods); ok {
			owners[sandbox.ID] = pod
		}
	}
	found := map[gate.Unit][]cri.Container{}
	for _, c := range containers {
		if pod, ok := owners[c.Sandbox]; ok {
			found[pod] = append(found[pod], c)
		}
	}
	return found, err
}
