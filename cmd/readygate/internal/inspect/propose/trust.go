package propose

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/probes"
)

// serviceOf returns the service whose flag a source is, or nil if this node has none.
func (s *service) serviceOf(from source) *survey.Service {
	if from.role == "" {
		return s.Service
	}
	for _, other := range s.all(from.role) {
		switch {
		case s.Role == survey.Etcd && len(s.dialled(other, s.Service)) == 0:
		case other.Role == survey.Etcd && len(s.dialled(s.Service, other)) == 0:
		default:
			return other
		}
	}
	return nil
}

// issuer returns the CA file that a certificate must chain to, or "".
//
// A CA that a server trusts need not be the one that signed its own certificate,
// so one that has signed it wins. If none has, the certificate or the CA is wrong
// or yet to come, and the likeliest stays.
func (s *service) issuer(r rule, cert string) string {
	var named []string
	verifierKnown := !r.dialled
	for _, from := range r.issuers {
		if other := s.serviceOf(from); other != nil && other.Path(from.flag) != "" && s.fitsConfig(other.Path(from.flag)) {
			// readable_by covers the ca too, and another user's file may be closed to this one.
			if other == s.Service || s.user == "" || s.userOf(other) == s.user || s.node.IsPublic(other.Path(from.flag)) {
				named = append(named, other.Path(from.flag))
			}
			verifierKnown = verifierKnown || other != s.Service
		}
	}
	candidates := named
	if !verifierKnown {
		candidates = append(slices.Clip(named), path.Dir(cert)+"/ca.crt", path.Dir(cert)+"/ca.pem")
	}
	chain := s.node.Certificates(cert)
	if i := slices.IndexFunc(candidates, func(ca string) bool { return survey.Signed(chain, s.node.Certificates(ca)) }); i >= 0 {
		return candidates[i]
	}
	return cmp.Or(named...)
}

// names returns the hosts that a certificate must cover. They come from flags and
// kubeconfigs, never from the certificate, which may be the wrong one.
func (s *service) names(r rule) []string {
	urls := s.Flags.List(r.names)
	if r.dialled {
		for _, client := range s.services {
			if config, err := s.node.Kubeconfig(s.node.KubeconfigOf(client)); err != nil || config.ServerName == "" && !config.InsecureSkipVerify {
				urls = append(urls, s.dialled(client, s.Service)...)
			}
		}
	}
	var hosts []string
	for _, url := range urls {
		if to, ok := probes.ParseEndpoint(url, 0); ok && to.Host != "" && strings.HasPrefix(url, "https://") && !slices.Contains(hosts, to.Host) && !s.mayServeBySNI(to.Host) {
			hosts = append(hosts, to.Host)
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
func (p *Proposal) dialled(client, server *survey.Service) []string {
	var urls []string
	switch {
	case client.Role == survey.APIServer && server.Role == survey.Etcd:
		urls = slices.Concat(client.Flags.List("etcd-servers"), slices.Concat(overridesOf(client)...))
	case isClient(client) && server.Role == survey.APIServer:
		urls = []string{p.serverOf(client)}
	}
	return slices.DeleteFunc(urls, func(url string) bool { return !p.reaches(url, server) })
}

func (p *Proposal) reaches(url string, server *survey.Service) bool {
	to, ok := probes.ParseEndpoint(url, survey.EtcdPort)
	return ok && slices.ContainsFunc(server.Listeners(), func(l probes.Endpoint) bool { return p.node.Host.Reaches(to, l) })
}

func isClient(s *survey.Service) bool {
	return s.Role == survey.Scheduler || s.Role == survey.ControllerManager
}

// serverOf returns the URL of the apiserver that a client uses, or "".
func (p *Proposal) serverOf(client *survey.Service) string {
	server := ""
	if p.node.Plan != nil {
		server = p.node.Plan.Server
	} else if config, err := p.node.Kubeconfig(p.node.KubeconfigOf(client)); err == nil {
		server = config.Server
	}
	return cmp.Or(masterOf(client), server)
}

func masterOf(client *survey.Service) string {
	master := client.Flags.Get("master")
	if !strings.Contains(master, "://") && client.Flags.Get("kubeconfig") == "" {
		master = "http://" + master
	}
	url, _ := bareURL(master)
	return url
}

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
