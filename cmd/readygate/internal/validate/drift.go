package validate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/derive"
	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/probes/endpoint"
)

// Drift returns only the warnings of what this node's held services name and their gates do not check.
func Drift(gates []gate.Gate) ([]Finding, error) {
	b, err := newBoot(&config.Config{Gates: gates}, "")
	if err != nil {
		return nil, err
	}
	findDrift(b)
	return tidy(b.findings), nil
}

// An aspect is a sort of thing that a service names. Gates that check none of
// it were never meant to, as when etcd is held for its disk alone.
type aspect int

const (
	itsFiles aspect = iota
	itsDisks
	itsServers
	nothingNamed
)

func aspectOf(s gate.Scope) aspect {
	switch {
	case s.Mount != "" || s.DataDir != "":
		return itsDisks
	case len(s.Endpoints) > 0 || s.AsksServer:
		return itsServers
	case len(s.Files) > 0:
		return itsFiles
	}
	return nothingNamed
}

func followsTheNode(g *gate.Gate) bool {
	return slices.ContainsFunc(g.Checks, func(check gate.Check) bool { return check.From != "" })
}

func findDrift(b *boot) {
	for _, s := range b.servers {
		holders := b.holdersOf(s.unit)
		if len(holders) == 0 || s.service == nil || slices.ContainsFunc(holders, followsTheNode) {
			continue
		}
		var scopes []gate.Scope
		var checkedBy [nothingNamed + 1]gate.Name
		for _, g := range b.withNeeds(nil, holders...) {
			for _, check := range g.Checks {
				checked := b.scopeOf(check)
				scopes, checkedBy[aspectOf(checked)] = append(scopes, checked), cmp.Or(checkedBy[aspectOf(checked)], g.Name)
			}
		}
		inputs, warnings := derive.Inputs(b.Node, s.service)
		var unchecked [nothingNamed][]string
		for _, in := range inputs {
			if a, name, checked := judgeInput(b, in, scopes); !checked {
				unchecked[a] = append(unchecked[a], fmt.Sprintf("%s (--%s)", name, in.Flag))
			}
		}
		for a, names := range unchecked {
			if len(names) > 0 && checkedBy[a] != "" {
				b.report(Finding{
					Severity: Warning, At: b.onHost(s.service.Source), Gate: checkedBy[a],
					Message: fmt.Sprintf("%s names %s, which its gates do not check", s.unit.Describe(), strings.Join(names, ", ")),
					Advice:  fmt.Sprintf("write `control_plane: all` in place of these gates, and they follow the node; or add a check, advisory or not, to gate %q", checkedBy[a]),
				})
			}
		}
		for _, text := range warnings {
			b.report(Finding{Severity: Warning, At: b.onHost(s.service.Source), Message: text, Gate: holders[0].Name})
		}
	}
}

// judgeInput names an endpoint without its URL, which may hold a password.
func judgeInput(b *boot, in derive.Input, scopes []gate.Scope) (a aspect, name string, checked bool) {
	anyCheck := func(test func(gate.Scope) bool) bool { return slices.ContainsFunc(scopes, test) }
	switch {
	case in.URL != "":
		to, _ := endpoint.Parse(in.URL, node.EtcdPort)
		same := func(e gate.Endpoint) bool {
			return b.among(to, []gate.Endpoint{e}) || to.Socket == "" && e.Port == to.Port && b.Host.IsLocal(e.Host) && b.Host.IsLocal(to.Host)
		}
		return itsServers, to.String(), anyCheck(func(s gate.Scope) bool { return slices.ContainsFunc(s.Endpoints, same) })
	case !strings.HasSuffix(in.Flag, "-dir"):
		return itsFiles, in.File, anyCheck(func(s gate.Scope) bool { return overlaps(in.File, s.Files...) })
	case anyCheck(func(s gate.Scope) bool { return s.DataDir != "" }):
		return itsDisks, in.File, anyCheck(func(s gate.Scope) bool { return s.DataDir == in.File })
	}
	return itsDisks, in.File, anyCheck(func(s gate.Scope) bool { return within(in.File, s.Mount) })
}
