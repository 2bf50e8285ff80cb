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
	answered sync.Cond // a check has answered, or is gone
	gates    map[Name]*gateState
	listed   []Name             // in config order
	runners  map[string]*runner // by fingerprint
	bypassed []Name
	waiters  map[*waiter]bool
	clock    tick

	standing   *plan // of all gates, for review to judge
	reviews    int
	reviewDue  bool
	reviewTook time.Duration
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
	if opts.OnEvent == nil {
		opts.OnEvent = func(Event) {}
	}
	e := &Engine{opts: opts, waiters: map[*waiter]bool{}, standing: &plan{}}
	e.answered.L = &e.mu
	return e
}

// Load replaces the gates, which must be valid: every need defined, and no
// cycle. Waits go on, and an unchanged check keeps its results.
func (e *Engine) Load(gates []Gate) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.review()
	oldGates, oldRunners := e.gates, e.runners
	e.gates, e.listed, e.runners = map[Name]*gateState{}, Names(gates), map[string]*runner{}
	for _, def := range gates {
		if def.Absent != "" {
			def.Checks = append([]Check{absence(def.Absent).check()}, def.Checks...)
		}
		g := &gateState{Gate: def, since: time.Now()}
		for _, check := range def.Checks {
			r := cmp.Or(e.runners[check.Fingerprint], oldRunners[check.Fingerprint])
			if r == nil {
				r = newRunner(e, check)
			}
			if e.opts.Monitor {
				r.runAfter(0)
			}
			g.runners, e.runners[check.Fingerprint] = append(g.runners, r), r
		}
		g.inherit(oldGates[def.Name])
		e.gates[def.Name] = g
	}
	for fingerprint, r := range oldRunners {
		if e.runners[fingerprint] == nil {
			r.cancel()
		}
	}
	e.answered.Broadcast()
	e.replan()
}

// SetBypassed names the gates that count as open from now on.
func (e *Engine) SetBypassed(names []Name) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Equal(names, e.bypassed) {
		e.review()
		e.bypassed = names
		e.replan()
	}
}

// replan replaces every plan, after the gates or the bypasses have changed.
func (e *Engine) replan() {
	e.standing.drop()
	e.standing, e.reviewDue = newPlan(e.needsFirst(e.listed, nil), e.bypassed, nil), true
	e.review()
	for w := range e.waiters {
		w.replan()
		w.wake.Raise()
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
	if err := e.lookUp([]Name{name}, nil); err != nil {
		return Gate{}, err
	}
	return e.gates[name].Gate, nil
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

// Knows returns an error unless each gate can be waited for. A bypassed one can, even if a broken config has lost it.
func (e *Engine) Knows(names []Name) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lookUp(names, e.bypassed)
}

// lookUp returns an error for the first name that is neither a gate's nor excused.
func (e *Engine) lookUp(names []Name, excused []Name) error {
	for _, name := range names {
		if e.gates[name] == nil && !slices.Contains(excused, name) {
			return &UnknownGateError{Name: name, Known: slices.Sorted(maps.Keys(e.gates))}
		}
	}
	return nil
}

// Refresh runs the checks of the named gates, or of all, and returns when each
// has answered or ctx ends.
func (e *Engine) Refresh(ctx context.Context, names []Name) error {
	defer context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.answered.Broadcast()
	})()
	e.mu.Lock()
	defer e.mu.Unlock()
	gates, err := e.selected(names)
	fresh := e.clock
	var runners []*runner
	for _, g := range gates {
		runners = append(runners, g.runners...)
	}
	for _, r := range runners {
		r.runAfter(fresh)
	}
	for _, r := range runners {
		for !r.answeredAfter(fresh) && r.ctx.Err() == nil && ctx.Err() == nil {
			e.answered.Wait()
		}
	}
	return err
}

// selected returns the named gates, or all, with those that they need.
func (e *Engine) selected(names []Name) ([]*gateState, error) {
	if len(names) == 0 {
		names = e.listed
	} else if err := e.lookUp(names, nil); err != nil {
		return nil, err
	}
	return e.needsFirst(names, nil), nil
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
