package survey

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/units/unitfile"
)

// A Role is a program of the control plane, or kubelet.
type Role string

// A role has its program's name.
const (
	Etcd              Role = "etcd"
	APIServer         Role = "kube-apiserver"
	Scheduler         Role = "kube-scheduler"
	ControllerManager Role = "kube-controller-manager"
	Kubelet           Role = "kubelet"
)

func roles() []Role { return []Role{Etcd, APIServer, Scheduler, ControllerManager, Kubelet} }

// A Service is such a program as a unit or a static pod runs it.
type Service struct {
	Role   Role
	Unit   *unitfile.Unit // either this
	Pod    *Pod           // or this
	Source gate.Position
	// Container is set if Unit runs the program in one.
	Container *Container
	// Flags holds what the command line says and, for etcd, what its
	// environment or its config file says.
	Flags Flags
	Env   map[string]string
	// Privileged means that the program starts as root whatever User= says.
	Privileged bool
	// Opaque means that only its name gives the role away: the unit is not
	// installed, or runs the program in a way that cannot be followed.
	Opaque bool
	// Problems are the reasons why Flags may be incomplete.
	Problems []string

	dir       string
	mounts    []bind // deepest first
	runAsUser string // of a pod
}

// A bind shows a directory or a file of the host at another path.
type bind struct{ inside, host string }

// Name returns the unit or the static pod, as a gate names it.
func (s *Service) Name() gate.Unit {
	if s.Pod != nil {
		return gate.PodUnit(s.Pod.Name)
	}
	return s.Unit.Name
}

// String names the unit or the static pod.
func (s *Service) String() string {
	if s.Pod != nil {
		return s.Pod.String()
	}
	return string(s.Unit.Name)
}

// Path returns the host's path of the file that a flag names, or "".
func (s *Service) Path(flag string) string { return s.HostPath(s.Flags.Get(flag)) }

// HostPath returns where the host has a file that the service opens by that
// name, or "" if it has not.
func (s *Service) HostPath(name string) string {
	if name == "" {
		return ""
	}
	name = shell.Join(shell.Join("/", s.dir), name)
	for _, m := range s.mounts {
		if Within(name, m.inside) {
			if m.host == "" {
				return ""
			}
			return path.Join(m.host, strings.TrimPrefix(name, m.inside))
		}
	}
	if s.Pod != nil {
		return ""
	}
	return name
}

func (n *Node) unitService(u *unitfile.Unit) *Service {
	if path.Ext(string(u.Name)) != ".service" || u.State == unitfile.Masked {
		return nil
	}
	// A script may be named after the program and run it under another name.
	for _, reader := range []shell.Reader{{ReadFile: n.ReadFile}, {}} {
		execs, err := n.execs(u, "ExecStart", reader)
		for _, exec := range slices.Backward(execs) {
			if exec.Program() == "etcd" && isEtcdProxy(exec.Argv) {
				return nil
			}
			s := &Service{Unit: u, Source: exec.Setting.Source, mounts: unitBinds(u)}
			s.Privileged = strings.ContainsAny(exec.Setting.Prefix, "+!")
			s.dir = shell.Join(strings.TrimPrefix(u.Value("Service", "WorkingDirectory"), "-"), exec.Dir)
			if n.identify(s, exec.Command) {
				if err != nil {
					s.Problems = append(s.Problems, err.Error())
				}
				n.noteLateVariables(s, exec.Setting)
				return s
			}
		}
	}
	if s := n.containerService(u); s != nil {
		return s
	}
	if role := Role(strings.TrimSuffix(string(u.Name), ".service")); slices.Contains(roles(), role) {
		return &Service{Role: role, Unit: u, Source: gate.Position{File: u.Path}, Opaque: true}
	}
	return nil
}

