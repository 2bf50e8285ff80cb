package derive

import (
	"crypto/x509"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
	"readygate/probes/pki"
)

const (
	etcdStableFor = "3s"
	writeChoice   = "A write must commit, so an etcd that is full (NOSPACE) closes this gate. Compacting, defragmenting and disarming " +
		"need only etcdctl. To let the apiserver start on a full etcd, add `write: false`."
	// Masters share turns only under one prefix, so none is derived: the others may have an older config, or a hand-written one.
	prefixChoice = "If etcd lets this user touch only /registry/, add `prefix: /registry/readygate/` to every etcd check, on every master."
)

// An etcdAccess is how a client reaches etcd.
type etcdAccess struct {
	endpoints                 []string
	serverName, ca, cert, key string
}

// addEtcdCheck, like the apiserver, ignores the TLS files where no endpoint has TLS.
func (p *plane) addEtcdCheck(d *draft, from string, a etcdAccess, more ...setting) *check {
	if isPlain(a.endpoints[0]) {
		a = etcdAccess{endpoints: a.endpoints}
	}
	options := []setting{set("endpoints", a.endpoints...), set("server_name", a.serverName), set("ca", a.ca), set("cert", a.cert), set("key", a.key)}
	return d.add(from, "etcd", slices.Concat(options, more, []setting{set("prefix", p.EtcdPrefix)})...)
}

func isPlain(endpoint string) bool { return strings.HasPrefix(endpoint, "http://") }

func (s *service) addStore(r rule) {
	if s.store = s.addEtcd("etcd", r.flag, s.Flags.List(r.flag)); s.store != nil {
		s.store.checks[0].comment = writeChoice + " " + prefixChoice
	}
}

func (s *service) addOverrides(r rule) {
	for _, urls := range overridesOf(s.Service) {
		s.addEtcd("etcd-overrides", r.flag, urls)
	}
}

// addEtcd drafts the gate for an etcd that an apiserver uses. It returns nil if a check cannot ask as the apiserver does.
func (s *service) addEtcd(name gate.Name, flag string, urls []string) *draft {
	a := etcdAccess{ca: s.file("etcd-cafile"), cert: s.file("etcd-certfile"), key: s.file("etcd-keyfile")}
	for _, text := range urls {
		if url := bareURL(text); url == "" || len(a.endpoints) > 0 && isPlain(url) != isPlain(a.endpoints[0]) {
			s.cannotTell("one of the --%s of %s, which is no http or https URL like the others", flag, s)
		} else {
			a.endpoints = gate.AppendNew(a.endpoints, url)
		}
	}
	if len(a.endpoints) == 0 {
		s.cannotTell("which etcd %s uses", s)
		return nil
	}
	lacks := func(flag string) bool { return s.Flags.Get(flag) != "" && s.file(flag) == "" }
	if !isPlain(a.endpoints[0]) && (lacks("etcd-cafile") || lacks("etcd-certfile") || lacks("etcd-keyfile")) {
		return nil
	}
	for _, url := range a.endpoints {
		s.uses(Input{Flag: flag, URL: url})
		s.warnOfProxy(url)
	}
	d := s.holder(name, "etcd commits, through any of the apiserver's --"+flag+". It must never hold etcd itself.")
	s.addEtcdCheck(d, s.source, a)
	s.etcds, d.stableFor = append(s.etcds, a), etcdStableFor
	for _, etcd := range s.all(node.Etcd) {
		if slices.Equal(s.reaching(etcd, a.endpoints...), a.endpoints) {
			d.providedBy, d.stableFor = etcd.Unit, s.stableFor(etcd)
		}
	}
	return d
}

// stableFor asks for a steady etcd only where it can be unsteady: a lone member has
// no elections. kubeadm's first member lists only itself for good, but others can
// join only a cluster that has an endpoint of its own.
func (p *plane) stableFor(etcd *node.Service) string {
	var shared bool
	if admin, err := p.node.Kubeconfig(adminKubeconfig); err == nil {
		to, _ := endpoint.Parse(admin.Server, 443)
		shared = !p.node.Host.IsLocal(to.Host)
	}
	discovers := etcd.Flags.Get("discovery")+etcd.Flags.Get("discovery-srv")+etcd.Flags.Get("discovery-endpoints") != ""
	if shared || discovers || len(etcd.Members()) > 1 || !etcd.Knows("initial-cluster") {
		return etcdStableFor
	}
	return ""
}

