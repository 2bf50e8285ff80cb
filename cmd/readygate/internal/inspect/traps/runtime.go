package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

const dockerUnit gate.Unit = "docker.service"

// runtimeEdges returns what kubelet needs to run a pod, however the units are ordered.
func (f *finder) runtimeEdges() []edge {
	socket := f.node.CRI
	if socket == "" {
		return f.guessRuntime()
	}
	owner := f.socketOwner(socket)
	for _, r := range survey.Runtimes() {
		switch {
		case r.Socket == socket:
			if owner != "" {
				r.Units = []gate.Unit{owner}
			}
			return f.edgesTo(r, "")
		case slices.Contains(r.Units, owner):
			return f.edgesTo(r, "")
		case owner == "" && path.Base(r.Socket) == path.Base(socket):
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
	return f.edgesTo(survey.Runtime{Units: []gate.Unit{owner}}, "")
}

// guessRuntime goes by what is installed. Docker counts only with cri-dockerd,
// or alone: beside another runtime it is there for something else.
func (f *finder) guessRuntime() []edge {
	found := f.node.InstalledRuntimes()
	switch {
	case len(found) == 0 && f.node.Installed(dockerUnit):
		return f.edgesTo(survey.Runtime{Docker: true}, "")
	case len(found) == 0:
		return f.edgesTo(survey.Runtimes()[0], "") // kubelet's default
	case len(found) == 1:
		return f.edgesTo(found[0], "")
	}
	var edges []edge
	for _, r := range found {
		edges = append(edges, f.edgesTo(r, "several container runtimes are installed, and kubelet's flags and config name no endpoint")...)
	}
	return edges
}

func (f *finder) edgesTo(r survey.Runtime, doubt string) []edge {
	units := r.Units
	if r.Docker {
		units = append(units, dockerUnit)
		// Without this flag, dockerd starts a containerd of its own if it finds none.
		if containerd := survey.Runtimes()[0]; f.startMentions(dockerUnit, path.Base(containerd.Socket)) {
			units = append(units, containerd.Units...)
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
func (f *finder) mentions(r survey.Runtime, socket string) bool {
	for _, file := range []string{"/etc/containerd/config.toml", "/etc/crio/crio.conf"} {
		if text, _ := f.node.ReadFile(file); strings.Contains(string(text), socket) { // a node need not have it
			return true
		}
	}
	return slices.ContainsFunc(r.Units, func(name gate.Unit) bool { return f.startMentions(name, socket) })
}

func (f *finder) startMentions(name gate.Unit, socket string) bool {
	u := f.node.Units[f.node.Canonical(name)]
	return u != nil && slices.ContainsFunc(f.node.Starts(u), func(c shell.Command) bool {
		return slices.ContainsFunc(c.Argv, func(arg string) bool { return strings.HasSuffix(arg, socket) })
	})
}

// stopsPods reports whether no static pod runs before h has ended.
func (f *finder) stopsPods(h hold) bool {
	return slices.Contains(h.blocks(), running(f.node.Kubelet())) ||
		slices.ContainsFunc(f.runtime, func(e edge) bool { return isSure(e) && slices.Contains(h.blocks(), e.to) })
}
