package derive

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
	"readygate/probes/files"
	"readygate/units/pod"
)

// addControlPlane drafts the gates of kubelet and of the four programs, in the order in which they open.
func (p *plane) addControlPlane() {
	p.findPodHolds()
	read := func(declared ...*node.Service) (services []*service) {
		for _, s := range declared {
			services = append(services, p.read(s))
		}
		return services
	}
	etcds, apiservers := read(p.all(node.Etcd)...), read(p.all(node.APIServer)...)
	clients := read(append(p.all(node.Scheduler), p.all(node.ControllerManager)...)...)
	p.addKubelet(etcds)
	for _, s := range slices.Concat(etcds, apiservers, clients) {
		s.addReports()
		for _, d := range s.holders {
			if s.keepOwn(d) && !s.mayPrepare(d) {
				p.hold(d, s.Service)
			}
		}
		switch s.Role {
		case node.Etcd:
			s.addMember(apiservers)
		case node.APIServer:
			s.addReady(clients)
		default:
			if !s.asks { // said last, since a start is told the first note, and an earlier one names the file
				s.cannotTell("which apiserver %s uses, or how to ask it", s)
			}
			s.addHealth()
		}
	}
}

// findPodHolds asks whether the runtime can hold pods. One that is not installed yet may.
func (p *plane) findPodHolds() {
	if slices.ContainsFunc(slices.Collect(maps.Keys(p.Launches)), gate.Unit.IsPod) {
		return // it is holding one
	}
	if len(p.node.Installations) > 0 && len(p.node.Pods) == 0 {
		p.noPodHolds = fmt.Errorf("%s runs a containerd of its own", p.node.Installations[0].Name)
	} else if _, err := p.node.ContainerRuntime(); err != nil && !errors.Is(err, pod.ErrNotInstalled) {
		p.noPodHolds = err
	}
}

// addHealth adds the gate for a client's own health.
func (s *service) addHealth() {
	const open = "authorization-always-allow-paths"
	listener, known := s.mainListener()
	if !known || s.Flags[open] != nil && !slices.Contains(s.Flags.List(open), "/healthz") {
		s.cannotTell("how to ask %s for its health", s)
		return
	}
	url := "https://" + endpoint.At(cmp.Or(listener.Host, "127.0.0.1"), listener.Port).String() + "/healthz"
	d := &draft{name: short(s.Role), providedBy: s.Unit, comment: fmt.Sprintf("This node's %s is healthy.", short(s.Role))}
	c := d.add(s.from("secure-port"), "http", set("url", url), set("insecure_skip_verify", "true"))
	c.comment = "It usually makes its certificate itself, and is sent no secret."
	s.keepOwn(d)
}

// mayPrepare reports whether the service may make a gate's files only after the wait.
func (s *service) mayPrepare(d *draft) bool {
	for _, c := range d.checks {
		for _, dir := range s.Prepared {
			if !c.advisory && slices.ContainsFunc(c.files(), func(file string) bool { return files.Within(file, dir) && !slices.Contains(s.Without, file) }) {
				s.cannotTell("whether the script or an init container of %s makes the files of gate %q, which therefore holds nothing", s, d.name)
				return true
			}
		}
	}
	return false
}

func (s *service) keepOwn(d *draft) bool { return s.selects(string(s.Role)) && s.keep(d) }

func (p *plane) hold(d *draft, s *node.Service) {
	switch {
	case s.Unit.IsPod() && p.noPodHolds != nil:
		p.note(gate.NotHeld, "", "no pod is held: %v", p.noPodHolds)
	case s.Early:
		p.note(gate.NotHeld, s.Unit, "%s is not held: its ExecStartPre= starts the container before any wait; start it in ExecStart=", s)
	default:
		d.holds = append(d.holds, s.Unit)
	}
}

// keep adds a gate that has checks, under a name that no other has.
func (p *plane) keep(d *draft) bool {
	if len(d.checks) == 0 {
		return false
	}
	for base, n := d.name, 2; p.has(d.name); n++ {
		d.name = gate.Name(fmt.Sprintf("%s-%d", base, n))
	}
	p.drafts = append(p.drafts, d)
	return true
}

func (p *plane) has(name gate.Name) bool {
	return slices.ContainsFunc(p.drafts, func(d *draft) bool { return d.name == name })
}
