package propose

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// A fileGate gathers the checks of the files that one service reads.
type fileGate struct {
	*Proposal
	service  *survey.Service
	reader   string
	draft    *draft
	advisory []check
}

func (p *Proposal) newFileGate(name gate.Name, s *survey.Service) *fileGate {
	return &fileGate{Proposal: p, service: s, reader: p.readerOf(s), draft: &draft{name: name}}
}

// readerOf returns the readable_by that matches the service's rights, or "".
func (p *Proposal) readerOf(s *survey.Service) string {
	if s.Unit == nil || s.Privileged {
		return ""
	}
	user, group := s.Unit.Value("Service", "User"), s.Unit.Value("Service", "Group")
	var obstacle string
	switch {
	case s.Unit.Bool("Service", "DynamicUser", false) && !p.node.HasUser(user):
		obstacle = "DynamicUser="
	case user == "" || user == "root" || user == "0":
		return ""
	case len(s.Unit.List("Service", "LoadCredential")) > 0:
		obstacle = "LoadCredential="
	case len(s.Unit.List("Service", "SupplementaryGroups")) > 0:
		obstacle = "SupplementaryGroups="
	case strings.Contains(s.Unit.Value("Service", "AmbientCapabilities"), "CAP_DAC"):
		obstacle = "AmbientCapabilities="
	case group != "" && group != user:
		return user + ":" + group
	default:
		return user
	}
	p.gap("Who must be able to read the files of %s: with %s its rights are not a plain user's, so its checks have no readable_by.", s, obstacle)
	return ""
}

// writable reports whether text from the node can stand in a config as itself.
func (p *Proposal) writable(text string) bool {
	ok := gate.Printable(text) == text && !strings.ContainsAny(text, "*?[\\\u00a0\u202f") && text == strings.TrimSpace(text)
	if !ok {
		p.gap("How to check %q, which has a wildcard or an unprintable character.", text)
	}
	return ok
}

// pathOf returns the host's path for a file that a flag of s names, or "".
func (p *Proposal) pathOf(s *survey.Service, flag string) string {
	return p.hostPath(s, flag, s.Flags.Get(flag))
}

func (p *Proposal) hostPath(s *survey.Service, flag, name string) string {
	file := s.HostPath(name)
	if name != "" && file == "" {
		p.gap("Where the host has %s, the --%s of %s.", name, flag, s)
	}
	if file == "" || !p.writable(file) {
		return ""
	}
	p.noteAbsence(file)
	return file
}

// noteAbsence admits that the proposal was made without the file's content.
func (p *Proposal) noteAbsence(file string) {
	switch _, err := p.node.ReadFile(file); {
	case errors.Is(err, fs.ErrPermission):
		p.gap("What some certificates and kubeconfigs hold: run init as root.")
	case errors.Is(err, fs.ErrNotExist) && !slices.Contains(p.missing, file):
		p.missing = append(p.missing, file)
	}
}

// pair checks a certificate without which the service is of no use.
func (g *fileGate) pair(certFlag, keyFlag string, caFlags ...string) {
	cert := g.pathOf(g.service, certFlag)
	if cert == "" {
		return
	}
	// A trusted CA is the one for the other side's certificates, and need not be this one's.
	var cas []string
	for _, flag := range caFlags {
		cas = append(cas, g.pathOf(g.service, flag))
	}
	g.draft.add(check{kind: "cert"}.with("path", cert).with("key", g.pathOf(g.service, keyFlag)).with("ca", g.issuer(cert, cas)).with("readable_by", g.reader))
	g.expiry(certFlag)
}

// pairWithAdvisoryExpiry checks a certificate that must be there, but whose expiry leaves the service useful.
func (g *fileGate) pairWithAdvisoryExpiry(certFlag, keyFlag string) {
	g.pem(certFlag, keyFlag)
	g.expiry(certFlag)
}

func (g *fileGate) expiry(flag string) {
	if cert := g.pathOf(g.service, flag); cert != "" {
		g.advisory = append(g.advisory, check{kind: "cert", id: "expiry-" + flag}.with("path", cert).withYAML("min_validity", "30d"))
	}
}

// issuer returns the first of the CA files that has signed cert, or "".
func (p *Proposal) issuer(cert string, cas []string) string {
	chain := p.node.Certificates(cert)
	for _, ca := range cas {
		if ca != "" && survey.Signed(chain, p.node.Certificates(ca)) {
			return ca
		}
	}
	return ""
}

