package survey

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/gate/textfile"
)

const (
	defaultPodPath       = "/etc/kubernetes/manifests"
	defaultKubeletConfig = "/var/lib/kubelet/config.yaml"
)

// A Pod is a static pod.
type Pod struct {
	Name     string
	Source   gate.Position
	Ports    []int           // on the host
	Commands []shell.Command // of all its containers
}

func (p *Pod) String() string { return "the static pod " + p.Name }

type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		HostNetwork    bool `yaml:"hostNetwork"`
		Containers     []container
		InitContainers []container `yaml:"initContainers"`
		Volumes        []struct {
			Name     string
			HostPath struct{ Path string } `yaml:"hostPath"`
		}
	}
}

type container struct {
	Image         string
	Command, Args []string
	WorkingDir    string `yaml:"workingDir"`
	Env           []struct {
		Name  string
		Value *string
	}
	Ports []struct {
		ContainerPort int `yaml:"containerPort"`
		HostPort      int `yaml:"hostPort"`
	}
	LivenessProbe struct {
		HTTPGet struct{ Port string } `yaml:"httpGet"`
	} `yaml:"livenessProbe"`
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		SubPath   string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
}

func (n *Node) readPods() {
	n.readKubeletConfig()
	entries, err := textfile.ReadDir(n.Root, n.PodPath)
	if inside, ok := n.inPlace(n.PodPath); ok && len(entries) == 0 {
		entries, err = textfile.ReadDir(n.Root, inside)
	}
	if err != nil {
		n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: n.PodPath}, Err: err})
	}
	var files []string
	for _, entry := range entries {
		// kubelet runs every file but the hidden ones, backups included.
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, path.Join(n.PodPath, entry.Name()))
		}
	}
	if _, err := n.ReadFile(n.PodPath); err == nil {
		files = []string{n.PodPath}
	}
	slices.Sort(files)
	for _, file := range files {
		text, err := n.ReadFile(file)
		if err == nil {
			err = n.addPod(file, text)
		}
		if err != nil {
			n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: file}, Err: err})
		}
	}
}

// readKubeletConfig sets PodPath and CRI. A flag wins over the config file.
func (n *Node) readKubeletConfig() {
	file := defaultKubeletConfig
	for _, kubelet := range n.All(Kubelet) {
		n.PodPath, n.CRI = cmp.Or(n.PodPath, kubelet.Path("pod-manifest-path")), cmp.Or(n.CRI, criOf(kubelet.Flags))
		file = cmp.Or(kubelet.Path("config"), file)
	}
	var config struct {
		StaticPodPath string `yaml:"staticPodPath"`
		CRI           string `yaml:"containerRuntimeEndpoint"`
	}
	text, err := n.ReadFile(file)
	if err == nil {
		err = yaml.Unmarshal(text, &config)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && n.PodPath == "" {
		n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: file}, Err: err})
	}
	n.PodPath = cmp.Or(n.PodPath, shell.Join(path.Dir(file), cmp.Or(config.StaticPodPath, defaultPodPath)))
	n.CRI = cmp.Or(n.CRI, config.CRI)
}

// criOf returns the endpoint that kubelet's flags give. Up to 1.23, which also
// ended --network-plugin, kubelet used Docker unless told otherwise.
func criOf(flags Flags) string {
	if kind := flags.Get("container-runtime"); kind == "docker" || kind == "" && flags.Get("network-plugin") != "" {
		return "/run/dockershim.sock"
	}
	return flags.Get("container-runtime-endpoint")
}

func (n *Node) addPod(file string, text []byte) error {
	var m manifest
	if err := yaml.Unmarshal(text, &m); err != nil {
		return fmt.Errorf("not a pod's manifest: %w", err)
	}
	if m.Kind != "Pod" || slices.ContainsFunc(n.Pods, func(p *Pod) bool { return p.Name == m.Metadata.Name }) {
		return nil
	}
	pod := &Pod{Name: m.Metadata.Name, Source: gate.Position{File: file}}
	n.Pods = append(n.Pods, pod)
	for _, c := range slices.Concat(m.Spec.InitContainers, m.Spec.Containers) {
		for _, port := range c.Ports {
			if m.Spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			pod.Ports = append(pod.Ports, port.HostPort)
		}
		if port, err := strconv.Atoi(c.LivenessProbe.HTTPGet.Port); err == nil && m.Spec.HostNetwork {
			pod.Ports = append(pod.Ports, port)
		}
		n.readPodAddresses(pod, c, m.binds(c))
		for _, command := range c.commands() {
			pod.Commands = append(pod.Commands, command)
			s := &Service{Pod: pod, Source: pod.Source, dir: shell.Join(c.WorkingDir, command.Dir), mounts: m.binds(c)}
			if n.identify(s, command) {
				n.Services = append(n.Services, s)
			}
		}
	}
	return nil
}

func (c container) commands() []shell.Command {
	argv := slices.Concat(c.Command, c.Args)
	if len(c.Command) == 0 && (len(argv) == 0 || strings.HasPrefix(argv[0], "-")) {
		// The entry point is in the image, and usually has its name.
		name, _, _ := strings.Cut(path.Base(c.Image), "@")
		name, _, _ = strings.Cut(name, ":")
		argv = append([]string{name}, argv...)
	}
	env := map[string]string{}
	for _, variable := range c.Env {
		if env[variable.Name] = shell.Unknown; variable.Value != nil {
			env[variable.Name] = *variable.Value
		}
	}
	for i, arg := range argv {
		argv[i] = expandReferences(arg, env)
	}
	return shell.Reader{}.Argv(argv, env)
}

// expandReferences replaces $(NAME) as kubelet does.
func expandReferences(arg string, env map[string]string) string {
	var expanded strings.Builder
	for expanded.Len() <= shell.MaxScript {
		before, after, _ := strings.Cut(arg, "$(")
		name, rest, closed := strings.Cut(after, ")")
		if !closed {
			return expanded.String() + arg
		}
		value, set := env[name]
		if !set {
			value = "$(" + name + ")"
		}
		expanded.WriteString(before + value)
		arg = rest
	}
	return shell.Unknown
}

func (m manifest) binds(c container) []bind {
	var binds []bind
	for _, mount := range c.VolumeMounts {
		b := bind{inside: mount.MountPath}
		for _, volume := range m.Spec.Volumes {
			if volume.Name == mount.Name && path.IsAbs(volume.HostPath.Path) {
				b.host = path.Join(volume.HostPath.Path, mount.SubPath)
			}
		}
		binds = append(binds, b)
	}
	return deepestFirst(binds)
}
