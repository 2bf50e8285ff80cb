package inspect_test

import (
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/test/fixture"
)

const adminAPIServer = "{apiserver: {kubeconfig: /etc/kubernetes/admin.conf}}"

// byAddress is a master whose etcd knows the members by address, and nothing of their names.
func byAddress() tree {
	return merge(unitNode(), tree{
		"/etc/hosts": "# 198.51.100.1 cp1 cp2\n",
		"etcd.service": service("ExecStart=/usr/bin/etcd --listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls=http://10.0.0.11:2379 " +
			"--initial-cluster=a=http://10.0.0.11:2380,b=http://10.0.0.12:2380"),
	})
}

func TestDeadlocksThroughTheCluster(t *testing.T) {
	kubeVIP := merge(podNode(), pod("vip", `containers: [{image: "kube-vip:v0.8.0", args: [manager], env: [{name: address, value: 198.51.100.1}]}]`))
	keepalived := tree{"/etc/keepalived/keepalived.conf": "vrrp_instance a {\n virtual_ipaddress {\n  10.0.0.100/24 dev eth0\n  ! 10.0.0.101\n }\n}\n"}
	testTraps(t, inspect.Error, []trap{
		{name: "kubelet and a kubeconfig yet to come", node: merge(podNode(), app()), gates: holding("kubelet", adminAPIServer), from: "[kubelet]", to: "[app]", want: "the server of /etc/kubernetes/admin.conf"},
		{name: "the apiserver and a kubeconfig yet to come", node: unitNode(), gates: holding("kube-apiserver", adminAPIServer), from: "[kube-apiserver]", to: "[kube-scheduler]", want: "on every master"},
		{
			name: "the scheduler's kubeconfig", node: unitNode(), gates: holding("etcd", "{apiserver: {kubeconfig: /etc/scheduler.conf}}"),
			from: "[etcd]", to: "[kube-scheduler]", want: "keeps its data in etcd.service",
		},
		{name: "members by name", node: byAddress(), gates: holding("etcd", `{etcd: "cp1:2379,cp2:2379"}`), from: "# 198", to: "198", want: "do not show cp1 to be another cluster"},
		{
			name: "clients on a network of their own", node: merge(byAddress(), tree{"etcd.service": service("ExecStart=/usr/bin/etcd --advertise-client-urls=http://10.1.0.11:2379 --initial-cluster=a=http://10.0.0.11:2380")}),
			gates: holding("etcd", `{etcd: "10.1.0.12:2379"}`), from: "10.1.0.11", to: "10.0.0.11", want: "taken for the cluster",
		},
		{name: "tcp to another master", node: podNode(), gates: holding("kubelet", `{tcp: "master-1:6443"}`), from: "master-1:6443", to: "master-1:22", want: "on every master"},
		{name: "http to a load balancer", node: podNode(), gates: holding("kubelet", `{http: "https://lb:6443/readyz"}`), from: "lb:6443", to: "lb:8443", want: "on every master"},
		{
			name: "http to the kubeconfig's server", gates: holding("kubelet", `{http: "https://lb/readyz"}`), from: "lb/readyz", to: "registry/v2", want: "on every master",
			node: merge(podNode(), tree{"/etc/kubernetes/admin.conf": "contexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'https://lb'}}]"}),
		},
		{name: "tcp to kube-vip's address", node: kubeVIP, gates: holding("kubelet", `{tcp: "other:443"}`), from: "other:443", to: "registry:443", want: "a virtual address of the static pod vip"},
		{name: "kube-vip's address", node: kubeVIP, gates: holding("kubelet", `{address: 198.51.100.1/24}`), from: "100.1/24", to: "100.0/24", want: "started by kubelet"},
		{
			name: "a keepalived pod's address", gates: holding("kubelet", `{address: 10.0.0.100}`), from: "100}", to: "101}", want: "the static pod ka",
			node: merge(podNode(), keepalived, pod("ka", "containers: [{image: osixia/keepalived, volumeMounts: [{name: c, mountPath: /c}]}]\n  volumes: [{name: c, hostPath: {path: /etc/keepalived}}]")),
		},
		{
			name: "a keepalived unit's address", node: merge(keepalived, tree{"ka.service": service("ExecStart=/sbin/keepalived -n")}),
			gates: holding("ka", `{address: 10.0.0.100}`), from: "100}", to: "101}", want: "virtual address of ka.service",
		},
		{
			name: "a turn that ends with another host's etcd", node: unitNode(),
			gates: `g: {checks: [` + localEtcd + `], holds: [kube-apiserver], one_at_a_time: {until: up}}, up: {checks: [{etcd: "master-1:2379"}]}`,
			from:  "up: {checks: [", to: "up: {checks: [" + localAPIServer + ", ", want: "looks only at etcd",
		},
	})
}

