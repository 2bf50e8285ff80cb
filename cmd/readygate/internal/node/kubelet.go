package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/units/cri"
	"readygate/units/pod"
)

// Dockershim is the socket that kubelet itself served, up to 1.23.
const Dockershim = "/run/dockershim.sock"

// Kubelet returns the unit that runs the static pods.
func (n *Node) Kubelet() gate.Unit {
	for _, s := range n.All(Kubelet) {
		if !s.Unit.IsPod() {
			return s.Unit
		}
	}
	return "kubelet.service"
}

// readKubeletConfig sets PodPath and CRI. A flag wins over the files of
// --config-dir, the last of those over the others, and they over --config.
func (n *Node) readKubeletConfig() {
	files := []string{"/var/lib/kubelet/config.yaml"}
	for _, kubelet := range n.All(Kubelet) {
		n.PodPath, n.CRI = cmp.Or(n.PodPath, kubelet.Path("pod-manifest-path")), cmp.Or(n.CRI, criOf(kubelet.Flags))
		files[0] = cmp.Or(kubelet.Path("config"), files[0])
		if dir := kubelet.Path("config-dir"); dir != "" {
			files = append(files, n.filesIn(dir, ".conf")...)
		}
	}
	var config struct {
		StaticPodPath string `yaml:"staticPodPath"`
		CRI           string `yaml:"containerRuntimeEndpoint"`
	}
	for _, file := range files {
		if err := n.ReadYAML(file, &config); err != nil && !errors.Is(err, fs.ErrNotExist) && n.PodPath == "" {
			n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: file}, Err: err})
		}
	}
	n.PodPath = cmp.Or(n.PodPath, shell.Join(path.Dir(files[0]), cmp.Or(config.StaticPodPath, "/etc/kubernetes/manifests")))
	n.CRI = RunPath(strings.TrimPrefix(cmp.Or(n.CRI, config.CRI), "unix://"))
}

// criOf returns the endpoint that kubelet's flags give. Up to 1.23, which also
// ended --network-plugin, kubelet used Docker unless told otherwise.
func criOf(flags Flags) string {
	if kind := flags.Get("container-runtime"); kind == "docker" || kind == "" && flags.Get("network-plugin") != "" {
		return Dockershim
	}
	return flags.Get("container-runtime-endpoint")
}

// Runtime returns the socket of kubelet's container runtime, or "". Where no file
// names it, it is that of the one runtime that is installed, as for kubeadm.
func (n *Node) Runtime() string {
	if n.CRI != "" {
		return n.CRI
	}
	containerd, crio := n.installed("containerd.service"), n.installed("crio.service") || n.installed("cri-o.service")
	switch {
	case containerd == crio || n.installed("docker.service"): // Docker is reached by cri-dockerd, or by kubelet itself
		return ""
	case crio:
		return cri.CRIOSocket
	}
	return cri.DefaultSocket
}

// ContainerRuntime returns the runtime that kubelet's endpoint names, and fails unless that can hold pods.
// With no endpoint it is containerd, as for kubelet, unless only CRI-O is installed.
func (n *Node) ContainerRuntime() (pod.ContainerRuntime, error) {
	uses := func(r pod.ContainerRuntime) bool { return n.CRI == "" || RunPath(n.CRI) == RunPath(r.Socket) }
	runtime, err := pod.FindContainerd(n.Root)
	n.Paths = append(n.Paths, runtime.Files...)
	if errors.Is(err, pod.ErrNotInstalled) || !uses(runtime) {
		if crio, why := pod.FindCRIO(n.Root); !errors.Is(why, pod.ErrNotInstalled) {
			if n.Paths = append(n.Paths, crio.Files...); uses(crio) {
				return crio, why
			}
		}
	}
	if (err == nil || errors.Is(err, pod.ErrNotInstalled)) && !uses(runtime) {
		err = fmt.Errorf("pods are held by a plugin of containerd, but kubelet uses %s; point it at %s", n.CRI, runtime.Socket)
	}
	return runtime, err
}
