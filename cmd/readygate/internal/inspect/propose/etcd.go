package propose

import (
	"crypto/x509"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

const (
	etcdStableFor = "3s"
	writeChoice   = "A write must commit, so an etcd that is full (NOSPACE) closes this gate. Compacting, defragmenting and disarming " +
		"need only etcdctl. To let the apiserver start on a full etcd, add `write: false`."
	// Masters share turns only under one prefix, so init writes none: the others may have an older config, or a hand-written one.
	prefixChoice = "If etcd lets this user touch only /registry/, add `prefix: /registry/readygate/` to every etcd check, on every master."
)

// An etcdAccess is how a client reaches etcd.
type etcdAccess struct {
	endpoints                 []string
	serverName, ca, cert, key string
}

func (a etcdAccess) check() check {
	endpoints := text("endpoints", a.endpoints...)
	if len(a.endpoints) == 1 {
		endpoints = own("endpoints", a.endpoints...)
	}
	endpoints.isList = true
	c := newCheck("etcd", endpoints)
	// Like the apiserver, ignore the TLS files where no endpoint has TLS.
	if !isPlain(a.endpoints[0]) {
		c = c.with(own("server_name", a.serverName), paths("ca", a.ca), paths("cert", a.cert), paths("key", a.key))
	}
	return c
}

func isPlain(endpoint string) bool { return strings.HasPrefix(endpoint, "http://") }

// accessOf returns how an apiserver reaches these endpoints, if a check can do the same.
func (s *service) accessOf(flag string, urls []string) (a etcdAccess, ok bool) {
	for _, text := range urls {
		if u, ok := bareURL(text); !ok || len(a.endpoints) > 0 && isPlain(u) != isPlain(a.endpoints[0]) {
			s.gap("One of the --%s of %s, which is no http or https URL like the others.", flag, s)
		} else if !slices.Contains(a.endpoints, u) {
			a.endpoints = append(a.endpoints, u)
		}
	}
	if len(a.endpoints) == 0 {
		s.gap("Which etcd %s uses.", s)
		return a, false
	}
	for flag, file := range map[string]*string{"etcd-cafile": &a.ca, "etcd-certfile": &a.cert, "etcd-keyfile": &a.key} {
		if *file = s.file(flag); *file == "" && s.Flags.Get(flag) != "" && !isPlain(a.endpoints[0]) {
			return a, false
		}
	}
	return a, true
}

// etcdGate returns the gate for an etcd that an apiserver uses, or nil.
func (s *service) etcdGate(name gate.Name, flag string, urls []string) *draft {
	access, ok := s.accessOf(flag, urls)
	if !ok {
		return nil
	}
	for _, url := range access.endpoints {
		s.uses(Input{Flag: flag, URL: url})
		s.warnOfProxy(url)
	}
	d := &draft{name: name, stableFor: etcdStableFor, comment: "etcd commits, through any of the apiserver's --" + flag + ". It must never hold etcd itself."}
	d.add(access.check())
	if name == "etcd" {
		d.checks[0].comment = writeChoice + " " + prefixChoice
	}
	for _, etcd := range s.all(survey.Etcd) {
		if !slices.ContainsFunc(access.endpoints, func(url string) bool { return !s.reaches(url, etcd) }) {
			d.providedBy = etcd.Name()
		}
	}
	return d
}

// overridesOf returns the URLs of each of an apiserver's --etcd-servers-overrides.
func overridesOf(apiserver *survey.Service) (overrides [][]string) {
	for _, override := range apiserver.Flags.List("etcd-servers-overrides") {
		_, list, _ := strings.Cut(override, "#")
		if urls := strings.Split(list, ";"); !slices.ContainsFunc(overrides, func(o []string) bool { return slices.Equal(o, urls) }) {
			overrides = append(overrides, urls)
		}
	}
	return overrides
}

func (s *service) addOverrides(r rule) {
	for _, urls := range overridesOf(s.Service) {
		if d := s.etcdGate("etcd-overrides", r.flag, urls); d != nil {
			s.overrides = append(s.overrides, d)
		}
	}
}

// memberGate returns the gate for this node's own member, or nil. It asks as an
// apiserver of this node does or, with none, as best it can.
func (s *service) memberGate(apiservers []*service) *draft {
	d := &draft{name: "etcd-member", stableFor: etcdStableFor, providedBy: s.Name(), comment: "This node's own member commits. It must never hold etcd itself."}
	if len(apiservers) == 0 {
		d.name = "etcd"
	}
	access, members, ok := s.accessThrough(apiservers)
	for _, url := range s.ClientURLs() {
		if !ok {
			access, ok = s.ownAccess(url)
		}
	}
	if !ok {
		s.gap("How to reach %s: no client URL of its has a known CA, a name that its certificate covers and, if it wants one, a client certificate.", s)
		return nil
	}
	d.add(access.check())

	if peers := s.Members(); len(members) < len(peers) {
		// Members are taken to serve clients where they serve peers, and on the same port as this one.
		own, _ := probes.ParseEndpoint(access.endpoints[0], survey.EtcdPort)
		scheme := "https://"
		if isPlain(access.endpoints[0]) {
			scheme = "http://"
		}
		members = nil
		for _, peer := range peers {
			if url := scheme + probes.EndpointAt(peer.Host, own.Port).String(); !slices.Contains(members, url) {
				members = append(members, url)
			}
		}
	}
	if len(members) > 1 && slices.ContainsFunc(members, func(url string) bool { return !s.reaches(url, s.Service) }) {
		access.endpoints, access.serverName = members, ""
		c := access.check().with(literal("require", "all"), literal("write", "false"))
		c.id, c.advisory, c.comment = "one-cluster", true, "All members are up, and of one cluster with one leader. Edit the list when the members change."
		d.add(c)
	} else if s.Pod != nil {
		s.gap("The other members of etcd, if there are any, so no check says that all are one cluster. `readygate status --cluster` asks etcd for them.")
	}
	return d
}

// accessThrough returns an apiserver's way to this member, and all the members that it names.
func (s *service) accessThrough(apiservers []*service) (a etcdAccess, members []string, ok bool) {
	for _, apiserver := range apiservers {
		for _, urls := range append([][]string{apiserver.Flags.List("etcd-servers")}, overridesOf(apiserver.Service)...) {
			if a, ok = apiserver.accessOf("etcd-servers", urls); !ok {
				continue
			}
			members = a.endpoints
			if a.endpoints = slices.DeleteFunc(slices.Clone(members), func(url string) bool { return !s.reaches(url, s.Service) }); len(a.endpoints) > 0 {
				return a, members, true
			}
		}
	}
	return a, nil, false
}

func (s *service) ownAccess(listenURL string) (etcdAccess, bool) {
	endpoint, ok := bareURL(listenURL)
	if !ok || !strings.HasPrefix(endpoint, "https://") {
		return etcdAccess{endpoints: []string{endpoint}}, ok
	}
	listener, _ := probes.ParseEndpoint(listenURL, survey.EtcdPort)
	cert, trusted := s.file("cert-file"), s.file("trusted-ca-file")
	to, serverName, covered := s.wayTo(listener, "cert-file")
	a := etcdAccess{endpoints: []string{"https://" + to.String()}, serverName: serverName, ca: s.issuer(s.rule("cert-file"), cert)}
	if a.ca == "" || !covered || trusted == "" {
		return a, a.ca != "" && covered
	}
	dir := path.Dir(cert)
	pairs := []struct{ cert, key string }{
		{dir + "/healthcheck-client.crt", dir + "/healthcheck-client.key"},
		{dir + "/client.crt", dir + "/client.key"},
		{s.file("peer-cert-file"), s.file("peer-key-file")},
		{cert, s.file("key-file")},
	}
	for _, pair := range pairs {
		if s.logsIn(pair.cert, trusted) && pair.key != "" && s.node.Exists(pair.key) {
			a.cert, a.key = pair.cert, pair.key
			return a, true
		}
	}
	// The files are wrong or yet to come. A peer's certificate must be a client's too.
	a.cert, a.key = pairs[2].cert, pairs[2].key
	return a, a.cert != "" && trusted == s.file("peer-trusted-ca-file")
}

// logsIn reports whether a server that trusts ca accepts cert from a client.
func (p *Proposal) logsIn(cert, ca string) bool {
	chain := p.node.Certificates(cert)
	return survey.Signed(chain, p.node.Certificates(ca)) &&
		(len(chain[0].ExtKeyUsage) == 0 || slices.Contains(chain[0].ExtKeyUsage, x509.ExtKeyUsageClientAuth))
}
