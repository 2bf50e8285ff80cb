package propose

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/probes"
)

// addServers adds the gates that ask etcd and the apiserver.
func (p *Proposal) addServers(clients []*survey.Service) {
	apiservers := p.all(survey.APIServer)
	if len(apiservers) == 0 {
		for _, etcd := range p.all(survey.Etcd) {
			p.addOwnEtcd(etcd)
		}
		for _, client := range clients {
			p.addRemoteAPIServer(client)
		}
	}
	for i, apiserver := range apiservers {
		store := p.addStore(apiserver)
		ready := &draft{name: "apiserver", comment: "This node's apiserver is ready."}
		if store != nil {
			ready.needs = []gate.Name{store.name}
		}
		if c, ok := p.apiserverCheck(apiserver, clients); ok {
			ready.add(c)
		}
		if i == 0 {
			for _, client := range clients {
				ready.hold(client)
			}
		}
		if apiserver.Pod != nil {
			ready.comment += " It must not hold kubelet, which starts the apiserver. In a script: readygate wait apiserver || exit"
		}
		if p.keep(ready) && store != nil && len(store.holds) > 0 && p.severalMasters(apiserver) {
			store.until = ready.name
		}
	}
}

func (p *Proposal) severalMasters(apiserver *survey.Service) bool {
	count, _ := strconv.Atoi(apiserver.Flags.Get("apiserver-count"))
	stores := probes.ParseEndpoints(apiserver.Flags.List("etcd-servers"), survey.EtcdPort)
	return count > 1 ||
		len(stores) > 1 && slices.ContainsFunc(stores, func(e probes.Endpoint) bool { return !p.node.Host.IsLocal(e.Host) }) ||
		slices.ContainsFunc(p.all(survey.Etcd), func(etcd *survey.Service) bool { return len(etcd.Members()) > 1 })
}

const writeChoice = "A write must commit, so an etcd that is full (NOSPACE) closes this gate. Compacting, defragmenting and disarming " +
	"need only etcdctl. To let the apiserver start on a full etcd, add `write: false`."

// addStore adds the gate for the etcd that an apiserver uses.
func (p *Proposal) addStore(apiserver *survey.Service) *draft {
	var endpoints []string
	for _, text := range apiserver.Flags.List("etcd-servers") {
		if u, ok := bareURL(text); !ok || len(endpoints) > 0 && isPlain(u) != isPlain(endpoints[0]) {
			p.gap("One of the --etcd-servers of %s, which is no http or https URL like the others.", apiserver)
		} else if !slices.Contains(endpoints, u) {
			endpoints = append(endpoints, u)
		}
	}
	if len(endpoints) == 0 {
		p.gap("Which etcd %s uses.", apiserver)
		return nil
	}
	c := check{kind: "etcd", comment: writeChoice}.withYAML("endpoints", list(endpoints))
	// Like the apiserver, ignore the TLS files where no endpoint has TLS.
	if !isPlain(endpoints[0]) {
		for _, o := range []struct{ key, flag string }{{"ca", "etcd-cafile"}, {"cert", "etcd-certfile"}, {"key", "etcd-keyfile"}} {
			file := p.pathOf(apiserver, o.flag)
			if file == "" && apiserver.Flags.Get(o.flag) != "" {
				return nil
			}
			c = c.with(o.key, file)
		}
	}
	d := &draft{name: "etcd", stableFor: "3s", comment: "etcd commits, through any endpoint that the apiserver uses. It must never hold etcd itself."}
	if d.hold(apiserver); apiserver.Pod != nil {
		d.comment = "etcd commits, through any endpoint that the apiserver uses. It holds nothing: kubelet must run, whether it starts etcd or etcd is elsewhere."
	}
	d.add(c)
	p.keep(d)
	return d
}

func isPlain(endpoint string) bool { return strings.HasPrefix(endpoint, "http://") }

// bareURL returns an endpoint without any password or query.
func bareURL(text string) (string, bool) {
	scheme, _, hasScheme := strings.Cut(text, "://")
	e, ok := probes.ParseEndpoint(text, survey.EtcdPort)
	switch {
	case !ok || e.Socket != "" || e.Port < 1 || e.Port > 65535 || hasScheme && scheme != "http" && scheme != "https":
		return "", false
	case e.Host == "":
		e.Host = "127.0.0.1"
	}
	if hasScheme {
		return scheme + "://" + e.String(), true
	}
	return e.String(), true
}

