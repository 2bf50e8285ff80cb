package propose

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
)

// addExpiry has c report a coming expiry, unless some check does so for that file.
func (s *service) addExpiry(name string, c check) {
	if file := c.files()[0]; !s.watched[file] {
		s.watched[file] = true
		c = c.with(literal("min_validity", "30d"))
		c.id, c.advisory = "expiry-"+name, true
		for n := 2; slices.ContainsFunc(s.expiries, func(o check) bool { return o.id == c.id }); n++ {
			c.id = fmt.Sprintf("expiry-%s-%d", name, n)
		}
		s.expiries = append(s.expiries, c)
	}
}

// addExpiries ends the gate of the service's files with the advisory checks.
// They include the certificates that kubeadm keeps beside those that flags name.
func (s *service) addExpiries() {
	var beside []string
	switch {
	case s.Role == survey.Etcd && s.Path("cert-file") != "":
		beside = []string{path.Dir(s.Path("cert-file")) + "/healthcheck-client.crt"}
	case s.Role == survey.APIServer:
		beside = []string{"/etc/kubernetes/admin.conf", "/etc/kubernetes/super-admin.conf"}
	}
	for _, file := range beside {
		if s.node.WillHave(file) && s.fitsConfig(file) {
			s.addExpiry(path.Base(file), credential(file))
		}
	}
	if len(s.files.checks) > 0 && len(s.expiries) > 0 {
		s.expiries[0].comment = "These are reported and exported, but never close the gate."
		s.files.checks = append(s.files.checks, s.expiries...)
	}
}

func credential(file string) check {
	if path.Ext(file) == ".crt" || path.Ext(file) == ".pem" {
		return newCheck("cert", paths("path", file))
	}
	return newCheck("kubeconfig", paths("path", file))
}

// addKubeletExpiries watches kubelet's certificates. They are advisory, since only a running kubelet renews them.
func (p *Proposal) addKubeletExpiries(d *draft) {
	kubelet := &survey.Service{}
	for _, s := range p.node.All(survey.Kubelet) {
		kubelet = s
	}
	dir := cmp.Or(kubelet.Path("cert-dir"), "/var/lib/kubelet/pki")
	comment := "Only a running kubelet renews its certificates, so they never close the gate."
	for _, own := range []struct {
		id    string
		files []string // the first that is there counts
	}{
		{"expiry-client", []string{dir + "/kubelet-client-current.pem", cmp.Or(kubelet.Path("kubeconfig"), "/etc/kubernetes/kubelet.conf")}},
		{"expiry-server", []string{cmp.Or(kubelet.Path("tls-cert-file"), dir+"/kubelet-server-current.pem"), dir + "/kubelet.crt"}},
	} {
		if i := slices.IndexFunc(own.files, p.node.WillHave); i >= 0 && p.fitsConfig(own.files[i]) {
			c := credential(own.files[i])
			c.id, c.advisory, c.comment, comment = own.id, true, comment, ""
			d.add(c)
		}
	}
}
