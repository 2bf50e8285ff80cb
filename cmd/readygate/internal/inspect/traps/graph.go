package traps

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// A vertex is something that may or may not come to pass during a boot.
type vertex struct {
	event   event
	gate    *gate.Gate
	unit    gate.Unit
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
func answers(s *survey.Service) vertex { return vertex{event: serviceAnswers, service: s} }

func processOf(s *survey.Service) vertex { return running(s.Name()) }

// describe names a unit or a static pod in a sentence.
func describe(u gate.Unit) string {
	if pod, ok := u.Pod(); ok {
		return "the static pod " + pod
	}
	return string(u)
}

// An edge says that one vertex waits for another, and why.
type edge struct {
	to     vertex
	reason reason
	phrase string // continues "X, which ..."
	at     gate.Position

	doubt    string // why the node's files leave open whether this is so
	premise  string // the same, where it counts as so until they show otherwise
	observed bool   // it is a hold with enforce: false
}

func isSure(e edge) bool     { return e.doubt == "" && !e.observed }
func isCertain(e edge) bool  { return e.doubt == "" }
func isEnforced(e edge) bool { return !e.observed }
func isAny(edge) bool        { return true }

type reason int

const (
	byNature   reason = iota
	byHold            // a wait
	byCheck           // a check of what another provides
	byProvider        // provided_by
	byOwnFile         // a check of a file that its service makes
	byOrder           // After= or Before=
	byDefault         // systemd's default dependencies
	byKubelet         // it runs the static pod
	byRuntime         // it runs the containers
)

// A graph maps each vertex to what it waits for.
type graph map[vertex][]edge

func (g graph) add(from vertex, edges ...edge) { g[from] = append(g[from], edges...) }

// components numbers the vertices that starts lead to, so that two have the
// same number if each waits for the other. It is Tarjan's search, and linear.
func (g graph) components(starts []vertex, follow func(edge) bool) map[vertex]int {
	found, component := map[vertex]int{}, map[vertex]int{}
	var stack []vertex
	var visit func(v vertex) (earliest int)
	visit = func(v vertex) int {
		own, height := len(found)+1, len(stack)
		found[v], stack = own, append(stack, v)
		earliest := own
		for _, e := range g[v] {
			switch {
			case !follow(e) || component[e.to] != 0:
			case found[e.to] == 0:
				earliest = min(earliest, visit(e.to))
			default:
				earliest = min(earliest, found[e.to])
			}
		}
		if earliest == own {
			for _, member := range stack[height:] {
				component[member] = own
			}
			stack = stack[:height]
		}
		return earliest
	}
	for _, v := range starts {
		if found[v] == 0 {
			visit(v)
		}
	}
	return component
}

// A walk records how each vertex was first reached.
type walk struct {
	order []vertex
	steps map[vertex]step
}

type step struct {
	from vertex
	edge edge
	rank int // in order
}

// explore searches breadth first, so every route is a shortest one.
func (g graph) explore(start vertex, follow func(edge) bool) walk {
	w := walk{order: []vertex{start}, steps: map[vertex]step{start: {}}}
	for i := 0; i < len(w.order); i++ {
		for _, e := range g[w.order[i]] {
			if _, seen := w.steps[e.to]; !seen && follow(e) {
				w.steps[e.to] = step{w.order[i], e, len(w.order)}
				w.order = append(w.order, e.to)
			}
		}
	}
	return w
}

// route returns the way to the nearest of goals.
func (w walk) route(goals ...vertex) (route, bool) {
	nearest := len(w.order)
	for _, goal := range goals {
		if s, reached := w.steps[goal]; reached {
			nearest = min(nearest, s.rank)
		}
	}
	if nearest == len(w.order) {
		return nil, false
	}
	var r route
	for v := w.order[nearest]; v != w.order[0]; v = w.steps[v].from {
		r = append(r, w.steps[v].edge)
	}
	slices.Reverse(r)
	return r, true
}

type route []edge

func (r route) String() string {
	const eachEnd = 8 // of a route that is too long to read
	var phrases []string
	for _, e := range r {
		if e.phrase != "" {
			phrases = append(phrases, e.phrase)
		}
	}
	if n := len(phrases); n > 3*eachEnd {
		phrases = slices.Replace(phrases, eachEnd, n-eachEnd, fmt.Sprintf("leads through %d more steps to something", n-2*eachEnd))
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
