package host

import (
	"fmt"
	"slices"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/units/unitfile"
)

// dropDeadlocks lifts each derived hold of a service on a gate whose provider
// systemd starts only after that service. It loads only the units on that way.
func dropDeadlocks(cfg *config.Config, root string) {
	var order startOrder
	providers := map[gate.Name]gate.Unit{}
	for _, g := range cfg.Gates {
		providers[g.Name] = g.ProvidedBy
	}
	for i := range cfg.Gates {
		g := &cfg.Gates[i]
		g.Holds = slices.DeleteFunc(slices.Clone(g.Holds), func(held gate.Unit) bool {
			if held.IsPod() || cfg.WrittenHold(g.Name, held) {
				return false
			}
			for _, name := range gate.WithNeeds(cfg.Gates, g.Name) {
				if provider := providers[name]; provider != "" && order.waitsFor(root, provider, held) {
					cfg.Notes = append(cfg.Notes, gate.Note{Kind: gate.NotHeld, Unit: held, Text: fmt.Sprintf(
						"gate %q does not hold %s, which would be a deadlock: it waits for %s, which starts only after %[2]s", g.Name, held, provider)})
					return true
				}
			}
			return false
		})
	}
}

// A startOrder reads After= and Before= from unit files, each at most once.
type startOrder struct {
	tree  *unitfile.Tree
	units map[gate.Unit]*unitfile.Unit
}

// waitsFor reports whether later cannot start until first has.
func (o *startOrder) waitsFor(root string, later, first gate.Unit) bool {
	if later.IsPod() {
		later = "kubelet.service"
	}
	if o.tree == nil {
		tree, err := unitfile.Open(root)
		if err != nil {
			return false // derive has noted that
		}
		o.tree, o.units = tree, map[gate.Unit]*unitfile.Unit{}
	}
	behindFirst := o.follow(first, "Before")
	return slices.ContainsFunc(o.follow(later, "After"), func(unit gate.Unit) bool { return slices.Contains(behindFirst, unit) })
}

// follow returns a unit and all that it names under key, directly or through others.
func (o *startOrder) follow(from gate.Unit, key string) []gate.Unit {
	found := []gate.Unit{o.tree.Canonical(from)}
	for i := 0; i < len(found) && i < 1000; i++ { // templates can name ever new instances
		unit, loaded := o.units[found[i]]
		if !loaded {
			unit, _ = o.tree.Load(found[i]) // one that cannot be read orders nothing
			o.units[found[i]] = unit
		}
		if unit == nil {
			continue
		}
		for _, dependency := range unit.Dependencies(key) {
			found = gate.AppendNew(found, dependency.Unit)
		}
	}
	return found
}
