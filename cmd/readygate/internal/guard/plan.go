package guard

import (
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/option"
	"readygate/gate/socket"
	"readygate/units"
)

// WholeNode is the target of a reboot.
const WholeNode gate.Unit = "node"

// ParseTarget reads "node", a service or pod/NAME.
func ParseTarget(text string) (gate.Unit, error) {
	if text == string(WholeNode) {
		return WholeNode, nil
	}
	return option.ParseOneHeld(text)
}

// Disrupt says what a command does to the target, as in "it is not safe to ...".
func Disrupt(target gate.Unit) string {
	if target == WholeNode {
		return "reboot this node"
	}
	return "restart " + string(target)
}

// A Plan is what the config says of a target.
type Plan struct {
	// Holding are the gates that must be open for the target to start again.
	Holding []gate.Name
	// HoldingIfDown leaves out those that the target's own absence closes.
	HoldingIfDown []gate.Name
	// Provided are the gates that open once the target is back.
	Provided []gate.Name
	// Takes is what the cluster may lose with the target.
	Takes cluster.Parts
	// MayClose are the gates, but for the cluster's own, behind which the target may run a member of another etcd.
	MayClose []gate.Name
}

// gatesOf returns the gates whose names for some role stand for the target, or for a part of it.
func gatesOf(target gate.Unit, gates []gate.Gate, role func(gate.Gate) []gate.Unit) ([]gate.Name, error) {
	var named []gate.Gate
	for _, g := range gates {
		if g.Holds = slices.DeleteFunc(slices.Clone(role(g)), func(u gate.Unit) bool { return u == "" }); len(g.Holds) > 0 {
			named = append(named, g)
		}
	}
	if target == WholeNode {
		return gate.Names(named), nil
	}
	named, err := units.Holding(named, target) // which knows aliases and templates
	return gate.Names(named), err
}

func newPlan(target gate.Unit, gates []gate.Gate, key cluster.Config) (p Plan, err error) {
	gates = slices.DeleteFunc(slices.Clone(gates), func(g gate.Gate) bool { return g.Absent != "" })
	if p.Holding, err = gatesOf(target, gates, func(g gate.Gate) []gate.Unit { return g.Holds }); err != nil {
		return p, err
	}
	if p.Provided, err = gatesOf(target, gates, func(g gate.Gate) []gate.Unit { return []gate.Unit{g.ProvidedBy} }); err != nil {
		return p, err
	}
	// A unit that does not exist would seem to be back before kubelet had begun to stop the pod.
	pod := gate.PodUnit(strings.TrimSuffix(string(target), ".service"))
	namesPod := func(g gate.Gate) bool { return g.ProvidedBy == pod || slices.Contains(g.Holds, pod) }
	if target != WholeNode && len(p.Holding)+len(p.Provided) == 0 && slices.ContainsFunc(gates, namesPod) {
		return p, socket.Errorf(socket.BadConfig, "the config does not name %s; did you mean %s?", target, pod)
	}
	// Unless the config shows otherwise, a target takes both parts with it: it may be their runtime, or misspelt.
	isMember, isAPIServer := slices.Contains(p.Provided, key.Etcd), slices.Contains(p.Provided, key.APIServer)
	waitsFor, isNode := gate.WithNeeds(gates, p.Holding...), target == WholeNode
	// One unit may be both, as k3s is, so to be the apiserver shows nothing unless etcd is known to be elsewhere.
	etcdHasProvider := slices.ContainsFunc(gates, func(g gate.Gate) bool { return g.Name == key.Etcd && g.ProvidedBy != "" })
	isOnlyAPIServer := isAPIServer && (etcdHasProvider || len(key.Masters) > 0)
	p.Takes.Member = isNode || isMember || !isOnlyAPIServer && !slices.Contains(waitsFor, key.Etcd) && !slices.Contains(waitsFor, key.APIServer)
	p.Takes.APIServer = key.APIServer != "" && (isNode || isAPIServer || !isMember && !slices.Contains(waitsFor, key.APIServer))

	for _, g := range gates {
		// What is not known to be the member or the apiserver may be what runs them all.
		takesAll := isNode || p.Takes.Member && len(p.Provided) == 0
		if g.Name != key.Etcd && (takesAll || slices.Contains(p.Provided, g.Name) || p.Takes.Member && g.ProvidedBy == "") {
			p.MayClose = append(p.MayClose, g.Name)
		}
	}

	ownGates := append([]gate.Name{key.Etcd, key.APIServer}, p.Provided...)
	for _, name := range p.Holding {
		needs := gate.WithNeeds(gates, name)
		if !p.Takes.Member || !slices.ContainsFunc(ownGates, func(n gate.Name) bool { return slices.Contains(needs, n) }) {
			p.HoldingIfDown = append(p.HoldingIfDown, name)
		}
	}
	return p, nil
}