// noteLateVariables admits that an optional EnvironmentFile= may yet bring flags.
func (n *Node) noteLateVariables(s *Service, start unitfile.Command) {
	if s.Role == Kubelet || s.Role != Etcd && !strings.Contains(strings.Join(start.Argv, " "), "$") {
		return
	}
	for _, setting := range s.Unit.List("Service", "EnvironmentFile") {
		if file, optional := strings.CutPrefix(s.Unit.ExpandSpecifiers(setting.Value), "-"); optional && !strings.ContainsAny(file, "*?[") && !n.Exists(file) {
			s.Problems = append(s.Problems, "they cannot be known yet, since its EnvironmentFile= "+file+" does not exist; if that comes later, run init again then")
		}
	}
}

// ContainerUser returns the user that a manifest or a container runtime's command line gives, or "".
func (s *Service) ContainerUser() string {
	if s.Container == nil {
		return s.runAsUser
	}
	user, _, _ := strings.Cut(s.Container.User, ":")
	return user
}

func isEtcdProxy(argv []string) bool {
	return len(argv) > 1 && (argv[1] == "gateway" || argv[1] == "grpc-proxy")
}

// identify fills in the role and the flags, if c runs a known program.
func (n *Node) identify(s *Service, c shell.Command) bool {
	program, args := c.Program(), c.Argv[1:]
	if program == "hyperkube" && len(args) > 0 {
		program, args = args[0], args[1:]
		if program != string(Kubelet) && !strings.HasPrefix(program, "kube-") {
			program = "kube-" + program
		}
	}
	for _, role := range roles() {
		// Such as etcd-v3.5.9.
		if version, ok := strings.CutPrefix(program, string(role)); ok && strings.Trim(version, "-_.v0123456789") == "" {
			s.Role = role
		}
	}
	if s.Role == "" || slices.Contains(args, "--version") || isEtcdProxy(c.Argv) {
		return false
	}
	s.Flags, s.Env = parseFlags(args), c.Env
	if s.Role == Etcd {
		n.completeEtcd(s)
	}
	if s.Flags.dropUnknown() || slices.ContainsFunc(args, func(arg string) bool { return !shell.Known(arg) }) {
		s.Problems = append(s.Problems, fmt.Sprintf("%s: some of its flags are known only when its script runs", s.Source))
	}
	return true
}

// unitBinds returns the paths that mean something else inside the unit.
func unitBinds(u *unitfile.Unit) []bind {
	var binds []bind
	for _, s := range u.List("Service", "LoadCredential") {
		if id, source, _ := strings.Cut(u.ExpandSpecifiers(s.Value), ":"); path.IsAbs(source) {
			binds = append(binds, bind{"/%d/" + id, source}, bind{path.Join("/run/credentials", string(u.Name), id), source})
		}
	}
	binds = append(binds, bind{inside: "/%d"}, bind{inside: "/run/credentials"})
	for _, s := range append(u.List("Service", "BindPaths"), u.List("Service", "BindReadOnlyPaths")...) {
		for _, word := range u.Words(s) {
			parts := strings.Split(strings.TrimPrefix(word, "-"), ":")
			binds = append(binds, bind{parts[min(1, len(parts)-1)], parts[0]})
		}
	}
	if root := u.Value("Service", "RootDirectory"); root != "" || u.Value("Service", "RootImage") != "" {
		binds = append(binds, bind{"/", root})
	}
	return deepestFirst(binds)
}

// BindsBack reports whether BindPaths= or its like shows u a file of the host at its own path.
func BindsBack(u *unitfile.Unit, file string) bool {
	return slices.ContainsFunc(unitBinds(u), func(b bind) bool { return Within(file, b.inside) && path.Clean(b.host) == b.inside })
}

func deepestFirst(binds []bind) []bind {
	for i := range binds {
		binds[i].inside = path.Clean(binds[i].inside)
	}
	slices.SortStableFunc(binds, func(a, b bind) int { return len(b.inside) - len(a.inside) })
	return binds
}
