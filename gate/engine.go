package gate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
)

// Options connect an engine to the world. All are optional.
type Options struct {
	Watcher Watcher
	// Monitor keeps every check running and lets checks repair, as the daemon
	// does. Without it a check first runs when something asks for it.
	Monitor bool
	// OnEvent hears of gates that open and close, and of repairs. OnRun hears
	// of every run. Neither may block or call the engine.
	OnEvent func(Event)
	OnRun   func(kind Kind, took time.Duration)
	// Renew is called before a wait passes. It calls Load if the gates are out
	// of date, and the wait is then judged by the new ones.
	Renew func()
}

// An Engine runs checks and answers waits.
type Engine struct {
	opts Options

	// mu guards all below, and the changing fields of every runner, gateState,
	// plan and waiter. It is never held while a probe runs.
	mu       sync.Mutex
	gates    map[Name]*gateState
	listed   []*gateState // in config order
	runners  map[string]*runner
	bypassed map[Name]bool
	plans    map[planKey]*plan
	clock    tick
	loads    int
}

// A tick orders the starts of runs and waits. Times would not do: two can be equal.
type tick uint64

// An UnknownGateError reports a name that the config does not define.
type UnknownGateError struct {
	Name  Name
	Known []Name
}

func (e *UnknownGateError) Error() string { return fmt.Sprintf("unknown gate %q", e.Name) }

// New returns an engine with no gates.
func New(opts Options) *Engine {
	return &Engine{opts: opts, plans: map[planKey]*plan{}}
}

// Load replaces the gates, which must be valid: every need defined, and no
// cycle. Waits go on, and an unchanged check keeps its results.
func (e *Engine) Load(gates []Gate) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loads++
	oldGates, oldRunners := e.gates, e.runners
	e.gates, e.listed, e.runners = map[Name]*gateState{}, nil, map[string]*runner{}
	for _, def := range gates {
		g := &gateState{Gate: def, since: time.Now()}
		for _, check := range def.Checks {
			r := e.runnerFor(check, oldRunners)
			g.runners = append(g.runners, r)
			if !check.Advisory && !check.StartOnly {
				r.gates = append(r.gates, g)
			}
		}
		g.inherit(oldGates[def.Name])
		e.gates[def.Name] = g
		e.listed = append(e.listed, g)
	}
	for _, g := range e.listed {
		for _, name := range g.Needs {
			g.needs = append(g.needs, e.gates[name])
			e.gates[name].neededBy = append(e.gates[name].neededBy, g)
		}
	}
	for fingerprint, r := range oldRunners {
		if e.runners[fingerprint] == nil {
			r.cancel()
		}
	}
	if e.opts.Monitor {
		for _, r := range e.runners {
			r.runAfter(0)
		}
	}
	e.recompute()
}

func (e *Engine) runnerFor(check Check, old map[string]*runner) *runner {
	if r := e.runners[check.Fingerprint]; r != nil {
		return r
	}
	r := old[check.Fingerprint]
	if r == nil {
		r = newRunner(e, check)
	}
	r.gates = nil
	clear(r.settlingGates)
	e.runners[check.Fingerprint] = r
	return r
}

// SetBypassed names the gates that count as open from now on.
func (e *Engine) SetBypassed(names []Name) {
	bypassed := map[Name]bool{}
	for _, name := range names {
		bypassed[name] = true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !maps.Equal(bypassed, e.bypassed) {
		e.bypassed = bypassed
		e.recompute()
	}
}

// recompute works out every state and plan again after the gates or bypasses changed.
func (e *Engine) recompute() {
	known := summary{}
	for _, g := range needsFirst(e.listed, nil) {
		e.update(g, known)
	}
	for _, p := range e.plans {
		e.compile(p)
		for w := range p.waiters {
			p.runAfter(w.fresh)
			w.wakeUp()
		}
	}
}

// Close stops every check. It gives the runs that hold something, such as a
// command's processes, a moment to end it, since the caller may be about to exit.
func (e *Engine) Close() {
	e.mu.Lock()
	var holding []*runner
	for _, r := range e.runners {
		if _, ok := r.check.Probe.(io.Closer); ok && r.running != nil {
			holding = append(holding, r)
		}
	}
	e.mu.Unlock()
	e.Load(nil)
	grace, cancel := context.WithTimeout(context.Background(), LateAnswerGrace)
	defer cancel()
	for _, r := range holding {
		select {
		case <-r.released:
		case <-grace.Done():
		}
	}
}

// Gate returns the definition of a gate.
func (e *Engine) Gate(name Name) (Gate, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	states, err := e.lookUp([]Name{name})
	if err != nil {
		return Gate{}, err
	}
	return states[0].Gate, nil
}

// Timeout returns the timeout of a wait on these gates that names none itself.
func (e *Engine) Timeout(names []Name) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	var longest time.Duration
	for _, name := range names {
		if g := e.gates[name]; g != nil {
			longest = max(longest, cmp.Or(g.Timeout, DefaultTimeout))
		}
	}
	return cmp.Or(longest, DefaultTimeout)
}

// Knows returns an error unless each gate can be waited for.
func (e *Engine) Knows(names []Name) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.knows(names)
}

func (e *Engine) knows(names []Name) error {
	// A bypass must work even for a gate that a broken config has lost.
	_, err := e.lookUp(slices.DeleteFunc(slices.Clone(names), func(n Name) bool { return e.bypassed[n] }))
	return err
}

func (e *Engine) lookUp(names []Name) ([]*gateState, error) {
	states := make([]*gateState, len(names))
	for i, name := range names {
		if states[i] = e.gates[name]; states[i] == nil {
			return nil, &UnknownGateError{Name: name, Known: slices.Sorted(maps.Keys(e.gates))}
		}
	}
	return states, nil
}

// Refresh runs the checks of the named gates, or of all, and returns when each
// has answered or ctx ends.
func (e *Engine) Refresh(ctx context.Context, names []Name) error {
	e.mu.Lock()
	states, err := e.selected(names)
	w := &waiter{wake: make(chan struct{}, 1), fresh: e.clock}
	var runners []*runner
	for _, g := range states {
		for _, r := range g.runners {
			r.runAfter(w.fresh)
			runners = append(runners, r)
		}
	}
	e.mu.Unlock()
	for _, r := range runners {
		for e.awaits(w, r) && ctx.Err() == nil {
			select {
			case <-w.wake:
			case <-ctx.Done():
			}
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	w.blockOn(nil)
	return err
}

func (e *Engine) awaits(w *waiter, r *runner) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	w.blockOn(r)
	return !r.answeredAfter(w.fresh) && r.ctx.Err() == nil
}

// selected returns the named gates, or all, with those that they need.
func (e *Engine) selected(names []Name) ([]*gateState, error) {
	if len(names) == 0 {
		return needsFirst(e.listed, nil), nil
	}
	states, err := e.lookUp(names)
	return needsFirst(states, nil), err
}

// Stalled returns an error if a check is more than slack behind its schedule,
// and blocks if the engine is deadlocked. A hung probe is no stall.
func (e *Engine) Stalled(slack time.Duration) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.runners {
		if late := time.Since(r.due); !r.due.IsZero() && late > slack {
			return fmt.Errorf("check %s is %s behind its schedule", r.check.ID, FormatDuration(late))
		}
	}
	return nil
}

func (e *Engine) emit(event Event) {
	if e.opts.OnEvent != nil {
		e.opts.OnEvent(event)
	}
}
