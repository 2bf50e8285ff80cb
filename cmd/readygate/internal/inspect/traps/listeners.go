package traps

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
	"readygate/units/unitfile"
)

// A listener is a port or a socket whose owner the node's files show.
type listener struct {
	at        probes.Endpoint
	owner     vertex
	activated bool // the owner is started by a connection, which its socket unit accepts
	clustered bool // every server of the cluster has the same one
}

// listenerKey leaves out the host, which has many spellings.
func listenerKey(e probes.Endpoint) probes.Endpoint {
	return probes.Endpoint{Port: e.Port, Socket: survey.RunPath(e.Socket)}
}

// listenersAt returns those on a port, whatever their address, or on a socket or the directory that it is in.
func (f *finder) listenersAt(to probes.Endpoint) []listener {
	found := f.listeners[listenerKey(to)]
	for dir := path.Dir(to.Socket); len(found) == 0 && len(dir) > 1; dir = path.Dir(dir) {
		for _, l := range f.listeners[listenerKey(probes.Endpoint{Socket: dir})] {
			found = append(found, listener{at: to, owner: l.owner})
		}
	}
	return found
}

// indexListeners finds those that are not the control plane's own.
func (f *finder) indexListeners() {
	add := func(l listener) { f.listeners[listenerKey(l.at)] = append(f.listeners[listenerKey(l.at)], l) }
	for _, pod := range f.node.Pods {
		for _, port := range pod.Ports {
			add(listener{at: probes.Endpoint{Port: port}, owner: running(gate.PodUnit(pod.Name))})
		}
	}
	for _, installation := range f.node.Installations {
		for _, at := range installation.Listeners {
			add(listener{at: at, owner: running(installation.Unit.Name), clustered: installation.APIServer.URL != ""})
		}
	}
	names := f.node.UnitNames()
	for _, name := range names {
		u := f.node.Units[name]
		for _, s := range u.List("Socket", "ListenStream") {
			if at, ok := parseListenStream(u.ExpandSpecifiers(s.Value)); ok {
				service := f.node.Canonical(serviceOf(u))
				f.activators[service] = name
				add(listener{at: at, owner: active(name)})
				add(listener{at: at, owner: running(service), activated: true})
			}
		}
	}
	// Any other socket belongs to the first service whose name or directory it has.
	claim := func(name gate.Unit, socket string) {
		if at := (probes.Endpoint{Socket: socket}); f.listeners[at] == nil {
			add(listener{at: at, owner: running(name)})
		}
	}
	claim(f.node.Kubelet(), "/var/lib/kubelet/device-plugins/kubelet.sock")
	claim(f.node.Kubelet(), "/var/lib/kubelet/pod-resources/kubelet.sock")
	for _, name := range names {
		if stem, ok := strings.CutSuffix(string(name), ".service"); ok {
			claim(name, "/run/"+stem+"/"+stem+".sock")
			claim(name, "/run/"+stem+".sock")
			for _, s := range f.node.Units[name].List("Service", "RuntimeDirectory") {
				for _, dir := range f.node.Units[name].Words(s) {
					claim(name, path.Join("/run", dir))
				}
			}
		}
	}
}

func parseListenStream(address string) (probes.Endpoint, bool) {
	if path.IsAbs(address) {
		return probes.Endpoint{Socket: address}, true
	}
	if _, err := strconv.Atoi(address); err == nil {
		address = ":" + address
	}
	return probes.ParseEndpoint(address, 0)
}

func serviceOf(socket *unitfile.Unit) gate.Unit {
	return gate.Unit(cmp.Or(socket.Value("Socket", "Service"), strings.TrimSuffix(string(socket.Name), ".socket")+".service"))
}

// socketOwner returns the service that answers on a unix socket, or "".
func (f *finder) socketOwner(socket string) gate.Unit {
	for _, l := range f.listenersAt(probes.Endpoint{Socket: socket}) {
		if l.owner.event == programRuns {
			return l.owner.unit
		}
	}
	return ""
}