// overridesOf returns the URLs of each of an apiserver's --etcd-servers-overrides.
func overridesOf(apiserver *node.Service) (overrides [][]string) {
	for _, override := range apiserver.Flags.List("etcd-servers-overrides") {
		_, list, _ := strings.Cut(override, "#")
		if urls := strings.Split(list, ";"); !slices.ContainsFunc(overrides, func(o []string) bool { return slices.Equal(o, urls) }) {
			overrides = append(overrides, urls)
		}
	}
	return overrides
}

// addMember adds the gate for this node's own member.
func (s *service) addMember(apiservers []*service) {
	access, members, ok := s.memberAccess(apiservers)
	if !ok {
		s.cannotTell("how to reach %s: no client URL of its has a known CA, a name that its certificate covers and, if it wants one, a client certificate", s)
		return
	}
	d := &draft{name: "etcd-member", stableFor: s.stableFor(s.Service), providedBy: s.Unit, comment: "This node's own member commits. It must never hold etcd itself."}
	s.addEtcdCheck(d, s.from("listen-client-urls"), access)

	if peers := s.Members(); len(members) < len(peers) {
		// Members are taken to serve clients where they serve peers, and on the same port as this one.
		own, _ := endpoint.Parse(access.endpoints[0], node.EtcdPort)
		scheme := "https://"
		if isPlain(access.endpoints[0]) {
			scheme = "http://"
		}
		members = nil
		for _, peer := range peers {
			members = gate.AppendNew(members, scheme+endpoint.At(peer.Host, own.Port).String())
		}
	}
	if len(members) > max(1, len(s.reaching(s.Service, members...))) {
		access.endpoints, access.serverName = members, ""
		c := s.addEtcdCheck(d, s.from("initial-cluster"), access, set("require", "all"), set("write", "false"))
		c.reportAs("one-cluster").comment = "All members are up, and of one cluster with one leader."
	}
	servesFirst := len(apiservers) > 0 && len(s.reaching(s.Service, apiservers[0].Flags.List("etcd-servers")...)) > 0
	if s.keepOwn(d) && (s.cluster.etcd == "" || servesFirst) {
		s.cluster.etcd = d.name
	}
	if d.name == "etcd-member" && len(apiservers) == 0 { // then this member is all that "etcd" can mean
		alias := *d
		alias.name = "etcd"
		s.keepOwn(&alias)
	}
}

// memberAccess asks this member as an apiserver of this node does, and then also
// returns all the members that it names. With none, it asks as best it can.
func (s *service) memberAccess(apiservers []*service) (a etcdAccess, members []string, ok bool) {
	for _, apiserver := range apiservers {
		for _, a := range apiserver.etcds {
			if members, a.endpoints = a.endpoints, s.reaching(s.Service, a.endpoints...); len(a.endpoints) > 0 {
				return a, members, true
			}
		}
	}
	for _, url := range s.ClientURLs() {
		if !ok && s.Knows("listen-client-urls") {
			a, ok = s.ownAccess(url)
		}
	}
	return a, nil, ok
}

func (s *service) ownAccess(listenURL string) (etcdAccess, bool) {
	if url := bareURL(listenURL); !strings.HasPrefix(url, "https://") {
		return etcdAccess{endpoints: []string{url}}, url != ""
	}
	listener, _ := endpoint.Parse(listenURL, node.EtcdPort)
	cert, trusted := s.file("cert-file"), s.file("trusted-ca-file")
	url, serverName, covered := s.wayTo(listener)
	a := etcdAccess{endpoints: []string{url}, serverName: serverName}
	if a.ca, _ = s.issuer(s.serving, cert); a.ca == "" || !covered || trusted == "" {
		return a, a.ca != "" && covered
	}
	type pair struct{ cert, key string }
	beside := func(name string) pair { return pair{path.Dir(cert) + name + ".crt", path.Dir(cert) + name + ".key"} }
	peer := pair{s.file("peer-cert-file"), s.file("peer-key-file")}
	for _, client := range []pair{beside("/healthcheck-client"), beside("/client"), peer, {cert, s.file("key-file")}} {
		if a.cert, a.key = client.cert, client.key; s.logsIn(a.cert, trusted) && s.node.Exists(a.key) {
			return a, true
		}
	}
	// The files are wrong or yet to come. A peer's certificate must be a client's too.
	a.cert, a.key = peer.cert, peer.key
	return a, a.cert != "" && trusted == s.file("peer-trusted-ca-file")
}

// logsIn reports whether a server that trusts ca accepts cert from a client.
func (p *plane) logsIn(cert, ca string) bool {
	chain := p.node.Certificates(cert)
	return pki.Signed(chain, p.node.Certificates(ca)) && pki.Allows(chain[0], x509.ExtKeyUsageClientAuth)
}
