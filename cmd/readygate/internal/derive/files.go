package derive

import (
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/files"
)

// addRead checks a file, unless that is "", as the service's user reads it.
func (s *service) addRead(kind gate.Kind, file string, want ...setting) {
	if file != "" {
		s.files.add(s.source, kind, slices.Concat([]setting{set("path", file)}, want, []setting{set("readable_by", s.user)})...)
	}
}

func (s *service) addKeyPair(private string, public ...string) {
	s.files.add(s.source, "keypair", set("public", public...), set("private", private), set("readable_by", s.user))
}

func fileWith(want ...setting) func(*service, rule) {
	return func(s *service, r rule) { s.addRead("file", s.file(r.flag), want...) }
}

// bundleOf asks nothing of the dates, since a bundle may keep a CA that has expired.
func bundleOf(format string) func(*service, rule) {
	return func(s *service, r rule) {
		s.addRead("file", s.file(r.flag), set("format", format))
		s.addExpiry(r.flag, "cert", s.file(r.flag))
	}
}

// accepted returns the options for whether the other side will accept a certificate.
func (s *service) accepted(r rule, cert, key string) []setting {
	ca, sure := s.issuer(r, cert)
	if !sure {
		ca = ""
	}
	return []setting{set("key", key), set("ca", ca), set("names", s.names(r)...), set("usage", r.usage...)}
}

// addValidCert is for one that is of no use unless the other side accepts it.
func (s *service) addValidCert(r rule) {
	if cert, key := s.file(r.flag), s.file(r.key); cert != "" {
		s.addRead("cert", cert, s.accepted(r, cert, key)...)
		s.addExpiry(r.flag, "cert", cert)
	}
}

// addMatchingCert is for one that only one feature needs the other side to accept.
func (s *service) addMatchingCert(r rule) { s.addPair(r, s.file(r.flag), s.file(r.key)) }

func (s *service) addSNICerts(r rule) {
	for _, value := range s.Flags[r.flag] {
		cert, key, _ := splitSNI(value)
		s.addPair(r, s.fileNamed(r.flag, cert), s.fileNamed(r.flag, key))
	}
}

func (s *service) addSigningCert(r rule) {
	s.addExpiry(r.flag, "cert", s.file(r.flag))
	s.addMatchingCert(r)
	s.addRead("file", s.file(r.flag), set("format", "one-certificate"))
}

func (s *service) addPair(r rule, cert, key string) {
	if cert == "" {
		return
	}
	if !r.late && key != "" {
		s.addKeyPair(key, cert)
	} else {
		s.addRead("file", cert, set("type", "file"))
		s.addRead("file", key, set("type", "file"))
	}
	s.addExpiry(r.flag, "cert", cert, s.accepted(r, cert, key)...)
}

// addCloudConfig leaves out what is often left over from before an external provider.
func (s *service) addCloudConfig(r rule) {
	if s.Flags.Get(r.with) != "external" {
		s.addRead("file", s.file(r.flag), set("type", "file"))
	}
}

func (s *service) addPublicKeys(r rule) {
	for _, name := range s.Flags[r.flag] {
		s.addRead("file", s.fileNamed(r.flag, name), set("format", "public-keys"))
	}
}

func (s *service) addPrivateKey(r rule) {
	key := s.file(r.flag)
	if key == "" {
		return
	}
	var public []string
	if other := s.serviceOf(r.issuers[0]); other != nil {
		for _, name := range other.Flags[r.issuers[0].flag] {
			if file := other.HostPath(name); s.mayUse(other, file) {
				public = append(public, file)
			}
		}
	}
	if len(public) == 0 {
		public = []string{key} // which then only has to be whole
	}
	s.addKeyPair(key, public...)
}

// addKubeconfig reports whether a check can use the file as the service does.
func (s *service) addKubeconfig(flag, file string) bool {
	config, err := s.node.Kubeconfig(file)
	if err == nil && slices.ContainsFunc(config.Files(), func(name string) bool { return s.HostPath(name) != name && !files.Within(name, path.Dir(file)) }) {
		s.cannotTell("what the files hold that %s names, since %s sees them at other paths than the host", file, s)
		s.addRead("file", file, set("not_empty", "true"))
		return false
	}
	s.addRead("kubeconfig", file)
	s.addExpiry(flag, "kubeconfig", file)
	return file != "" && (err != nil || config.Unsupported == nil)
}

func (s *service) addOtherKubeconfig(r rule) { s.addKubeconfig(r.flag, s.file(r.flag)) }

// addOwnKubeconfig also drafts the gate that asks the apiserver just as the client will.
func (s *service) addOwnKubeconfig(r rule) {
	file, master := s.fileNamed(r.flag, s.node.KubeconfigName(s.Service)), masterOf(s.Service)
	if !s.addKubeconfig(r.flag, file) && (file != "" || !isPlain(master)) {
		return
	}
	s.asks, s.kubeconfig = true, file
	options := []setting{set("url", master), set("kubeconfig", file)}
	if config, err := s.node.Kubeconfig(file); err == nil && config.InsecureSkipVerify {
		options = append(options, set("insecure_skip_verify", "true"))
	}
	d := s.holder("apiserver-for-"+short(s.Role), "The apiserver is ready, and accepts "+s.String()+".")
	if d.add(s.source, "apiserver", options...); file != "" {
		c := d.add(s.source, "apiserver", append(options, set("paths", "/api/v1/namespaces/readygate/pods"))...)
		c.id, c.comment = "may-list-pods", "Any user may ask for its health. This asks for an empty list, which needs a role."
	}
	for _, apiserver := range s.all(node.APIServer) {
		if len(s.dialled(s.Service, apiserver)) > 0 {
			d.providedBy = apiserver.Unit
		}
	}
	s.warnOfProxy(s.serverOf(s.Service))
}

// addEncryption reads the KMS endpoints of an EncryptionConfiguration, and none of its keys.
func (s *service) addEncryption(r rule) {
	s.addRead("file", s.file(r.flag), set("not_empty", "true"), set("format", "yaml"))
	var config struct {
		Resources []struct {
			Providers []struct{ KMS struct{ Endpoint string } }
		}
	}
	_ = s.node.ReadYAML(s.Path(r.flag), &config) // the check of that file says what is wrong with it
	d := s.holder("apiserver-kms", "The KMS plugins, without which "+s.String()+" cannot read what is encrypted.")
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			name, ok := strings.CutPrefix(provider.KMS.Endpoint, "unix://")
			switch socket := s.HostPath(name); {
			case !ok:
			case socket == "" || strings.HasPrefix(name, "/@") || s.Sidecars:
				s.cannotTell("how to check the KMS plugin at %s: it is not a file on the host, or may be served from the apiserver's own pod", name)
			case s.fitsConfig(socket):
				s.uses(Input{Flag: r.flag, URL: "unix://" + socket})
				d.add(s.source, "unix", set("path", socket))
			}
		}
	}
}

// addLog has little to ask for root, who creates what is missing.
func (s *service) addLog(r rule) {
	switch name, file := s.Flags.Get(r.flag), s.Path(r.flag); {
	case name == "-" || file == "" || files.Within(file, "/dev"):
	case s.ReadOnly(name):
		s.fail(s.files, r.flag, name, "which %s mounts read-only", s)
	case s.user != "" && s.fitsConfig(file):
		s.files.add(s.source, "file", set("path", file), set("type", "file"), set("writable_by", s.user), set("creatable", "true"))
	}
}
