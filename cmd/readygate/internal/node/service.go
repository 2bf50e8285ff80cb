package node

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/probes/files"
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

func (r Role) known() bool {
	return slices.Contains([]Role{Etcd, APIServer, Scheduler, ControllerManager, Kubelet}, r)
}

// A Service is such a program as a unit or a static pod runs it. As JSON, it is
// remembered while its manifest is away.
type Service struct {
	Role    Role          `json:"role"`
	Unit    gate.Unit     `json:"unit"` // or pod
	Source  gate.Position `json:"source"`
	Process string        `json:"process"` // the name of the binary
	Image   string        `json:"image,omitempty"`

	// Flags holds what the command line says and, for etcd, what its
	// environment or its config file says.
	Flags      Flags             `json:"flags"`
	Proxies    map[string]string `json:"proxies,omitempty"` // its variables such as HTTPS_PROXY
	Dir        string            `json:"dir,omitempty"`
	ReadOnlyAt []string          `json:"read_only_at,omitempty"` // of a pod: the Inside of some Binds
	Binds      []Bind            `json:"binds,omitempty"`

	User      string `json:"user,omitempty"`       // USER[:GROUP,...], or "" for root
	UserDoubt string `json:"user_doubt,omitempty"` // the setting that makes its rights unsure

	// Unknown lists the flags whose values only running its script would tell.
	Unknown []string `json:"unknown,omitempty"`
	// Prepared lists the host's directories that something may change between a hold's wait and the program.
	Prepared []string `json:"prepared,omitempty"`
	Early    bool     `json:"early,omitempty"`    // ExecStartPre= starts its container, before a hold's wait
	Sidecars bool     `json:"sidecars,omitempty"` // its pod has other containers

	Broken string `json:"-"` // why Flags may not be what it runs with
	Opaque bool   `json:"-"` // so much so that nothing follows from them
	Cut    bool   `json:"-"` // the reason is a file that is missing or not whole, as in the middle of an edit

	launch *gate.Launch
}

// A Bind shows a directory or a file of the host at another path.
type Bind struct {
	Inside string `json:"inside"`
	Host   string `json:"host"` // "" if what is there is not the host's
}

func (s *Service) bind(inside, host string) {
	s.Binds = append(s.Binds, Bind{path.Clean(inside), host})
}

// String names the unit or the static pod.
func (s *Service) String() string { return s.Unit.Describe() }

// CertDir returns where a kubelet keeps the certificates that it makes or renews.
func (s *Service) CertDir() string { return cmp.Or(s.Path("cert-dir"), "/var/lib/kubelet/pki") }

// Contained reports whether the program runs in a container.
func (s *Service) Contained() bool { return s.Unit.IsPod() || s.Image != "" }

// Knows reports whether these flags, or their absence, can be relied on.
func (s *Service) Knows(flags ...string) bool {
	return !s.Opaque && !slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(s.Unknown, flag) })
}

// Path returns the host's path of the file that a flag names, or "".
func (s *Service) Path(flag string) string { return s.HostPath(s.Flags.Get(flag)) }

// HostPath returns where the host has a file that the service opens by that
// name, or "" if it has not.
func (s *Service) HostPath(name string) string {
	bind, rest, bound := s.bindOf(name)
	if name == "" || bound && bind.Host == "" || !bound && s.Contained() {
		return ""
	}
	return path.Join(bind.Host, rest)
}

// InNoVolume reports whether a pod that opens name gets what its image has there.
func (s *Service) InNoVolume(name string) bool {
	_, _, bound := s.bindOf(name)
	return name != "" && !bound && s.Unit.IsPod()
}

// ReadOnly reports whether name is in a volume that a pod cannot write to.
func (s *Service) ReadOnly(name string) bool {
	bind, _, bound := s.bindOf(name)
	return bound && slices.Contains(s.ReadOnlyAt, bind.Inside)
}

// bindOf returns the deepest bind that name is in and the path below it, or else the absolute path.
func (s *Service) bindOf(name string) (bind Bind, rest string, ok bool) {
	name = shell.Join(shell.Join("/", s.Dir), name)
	for _, b := range s.Binds {
		if files.Within(name, b.Inside) && len(b.Inside) > len(bind.Inside) {
			bind = b
		}
	}
	return bind, strings.TrimPrefix(name, bind.Inside), bind.Inside != ""
}

// unlessRoot returns USER[:GROUP], or "" if that user is root.
func unlessRoot(user string) string {
	if name, _, _ := strings.Cut(user, ":"); name == "" || name == "root" || name == "0" {
		return ""
	}
	return user
}
