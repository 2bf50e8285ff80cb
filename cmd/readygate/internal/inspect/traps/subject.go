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

func (f *finder) subjectOf(check gate.Check) subject {
	sub := subject{Scope: probes.ScopeOf(check)}
	sub.speaks = map[gate.Kind]survey.Role{"etcd": survey.Etcd, "apiserver": survey.APIServer}[check.Kind]
	sub.trusts = f.node.Certificates(sub.CA)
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
