// Package traps finds the ways in which gates would make a node's boot worse.
package traps

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
	"readygate/units/unitfile"
)

// A Severity says whether a finding stops a config from being used.
type Severity string

// A deadlock is an Error, and what only hides or delays a failure is a Warning.
// A Note says what was not looked at.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// A Finding is one trap.
type Finding struct {
	Severity Severity
	At       gate.Position
	Message  string
	Advice   string // the way out

	// Gate is the gate whose holds or one_at_a_time an error is about, or that has drifted.
	Gate gate.Name
}

// onceEnforced turns a finding into what would happen if g's holds did more than observe.
func (f Finding) onceEnforced(g *gate.Gate) Finding {
	f.Severity, f.Message = Warning, fmt.Sprintf("gate %q has enforce: false; once it is enforced: %s", g.Name, f.Message)
	return f
}

// Options say where Find looks.
type Options struct {
	Root     string              // "" is this node
	UserData *cloudinit.UserData // of its first boot, or nil
	Usage    Usage               // if nil, the flags of hand-written waits are not checked
	Drift    bool                // also warn as Drift does
}

// A finder holds what the searches for the several traps share.
type finder struct {
	node         *survey.Node
	usage        Usage
	gates        []gate.Gate
	bringsConfig bool // the gates come with user-data, which may install more than the node has

	// Indexes, which keep the searches linear.
	byName      map[gate.Name]*gate.Gate
	held        map[gate.Unit][]*gate.Gate // see holdersOf
	services    map[gate.Unit]*survey.Service
	hasManifest map[gate.Unit]bool
	listeners   map[probes.Endpoint][]listener // see listenersAt
	activators  map[gate.Unit]gate.Unit        // a service's socket unit
	followers   map[gate.Unit][]gate.Unit      // the units that are ordered after one
	subjects    map[gate.Probe]subject
	waitedFor   map[*survey.Service]map[*gate.Gate]bool // see isHeldBy
	mounts      []survey.Mount
	ownServers  func() []probes.Endpoint

	holds   []hold
	graph   graph
	runtime []edge // from a static pod to the container runtime
	delays  []edge // the orderings that put a held unit before runcmd

	findings    []Finding
	reported    map[Finding]bool
	suggestions int
}

// Find returns the traps that gates set on a node, errors first.
func Find(gates []gate.Gate, opts Options) ([]Finding, error) {
	node, err := survey.Read(opts.Root, namedUnits(gates)...)
	if err != nil {
		return nil, err
	}
	f := newFinder(node, gates)
	f.usage, f.bringsConfig = opts.Usage, opts.UserData != nil && len(writtenConfig(opts.UserData)) > 0
	f.indexListeners()
	f.runtime = f.runtimeEdges()
	f.collectHolds()
	f.buildGraph()

	f.findDeadlocks()
	f.findUnknownProviders()
	f.findBadTurns()
	f.findBlockedJoins()
	f.findBootDelays()
	for _, h := range f.holds {
		f.checkHandWritten(h)
		f.checkHeldUnit(h)
	}
	for i, g := range gates {
		if g.ProvidedBy != "" && !f.isHeld(g.ProvidedBy) {
			f.checkInstalled(node.Canonical(g.ProvidedBy), &gates[i], "is provided by")
		}
	}
	if opts.UserData != nil {
		f.checkUserData(opts.UserData)
	}
	if opts.Drift {
		f.findDrift()
	}
	f.reportGaps()
	slices.SortStableFunc(f.findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return f.findings, nil
}

// namedUnits returns the units and pods that the node may not mention by itself.
func namedUnits(gates []gate.Gate) (named []gate.Unit) {
	for _, g := range gates {
		if named = append(named, g.Holds...); g.ProvidedBy != "" {
			named = append(named, g.ProvidedBy)
		}
		for _, check := range g.Checks {
			if unit := probes.ScopeOf(check).Unit; unitfile.Template(unit) != unit {
				named = append(named, unit)
			}
		}
	}
	return named
}

func newFinder(node *survey.Node, gates []gate.Gate) *finder {
	f := &finder{
		node: node, gates: gates, mounts: node.Mounts(), graph: graph{}, reported: map[Finding]bool{},
		byName: map[gate.Name]*gate.Gate{}, held: map[gate.Unit][]*gate.Gate{}, services: map[gate.Unit]*survey.Service{},
		hasManifest: map[gate.Unit]bool{}, listeners: map[probes.Endpoint][]listener{}, activators: map[gate.Unit]gate.Unit{},
		followers: map[gate.Unit][]gate.Unit{}, subjects: map[gate.Probe]subject{}, waitedFor: map[*survey.Service]map[*gate.Gate]bool{},
	}
	f.ownServers = sync.OnceValue(f.readOwnServers)
	for i, g := range gates {
		f.byName[g.Name] = &gates[i]
		for _, name := range g.Holds {
			name = node.Canonical(name)
			f.held[name] = append(f.held[name], &gates[i])
		}
	}
	for _, s := range node.Services {
		f.services[s.Name()] = s
	}
	for _, pod := range node.Pods {
		if pod.Source.File != "" {
			f.hasManifest[gate.PodUnit(pod.Name)] = true
		}
	}
	return f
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

func (f *finder) note(at gate.Position, message string) {
	f.report(Finding{Severity: Note, At: at, Message: message})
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
	holdsPods := slices.ContainsFunc(f.holds, func(h hold) bool { return h.name.IsPod() || f.stopsPods(h) })
	for _, gap := range f.node.Gaps {
		if f.isHeld(gap.Unit) || gap.Unit == "" && holdsPods {
			f.warn(f.onHost(gap.At), "cannot look for deadlocks here: "+gap.Err.Error(), "mend the file, or run validate as root")
		}
	}
}
