package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
	"readygate/units/unitfile"
)

// A vertex is something that may or may not come to pass during a boot.
type vertex struct {
	event   event
	gate    *gate.Gate
	unit    gate.Unit
	pod     *survey.Pod
	service *survey.Service
}

type event int

const (
	gatePasses     event = iota // for a wait that names it
	gateOpens                   // as others see it, without its start_only checks
	unitActive                  // which is what After= waits for
	programRuns                 // of a unit or a static pod
	serviceAnswers              // which an apiserver does only once etcd does
)

func passes(g *gate.Gate) vertex       { return vertex{event: gatePasses, gate: g} }
func opens(g *gate.Gate) vertex        { return vertex{event: gateOpens, gate: g} }
func active(u gate.Unit) vertex        { return vertex{event: unitActive, unit: u} }
func running(u gate.Unit) vertex       { return vertex{event: programRuns, unit: u} }
func podVertex(p *survey.Pod) vertex   { return vertex{event: programRuns, pod: p} }
func answers(s *survey.Service) vertex { return vertex{event: serviceAnswers, service: s} }

func processOf(s *survey.Service) vertex {
	if s.Pod != nil {
		return podVertex(s.Pod)
	}
	return running(s.Unit.Name)
}

// An edge says that one vertex waits for another, and why.
type edge struct {
	to     vertex
	reason reason
	phrase string // continues "X, which ..."
	at     gate.Position

	doubt   string // why the node's files leave open whether this is so
	premise string // the same, where it counts as so until they show otherwise
}

func isSure(e edge) bool { return e.doubt == "" }

type reason int

const (
	byNature  reason = iota
	byHold           // a wait
	byCheck          // a check of what another provides
	byOwnFile        // a check of a file that its service makes
	byOrder          // After= or Before=
	byDefault        // systemd's default dependencies
	byKubelet        // it runs the static pod
	byRuntime        // it runs the containers
)

// A graph maps each vertex to what it waits for.
type graph map[vertex][]edge

func (g graph) add(from vertex, edges ...edge) { g[from] = append(g[from], edges...) }

// stuck returns the vertices from which a cycle can be reached: those that
// are left when all that waits for nothing has, in turn, come to pass.
func (g graph) stuck() map[vertex]bool {
	open, waiters := map[vertex]int{}, map[vertex][]vertex{}
	for from, edges := range g {
		open[from] = len(edges)
		for _, e := range edges {
			waiters[e.to] = append(waiters[e.to], from)
		}
	}
	var done []vertex
	for v := range waiters {
		if open[v] == 0 {
			done = append(done, v)
		}
	}
	for ; len(done) > 0; done = done[1:] {
		for _, v := range waiters[done[0]] {
			if open[v]--; open[v] == 0 {
				done = append(done, v)
			}
		}
	}
	stuck := map[vertex]bool{}
	for v, n := range open {
		stuck[v] = n > 0
	}
	return stuck
}

// A walk records how each vertex was first reached.
type walk struct {
	order []vertex
	steps map[vertex]step
}

type step struct {
	from vertex
	edge edge
}

// explore searches breadth first, so every route is a shortest one.
func (g graph) explore(start vertex, follow func(edge) bool) walk {
	w := walk{order: []vertex{start}, steps: map[vertex]step{start: {}}}
	for i := 0; i < len(w.order); i++ {
		for _, e := range g[w.order[i]] {
			if _, seen := w.steps[e.to]; !seen && (follow == nil || follow(e)) {
				w.order, w.steps[e.to] = append(w.order, e.to), step{w.order[i], e}
			}
		}
	}
	return w
}

// route returns the way to the nearest of goals.
func (w walk) route(goals ...vertex) (route, bool) {
	i := slices.IndexFunc(w.order, func(v vertex) bool { return slices.Contains(goals, v) })
	if i < 0 {
		return nil, false
	}
	var r route
	for v := w.order[i]; v != w.order[0]; v = w.steps[v].from {
		r = append(r, w.steps[v].edge)
	}
	slices.Reverse(r)
	return r, true
}

type route []edge

func (r route) String() string {
	var phrases []string
	for _, e := range r {
		if e.phrase != "" {
			phrases = append(phrases, e.phrase)
		}
	}
	return strings.Join(phrases, ", which ")
}

func (r route) find(why reason) (edge, bool) {
	i := slices.IndexFunc(r, func(e edge) bool { return e.reason == why })
	if i < 0 {
		return edge{}, false
	}
	return r[i], true
}