// addOwnEtcd adds the gate for a member on a node without an apiserver.
func (p *Proposal) addOwnEtcd(etcd *survey.Service) {
	d := &draft{name: "etcd", stableFor: "3s", comment: "This member commits. Add the units that use it as holds, but never etcd itself."}
	for _, text := range etcd.ClientURLs() {
		if c, ok := p.ownEtcdCheck(etcd, text); ok {
			d.add(c)
			p.keep(d)
			return
		}
	}
	p.gap("How to reach %s: no client URL of its has a known CA, a name that its certificate covers and, if it wants one, a client certificate.", etcd)
}

func (p *Proposal) ownEtcdCheck(etcd *survey.Service, listenURL string) (check, bool) {
	c := check{kind: "etcd", comment: writeChoice}
	endpoint, ok := bareURL(listenURL)
	if !ok || !strings.HasPrefix(endpoint, "https://") {
		return c.withYAML("endpoints", list([]string{endpoint})), ok
	}
	listener, _ := probes.ParseEndpoint(listenURL, survey.EtcdPort)
	cert, trusted := p.pathOf(etcd, "cert-file"), p.pathOf(etcd, "trusted-ca-file")
	ca := p.issuer(cert, append([]string{trusted}, siblingCAs(cert)...))
	to, serverName, covered := p.localName(listener, p.node.Certificates(cert))
	if ca == "" || !covered {
		return c, false
	}
	c = c.withYAML("endpoints", list([]string{"https://" + to.String()})).with("server_name", serverName).with("ca", ca)
	if trusted == "" {
		return c, true
	}
	dir := path.Dir(cert)
	for _, pair := range []struct{ cert, key string }{
		{dir + "/healthcheck-client.crt", dir + "/healthcheck-client.key"},
		{dir + "/client.crt", dir + "/client.key"},
		{p.pathOf(etcd, "peer-cert-file"), p.pathOf(etcd, "peer-key-file")},
		{cert, p.pathOf(etcd, "key-file")},
	} {
		if p.logsIn(pair.cert, trusted) && pair.key != "" && p.node.Exists(pair.key) {
			return c.with("cert", pair.cert).with("key", pair.key), true
		}
	}
	return c, false
}

// logsIn reports whether a server that trusts ca accepts cert from a client.
func (p *Proposal) logsIn(cert, ca string) bool {
	chain := p.node.Certificates(cert)
	return survey.Signed(chain, p.node.Certificates(ca)) &&
		(len(chain[0].ExtKeyUsage) == 0 || slices.Contains(chain[0].ExtKeyUsage, x509.ExtKeyUsageClientAuth))
}

// localName returns a way to a listener of this node's by a name that its
// certificate covers. Failing that it returns the plainest way, and another name
// to verify the certificate by. Any name does for a certificate yet to come.
func (p *Proposal) localName(listener probes.Endpoint, chain []*x509.Certificate) (to probes.Endpoint, serverName string, ok bool) {
	plainest := probes.Endpoint{Host: cmp.Or(listener.Host, "127.0.0.1"), Port: listener.Port}
	if len(chain) == 0 {
		return plainest, "", true
	}
	covered := slices.DeleteFunc(slices.Clone(chain[0].DNSNames), func(name string) bool { return strings.Contains(name, "*") })
	for _, ip := range chain[0].IPAddresses {
		covered = append(covered, ip.String())
	}
	for _, name := range slices.Concat([]string{plainest.Host, "localhost"}, p.node.Host.Own(), covered) {
		to := probes.Endpoint{Host: name, Port: listener.Port}
		if p.node.Host.Resolves(name) && p.node.Host.Reaches(to, listener) && chain[0].VerifyHostname(name) == nil {
			return to, "", true
		}
	}
	if len(covered) == 0 {
		return plainest, "", false
	}
	return plainest, covered[0], true
}

