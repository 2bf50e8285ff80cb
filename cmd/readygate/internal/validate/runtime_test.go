package validate_test

import (
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/tree"
)

func TestTheContainerRuntime(t *testing.T) {
	// with returns a kubeadm master, with more flags for kubelet and with these units.
	with := func(flags string, units ...string) tree.Files {
		node := tree.Merge(tree.PodNode(), app(), tree.Files{"kubelet.service": tree.Service("ExecStart=/usr/bin/kubelet " + flags)})
		for _, name := range units {
			node[name+".service"] = tree.Service("ExecStart=/usr/bin/" + name)
		}
		return node
	}
	held := func(name string, node tree.Files, unit, check, other string) trap {
		return trap{name: name, node: node, gates: holding(unit, check), from: "[" + unit + "]", to: "[" + other + "]", want: " " + unit + ".service\ntake " + unit + ".service out of the holds of gate \"g\", or hold the container runtime only"}
	}
	const (
		flag       = "--container-runtime-endpoint=unix://"
		criDockerd = flag + "/var/run/cri-dockerd.sock"
	)
	testTraps(t, validate.Error, []trap{
		held("containerd beside docker", with("", "containerd", "docker"), "containerd", localAPIServer, "docker"),
		held("etcd", with("", "containerd"), "containerd", localEtcd, "app"),
		held("kubelet's health", with("", "crio"), "crio", `{http: "http://127.0.0.1:10248/healthz"}`, "app"),
		held("a flag", with(flag+"/var/run/crio/crio.sock", "containerd", "crio"), "crio", localAPIServer, "containerd"),
		held("the config file", tree.Merge(with("", "containerd", "crio"), tree.Files{"/var/lib/kubelet/config.yaml": "containerRuntimeEndpoint: unix:///run/containerd/containerd.sock"}),
			"containerd", localAPIServer, "crio"),
		held("cri-dockerd", with(criDockerd, "containerd", "cri-docker", "docker"), "cri-docker", localAPIServer, "containerd"),
		held("docker behind it", with(criDockerd, "crio", "cri-docker", "docker"), "docker", localAPIServer, "crio"),
		held("a socket unit", tree.Merge(with(flag+"/run/x", "containerd", "pods"), tree.Files{"pods.socket": "[Socket]\nListenStream=/run/x"}), "pods", localAPIServer, "containerd"),
	})
	testTraps(t, validate.Warning, []trap{
		{
			name: "before kubeadm has run", node: tree.Merge(app(), tree.Files{"containerd.service": "[Service]"}), gates: holding("containerd", localAPIServer),
			from: "[containerd]", to: "[containerd], provided_by: app", want: "if it needs containerd.service",
		},
	})
}
