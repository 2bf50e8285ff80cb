package systemd

import (
	"fmt"
	"maps"
	"time"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
	"readygate/gate/sys"
)

// A watch follows systemd's signals about some units, across reconnections.
type watch struct {
	m       *Manager
	changed gate.Signal // something may have changed: read the state again

	// m.mu guards these.
	units    map[dbus.ObjectPath]string // what was last announced of each
	failures *failures                  // nil unless they are collected
}

// failures are the jobs of all units that have failed.
type failures struct {
	units   []gate.Unit                 // in order
	lostJob map[gate.Unit]time.Duration // when, for those that failed with a dependency
	missed  bool                        // there may have been more
}

// watch keeps the connection, once made, until it is closed.
func (m *Manager) watch(units ...gate.Unit) *watch {
	w := &watch{m: m, changed: gate.NewSignal(), units: map[dbus.ObjectPath]string{}}
	w.add(units...)
	return w
}

func (w *watch) add(units ...gate.Unit) {
	w.m.mu.Lock()
	defer w.m.mu.Unlock()
	w.m.watches[w] = struct{}{}
	for _, unit := range units {
		w.units[unitPath(unit)] = w.units[unitPath(unit)]
	}
}

func (w *watch) close() {
	var idle *dbus.Conn
	w.m.mu.Lock()
	if delete(w.m.watches, w); len(w.m.watches) == 0 {
		idle = w.m.conn.Swap(nil)
	}
	w.m.mu.Unlock()
	if idle != nil {
		idle.Close()
	}
}

// takeFailures returns those since the last call. The first call begins to collect them.
func (w *watch) takeFailures() *failures {
	w.m.mu.Lock()
	defer w.m.mu.Unlock()
	taken := w.failures
	w.failures = &failures{lostJob: map[gate.Unit]time.Duration{}}
	return taken
}

// addLostJobs adds to f those that were lost since it was taken. systemd announces
// all the jobs that fail together before it answers another call.
func (w *watch) addLostJobs(f *failures) {
	w.m.mu.Lock()
	defer w.m.mu.Unlock()
	maps.Copy(f.lostJob, w.failures.lostJob)
}

// wakeWatches wakes each watch for which isNews holds.
func (m *Manager) wakeWatches(isNews func(*watch) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.watches {
		if isNews(w) {
			w.changed.Raise()
		}
	}
}

// wakeAll is for when any unit may have changed unannounced.
func (m *Manager) wakeAll() {
	m.wakeWatches(func(w *watch) bool {
		for path := range w.units {
			w.units[path] = ""
		}
		if w.failures != nil {
			w.failures.missed = true
		}
		return true
	})
}

// A dispatcher passes systemd's signals to the watches.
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
	case managerInterface + ".JobRemoved":
		if dbus.Store(signal.Body, &id, &job, &name, &result) == nil {
			d.m.wakeWatches(func(w *watch) bool { return w.jobEnded(gate.Unit(name), result) })
		}
	case propsInterface + ".PropertiesChanged":
		d.m.wakeWatches(func(w *watch) bool {
			_, watched := w.units[signal.Path]
			return watched && dbus.Store(signal.Body, &name, &changed, &invalidated) == nil && w.unitChanged(signal.Path, changed)
		})
	case managerInterface + ".Reloading", managerInterface + ".UnitFilesChanged":
		d.m.wakeAll()
	}
}

func (w *watch) jobEnded(unit gate.Unit, result string) (news bool) {
	if w.failures != nil && (result == "failed" || result == "dependency") {
		if w.failures.units = append(w.failures.units, unit); result == "dependency" {
			w.failures.lostJob[unit] = sys.Uptime()
		}
		return true
	}
	_, watched := w.units[unitPath(unit)]
	return watched
}

// unitChanged reports whether p is news. Reading an unloaded unit makes systemd
// announce the units that it names, so a watch woken by each would spin.
func (w *watch) unitChanged(unit dbus.ObjectPath, p properties) (news bool) {
	s := stateOf(p)
	now := fmt.Sprintln(s.active, s.sub, s.invocation, p.jobID())
	if s.active == "" || now == w.units[unit] { // the first is of another interface
		return false
	}
	w.units[unit] = now
	return true
}
