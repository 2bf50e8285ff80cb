package node

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/probes/files"
)

// A Pod is a static pod.
type Pod struct {
	Name     string
	Source   gate.Position
	Cut      string          // what the manifest lacks, as when its writing has stopped halfway
	Shadows  []string        // the other manifests of its name, which kubelet passes over
	Services []*Service      // that it runs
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
	RunAsUser  string   `yaml:"runAsUser"`
	RunAsGroup string   `yaml:"runAsGroup"`
	FSGroup    string   `yaml:"fsGroup"`
	Groups     []string `yaml:"supplementalGroups"`
}

type container struct {
	Security      security `yaml:"securityContext"`
	Name, Image   string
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
	VolumeMounts []volumeMount `yaml:"volumeMounts"`
}

type volumeMount struct {
	Name      string
	MountPath string `yaml:"mountPath"`
	SubPath   string `yaml:"subPath"`
	ReadOnly  bool   `yaml:"readOnly"`
}

// readPods reads the folder as kubelet does: every file but the hidden ones,
// backups included. Of two pods of one name, the later file's runs.
func (n *Node) readPods() {
	n.readKubeletConfig()
	files := []string{n.PodPath}
	if info, err := os.Stat(n.Locate(n.PodPath)); err != nil || info.IsDir() {
		files = n.filesIn(n.PodPath)
	}
	for _, file := range files {
		var pod *Pod
		text, err := n.ReadFile(file)
		if err == nil {
			pod, err = n.ReadManifest(file, text)
		}
		if err != nil {
			n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: file}, Err: err})
			continue
		}
		if i := slices.IndexFunc(n.Pods, func(p *Pod) bool { return p.Name == pod.Name }); i >= 0 {
			pod.Shadows = slices.Concat(n.Pods[i].Shadows, []string{n.Pods[i].Source.File})
			n.Pods = slices.Delete(n.Pods, i, i+1)
		}
		n.Pods = append(n.Pods, pod)
	}
	for _, pod := range n.Pods {
		n.Services = append(n.Services, pod.Services...)
		if len(pod.Services) == 0 && !n.noteStranger(gate.PodUnit(pod.Name), pod.Source, pod.Commands) && Role(pod.Name).known() {
			n.Strangers = append(n.Strangers, Gap{pod.Source, gate.PodUnit(pod.Name), fmt.Errorf("it does not run %s in a way that can be followed", pod.Name)})
		}
	}
}

// ReadManifest returns the pod in text, which is the content of file. It does not add it to the node.
func (n *Node) ReadManifest(file string, text []byte) (*Pod, error) {
	var m manifest
	if err := decodeYAML(text, &m); err != nil {
		return nil, fmt.Errorf("%s is not a pod's manifest: %w", file, err)
	}
	if m.Kind != "Pod" || m.Metadata.Name == "" || len(m.Spec.Containers) == 0 {
		return nil, fmt.Errorf("%s is not a whole manifest: want kind: Pod, a name and a container", file)
	}
	pod := &Pod{Name: m.Metadata.Name, Source: gate.Position{File: file}}
	// A manifest that is cut short is often still YAML. kubelet refuses it for what it lacks.
	if slices.ContainsFunc(m.Spec.Containers, func(c container) bool { return c.Name == "" || c.Image == "" }) {
		pod.Cut = "a container has no name or no image"
	}
	for _, volume := range m.Spec.Volumes {
		if path.IsAbs(volume.HostPath.Path) {
			pod.Volumes = append(pod.Volumes, path.Clean(volume.HostPath.Path))
		}
	}
	for i, c := range slices.Concat(m.Spec.Containers, m.Spec.InitContainers) {
		for _, port := range c.Ports {
			if m.Spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			pod.Ports = append(pod.Ports, port.HostPort)
		}
		if port, err := strconv.Atoi(c.LivenessProbe.HTTPGet.Port); err == nil && m.Spec.HostNetwork {
			pod.Ports = append(pod.Ports, port)
		}
		commands := c.commands()
		pod.Commands = append(pod.Commands, commands...)
		if s := m.service(c, pod); i < len(m.Spec.Containers) && n.identify(s, commands) {
			pod.Services = append(pod.Services, s)
		}
	}
	return pod, nil
}

// service returns all that the manifest says of a container but its command.
func (m manifest) service(c container, pod *Pod) *Service {
	s := &Service{Unit: gate.PodUnit(pod.Name), Source: pod.Source, Image: c.Image, Dir: c.WorkingDir, Sidecars: len(m.Spec.Containers) > 1}
	s.Broken = pod.Cut
	for _, mount := range c.VolumeMounts {
		if mount.ReadOnly {
			s.ReadOnlyAt = append(s.ReadOnlyAt, path.Clean(mount.MountPath))
		}
		host, declared := m.hostPath(mount)
		if s.bind(mount.MountPath, host); !declared {
			s.Opaque, s.Broken = true, "it mounts a volume that it does not declare"
		}
	}
	if !m.Spec.HostNetwork {
		s.Opaque, s.Broken = true, cmp.Or(s.Broken, "it is not on the host's network")
	}
	s.Cut = s.Broken != ""
	for _, first := range m.Spec.InitContainers {
		for _, mount := range first.VolumeMounts {
			if host, _ := m.hostPath(mount); host != "" && !mount.ReadOnly {
				s.Prepared = append(s.Prepared, host)
			}
		}
	}
	all, own := m.Spec.Security, c.Security
	groups := slices.Concat([]string{cmp.Or(own.RunAsGroup, all.RunAsGroup, "0")}, strings.Fields(all.FSGroup), all.Groups)
	s.User = unlessRoot(cmp.Or(own.RunAsUser, all.RunAsUser) + ":" + strings.Join(groups, ","))
	return s
}

// hostPath returns what a container mounts, or "" if that is not the host's.
func (m manifest) hostPath(mount volumeMount) (host string, declared bool) {
	for _, volume := range m.Spec.Volumes {
		if volume.Name == mount.Name && path.IsAbs(volume.HostPath.Path) {
			return path.Join(volume.HostPath.Path, mount.SubPath), true
		}
		declared = declared || volume.Name == mount.Name
	}
	return "", declared
}

func (c container) commands() []shell.Command {
	env := map[string]string{}
	for _, variable := range c.Env {
		if env[variable.Name] = shell.Unknown; variable.Value != nil {
			env[variable.Name] = *variable.Value
		}
	}
	argv := slices.Concat(c.Command, c.Args)
	for i, arg := range argv {
		argv[i] = expandReferences(arg, env)
	}
	return imageCommands(c.Image, argv[:len(c.Command)], argv[len(c.Command):], env)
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

// ManifestsMounting returns the manifests under root whose static pods could
// not start without binary: they mount it, or mount its directory and run it.
func ManifestsMounting(root, binary string) (manifests []string, _ error) {
	n, err := Read(root)
	if err != nil {
		return nil, err
	}
	for _, pod := range n.Pods {
		runs := slices.ContainsFunc(pod.Commands, func(c shell.Command) bool { return c.Program() == path.Base(binary) })
		if slices.ContainsFunc(pod.Volumes, func(volume string) bool {
			return n.Resolve(volume) == n.Resolve(binary) || runs && files.Within(n.Resolve(binary), n.Resolve(volume))
		}) {
			manifests = append(manifests, pod.Source.File)
		}
	}
	return manifests, nil
}
