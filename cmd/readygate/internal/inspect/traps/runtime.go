package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/units/unitfile"
)

// A runtime is a container runtime as its packages install it.
type runtime struct {
	socket string
	units  []gate.Unit // its own, under each of their names
	docker bool        // it has Docker run the containers
}

const dockerUnit gate.Unit = "docker.service"

func runtimes() []runtime {
	return []runtime{
		{socket: "/run/containerd/containerd.sock", units: []gate.Unit{"containerd.service"}},
		{socket: "/run/crio/crio.sock", units: []gate.Unit{"crio.service", "cri-o.service"}},
		{socket: "/run/cri-dockerd.sock", units: []gate.Unit{"cri-docker.service", "cri-dockerd.service"}, docker: true},
		{socket: "/run/dockershim.sock", docker: true},
	}
}

// runtimeEdges returns what kubelet needs to run a pod, however the units are ordered.
func (f *finder) runtimeEdges() []edge {
	if f.node.CRI == "" {
		return f.guessRuntime()
	}
	socket := survey.RunPath(strings.TrimPrefix(f.node.CRI, "unix://"))
	owner := f.socketOwner(socket)
	for _, r := range runtimes() {
		switch {
		case r.socket == socket:
			if owner != "" {
				r.units = []gate.Unit{owner}
			}
			return f.edgesTo(r, "")
		case slices.Contains(r.units, owner):
			return f.edgesTo(r, "")
		case owner == "" && path.Base(r.socket) == path.Base(socket):
			// The socket has been moved, or is a second instance's.
			if f.mentions(r, socket) {
				return f.edgesTo(r, "")
			}
			return f.edgesTo(r, fmt.Sprintf("no file shows which unit serves kubelet's runtime endpoint %s", socket))
		}
	}
	if owner == "" {
		return nil
	}
	return f.edgesTo(runtime{units: []gate.Unit{owner}}, "")
}

// guessRuntime goes by what is installed. Docker counts only with cri-dockerd,
// or alone: beside another runtime it is there for something else.
func (f *finder) guessRuntime() []edge {
	installed := func(name gate.Unit) bool {
		u := f.node.Units[f.node.Canonical(name)]
		return u != nil && u.State == unitfile.Loaded
	}
	found := slices.DeleteFunc(runtimes(), func(r runtime) bool { return !slices.ContainsFunc(r.units, installed) })
	switch {
	case len(found) == 0 && installed(dockerUnit):
		return f.edgesTo(runtime{docker: true}, "")
	case len(found) == 0:
		return f.edgesTo(runtimes()[0], "") // kubelet's default
	case len(found) == 1:
		return f.edgesTo(found[0], "")
	}
	var edges []edge
	for _, r := range found {
		edges = append(edges, f.edgesTo(r, "several container runtimes are installed, and kubelet's flags and config name no endpoint")...)
	}
	return edges
}

func (f *finder) edgesTo(r runtime, doubt string) []edge {
	units := r.units
	if r.docker {
		units = append(units, dockerUnit)
		// Without this flag, dockerd starts a containerd of its own if it finds none.
		if containerd := runtimes()[0]; f.startMentions(dockerUnit, path.Base(containerd.socket)) {
			units = append(units, containerd.units...)
		}
	}
	var edges []edge
	for _, name := range units {
		name = f.node.Canonical(name)
		edges = append(edges, edge{to: running(name), reason: byRuntime, phrase: "needs the container runtime " + string(name), doubt: doubt})
	}
	return edges
}

// mentions reports whether the command line or the config of a runtime names socket.
func (f *finder) mentions(r runtime, socket string) bool {
	for _, file := range []string{"/etc/containerd/config.toml", "/etc/crio/crio.conf"} {
		if text, _ := f.node.ReadFile(file); strings.Contains(string(text), socket) { // a node need not have it
			return true
		}
	}
	return slices.ContainsFunc(r.units, func(name gate.Unit) bool { return f.startMentions(name, socket) })
}

func (f *finder) startMentions(name gate.Unit, socket string) bool {
	u := f.node.Units[f.node.Canonical(name)]
	if u == nil {
		return false
	}
	execs, _ := f.node.Execs(u, "ExecStart") // what systemd cannot read, it does not run
	return slices.ContainsFunc(execs, func(e survey.Exec) bool {
		return slices.ContainsFunc(e.Argv, func(arg string) bool { return strings.HasSuffix(arg, socket) })
	})
}

// stopsPods reports whether no static pod runs before h has ended.
func (f *finder) stopsPods(h hold) bool {
	return slices.Contains(h.blocks(), running(f.node.Kubelet())) ||
		slices.ContainsFunc(f.runtime, func(e edge) bool { return isSure(e) && slices.Contains(h.blocks(), e.to) })
}
