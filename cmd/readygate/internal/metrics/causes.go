package metrics

import (
	"cmp"
	"maps"
	"slices"

	"readygate/gate"
	"readygate/gate/record"
)

// A rootCause is a failing check that nothing deeper explains, with all that follows from it.
type rootCause struct {
	gate     gate.Name
	check    gate.CheckID // "" if none fails, as when a turn is awaited
	unit     gate.Unit    // the held unit nearest to it
	distance int          // of that unit
	timedOut bool
}

// A trace leads to a root cause through so many held providers.
type trace struct {
	root     *rootCause
	distance int
}

// A tracer follows closed gates down their needs, and their providers that are held or failing.
type tracer struct {
	gates   map[gate.Name]gate.Status
	heldAt  map[gate.Unit][]gate.Name
	failing map[gate.Unit][]gate.Name // the gates that hold each unit which keeps failing
	traces  map[gate.Name]trace
	roots   map[string]*rootCause // by failure, so that one bad file under several gates is one cause
}

func rootCauses(s Snapshot, holds map[record.Hold]bool) map[string]*rootCause {
	t := tracer{
		gates: map[gate.Name]gate.Status{}, heldAt: map[gate.Unit][]gate.Name{}, failing: map[gate.Unit][]gate.Name{},
		traces: map[gate.Name]trace{}, roots: map[string]*rootCause{},
	}
	for _, g := range s.Gates {
		t.gates[g.Name] = g
	}
	for _, hold := range s.Holds {
		if hold.Failures > 0 {
			t.failing[hold.Unit] = append(t.failing[hold.Unit], hold.Gate)
		}
	}
	for _, hold := range slices.SortedFunc(maps.Keys(holds), func(a, b record.Hold) int { return cmp.Compare(a.Gate, b.Gate) }) {
		if holds[hold] {
			t.heldAt[hold.Unit] = append(t.heldAt[hold.Unit], hold.Gate)
		}
	}
	for _, g := range s.Gates {
		if g.Cause != "" {
			t.follow(g.Name)
		}
	}
	for _, unit := range slices.Sorted(maps.Keys(t.heldAt)) {
		for _, found := range t.followWait(t.heldAt[unit]) {
			if found.root.unit == "" || found.distance < found.root.distance {
				found.root.unit, found.root.distance = unit, found.distance
			}
		}
	}
	for _, timeout := range s.Ledger.Unmet {
		for _, found := range t.followWait(timeout.Blamed()) {
			found.root.timedOut = true
		}
	}
	return t.roots
}

// followWait traces those of a wait's gates that keep it waiting. If none does, the first stands for it.
func (t *tracer) followWait(names []gate.Name) (found []trace) {
	for _, name := range names {
		if g := t.gates[name]; g.State != gate.Bypassed && (g.Cause != "" || slices.ContainsFunc(g.Checks, blocksStart)) {
			found = append(found, t.follow(name))
		}
	}
	if len(found) == 0 && len(names) > 0 {
		return []trace{{root: t.root(names[0], gate.CheckStatus{})}}
	}
	return found
}

func blocksStart(check gate.CheckStatus) bool { return !check.Advisory && check.State == gate.Failing }

// follow returns a trace with no root if it comes back to name, as in a deadlock.
func (t *tracer) follow(name gate.Name) trace {
	found, seen := t.traces[name]
	if !seen {
		t.traces[name] = trace{}
		found = t.deeper(t.gates[name])
		t.traces[name] = found
	}
	return found
}

func (t *tracer) deeper(g gate.Status) trace {
	for _, need := range g.Needs {
		if t.gates[need].State == gate.Closed {
			if found := t.follow(need); found.root != nil {
				return found
			}
		}
	}
	// A start_only check is no symptom of a held provider, and counts only while the gate is open.
	closed := g.Cause != ""
	if closed {
		for _, found := range t.followWait(t.heldAt[g.ProvidedBy]) {
			if found.root != nil {
				return trace{found.root, found.distance + 1}
			}
		}
		// A provider that fails while one of its own gates is closed most likely fails for that.
		for _, name := range t.failing[g.ProvidedBy] {
			if t.gates[name].State == gate.Closed {
				if found := t.follow(name); found.root != nil {
					return trace{found.root, found.distance + 1}
				}
			}
		}
	}
	for _, check := range g.Checks {
		if blocksStart(check) && check.StartOnly != closed {
			return trace{root: t.root(g.Name, check)}
		}
	}
	return trace{root: t.root(g.Name, gate.CheckStatus{})}
}

func (t *tracer) root(name gate.Name, check gate.CheckStatus) *rootCause {
	key := cmp.Or(check.Message, "\n"+string(name)) // no message has a line break
	if t.roots[key] == nil {
		t.roots[key] = &rootCause{gate: name, check: check.ID}
	}
	return t.roots[key]
}
