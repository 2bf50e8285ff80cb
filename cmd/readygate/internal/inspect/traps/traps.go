// Package traps finds the ways in which gates would make a node's boot worse.
package traps

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// A Severity says whether a finding stops a config from being used.
type Severity string

// A deadlock is an Error; what only hides or delays a failure is a Warning.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Finding is one trap.
type Finding struct {
	Severity Severity
	At       gate.Position
	Message  string
	Advice   string // the way out

	// Gate is the gate whose holds or one_at_a_time an error is about, if any.
	Gate gate.Name
}

// A finder holds what the searches for the several traps share.
type finder struct {
	node     *survey.Node
	usage    Usage
	gates    []gate.Gate
	byName   map[gate.Name]*gate.Gate
	holds    []hold
	held     map[gate.Unit]bool // by the config
	graph    graph
	runtime  []edge // from a static pod to the container runtime
	delays   []edge // the orderings that put a held unit before runcmd
	findings []Finding
	reported map[Finding]bool
}

// Find returns the traps that gates set on the node under root, errors first.
func Find(gates []gate.Gate, root string, userData []string, usage Usage) ([]Finding, error) {
	f := &finder{usage: usage, gates: gates, byName: map[gate.Name]*gate.Gate{}, held: map[gate.Unit]bool{}, graph: graph{}, reported: map[Finding]bool{}}
	var named []gate.Unit
	for i, g := range gates {
		f.byName[g.Name] = &gates[i]
		named = append(named, g.Holds...)
	}
	var err error
	if f.node, err = survey.Read(root, named...); err != nil {
		return nil, err
	}
	f.runtime = f.runtimeEdges()
	f.collectHolds()
	f.buildGraph()

	f.findDeadlocks()
	f.findBadTurns()
	f.findBootDelays()
	for _, h := range f.holds {
		f.checkHandWritten(h)
		f.checkHeldUnit(h)
	}
	for _, file := range userData {
		if err := f.checkUserData(file); err != nil {
			return nil, fmt.Errorf("cannot read the user-data %s: %w", file, err)
		}
	}
	f.reportGaps()
	// User-data may have turned the warning about an ordering into an error.
	errs := slices.DeleteFunc(slices.Clone(f.findings), func(e Finding) bool { return e.Severity != Error })
	f.findings = slices.DeleteFunc(f.findings, func(w Finding) bool {
		return w.Severity == Warning && slices.ContainsFunc(f.delays, func(d edge) bool { return d.at == w.At }) &&
			slices.ContainsFunc(errs, func(e Finding) bool { return e.At == w.At })
	})
	slices.SortStableFunc(f.findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return f.findings, nil
}

func (f *finder) report(finding Finding) {
	finding.Message, finding.Advice = gate.Printable(finding.Message), gate.Printable(finding.Advice)
	if !f.reported[finding] {
		f.reported[finding] = true
		f.findings = append(f.findings, finding)
	}
}

func (f *finder) warn(at gate.Position, message, advice string) {
	f.report(Finding{Severity: Warning, At: at, Message: message, Advice: advice})
}

// onHost turns a position on the node into one that the user can open.
func (f *finder) onHost(at gate.Position) gate.Position {
	if filepath.IsAbs(at.File) {
		at.File = f.node.Root + at.File
	}
	return at
}

// reportGaps admits what could hide a deadlock. A unit that no gate holds
// seldom does, and a user without root cannot read every one.
func (f *finder) reportGaps() {
	for _, gap := range f.node.Gaps {
		if f.held[gap.Unit] || gap.Unit == "" && f.held[f.node.Kubelet()] {
			f.warn(f.onHost(gap.At), "cannot look for deadlocks here: "+gap.Err.Error(), "mend the file, or run validate as root")
		}
	}
}

// checksOf returns the checks that can keep a wait for the gate from passing.
func (f *finder) checksOf(g *gate.Gate) []gate.Check {
	var checks []gate.Check
	for _, part := range f.withNeeds(g) {
		for _, check := range part.Checks {
			if !check.Advisory && (!check.StartOnly || part == g) {
				checks = append(checks, check)
			}
		}
	}
	return checks
}

// withNeeds returns g and every gate that it needs, however indirectly.
func (f *finder) withNeeds(g *gate.Gate) []*gate.Gate {
	all, seen := []*gate.Gate{g}, map[*gate.Gate]bool{g: true}
	for i := 0; i < len(all); i++ {
		for _, name := range all[i].Needs {
			if need := f.byName[name]; need != nil && !seen[need] {
				all, seen[need] = append(all, need), true
			}
		}
	}
	return all
}
