package systemd

import (
	"context"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
)

// A watch follows systemd's signals about some units, across reconnections.
type watch struct {
	changed chan struct{} // something may have changed: read the state again
	close   func()
	witness *watch // of the same units on a second connection, or nil

	mu       sync.Mutex // guards the rest
	units    map[dbus.ObjectPath]*jobTrace
	failures *failures // nil unless they are collected
	// everyJobCounts is set for a systemd that does not let an empty job be told from a stop.
	everyJobCounts bool
	caughtUp       bool // every signal from now on is younger than the watch
}

// A jobTrace works out from a unit's signals whether someone stopped it. The
// stop of a unit that is not running leaves no other mark, and the signals do
// not give a job's type.
type jobTrace struct {
	last     announcement
	fresh    bool   // last came after the last news of a job
	emptyJob uint32 // the last job that had nothing to do, such as a try-restart
	stopped  bool
	emptied  bool // such a job has ended as a stop would
}

// An announcement is what matters here of a unit's PropertiesChanged.
type announcement struct {
	active          activeState
	sub, invocation string
	job             uint32 // 0 for none
}

// unitChanged reports whether p is news. Reading an unloaded unit makes systemd
// announce the units that it names, so a watch woken by each would spin.
func (t *jobTrace) unitChanged(p properties) bool {
	now := announcement{
		active: activeState(property[string](p, "ActiveState")), sub: property[string](p, "SubState"),
		invocation: string(property[[]byte](p, "InvocationID")), job: jobID(p),
	}
	if now.active == "" { // of another interface
		return false
	}
	news := now != t.last
	t.last, t.fresh = now, true
	return news
}

// unitLoaded takes the place of the change that would name a new job.
func (t *jobTrace) unitLoaded() { t.fresh = false }

// jobNew follows a change of the unit that names the job, unless it is an empty one.
func (t *jobTrace) jobNew(id uint32) {
	if t.fresh && t.last.job != id {
		t.emptyJob = id
	}
	t.fresh = false
}

func (t *jobTrace) jobRemoved(id uint32, result string) {
	down := t.last.active == "" || t.last.active.atRest()
	if result == "canceled" || result == "done" && down {
		t.stopped, t.emptied = t.stopped || id != t.emptyJob, t.emptied || id == t.emptyJob
	}
	t.fresh = false
}

func (m *Manager) watch(units ...gate.Unit) *watch {
	done := m.use()
	w := &watch{changed: make(chan struct{}, 1), units: map[dbus.ObjectPath]*jobTrace{}}
	for _, unit := range units {
		w.add(unit)
	}
	w.close = func() {
		m.mu.Lock()
		delete(m.watches, w)
		m.mu.Unlock()
		done()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watches[w] = struct{}{}
	return w
}

// watchStops is watch for as long as ctx lasts, with a second ear on D-Bus.
// systemd drops its own socket's clients when it re-executes, and D-Bus drops
// its clients when it restarts; a stop made just then is heard on the other.
func (m *Manager) watchStops(ctx context.Context, units ...gate.Unit) *watch {
	const noBusPause = time.Minute
	w := m.watch(units...)
	w.witness = m.witness.watch(units...)
	go func() {
		defer w.witness.close()
		for ctx.Err() == nil {
			var retry <-chan time.Time
			if m.witness.call(ctx, managerPath, pingMethod).Err != nil { // connects, if need be
				retry = time.After(noBusPause)
			} else {
				w.witness.catchUp()
			}
			select {
			case <-w.witness.changed:
				w.wake()
			case <-retry:
			case <-ctx.Done():
			}
		}
	}()
	return w
}

// expectVersion adapts to systemd's age. Before 240, no change of a unit comes ahead of JobNew to name the job.
func (w *watch) expectVersion(version int) {
	if w.witness != nil {
		w.witness.expectVersion(version)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.everyJobCounts = 0 < version && version < 240
}

func (w *watch) add(unit gate.Unit) {
	if w.witness != nil {
		w.witness.add(unit)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if path := unitPath(unit); w.units[path] == nil {
		w.units[path] = &jobTrace{}
	}
}

// sawStop covers every stop made between catchUp and the last answer from systemd.
func (w *watch) sawStop(unit gate.Unit) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	trace := w.units[unitPath(unit)]
	return w.caughtUp && trace != nil && (trace.stopped || trace.emptied && w.everyJobCounts) || w.witness != nil && w.witness.sawStop(unit)
}

// catchUp is called after an answer on the watch's connection. Until the first,
// a daemon that was held up may be reading of stops from long before.
func (w *watch) catchUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, trace := range w.units {
		trace.stopped, trace.emptied = trace.stopped && w.caughtUp, trace.emptied && w.caughtUp
	}
	w.caughtUp = true
}

func (w *watch) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *watch) next(ctx context.Context) error {
	select {
	case <-w.changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// wakeAll is for when any unit may have changed unannounced.
func (m *Manager) wakeAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.watches {
		w.mu.Lock()
		for _, trace := range w.units {
			trace.last, trace.fresh = announcement{}, false
		}
		if w.failures != nil {
			w.failures.missed = true
		}
		w.mu.Unlock()
		w.wake()
	}
}

// A dispatcher passes signals to the watches. It runs in the connection's
// reader, which keeps signals and replies in the order that systemd sent them.
type dispatcher struct{ m *Manager }

func (d dispatcher) DeliverSignal(_, _ string, signal *dbus.Signal) {
	var (
		id           uint32
		job          dbus.ObjectPath
		name, result string
		changed      properties
		invalidated  []string
	)
	switch signal.Name {
	case managerInterface + ".JobNew":
		if dbus.Store(signal.Body, &id, &job, &name) == nil {
			d.update(unitPath(gate.Unit(name)), func(t *jobTrace) bool { t.jobNew(id); return false })
		}
	case managerInterface + ".JobRemoved":
		if dbus.Store(signal.Body, &id, &job, &name, &result) == nil {
			d.update(unitPath(gate.Unit(name)), func(t *jobTrace) bool { t.jobRemoved(id, result); return true })
			if result == "failed" || result == "dependency" {
				d.jobFailed(gate.Unit(name), result == "dependency")
			}
		}
	case managerInterface + ".UnitNew":
		// Reading an unloaded unit loads it for a moment, so waking would never end.
		if len(signal.Body) > 0 && dbus.Store(signal.Body[:1], &name) == nil {
			d.update(unitPath(gate.Unit(name)), func(t *jobTrace) bool { t.unitLoaded(); return false })
		}
	case propsInterface + ".PropertiesChanged":
		d.update(signal.Path, func(t *jobTrace) bool {
			return dbus.Store(signal.Body, &name, &changed, &invalidated) == nil && t.unitChanged(changed)
		})
	case managerInterface + ".Reloading", managerInterface + ".UnitFilesChanged":
		d.m.wakeAll()
	}
}

func (d dispatcher) update(unit dbus.ObjectPath, apply func(*jobTrace) (wake bool)) {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	for w := range d.m.watches {
		w.mu.Lock()
		if trace := w.units[unit]; trace != nil {
			if apply(trace) {
				w.wake()
			}
		}
		w.mu.Unlock()
	}
}
