// Package units owns what is held: its name, its state and its late start.
package units

import (
	"fmt"
	"slices"

	"readygate/gate"
	"readygate/units/install"
	"readygate/units/unitfile"
)

// Holding returns the gates that hold a unit or pod of this node, under any of its names or as an instance of a template.
func Holding(gates []gate.Gate, unit gate.Unit) (holding []gate.Gate, err error) {
	canonical := func(name gate.Unit) gate.Unit { return name }
	if !unit.IsPod() {
		tree, err := unitfile.Open("")
		if err != nil {
			return nil, fmt.Errorf("cannot read the unit files: %w", err)
		}
		canonical = tree.Canonical
	}
	unit = canonical(unit)
	names := func(held gate.Unit) bool {
		held = canonical(held)
		return held == unit || !unit.IsPod() && held == unitfile.Template(unit)
	}
	for _, g := range gates {
		if slices.ContainsFunc(g.Holds, names) {
			holding = append(holding, g)
		}
	}
	return holding, nil
}

// RealName returns the name under which systemd runs a unit, as far as its files can be read.
func RealName(unit gate.Unit) gate.Unit {
	if tree, err := unitfile.Open(""); err == nil && !unit.IsPod() {
		return tree.Canonical(unit)
	}
	return unit
}

// Expand replaces each name that is no gate's, but a held unit's or pod's, by the gates that hold that.
func Expand(gates []gate.Gate, names []gate.Name) (expanded []gate.Name) {
	for _, name := range names {
		found := []gate.Name{name}
		if unit, ok := name.AsUnit(); ok && !slices.Contains(gate.Names(gates), name) {
			if holding, _ := Holding(gates, unit); len(holding) > 0 { // otherwise it is an unknown name
				found = gate.Names(holding)
			}
		}
		for _, name := range found {
			if !slices.Contains(expanded, name) {
				expanded = append(expanded, name)
			}
		}
	}
	return expanded
}

// HeldServices returns the services and templates that gates hold, sorted and each once.
func HeldServices(gates []gate.Gate) []gate.Unit {
	services, _ := install.Held(gates)
	return services
}