func (p *Proposal) apiserverCheck(apiserver *survey.Service, clients []*survey.Service) (check, bool) {
	listeners := apiserver.Listeners()
	if len(listeners) == 0 || listeners[0].Port == 0 {
		p.gap("Where %s listens, so there is no gate for it.", apiserver)
		return check{}, false
	}
	cert, generated := apiserver.ServingCert()
	if !p.writable(cert) {
		return check{}, false
	}
	chain := p.node.Certificates(cert)
	to, serverName, covered := p.localName(listeners[0], chain)
	if len(chain) == 0 && !generated {
		// kubeadm's certificate has the advertised address, and not loopback.
		if advertised := apiserver.Flags.Get("advertise-address"); listeners[0].Host == "" && slices.Contains(p.node.Host.Own(), advertised) {
			to.Host = advertised
		}
		p.gap("Whether the certificate of %s will cover %s, which its gate looks at.", apiserver, to.Host)
	}
	c := check{kind: "apiserver", comment: "Not a load balancer, through which another master would answer."}.with("url", "https://"+to.String()).with("server_name", serverName)
	if !covered {
		p.gap("A name that %s covers, so there is no gate for %s.", cert, apiserver)
		return c, false
	}
	if file := p.chooseKubeconfig(chain, generated, clients); file != "" {
		return c.with("kubeconfig", file), true
	}

	clientCA := p.pathOf(apiserver, "client-ca-file")
	ca := p.issuer(cert, slices.Concat([]string{clientCA}, siblingCAs(cert), []string{cert}))
	switch {
	case generated:
		ca = cert // which carries its own CA
	case len(chain) == 0:
		ca = clientCA
	}
	if ca == "" {
		p.gap("The CA of the certificate of %s, so there is no gate for it.", apiserver)
		return c, false
	}
	c = c.with("ca", ca)
	if allowsAnonymous(apiserver.Flags) {
		return c, true
	}
	for _, pair := range []struct{ cert, key string }{{"kubelet-client-certificate", "kubelet-client-key"}, {"tls-cert-file", "tls-private-key-file"}} {
		if own, key := p.pathOf(apiserver, pair.cert), p.pathOf(apiserver, pair.key); key != "" && p.logsIn(own, clientCA) {
			return c.with("cert", own).with("key", key), true
		}
	}
	p.gap("How to log in to %s, which refuses anonymous requests, so there is no gate for it. Write an apiserver check with a kubeconfig.", apiserver)
	return c, false
}

func allowsAnonymous(flags survey.Flags) bool {
	// AlwaysAllow, which is the default, turns anonymous requests off.
	modes := flags.List("authorization-mode")
	return flags.Bool("anonymous-auth", true) && flags.Get("authentication-config") == "" &&
		slices.Contains(modes, "RBAC") && !slices.Contains(modes, "AlwaysAllow")
}

// chooseKubeconfig returns one with which a check can verify the apiserver and
// log in. The scheduler's has the fewest rights, and kubelet's is never one.
func (p *Proposal) chooseKubeconfig(serving []*x509.Certificate, generated bool, clients []*survey.Service) string {
	var own []string
	for _, client := range clients {
		own = append(own, p.node.KubeconfigOf(client))
	}
	own = slices.DeleteFunc(own, func(file string) bool { return file == "" || !p.writable(file) })
	late := len(serving) == 0 && !generated
	for _, file := range append(own, "/etc/kubernetes/scheduler.conf", "/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/admin.conf") {
		config, err := p.node.Kubeconfig(file)
		if err != nil || config.Unsupported != nil || config.InsecureSkipVerify || !strings.HasPrefix(config.Server, "https://") {
			continue
		}
		if late || survey.Signed(serving, append(survey.ParseCertificates(config.CA.Data), p.node.Certificates(config.CA.Path)...)) {
			return file
		}
	}
	// A kubeconfig that is yet to come is the best guess when the certificate is too.
	if i := slices.IndexFunc(own, func(file string) bool { return !p.node.Exists(file) }); i >= 0 && late {
		return own[i]
	}
	return ""
}

// addRemoteAPIServer holds a client for an apiserver that runs elsewhere.
func (p *Proposal) addRemoteAPIServer(client *survey.Service) {
	file := p.node.KubeconfigOf(client)
	if file == "" || !p.writable(file) {
		p.gap("Which apiserver %s uses.", client)
		return
	}
	c := check{kind: "apiserver"}
	if master, err := url.Parse(client.Flags.Get("master")); err == nil && master.Host != "" {
		c = c.with("url", master.Scheme+"://"+master.Host)
	}
	d := &draft{name: "apiserver", comment: "The apiserver that " + client.String() + " uses is ready."}
	d.add(c.with("kubeconfig", file))
	d.hold(client)
	p.keep(d)
}