func TestPossibleDeadlocks(t *testing.T) {
	image := tree{"kubelet.service": "[Service]", "/etc/kubernetes/other.conf": ""}
	testTraps(t, inspect.Warning, []trap{
		{name: "an unknown kubeconfig", node: merge(podNode(), app()), gates: holding("kubelet", "{apiserver: {kubeconfig: /k}}"), from: "[kubelet]", to: "[app]", want: "may name this cluster"},
		{name: "tcp to a load balancer", node: podNode(), gates: holding("kubelet", `{tcp: "lb:6443"}`), from: "lb:6443", to: "lb:443", want: "takes no connection"},
		{name: "tcp to what may be a member", node: byAddress(), gates: holding("etcd", `{tcp: "cp2:2379"}`), from: "# 198", to: "198", want: "possible deadlock"},
		{
			name: "an apiserver that knows the members by name", node: merge(byAddress(), tree{"kube-apiserver.service": service("ExecStart=/bin/kube-apiserver --etcd-servers=http://cp1:2379")}),
			gates: holding("etcd", localAPIServer), from: "# 198", to: "198", want: "do not show cp1",
		},
		{name: "an image and the apiserver's port", node: image, gates: holding("kubelet", "{tcp: 6443}"), from: "{tcp: 6443}", to: `{tcp: "registry:5000"}`, want: "as a static pod"},
		{name: "an image and etcd's port", node: image, gates: holding("kubelet", `{http: "http://localhost:2379/health"}`), from: "localhost", to: "external", want: "as a static pod"},
		{name: "an image and a kubeconfig yet to come", node: image, gates: holding("kubelet", adminAPIServer), from: "other.conf", to: "kubelet.conf", want: "if this node becomes a master"},
		{name: "an image and a load balancer", node: image, gates: holding("kubelet", `{tcp: "lb:6443"}`), from: "other.conf", to: "kubelet.conf", want: "if this node becomes a master"},
	})
}

func TestMembersByNameTakeNoTurns(t *testing.T) {
	const gates = `gates: {g: {checks: [{etcd: "cp1:2379"}], holds: [etcd], one_at_a_time: {until: up}}, up: {checks: [{file: /x}]}}`
	got := findTraps(t, byAddress().write(t, t.TempDir()), gates)
	if !slices.ContainsFunc(got, func(f inspect.Finding) bool {
		return f.Severity == inspect.Error && strings.Contains(f.Message, "members take turns")
	}) {
		t.Errorf("got %+v, want the turns refused", got)
	}
}

func TestCertificatesTellClustersApart(t *testing.T) {
	ours := fixture.NewCA(t, "ours")
	node := merge(unitNode(), tree{
		"/ours.crt": string(ours.CertPEM), "/theirs.crt": string(fixture.NewCA(t, "theirs").CertPEM),
		"/server.crt":            string(ours.Issue(t, fixture.CertSpec{Names: []string{"external"}}).CertPEM),
		"etcd.service":           service("ExecStart=/usr/bin/etcd --cert-file=/server.crt " + cluster),
		"kube-apiserver.service": service("ExecStart=/usr/bin/kube-apiserver --tls-cert-file=/server.crt"),
	})
	check := func(name, unit, check, want string) trap {
		return trap{name: name, node: node, gates: holding(unit, check), from: "ca: /ours", to: "ca: /theirs", want: want}
	}
	testTraps(t, inspect.Error, []trap{
		check("etcd's covers the name", "etcd", `{etcd: {endpoints: "https://external:2379", ca: /ours.crt}}`, "taken for the cluster"),
		check("the apiserver's covers the name", "kube-apiserver", `{apiserver: {url: "https://external:6443", ca: /ours.crt}}`, "on every master"),
	})
	testTraps(t, inspect.Warning, []trap{
		check("the apiserver's does not", "kube-apiserver", `{http: {url: "https://cp9:6443/readyz", ca: /ours.crt}}`, "may be another master"),
	})
}
