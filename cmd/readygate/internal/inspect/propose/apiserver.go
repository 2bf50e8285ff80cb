package propose

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/probes"
)

// rule returns the first rule for a flag.
func (s *service) rule(flag string) rule {
	all := rules(s.Role)
	return all[slices.IndexFunc(all, func(r rule) bool { return r.flag == flag })]
}

// wayTo returns a way to a listener of the service by a name that the
// certificate of that flag must cover or, failing that, does cover. With no such
// way it returns the plainest, and another name to verify the certificate by.
func (s *service) wayTo(listener probes.Endpoint, flag string) (to probes.Endpoint, serverName string, ok bool) {
	reaches := func(host string) bool {
		return s.node.Host.Resolves(host) && s.node.Host.Reaches(probes.Endpoint{Host: host, Port: listener.Port}, listener)
	}
	to = probes.Endpoint{Host: cmp.Or(listener.Host, "127.0.0.1"), Port: listener.Port}
	required := s.names(s.rule(flag))
	if i := slices.IndexFunc(required, reaches); i >= 0 {
		return probes.Endpoint{Host: required[i], Port: listener.Port}, "", true
	}
	if s.node.Plan != nil && s.Role == survey.APIServer {
		return to, s.node.Plan.ServerName, true
	}
	chain := s.node.Certificates(s.Path(flag))
	if len(chain) == 0 {
		// kubeadm's certificate has the advertised address, and not loopback.
		if advertised := s.Flags.Get("advertise-address"); s.Path(flag) != "" && advertised != "" && reaches(advertised) {
			to.Host = advertised
		}
		if s.Path(flag) != "" {
			s.gap("Whether the certificate of %s will cover %s, which its gate looks at.", s, to.Host)
		}
		return to, "", true
	}
	covered := slices.DeleteFunc(slices.Clone(chain[0].DNSNames), func(name string) bool { return strings.Contains(name, "*") })
	for _, ip := range chain[0].IPAddresses {
		covered = append(covered, ip.String())
	}
	for _, name := range slices.Concat([]string{to.Host, "localhost"}, s.node.Host.Own(), covered) {
		if reaches(name) && chain[0].VerifyHostname(name) == nil {
			return probes.Endpoint{Host: name, Port: listener.Port}, "", true
		}
	}
	return to, cmp.Or(covered...), len(covered) > 0
}

// readyGate returns the gate for this node's own apiserver, or nil.
func (s *service) readyGate(clients []*service) *draft {
	listeners := s.Listeners()
	if len(listeners) == 0 || listeners[0].Port == 0 {
		s.gap("Where %s listens, so there is no gate for it.", s)
		return nil
	}
	cert, generated := s.ServingCert()
	if !s.fitsConfig(cert) {
		return nil
	}
	to, serverName, covered := s.wayTo(listeners[0], "tls-cert-file")
	if !covered {
		s.gap("A name that %s covers, so there is no gate for %s.", cert, s)
		return nil
	}
	ca := cert // which carries its own CA
	if !generated {
		ca = s.issuer(s.rule("tls-cert-file"), cert)
	}
	login, ok := s.login(ca, clients)
	if !ok {
		s.gap("How to log in to %s, or the CA of its certificate, so there is no gate for it. Write an apiserver check with a kubeconfig.", s)
		return nil
	}
	d := &draft{name: "apiserver", providedBy: s.Name(), comment: "This node's apiserver is ready. In a script: readygate wait apiserver || exit"}
	c := newCheck("apiserver", own("url", "https://"+to.String()), own("server_name", serverName)).with(login...)
	c.comment = "Not a load balancer, through which another master would answer."
	d.add(c)
	return d
}

// login returns the options with which a check verifies the apiserver and is let
// in. It prefers those that do not expire with some other service's credentials.
func (s *service) login(ca string, clients []*service) ([]setting, bool) {
	if ca != "" && allowsAnonymous(s.Flags) && (s.node.Plan == nil || !s.node.Plan.Assumed) {
		return []setting{paths("ca", ca)}, true
	}
	if file := s.chooseKubeconfig(clients); file != "" {
		return []setting{paths("kubeconfig", file)}, true
	}
	for _, pair := range []struct{ cert, key string }{{"kubelet-client-certificate", "kubelet-client-key"}, {"tls-cert-file", "tls-private-key-file"}} {
		if cert, key := s.file(pair.cert), s.file(pair.key); ca != "" && key != "" && s.logsIn(cert, s.file("client-ca-file")) {
			return []setting{paths("ca", ca), paths("cert", cert), paths("key", key)}, true
		}
	}
	return nil, false
}

func allowsAnonymous(flags survey.Flags) bool {
	// AlwaysAllow, which is the default, turns anonymous requests off.
	modes := flags.List("authorization-mode")
	return flags.Bool("anonymous-auth", true) && flags.Get("authentication-config")+flags.Get("authorization-config") == "" &&
		slices.Contains(modes, "RBAC") && !slices.Contains(modes, "AlwaysAllow")
}

// chooseKubeconfig returns one that trusts the apiserver or, where the files are
// wrong or yet to come, a client's. The scheduler's has the fewest rights.
func (s *service) chooseKubeconfig(clients []*service) string {
	var own []string
	for _, client := range clients {
		if file := s.node.KubeconfigOf(client.Service); client.server != nil && file != "" {
			own = append(own, file)
		}
	}
	cert, generated := s.ServingCert()
	for _, file := range append(own, "/etc/kubernetes/scheduler.conf", "/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/admin.conf") {
		config, err := s.node.Kubeconfig(file)
		if err == nil && config.Unsupported == nil && strings.HasPrefix(config.Server, "https://") &&
			survey.Signed(s.node.Certificates(cert), append(survey.ParseCertificates(config.CA.Data), s.node.Certificates(config.CA.Path)...)) {
			return file
		}
	}
	if generated {
		return ""
	}
	return cmp.Or(own...)
}

func (s *service) hasOtherMasters() bool {
	count, _ := strconv.Atoi(s.Flags.Get("apiserver-count"))
	stores := probes.ParseEndpoints(s.Flags.List("etcd-servers"), survey.EtcdPort)
	return count > 1 ||
		len(stores) > 1 && slices.ContainsFunc(stores, func(e probes.Endpoint) bool { return !s.node.Host.IsLocal(e.Host) }) ||
		slices.ContainsFunc(s.all(survey.Etcd), func(etcd *survey.Service) bool { return len(etcd.Members()) > 1 })
}