// pem checks files that are whole once they have their last line.
func (g *fileGate) pem(flags ...string) { g.files(flags, setting{"contains", scalar("-----END")}) }

func (g *fileGate) plain(flags ...string) { g.files(flags, setting{"not_empty", "true"}) }

func (g *fileGate) files(flags []string, want setting) {
	for _, flag := range flags {
		names := []string{g.service.Flags.Get(flag)}
		if flag == "service-account-key-file" {
			names = g.service.Flags[flag]
		}
		for _, name := range names {
			g.file(g.hostPath(g.service, flag, name), want)
		}
	}
}

func (g *fileGate) file(file string, want setting) {
	covered := slices.ContainsFunc(g.draft.checks, func(c check) bool {
		return slices.ContainsFunc(c.options, func(o setting) bool { return o.value == scalar(file) })
	})
	if file != "" && !covered {
		g.draft.add(check{kind: "file"}.with("path", file).withYAML(want.key, want.value).with("readable_by", g.reader))
	}
}

func (g *fileGate) finish() {
	d := g.draft
	if !g.keep(d) {
		return
	}
	d.comment = "The files that " + g.service.String() + " reads."
	if d.hold(g.service); g.service.Pod != nil {
		d.comment += " They hold nothing: kubelet retries a static pod by itself, and holding kubelet would keep every pod here down for one certificate."
	} else if slices.ContainsFunc(d.checks, func(c check) bool { return c.kind == "cert" }) {
		d.comment += " A cert check also fails once its certificate has expired, when no peer would accept it. To start anyway, use `readygate bypass " +
			string(d.name) + "`."
	}
	for i, c := range g.advisory {
		if i == 0 {
			c.comment = "A coming expiry is reported and exported, but never closes the gate."
		}
		d.add(c)
	}
}

func (p *Proposal) addEtcdFiles(etcd *survey.Service) {
	g := p.newFileGate("etcd-certs", etcd)
	g.pair("cert-file", "key-file", "trusted-ca-file", "ca-file")
	g.pair("peer-cert-file", "peer-key-file", "peer-trusted-ca-file", "peer-ca-file")
	g.pair("client-cert-file", "client-key-file", "trusted-ca-file")
	g.pair("peer-client-cert-file", "peer-client-key-file", "peer-trusted-ca-file")
	g.pem("trusted-ca-file", "ca-file", "peer-trusted-ca-file", "peer-ca-file")
	g.finish()
}

func (p *Proposal) addAPIServerFiles(apiserver *survey.Service) {
	g := p.newFileGate("apiserver-certs", apiserver)
	g.pair("tls-cert-file", "tls-private-key-file", "client-ca-file")
	g.pair("etcd-certfile", "etcd-keyfile", "etcd-cafile")
	g.pairWithAdvisoryExpiry("kubelet-client-certificate", "kubelet-client-key")
	g.pairWithAdvisoryExpiry("proxy-client-cert-file", "proxy-client-key-file")
	g.pem("client-ca-file", "etcd-cafile", "requestheader-client-ca-file", "kubelet-certificate-authority", "oidc-ca-file",
		"service-account-key-file", "service-account-signing-key-file")
	g.plain("encryption-provider-config", "audit-policy-file", "admission-control-config-file", "authentication-config", "authorization-config")
	g.files([]string{"token-auth-file"}, setting{"type", "file"}) // which may be empty
	g.finish()
}

func (p *Proposal) addClientFiles(client *survey.Service) {
	g := p.newFileGate(gate.Name(strings.TrimPrefix(string(client.Role), "kube-")+"-files"), client)
	if file := p.node.KubeconfigOf(client); file != "" && p.writable(file) {
		p.noteAbsence(file)
		g.file(file, setting{"not_empty", "true"})
		if config, err := p.node.Kubeconfig(file); err == nil {
			for _, name := range config.Files() {
				g.file(p.hostPath(client, "kubeconfig", name), setting{"not_empty", "true"})
			}
		}
	}
	g.plain("config")
	g.pairWithAdvisoryExpiry("tls-cert-file", "tls-private-key-file")
	g.pem("root-ca-file", "client-ca-file", "service-account-private-key-file", "cluster-signing-cert-file", "cluster-signing-key-file")
	g.finish()
}

// siblingCAs returns where the issuer of a certificate is usually kept.
func siblingCAs(cert string) []string {
	return []string{path.Join(path.Dir(cert), "ca.crt"), path.Join(path.Dir(cert), "ca.pem")}
}
