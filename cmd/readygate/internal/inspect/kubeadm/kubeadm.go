// Package kubeadm reads kubeadm's config, and says what `kubeadm init` or
// `kubeadm join` will make of a node.
package kubeadm

import (
	"cmp"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
)

const (
	v1beta3 = "kubeadm.k8s.io/v1beta3"
	v1beta4 = "kubeadm.k8s.io/v1beta4"
)

// A document is one of the file's, or an empty one.
type document struct {
	value
	version string
}

type documents struct{ init, join, cluster, kubelet document }

// Read returns the plan for node in text, which is the content of the file name.
func Read(name string, text []byte, node *survey.Node) (*survey.Plan, error) {
	roots, err := config.Documents(name, text)
	if err != nil {
		return nil, err
	}
	f := &file{name: name}
	none := document{value: value{file: f}}
	docs := documents{none, none, none, none}
	for _, root := range roots {
		docs.add(value{f, "the document", root})
	}
	if f.err == nil && !docs.init.isSet() && !docs.join.isSet() && !docs.cluster.isSet() {
		f.failAt(1, "this is not kubeadm's config: it has no InitConfiguration, JoinConfiguration or ClusterConfiguration")
	}
	plan := docs.plan(node)
	plan.Source = gate.Position{File: name}
	return plan, f.err
}

func (d *documents) add(root value) {
	if !root.isSet() {
		return
	}
	kind, version := root.get("kind"), root.get("apiVersion")
	if kind.text() == "" || version.text() == "" {
		root.fail("this document needs a kind and an apiVersion; if it is user-data, give the file that it writes for kubeadm")
		return
	}
	slot := map[string]*document{
		"InitConfiguration": &d.init, "JoinConfiguration": &d.join, "ClusterConfiguration": &d.cluster, "KubeletConfiguration": &d.kubelet,
	}[kind.text()]
	switch {
	case slot == nil:
		if strings.HasPrefix(version.text(), "kubeadm.") && !slices.Contains([]string{"ResetConfiguration", "UpgradeConfiguration"}, kind.text()) {
			kind.fail("kubeadm has no kind %s; want InitConfiguration, JoinConfiguration or ClusterConfiguration", option.Quote(kind.text()))
		}
	case slot.isSet():
		kind.fail("this is a second %s", kind.text())
	case slot != &d.kubelet && version.text() != v1beta3 && version.text() != v1beta4:
		version.fail("the apiVersion is %s, want %s or %s; `kubeadm config migrate` converts an older one", option.Quote(version.text()), v1beta3, v1beta4)
	default:
		root.name = kind.text()
		*slot = document{root, version.text()}
	}
}

func (d *documents) plan(node *survey.Node) *survey.Plan {
	m := &master{Plan: &survey.Plan{ServerName: "kubernetes"}, node: node, cluster: d.cluster}
	own, endpoint := d.init, d.init.get("localAPIEndpoint")
	joins := d.join.isSet() && !d.init.isSet()
	if joins {
		own, endpoint = d.join, d.join.get("controlPlane", "localAPIEndpoint")
	} else if d.join.isSet() {
		m.unknown("Whether this node is to init or to join, since the file has both. It is taken to init.")
	}
	registration := own.get("nodeRegistration")
	m.Kubelet = own.args(registration.get("kubeletExtraArgs"), survey.Flags{})
	m.CRI = cmp.Or(m.Kubelet.Get("container-runtime-endpoint"), registration.get("criSocket").text(), d.kubelet.get("containerRuntimeEndpoint").text())
	m.Files = []string{"/var/lib/kubelet/pki/kubelet-client-current.pem"}
	if d.kubelet.get("serverTLSBootstrap").isTrue() || m.Kubelet.Bool("rotate-server-certificates", false) {
		m.Files = append(m.Files, "/var/lib/kubelet/pki/kubelet-server-current.pem")
	} else if !joins || d.kubelet.isSet() {
		m.Files = append(m.Files, "/var/lib/kubelet/pki/kubelet.crt")
	}
	if joins && !own.get("controlPlane").isSet() {
		return m.Plan // a worker's
	}

	m.Files = append(m.Files, "/etc/kubernetes/admin.conf")
	if !joins {
		m.Files = append(m.Files, "/etc/kubernetes/super-admin.conf")
	}
	if dir := own.get("patches", "directory").text(); dir != "" {
		m.unknown("What the patches in %s change. They are not applied.", dir)
	}
	m.Assumed = joins && !d.cluster.isSet()
	m.address, m.port = endpoint.get("advertiseAddress").address(), endpoint.get("bindPort").port(6443)
	m.mayBeIPv6 = m.address.Is6() || strings.Contains(m.Kubelet.Get("node-ip")+d.cluster.get("networking", "serviceSubnet").text(), ":") ||
		strings.HasPrefix(d.join.get("discovery", "bootstrapToken", "apiServerEndpoint").text(), "[")
	m.skipped = own.get("skipPhases").texts()
	m.addPods()
	return m.Plan
}

// args returns defaults as a document's extraArgs override them.
func (d document) args(extra value, defaults survey.Flags) survey.Flags {
	given := survey.Flags{}
	if d.version == v1beta3 {
		for name, arg := range extra.entries("a mapping of names to values in v1beta3") {
			given[name] = []string{arg.text()}
		}
	} else {
		for _, arg := range extra.items("a list of name and value in v1beta4") {
			name := arg.get("name").text()
			if name == "" {
				arg.fail("%s has no name", arg.name)
			}
			given[name] = append(given[name], arg.get("value").text())
		}
	}
	for name, values := range given {
		defaults[strings.ReplaceAll(name, "_", "-")] = values
	}
	return defaults
}
