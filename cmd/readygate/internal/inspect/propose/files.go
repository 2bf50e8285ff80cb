package propose

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

func (s *service) readable() setting { return text("readable_by", s.user) }

// addFile adds a file check, unless a check of another kind has parsed that file already.
func (s *service) addFile(file string, want ...setting) {
	if !slices.ContainsFunc(s.files.checks, func(c check) bool { return c.kind != "file" && slices.Contains(c.files(), file) }) {
		s.requireFile(file, want...)
	}
}

func (s *service) requireFile(file string, want ...setting) {
	if file != "" {
		s.files.add(newCheck("file", paths("path", file)).with(want...).with(s.readable()))
	}
}

func (s *service) addCert(r rule, cert, key string) {
	if cert == "" {
		return
	}
	whole := newCheck("cert", paths("path", cert), paths("key", key), paths("ca", s.issuer(r, cert)), own("names", s.names(r)...), text("usage", r.usage...))
	switch {
	case r.need == validCert:
		s.files.add(whole.with(s.readable()))
		s.addExpiry(r.flag, newCheck("cert", paths("path", cert)))
		return
	case r.need == lateCert || key == "":
		s.addFile(cert, literal("type", "file"))
		s.addFile(key, literal("type", "file"))
	default:
		s.files.add(newCheck("keypair", paths("public", cert), paths("private", key), s.readable()))
	}
	if r.need == signingCert {
		s.requireFile(cert, text("format", "one-certificate"))
		whole = newCheck("cert", paths("path", cert))
	}
	s.addExpiry(r.flag, whole)
}

func (s *service) addSNICerts(r rule) {
	for _, value := range s.Flags[r.flag] {
		cert, key, _ := splitSNI(value)
		s.addCert(r, s.fileNamed(r.flag, cert), s.fileNamed(r.flag, key))
	}
}

// addBundle asks nothing of the dates, since a bundle may keep a CA that has expired.
func (s *service) addBundle(r rule) {
	file := s.file(r.flag)
	if file == "" {
		return
	}
	if r.need == strictCABundle {
		s.requireFile(file, text("format", "only-certificates"))
	} else {
		s.addFile(file, text("format", "certificates"))
	}
	s.addExpiry(r.flag, newCheck("cert", paths("path", file)))
}

func (s *service) addPrivateKey(r rule) {
	key := s.file(r.flag)
	if key == "" {
		return
	}
	var public []string
	for _, from := range r.issuers {
		// Another user's file may be closed to this one.
		if other := s.serviceOf(from); other != nil && (other == s.Service || s.userOf(other) == s.user) {
			for _, name := range other.Flags[from.flag] {
				if file := other.HostPath(name); file != "" && s.fitsConfig(file) {
					public = append(public, file)
				}
			}
		}
	}
	if len(public) == 0 {
		public = []string{key} // which then only has to be whole
	}
	s.files.add(newCheck("keypair", paths("public", public...), paths("private", key), s.readable()))
}

// addKubeconfig reports whether a check can use the file as the service does.
func (s *service) addKubeconfig(flag, file string) bool {
	if file == "" {
		return false
	}
	config, err := s.node.Kubeconfig(file)
	if err == nil && slices.ContainsFunc(config.Files(), func(name string) bool { return s.HostPath(name) != name && !survey.Within(name, path.Dir(file)) }) {
		s.gap("What the files hold that %s names, since %s sees them at other paths than the host.", file, s)
		s.addFile(file, literal("not_empty", "true"))
		return false
	}
	s.files.add(newCheck("kubeconfig", paths("path", file), s.readable()))
	s.addExpiry(flag, newCheck("kubeconfig", paths("path", file)))
	return err != nil || config.Unsupported == nil
}

// addOwnKubeconfig also drafts the gate that asks the apiserver just as the client will.
func (s *service) addOwnKubeconfig(r rule) {
	file, master := s.useFile(r.flag, s.node.KubeconfigOf(s.Service)), masterOf(s.Service)
	if !s.addKubeconfig(r.flag, file) && (file != "" || !strings.HasPrefix(master, "http://")) {
		return
	}
	c := newCheck("apiserver", own("url", master), paths("kubeconfig", file))
	if config, err := s.node.Kubeconfig(file); err == nil && config.InsecureSkipVerify {
		c = c.with(literal("insecure_skip_verify", "true"))
	}
	s.server = &draft{name: gate.Name("apiserver-for-" + short(s.Role)), comment: "The apiserver is ready, and accepts " + s.String() + "."}
	s.server.add(c)
	if file != "" {
		rights := c.with(text("paths", "/api/v1/namespaces/readygate/pods"))
		rights.id, rights.comment = "may-list-pods", "Any user may ask for its health. This asks for an empty list, which needs a role."
		s.server.add(rights)
	}
	s.warnOfProxy(s.serverOf(s.Service))
}

// addKMS reads the endpoints of an EncryptionConfiguration, and none of its keys.
func (s *service) addKMS(r rule) {
	var config struct {
		Resources []struct {
			Providers []struct{ KMS struct{ Endpoint string } }
		}
	}
	if s.Path(r.flag) == "" {
		return
	}
	if content, err := s.node.ReadFile(s.Path(r.flag)); err != nil || len(content) == 0 || yaml.Unmarshal(content, &config) != nil {
		s.gap("Whether %s names a KMS plugin, since it cannot be read yet.", s.Path(r.flag))
	}
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			name, ok := strings.CutPrefix(provider.KMS.Endpoint, "unix://")
			switch socket := s.HostPath(name); {
			case !ok:
			case socket == "" || strings.HasPrefix(name, "/@") || s.Pod != nil && len(s.Pod.Commands) > 1:
				s.gap("How to check the KMS plugin at %s: it is not a file on the host, or may be served from the apiserver's own pod.", name)
			case s.fitsConfig(socket):
				s.uses(Input{Flag: r.flag, URL: "unix://" + socket})
				s.kms.add(newCheck("unix", paths("path", socket)))
			}
		}
	}
}

// addLogDir has nothing to ask of root, who creates what is missing.
func (s *service) addLogDir(r rule) {
	if file := s.Path(r.flag); s.user != "" && s.Flags.Get(r.flag) != "-" && file != "" && !survey.Within(file, "/dev") && s.fitsConfig(file) {
		if !s.node.Exists(file) {
			file = path.Dir(file)
		}
		if s.node.Exists(file) {
			s.files.add(newCheck("file", paths("path", file), text("writable_by", s.user)))
		}
	}
}
