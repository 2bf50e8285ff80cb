package derive

import (
	"fmt"
	"path"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
)

// addExpiry reports the coming expiry of a file, unless some check does so already.
func (s *service) addExpiry(name string, kind gate.Kind, file string, more ...setting) {
	if file == "" || s.watched[file] {
		return
	}
	s.watched[file] = true
	id := "expiry-" + name
	for n := 2; slices.ContainsFunc(s.reports.checks, func(o *check) bool { return o.id == id }); n++ {
		id = fmt.Sprintf("expiry-%s-%d", name, n)
	}
	s.reports.add(s.source, kind, slices.Concat([]setting{set("path", file)}, more, []setting{set("min_validity", "30d")})...).reportAs(id)
}

// addReports ends the gate of the service's files with the advisory checks.
// They include the certificates that kubeadm keeps beside those that flags name.
func (s *service) addReports() {
	var beside []string
	switch {
	case s.Role == node.Etcd && s.Path("cert-file") != "":
		beside = []string{path.Dir(s.Path("cert-file")) + "/healthcheck-client.crt"}
	case s.Role == node.APIServer:
		beside = []string{adminKubeconfig, "/etc/kubernetes/super-admin.conf"}
		s.addSharedNames()
	}
	s.source = "beside the files of " + s.from()
	for _, file := range beside {
		if s.node.Exists(file) && s.fitsConfig(file) {
			s.addExpiry(path.Base(file), kindOf(file), file)
		}
	}
	if len(s.files.checks) > 0 && len(s.reports.checks) > 0 {
		s.reports.checks[0].comment = "These are reported and exported, but never close the gate."
		s.files.checks = append(s.files.checks, s.reports.checks...)
	}
}

// kindOf returns the kind of check for a file with a certificate.
func kindOf(file string) gate.Kind {
	if path.Ext(file) == ".crt" || path.Ext(file) == ".pem" {
		return "cert"
	}
	return "kubeconfig"
}
