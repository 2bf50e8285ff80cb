package traps

import (
	"crypto/x509"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// A subject is a check's scope, completed from the node's files.
type subject struct {
	probes.Scope
	speaks     survey.Role         // if the check is for that kind of server
	trusts     []*x509.Certificate // the CAs, as far as they are there
	unreadable error               // why the endpoints are not known
}

// isAPIServer reports whether one of the check's endpoints is meant to be an apiserver.
func (s subject) isAPIServer(to probes.Endpoint) bool {
	return s.speaks == survey.APIServer || s.speaks == "" && to.Port == 6443
}

func (f *finder) subjectOf(check gate.Check) subject {
	sub, known := f.subjects[check.Probe]
	if !known {
		sub = f.readSubject(check)
		f.subjects[check.Probe] = sub
	}
	return sub
}

func (f *finder) readSubject(check gate.Check) subject {
	sub := subject{Scope: probes.ScopeOf(check)}
	sub.speaks = map[gate.Kind]survey.Role{"etcd": survey.Etcd, "apiserver": survey.APIServer}[check.Kind]
	if sub.CA != "" {
		sub.trusts = f.node.Certificates(sub.CA)
	}
	if sub.Kubeconfig == "" {
		return sub
	}
	config, err := f.node.Kubeconfig(sub.Kubeconfig)
	if err != nil {
		if sub.AsksServer {
			sub.unreadable = err
		}
		return sub
	}
	sub.Files = append(sub.Files, config.Files()...)
	sub.trusts = slices.Concat(sub.trusts, survey.ParseCertificates(config.CA.Data), f.node.Certificates(config.CA.Path))
	if sub.AsksServer {
		sub.Endpoints = probes.ParseEndpoints([]string{config.Server}, 443)
	}
	return sub
}

// maxNeeds bounds how far needs are followed for each unit or step, since a
// long chain of holds would make that quadratic. Deadlocks have no such bound.
const maxNeeds = 32

// subjectsOf returns what can keep a wait for the gates from passing.
func (f *finder) subjectsOf(gates []*gate.Gate) (subjects []subject) {
	all := slices.Clone(gates)
	for i := 0; i < len(all); i++ {
		for _, check := range all[i].Checks {
			if !check.Advisory && (!check.StartOnly || i < len(gates)) {
				subjects = append(subjects, f.subjectOf(check))
			}
		}
		for _, name := range all[i].Needs {
			if need := f.byName[name]; need != nil && len(all) < len(gates)+maxNeeds && !slices.Contains(all, need) {
				all = append(all, need)
			}
		}
	}
	return subjects
}

// addNeeds adds gates and all that they need to a set, and returns those that were new.
func (f *finder) addNeeds(set map[*gate.Gate]bool, gates ...*gate.Gate) (added []*gate.Gate) {
	for todo := slices.Clone(gates); len(todo) > 0; todo = todo[1:] {
		if g := todo[0]; g != nil && !set[g] {
			set[g], added = true, append(added, g)
			for _, name := range g.Needs {
				todo = append(todo, f.byName[name])
			}
		}
	}
	return added
}
