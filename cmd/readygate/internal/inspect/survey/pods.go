package survey

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/gate/textfile"
)

// A Pod is a static pod.
type Pod struct {
	Name     string
	Source   gate.Position
	Ports    []int           // on the host
	Commands []shell.Command // of all its containers
	Volumes  []string        // the paths of the host that it mounts
}

func (p *Pod) String() string { return "the static pod " + p.Name }

type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		HostNetwork    bool     `yaml:"hostNetwork"`
		Security       security `yaml:"securityContext"`
		Containers     []container
		InitContainers []container `yaml:"initContainers"`
		Volumes        []struct {
			Name     string
			HostPath struct{ Path string } `yaml:"hostPath"`
		}
	}
}

type security struct {
	RunAsUser string `yaml:"runAsUser"`
}

type container struct {
	Security      security `yaml:"securityContext"`
	Image         string
	Command, Args []string
	WorkingDir    string `yaml:"workingDir"`
	Env           []variable
	Ports         []struct {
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

type variable struct {
	Name  string
	Value *string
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
	for _, volume := range m.Spec.Volumes {
		if path.IsAbs(volume.HostPath.Path) {
			pod.Volumes = append(pod.Volumes, path.Clean(volume.HostPath.Path))
		}
	}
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
			s.runAsUser = cmp.Or(c.Security.RunAsUser, m.Spec.Security.RunAsUser)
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
