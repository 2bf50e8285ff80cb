package derive

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
	"readygate/probes/pki"
)

// serviceOf returns the service whose flag a source is, or nil if this node has none.
func (s *service) serviceOf(from source) *node.Service {
	if from.role == "" {
		return s.Service
	}
	for _, other := range s.all(from.role) { // a node may have several etcds, each with its own apiserver
		if s.Role != node.Etcd && other.Role != node.Etcd || len(s.dialled(other, s.Service))+len(s.dialled(s.Service, other)) > 0 {
			return other
		}
	}
	return nil
}

// mayUse reports whether the service's checks may lean on a file that other names.
// Another program's fault must not hold this one, nor a file that only another user may read.
func (s *service) mayUse(other *node.Service, file string) bool {
	readable := s.user == "" || userOf(other) == s.user || !s.Contained() && s.node.IsPublic(file)
	return file != "" && s.fitsConfig(file) && (other == s.Service || readable && s.node.Exists(file))
}

// issuer returns the CA file that a certificate must chain to, or "".
//
// A CA that a server trusts need not be the one that signed its own certificate,
// so one that has signed it wins. If none has, the likeliest stays. That is sure
// only if this node has the program that will verify the certificate.
func (s *service) issuer(r rule, cert string) (ca string, sure bool) {
	var named []string
	sure = !r.serving
	for _, from := range r.issuers {
		if other := s.serviceOf(from); other != nil && s.mayUse(other, other.Path(from.flag)) {
			named, sure = append(named, other.Path(from.flag)), sure || other != s.Service
		}
	}
	candidates := named
	if !sure {
		candidates = append(slices.Clip(named), path.Dir(cert)+"/ca.crt", path.Dir(cert)+"/ca.pem")
	}
	chain := s.node.Certificates(cert)
	if i := slices.IndexFunc(candidates, func(ca string) bool { return pki.Signed(chain, s.node.Certificates(ca)) }); i >= 0 {
		return candidates[i], i < len(named)
	}
	if len(chain) > 0 && !sure {
		return "", false
	}
	return cmp.Or(named...), sure
}

// names returns the hosts that a certificate must cover. They come from flags and
// kubeconfigs, never from the certificate, which may be the wrong one.
func (s *service) names(r rule) []string {
	urls := s.Flags.List(r.names)
	if r.serving {
		for _, client := range slices.Concat(s.services, s.node.All(node.Kubelet)) {
			if config, err := s.node.Kubeconfig(s.node.KubeconfigOf(client)); err != nil || config.ServerName == "" && !config.InsecureSkipVerify {
				urls = append(urls, s.dialled(client, s.Service)...)
			}
		}
	}
	return s.hostsOf(urls)
}

// addSharedNames reports a name in this node's kubeconfigs that the apiserver's certificate
// lacks. It holds nothing: the name may be another master's, and not a load balancer's.
func (s *service) addSharedNames() {
	cert, kubeconfigs := s.Path("tls-cert-file"), []string{adminKubeconfig}
	for _, client := range slices.Concat(s.services, s.node.All(node.Kubelet)) {
		if masterOf(client) == "" {
			kubeconfigs = append(kubeconfigs, s.node.KubeconfigOf(client))
		}
	}
	var urls []string
	for _, file := range kubeconfigs {
		if config, err := s.node.Kubeconfig(file); err == nil && config.ServerName == "" && len(s.reaching(s.Service, config.Server)) == 0 && s.trusts(config, cert) {
			urls = append(urls, config.Server)
		}
	}
	if names := s.hostsOf(urls); names != nil && s.fitsConfig(cert) {
		s.reports.add("the servers in this node's kubeconfigs", "cert", set("path", cert), set("names", names...)).reportAs("names-in-kubeconfigs")
	}
}

// trusts reports whether a kubeconfig has the CA that signed cert.
func (p *plane) trusts(config *pki.Context, cert string) bool {
	embedded, _ := pki.ParseCertificates("", config.CA.Data) // it may name a file instead
	return pki.Signed(p.node.Certificates(cert), append(embedded, p.node.Certificates(config.CA.Path)...))
}

// hostsOf returns the hosts for which the service shows its main certificate.
func (s *service) hostsOf(urls []string) (hosts []string) {
	for _, url := range urls {
		if to, ok := endpoint.Parse(url, 443); ok && strings.HasPrefix(url, "https://") && !s.mayServeBySNI(to.Host) {
			hosts = gate.AppendNew(hosts, to.Host)
		}
	}
	return hosts
}

// mayServeBySNI reports whether another certificate than the main one may be shown for host.
func (s *service) mayServeBySNI(host string) bool {
	return slices.ContainsFunc(s.Flags["tls-sni-cert-key"], func(value string) bool {
		cert, _, names := splitSNI(value)
		if names != "" {
			return strings.Contains(names, "*") || slices.Contains(strings.Split(names, ","), host)
		}
		chain := s.node.Certificates(s.HostPath(cert))
		return len(chain) == 0 || chain[0].VerifyHostname(host) == nil || chain[0].Subject.CommonName == host
	})
}

// splitSNI reads CERT,KEY[:NAMES].
func splitSNI(value string) (cert, key, names string) {
	files, names, _ := strings.Cut(value, ":")
	cert, key, _ = strings.Cut(files, ",")
	return strings.TrimSpace(cert), strings.TrimSpace(key), strings.ReplaceAll(names, " ", "")
}

// dialled returns the URLs by which one service of this node reaches another.
func (p *plane) dialled(client, server *node.Service) []string {
	switch {
	case client.Role == node.APIServer && server.Role == node.Etcd:
		return p.reaching(server, slices.Concat(client.Flags.List("etcd-servers"), slices.Concat(overridesOf(client)...))...)
	case client.Role != node.Etcd && client.Role != node.APIServer && server.Role == node.APIServer:
		return p.reaching(server, p.serverOf(client))
	}
	return nil
}

// reaching returns those of urls that lead to a service of this node.
func (p *plane) reaching(server *node.Service, urls ...string) []string {
	return slices.DeleteFunc(slices.Clone(urls), func(url string) bool {
		to, ok := endpoint.Parse(url, node.EtcdPort)
		return !ok || !slices.ContainsFunc(server.Listeners(), func(l gate.Endpoint) bool { return p.node.Host.Reaches(to, l) })
	})
}

// serverOf returns the URL of the apiserver that a client uses, or "".
func (p *plane) serverOf(client *node.Service) string {
	if config, err := p.node.Kubeconfig(p.node.KubeconfigOf(client)); err == nil {
		return cmp.Or(masterOf(client), config.Server)
	}
	return masterOf(client)
}

func masterOf(client *node.Service) string {
	master := client.Flags.Get("master")
	if !strings.Contains(master, "://") && client.Flags.Get("kubeconfig") == "" {
		master = "http://" + master
	}
	return bareURL(master)
}

// bareURL returns an endpoint without any password or query, or "" if a check cannot ask it.
func bareURL(text string) string {
	e, ok := endpoint.Parse(text, node.EtcdPort)
	scheme := text[:strings.Index(text, "://")+1] // with its colon
	if !ok || e.Socket != "" || e.Port < 1 || e.Port > 65535 || !slices.Contains([]string{"", "http:", "https:"}, scheme) {
		return ""
	}
	e.Host = cmp.Or(e.Host, "127.0.0.1")
	return strings.TrimPrefix(scheme+"//"+e.String(), "//")
}
