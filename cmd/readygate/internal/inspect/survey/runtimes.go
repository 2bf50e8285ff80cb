package survey

import (
	"fmt"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/units/containerd"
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

// Containerd is containerd.Find, and also fails if kubelet runs its pods elsewhere.
func (n *Node) Containerd() (containerd.Runtime, error) {
	runtime, err := containerd.Find(n.Root)
	if err == nil && n.CRI != "" && !SameSocket(n.CRI, runtime.Socket) {
		err = fmt.Errorf("pods are held by a plugin of containerd, but kubelet uses %s; point it at %s", n.CRI, runtime.Socket)
	}
	return runtime, err
}

// socketOf returns the path in a runtime's endpoint.
func socketOf(endpoint string) string { return RunPath(strings.TrimPrefix(endpoint, "unix://")) }
