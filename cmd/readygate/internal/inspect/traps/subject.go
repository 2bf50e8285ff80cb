package traps

import (
	"crypto/x509"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes"
)

// A subject is what must be there for a check to pass.
type subject struct {
	endpoints []survey.Endpoint
	speaks    survey.Role         // if the check is for that kind of server
	portOnly  bool                // a connection is enough
	network   bool                // the result depends on the network namespace
	trusts    []*x509.Certificate // the CAs, as far as they are there
	address   string              // that must be assigned to this node

	files      []string // paths or globs
	forService bool     // the files are the held unit's, not the check's own credentials
	repairs    bool     // the check sets their owner and mode
	unit       gate.Unit
	mount      string

	kubeconfig string
	unreadable error // why the endpoints are not known
}

func (f *finder) subjectOf(check gate.Check) subject {
	switch p := check.Probe.(type) {
	case *probes.File:
		if !p.Absent {
			return subject{files: paths(p.Path), forService: p.ReadableBy != "" || p.Owner != "" || p.Group != "", repairs: p.Repair}
		}
	case *probes.Cert:
		return subject{files: paths(p.Path, p.Key, p.CA), forService: true}
	case *probes.Etcd:
		return subject{
			speaks: survey.Etcd, network: true, trusts: f.node.Certificates(string(p.CA)),
			endpoints: survey.ParseEndpoints(p.Endpoints, survey.EtcdPort), files: paths(p.CA, p.Cert, p.Key, p.PasswordFile),
		}
	case *probes.APIServer:
		return f.apiserverSubject(p)
	case *probes.HTTP:
		port := 80
		if p.TLS != (probes.TLS{}) {
			port = 443
		}
		return subject{network: true, endpoints: survey.ParseEndpoints([]string{p.URL}, port), files: paths(p.CA, p.Cert, p.Key), trusts: f.node.Certificates(string(p.CA))}
	case *probes.TCP:
		sub, address := subject{network: true, portOnly: true}, p.Address
		if _, err := strconv.Atoi(address); err == nil {
			address = "localhost:" + address
		}
		if !p.Free {
			sub.endpoints = survey.ParseEndpoints([]string{address}, 0)
		}
		return sub
	case *probes.Unix:
		if !p.Free {
			return subject{portOnly: true, endpoints: []survey.Endpoint{{Socket: string(p.Path)}}}
		}
	case *probes.Unit:
		return subject{unit: gate.Unit(p.Name)}
	case *probes.Mount:
		return subject{mount: string(p.Path)}
	case *probes.Address:
		address, _, _ := strings.Cut(strings.Trim(p.IP, "[]"), "/")
		return subject{network: true, address: address}
	case *probes.DNS:
		return subject{network: true}
	}
	return subject{}
}

func (f *finder) apiserverSubject(p *probes.APIServer) subject {
	sub := subject{speaks: survey.APIServer, network: true, files: paths(p.Kubeconfig, p.CA, p.Cert, p.Key, p.TokenFile)}
	sub.kubeconfig, sub.trusts = string(p.Kubeconfig), f.node.Certificates(string(p.CA))
	server := p.URL
	if p.Kubeconfig != "" {
		config, err := f.node.Kubeconfig(string(p.Kubeconfig))
		if err == nil {
			sub.files = append(sub.files, config.Files()...)
			sub.trusts = slices.Concat(sub.trusts, survey.ParseCertificates(config.CA.Data), f.node.Certificates(config.CA.Path))
		}
		if server == "" {
			if sub.unreadable = err; err != nil {
				return sub
			}
			server = config.Server
		}
	}
	sub.endpoints = survey.ParseEndpoints([]string{server}, 443)
	return sub
}

func paths(options ...option.Path) []string {
	var set []string
	for _, path := range slices.DeleteFunc(options, func(path option.Path) bool { return path == "" }) {
		set = append(set, string(path))
	}
	return set
}
