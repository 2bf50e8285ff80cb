package survey

import (
	"slices"
	"strings"

	"readygate/gate"
)

// A Runtime is a container runtime as its packages install it.
type Runtime struct {
	Socket string
	Units  []gate.Unit // its own, under each of their names
	Docker bool        // it has Docker run the containers
}

// Dockershim is the socket that kubelet itself served, up to 1.23.
const Dockershim = "/run/dockershim.sock"

// Runtimes returns those that are known, kubelet's default first.
func Runtimes() []Runtime {
	return []Runtime{
		{Socket: "/run/containerd/containerd.sock", Units: []gate.Unit{"containerd.service"}},
		{Socket: "/run/crio/crio.sock", Units: []gate.Unit{"crio.service", "cri-o.service"}},
		{Socket: "/run/cri-dockerd.sock", Units: []gate.Unit{"cri-docker.service", "cri-dockerd.service"}, Docker: true},
		{Socket: Dockershim, Docker: true},
	}
}

// InstalledRuntimes returns those that the node has a unit of.
func (n *Node) InstalledRuntimes() []Runtime {
	return slices.DeleteFunc(Runtimes(), func(r Runtime) bool { return !slices.ContainsFunc(r.Units, n.Installed) })
}

// socketOf returns the path in a runtime's endpoint.
func socketOf(endpoint string) string { return RunPath(strings.TrimPrefix(endpoint, "unix://")) }