func (f *finder) buildGraph() {
	for i := range f.gates {
		f.addGate(&f.gates[i])
	}
	for _, h := range f.holds {
		for _, g := range h.gates {
			if g.Name == gate.Adhoc {
				f.addGate(g)
			}
			for _, v := range h.blocks() {
				f.graph.add(v, waitEdge(g, h.at))
			}
		}
	}
	f.addOrdering()
	kubelet := f.node.Kubelet()
	for _, pod := range f.node.Pods {
		f.graph.add(podVertex(pod), edge{to: running(kubelet), reason: byKubelet, phrase: "is started by " + string(kubelet)})
		f.graph.add(podVertex(pod), f.runtime...)
	}
	for _, s := range f.node.All(survey.Kubelet) {
		f.graph.add(answers(s), f.runtime...) // it exits if it finds none
	}
	for _, s := range f.node.Services {
		f.graph.add(answers(s), edge{to: processOf(s)})
		if s.Role != survey.APIServer {
			continue
		}
		stores := probes.ParseEndpoints(s.Flags.List("etcd-servers"), survey.EtcdPort)
		for _, etcd := range f.node.All(survey.Etcd) {
			e := edge{to: answers(etcd), phrase: "keeps its data in " + etcd.String()}
			if slices.ContainsFunc(stores, func(to probes.Endpoint) bool { return f.isMember(etcd, to) }) || s.Opaque && !etcd.Opaque {
				f.graph.add(answers(s), e)
				continue
			}
			client := subject{trusts: f.node.Certificates(s.Path("etcd-cafile"))}
			if i := slices.IndexFunc(stores, func(to probes.Endpoint) bool { return !f.isOtherEtcd(client, to, etcd) }); i >= 0 {
				e.doubt = fmt.Sprintf("the initial-cluster of %s and /etc/hosts do not show %s to be another cluster", etcd, stores[i].Host)
				f.graph.add(answers(s), e)
			}
		}
	}
}

func waitEdge(g *gate.Gate, at gate.Position) edge {
	phrase := fmt.Sprintf("waits for gate %q", g.Name)
	if g.Name == gate.Adhoc {
		phrase = "runs a one-off wait"
	}
	return edge{to: passes(g), reason: byHold, phrase: phrase, at: at}
}

func (f *finder) addGate(g *gate.Gate) {
	f.graph.add(passes(g), edge{to: opens(g)})
	for _, name := range g.Needs {
		if need := f.byName[name]; need != nil {
			f.graph.add(opens(g), edge{to: opens(need), phrase: fmt.Sprintf("needs gate %q", name)})
		}
	}
	for _, check := range g.Checks {
		if check.Advisory {
			continue
		}
		from := opens(g)
		if check.StartOnly {
			from = passes(g)
		}
		for _, e := range f.providers(f.subjectOf(check), g) {
			e.at = check.Source
			f.graph.add(from, e)
		}
	}
}

// addOrdering adds what systemd makes a start wait for. Requires= alone makes
// it wait for nothing, and After= only for a unit that is being started too.
func (f *finder) addOrdering() {
	waiting := map[gate.Unit]bool{}
	for _, h := range f.holds {
		if h.unit != nil {
			waiting[h.unit.Name] = true
		}
	}
	order := func(later, earlier gate.Unit, why reason, at gate.Position) {
		if f.node.Enabled(earlier) || waiting[earlier] || earlier == survey.BootTarget || why == byDefault {
			e := edge{to: active(earlier), reason: why, phrase: "is ordered after " + string(earlier), at: f.onHost(at)}
			f.graph.add(active(later), e)
			f.graph.add(running(later), e)
		}
	}
	mounts := f.node.Mounts()
	for _, name := range f.node.UnitNames() {
		u := handWritten(f.node.Units[name])
		if u.State != unitfile.Loaded && name != survey.BootTarget {
			continue
		}
		for _, dep := range u.Dependencies("After") {
			order(name, dep.Unit, byOrder, dep.Source)
		}
		for _, dep := range u.Dependencies("Before") {
			order(dep.Unit, name, byOrder, dep.Source)
		}
		for _, dep := range f.defaultOrder(u) {
			order(name, dep.Unit, byDefault, dep.Source)
		}
		for _, s := range u.All("Unit", "RequiresMountsFor") {
			for _, m := range mounts {
				if m.Unit != name && slices.ContainsFunc(u.Words(s), func(dir string) bool { return survey.Within(dir, m.Path) }) {
					e := edge{to: active(m.Unit), reason: byOrder, phrase: "requires " + string(m.Unit), at: f.onHost(s.Source)}
					f.graph.add(active(name), e)
					f.graph.add(running(name), e)
				}
			}
		}
	}
	for _, m := range mounts {
		for _, text := range m.Options {
			if key, value, _ := strings.Cut(text, "="); key == "x-systemd.after" || key == "x-systemd.requires" {
				order(m.Unit, f.node.Canonical(gate.Unit(value)), byOrder, m.Source)
			}
		}
	}
}

// defaultOrder returns the units that systemd itself orders u after.
func (f *finder) defaultOrder(u *unitfile.Unit) []unitfile.Dependency {
	hasDefaults := func(u *unitfile.Unit) bool {
		return u != nil && handWritten(u).Bool("Unit", "DefaultDependencies", true)
	}
	switch suffix := path.Ext(string(u.Name)); {
	case !hasDefaults(u):
		return nil
	case suffix == ".service":
		return []unitfile.Dependency{{Unit: "sysinit.target"}, {Unit: "basic.target"}}
	case suffix != ".target":
		return nil
	}
	// The drop-in of a held unit takes it out of this order, and so does an After= of its own.
	return slices.DeleteFunc(survey.Pulls(u), func(dep unitfile.Dependency) bool {
		member := f.node.Units[dep.Unit]
		return f.held[dep.Unit] || !hasDefaults(member) ||
			slices.ContainsFunc(member.Dependencies("After"), func(after unitfile.Dependency) bool { return after.Unit == u.Name })
	})
}
