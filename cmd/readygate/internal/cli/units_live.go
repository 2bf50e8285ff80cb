package cli

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"readygate/cmd/readygate/internal/node"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units"
	"readygate/units/cri"
	"readygate/units/install"
	"readygate/units/pod"
	"readygate/units/systemd"
	"readygate/units/unitfile"
)

const (
	// reloadTimeout allows for a daemon-reload on a busy machine.
	reloadTimeout = time.Minute
	// longestSettle is the longest stable_for that units sync sees through.
	longestSettle = 15 * time.Second
	settlePoll    = 250 * time.Millisecond
)

func (a *app) reloadSystemd() error {
	if err := systemd.NewManager().Reload(a.within(reloadTimeout)); err != nil && !errors.Is(err, systemd.ErrNoSystemd) {
		return fmt.Errorf("run systemctl daemon-reload, which failed here: %w", err)
	}
	return nil
}

// warnOfRefused names the units that stay down though their drop-ins are gone. To start them
// would turn a "remove" that a "sync" follows into a way past a closed gate.
func (r *report) warnOfRefused(removed []install.Change) {
	events, _, _ := r.readHistory(sys.BootID()) // it is only advice
	for _, unit := range slices.Sorted(maps.Keys(record.NewLedger(events).Refused)) {
		if slices.ContainsFunc(removed, func(c install.Change) bool { return c.Unit == unit || c.Unit == unitfile.Template(unit) }) {
			r.warn("%s was refused and is still down; to start it whatever its gates say: systemctl start %[1]s", unit)
		}
	}
}

// confirmHolds asks systemd whether it has taken each drop-in.
func (r *report) confirmHolds(gates []gate.Gate) error {
	var faults []error
	services := r.paths.Services(nil)
	for _, unit := range units.HeldServices(gates) {
		if err := services.InForce(r.ctx, unit); err != nil && !errors.Is(err, systemd.ErrNoSystemd) {
			faults = append(faults, fmt.Errorf("%s is not held; see systemctl cat %[1]s: %w", unit, err))
		}
	}
	return errors.Join(faults...)
}

// describeHolds says what is enforced now, and what would be held at its next start.
func (r *report) describeHolds(gates []gate.Gate) {
	if !slices.ContainsFunc(gates, func(g gate.Gate) bool { return len(g.Holds) > 0 || g.StableFor > 0 }) {
		return
	}
	status, err := r.settledStatus(gates)
	if err != nil {
		r.warn("cannot tell what would be held: %v", err)
	}
	var enforced, observed, held []gate.Unit
	for _, g := range status.Gates {
		switch {
		case g.State == gate.Absent:
		case g.Observe:
			observed = append(observed, g.Holds...)
		default:
			enforced = append(enforced, g.Holds...)
			for _, unit := range g.Holds {
				if g.Obstacle() != "" && !slices.Contains(held, unit) {
					held = append(held, unit)
					r.note(validate.Finding{Severity: validate.Note, Message: fmt.Sprintf("%s would be held at its next start, by gate %q: %s", unit, g.Name, g.Obstacle())})
				}
			}
		}
	}
	list := func(what string, units []gate.Unit) {
		if slices.Sort(units); len(units) > 0 {
			r.tell("%s: %s", what, gate.Join(slices.Compact(units), ", "))
		}
	}
	list("only observed", slices.DeleteFunc(observed, func(unit gate.Unit) bool { return slices.Contains(enforced, unit) }))
	list("enforced", enforced)
}

// settledStatus gives new gates their stable_for, so that a healthy node's status is good at once.
func (r *report) settledStatus(gates []gate.Gate) (socket.Status, error) {
	settles := slices.ContainsFunc(gates, func(g gate.Gate) bool { return 0 < g.StableFor && g.StableFor <= longestSettle })
	for began := time.Now(); ; time.Sleep(settlePoll) {
		status, err := r.look(nil, r.sayLine)
		if !settles || time.Since(began) > longestSettle+statusTimeout || !slices.ContainsFunc(status.Gates, func(g gate.Status) bool { return g.Settling }) {
			return status, err
		}
	}
}

// pluginPlaces returns where the node's runtime and the plugins meet. If pods
// are to be held and cannot be, it says why not, and the places are the usual ones.
func (a *app) pluginPlaces(holdsPods bool) (*pod.Holds, error) {
	h := &pod.Holds{Dir: pod.Dir(a.paths.RuntimeDir)}
	runtime, _ := pod.FindContainerd(string(a.root)) // enough to find links that are left over
	var err error
	if holdsPods {
		var n *node.Node
		if n, err = node.Read(string(a.root)); err == nil {
			h.Manifests = n.PodPath
			runtime, err = n.ContainerRuntime()
		}
	}
	h.Kind = runtime.Kind
	h.Link, h.Runtime, h.PluginSocket = filepath.Join(runtime.PluginDir, pod.PluginName), cri.Runtime(runtime.Socket), runtime.PluginSocket
	return h, err
}

// reloadPlugins starts, replaces or stops the plugins, as the files now say.
func (r *report) reloadPlugins(before pod.Holds) error {
	after, err := pod.ReadHolds("")
	switch {
	case len(after.Pods) > 0:
		_, err = after.KeepPlugins(r.within(reloadTimeout))
		if errors.Is(err, pod.ErrNoNewPlugins) && after.Asked() {
			r.warn("pods are held, but %v", err)
			return nil
		} else if errors.Is(err, pod.ErrNoRuntime) {
			return nil
		}
	case err == nil && len(before.Pods) > 0:
		if err := before.StopPlugins(r.within(reloadTimeout)); err != nil {
			r.warn("%v; it holds nothing any more", err)
		}
	}
	return err
}
