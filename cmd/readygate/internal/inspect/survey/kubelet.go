package survey

import (
	"cmp"
	"errors"
	"io/fs"
	"path"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
)

const (
	defaultPodPath       = "/etc/kubernetes/manifests"
	defaultKubeletConfig = "/var/lib/kubelet/config.yaml"
)

// readKubeletConfig sets PodPath and CRI. A flag wins over the files of
// --config-dir, the last of those over the others, and they over --config.
func (n *Node) readKubeletConfig() {
	files := []string{defaultKubeletConfig}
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
		text, err := n.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(text, &config)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && n.PodPath == "" {
			n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: file}, Err: err})
		}
	}
	n.PodPath = cmp.Or(n.PodPath, shell.Join(path.Dir(files[0]), cmp.Or(config.StaticPodPath, defaultPodPath)))
	n.CRI = socketOf(cmp.Or(n.CRI, config.CRI))
}

// criOf returns the endpoint that kubelet's flags give. Up to 1.23, which also
// ended --network-plugin, kubelet used Docker unless told otherwise.
func criOf(flags Flags) string {
	if kind := flags.Get("container-runtime"); kind == "docker" || kind == "" && flags.Get("network-plugin") != "" {
		return Dockershim
	}
	return flags.Get("container-runtime-endpoint")
}
