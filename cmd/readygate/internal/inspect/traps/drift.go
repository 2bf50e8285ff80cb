package traps

import (
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/propose"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// Drift returns only the warnings of what this node's held services name and their gates do not check.
func Drift(gates []gate.Gate) ([]Finding, error) {
	node, err := survey.Read("", namedUnits(gates)...)
	if err != nil {
		return nil, err
	}
	f := newFinder(node, gates)
	f.findDrift()
	return f.findings, nil
}

// An aspect is a sort of thing that a service names. Gates that check none of
// it were never meant to, as when etcd is held for its disk alone.
type aspect int

const (
	itsFiles aspect = iota
	itsDisks
	itsServers
)

func (s subject) aspect() (aspect, bool) {
	switch {
	case s.Mount != "" || s.DataDir != "":
		return itsDisks, true
	case len(s.Endpoints) > 0 || s.AsksServer:
		return itsServers, true
	}
	return itsFiles, len(s.Files) > 0
}

func (f *finder) findDrift() {
	for _, s := range f.node.Services {
		if holders := f.holdersOf(s.Name()); len(holders) > 0 && !s.Opaque {
			inputs, warnings := propose.Inputs(f.node, s)
			f.checkDrift(s, inputs, f.addNeeds(map[*gate.Gate]bool{}, holders...))
			for _, text := range warnings {
				f.report(Finding{Severity: Warning, At: f.onHost(s.Source), Message: text, Gate: holders[0].Name})
			}
		}
	}
}

func (f *finder) checkDrift(s *survey.Service, inputs []propose.Input, gates []*gate.Gate) {
	var subjects []subject
	checkedBy := map[aspect]gate.Name{}
	for _, g := range gates {
		for _, check := range g.Checks {
			sub := f.subjectOf(check)
			subjects = append(subjects, sub)
			if a, ok := sub.aspect(); ok && checkedBy[a] == "" {
				checkedBy[a] = g.Name
			}
		}
	}
	var unchecked [itsServers + 1][]string
	for _, input := range inputs {
		if a, name, checked := f.judgeInput(input, subjects); !checked && checkedBy[a] != "" {
			unchecked[a] = append(unchecked[a], fmt.Sprintf("%s (--%s)", name, input.Flag))
		}
	}
	for a, names := range unchecked {
		if len(names) > 0 {
			f.report(Finding{
				Severity: Warning, At: f.onHost(s.Source), Gate: checkedBy[aspect(a)],
				Message: fmt.Sprintf("%s names %s, which its gates do not check", s, strings.Join(names, ", ")),
				Advice:  fmt.Sprintf("bring gate %q in line with what `readygate init` proposes now; an advisory check counts", checkedBy[aspect(a)]),
			})
		}
	}
}

// judgeInput names an endpoint without its URL, which may hold a password.
func (f *finder) judgeInput(input propose.Input, subjects []subject) (a aspect, name string, checked bool) {
	anyCheck := func(test func(subject) bool) bool { return slices.ContainsFunc(subjects, test) }
	switch host := f.node.Host; {
	case input.URL != "":
		to, _ := probes.ParseEndpoint(input.URL, survey.EtcdPort) // Inputs has only those that a check can read
		same := func(e probes.Endpoint) bool {
			return listenerKey(e) == listenerKey(to) && (host.Same(e.Host, to.Host) || host.IsLocal(e.Host) && host.IsLocal(to.Host))
		}
		return itsServers, to.String(), anyCheck(func(s subject) bool { return slices.ContainsFunc(s.Endpoints, same) })
	case !strings.HasSuffix(input.Flag, "-dir"):
		return itsFiles, input.File, anyCheck(func(s subject) bool {
			return slices.ContainsFunc(s.Files, func(file string) bool { return matches(file, input.File) })
		})
	case anyCheck(func(s subject) bool { return s.DataDir != "" }):
		return itsDisks, input.File, anyCheck(func(s subject) bool { return s.DataDir == input.File })
	}
	return itsDisks, input.File, anyCheck(func(s subject) bool { return s.Mount != "" && survey.Within(input.File, s.Mount) })
}
