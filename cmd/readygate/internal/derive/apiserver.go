package derive

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
)

const (
	// adminKubeconfig is where kubeadm puts the kubeconfig that has the cluster's own endpoint.
	adminKubeconfig = "/etc/kubernetes/admin.conf"
	readyComment    = "This node's apiserver is ready. In a script: readygate wait apiserver || exit"
)

// wayTo returns the URL of a listener of the service, by a name that its certificate
// must cover or, failing that, does cover. With no such way it returns the plainest,
// and another name to verify the certificate by.
func (s *service) wayTo(listener gate.Endpoint) (url, serverName string, ok bool) {
	plainest, file := cmp.Or(listener.Host, "127.0.0.1"), s.Path(s.serving.flag)
	hosts, chain := s.names(s.serving), s.node.Certificates(file)
	var covered []string
	if len(chain) > 0 {
		covered = slices.DeleteFunc(slices.Clone(chain[0].DNSNames), func(name string) bool { return strings.Contains(name, "*") })
		for _, ip := range chain[0].IPAddresses {
			covered = append(covered, ip.String())
		}
		likely := slices.Concat([]string{plainest, "localhost"}, s.node.Host.Own, covered)
		hosts = append(hosts, slices.DeleteFunc(likely, func(host string) bool { return chain[0].VerifyHostname(host) != nil })...)
	} else if file != "" { // kubeadm's certificate has the advertised address, and not loopback
		hosts = append(hosts, s.Flags.Get("advertise-address"))
	}
	for _, host := range hosts {
		if to := (gate.Endpoint{Host: host, Port: listener.Port}); host != "" && s.node.Host.Resolves(host) && s.node.Host.Reaches(to, listener) {
			return "https://" + to.String(), "", true
		}
	}
	return "https://" + endpoint.At(plainest, listener.Port).String(), cmp.Or(covered...), len(chain) == 0 || len(covered) > 0
}

// addReady adds the gate for this node's own apiserver.
func (s *service) addReady(clients []*service) {
	listener, known := s.mainListener()
	if !known || !s.Knows("tls-cert-file") {
		s.cannotTell("where %s listens, so there is no gate for it", s)
		return
	}
	cert := s.servingCert()
	if !s.fitsConfig(cert) {
		return
	}
	url, serverName, covered := s.wayTo(listener)
	if !covered {
		s.cannotTell("a name that %s covers, so there is no gate for %s", cert, s)
		return
	}
	login := s.login(clients)
	if login == nil {
		s.cannotTell("how to log in to %s, or the CA of its certificate, so there is no gate for it; write an apiserver check with a kubeconfig", s)
		return
	}
	d := &draft{name: "apiserver", providedBy: s.Unit, comment: readyComment}
	c := d.add(s.from("secure-port", "tls-cert-file"), "apiserver", append([]setting{set("url", url), set("server_name", serverName)}, login...)...)
	c.comment = "Not a load balancer, through which another master would answer."
	if !s.keepOwn(d) {
		return
	}
	if s.cluster.apiserver = cmp.Or(s.cluster.apiserver, d.name); s.store != nil {
		d.needs = []gate.Name{s.store.name}
		// Turns would add up on a cold start. No apiserver that is new enough for a pod hold needs them.
		if !s.Unit.IsPod() && len(s.store.holds) > 0 && s.hasOtherMasters() {
			s.store.until = d.name
		}
	}
}

// login returns the options with which a check verifies the apiserver and is let
// in, or nil. It prefers those that do not expire with some other service's credentials.
func (s *service) login(clients []*service) []setting {
	ca, generated := s.servingCert(), s.Flags.Get("tls-cert-file") == "" // then it carries its own CA
	if !generated {
		ca, _ = s.issuer(s.serving, ca)
	}
	// AlwaysAllow, which is the default, turns anonymous requests off.
	modes := s.Flags.List("authorization-mode")
	anonymous := s.Flags.Bool("anonymous-auth", true) && slices.Contains(modes, "RBAC") && !slices.Contains(modes, "AlwaysAllow")
	if ca != "" && anonymous && s.Flags.Get("authentication-config")+s.Flags.Get("authorization-config") == "" {
		return []setting{set("ca", ca)}
	}
	var own []string // the scheduler's is first, and has the fewest rights
	for _, client := range clients {
		own = append(own, client.kubeconfig)
	}
	for _, file := range append(own, "/etc/kubernetes/scheduler.conf", "/etc/kubernetes/controller-manager.conf", adminKubeconfig) {
		config, err := s.node.Kubeconfig(file)
		if err == nil && config.Unsupported == nil && strings.HasPrefix(config.Server, "https://") && s.trusts(config, s.servingCert()) {
			return []setting{set("kubeconfig", file)}
		}
	}
	if file := cmp.Or(own...); file != "" && !generated { // the files are wrong or yet to come
		return []setting{set("kubeconfig", file)}
	}
	for _, pair := range []struct{ cert, key string }{{"kubelet-client-certificate", "kubelet-client-key"}, {"tls-cert-file", "tls-private-key-file"}} {
		if cert, key := s.file(pair.cert), s.file(pair.key); ca != "" && key != "" && s.logsIn(cert, s.file("client-ca-file")) {
			return []setting{set("ca", ca), set("cert", cert), set("key", key)}
		}
	}
	return nil
}

func (s *service) hasOtherMasters() bool {
	count, _ := strconv.Atoi(s.Flags.Get("apiserver-count"))
	stores := endpoint.ParseAll(s.Flags.List("etcd-servers"), node.EtcdPort)
	return count > 1 ||
		len(stores) > 1 && slices.ContainsFunc(stores, func(e gate.Endpoint) bool { return !s.node.Host.IsLocal(e.Host) }) ||
		slices.ContainsFunc(s.all(node.Etcd), func(etcd *node.Service) bool { return len(etcd.Members()) > 1 })
}

// servingCert returns the path of the certificate that an apiserver shows, which it may make itself.
func (s *service) servingCert() string {
	return s.HostPath(cmp.Or(s.Flags.Get("tls-cert-file"), path.Join(cmp.Or(s.Flags.Get("cert-dir"), "/var/run/kubernetes"), "apiserver.crt")))
}

// mainListener returns where one of the three programs of Kubernetes serves HTTPS, if that is known.
func (s *service) mainListener() (_ gate.Endpoint, known bool) {
	main := append(s.Listeners(), gate.Endpoint{})[0]
	return main, main.Port != 0 && s.Knows("bind-address", "secure-port")
}
