package validate

import (
	"fmt"
	"slices"
	"strings"

	"readygate/gate"
)

// A vertex is something that may or may not come to pass during a boot.
type vertex struct {
	event event
	gate  *gate.Gate
	unit  gate.Unit
}

type event int

const (
	gatePasses     event = iota // for a wait that names it
	gateOpens                   // as others see it, without its start_only checks
	unitActive                  // which is what After= waits for
	programRuns                 // of a unit or a static pod
	programAnswers              // which an apiserver does only once etcd does
)

func passes(g *gate.Gate) vertex { return vertex{event: gatePasses, gate: g} }
func opens(g *gate.Gate) vertex  { return vertex{event: gateOpens, gate: g} }
func active(u gate.Unit) vertex  { return vertex{event: unitActive, unit: u} }
func running(u gate.Unit) vertex { return vertex{event: programRuns, unit: u} }
func answers(u gate.Unit) vertex { return vertex{event: programAnswers, unit: u} }

// An edge says that one vertex waits for another, and why.
type edge struct {
	to       vertex
	phrase   string // continues "X, which ..."
	at       gate.Position
	advice   string // for a deadlock that leads through it
	isOrder  bool   // systemd orders the two units
	observed bool   // it is a hold with enforce: false
}

func isEnforced(e edge) bool { return !e.observed }
func isAny(edge) bool        { return true }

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

// reach returns what start waits for, itself first and the nearest next, and a shortest route to each.
func (g graph) reach(start vertex, follow func(edge) bool) (reached []vertex, routeTo func(vertex) route) {
	type step struct {
		from vertex
		edge edge
	}
	reached = []vertex{start}
	steps := map[vertex]step{start: {}}
	for i := 0; i < len(reached); i++ {
		for _, e := range g[reached[i]] {
			if _, seen := steps[e.to]; !seen && follow(e) {
				steps[e.to], reached = step{reached[i], e}, append(reached, e.to)
			}
		}
	}
	return reached, func(v vertex) (r route) {
		for ; v != start; v = steps[v].from {
			r = append(r, steps[v].edge)
		}
		slices.Reverse(r)
		return r
	}
}

// route returns the way from start to the nearest of goals, or nil.
func (g graph) route(start vertex, follow func(edge) bool, goals ...vertex) route {
	reached, routeTo := g.reach(start, follow)
	if i := slices.IndexFunc(reached, func(v vertex) bool { return slices.Contains(goals, v) }); i >= 0 {
		return routeTo(reached[i])
	}
	return nil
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
