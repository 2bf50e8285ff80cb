package validate_test

import (
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/tree"
)

const adminAPIServer = "{apiserver: {kubeconfig: /etc/kubernetes/admin.conf}}"

// byAddress is a master whose etcd knows the members by address.
func byAddress() tree.Files {
	return tree.Merge(tree.UnitNode(), tree.Files{
		"/etc/hosts": "10.0.0.12 cp2\n",
		"etcd.service": tree.Service("ExecStart=/usr/bin/etcd --listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls=http://10.0.0.11:2379 " +
			"--initial-cluster=a=http://10.0.0.11:2380,b=http://10.0.0.12:2380"),
	})
}

func TestDeadlocksThroughTheCluster(t *testing.T) {
	testTraps(t, validate.Error, []trap{
		{name: "kubelet and a kubeconfig yet to come", node: tree.Merge(tree.PodNode(), app()), gates: holding("kubelet", adminAPIServer), from: "[kubelet]", to: "[app]", want: "the server of /etc/kubernetes/admin.conf"},
		{name: "the apiserver and a kubeconfig yet to come", node: tree.UnitNode(), gates: holding("kube-apiserver", adminAPIServer), from: "[kube-apiserver]", to: "[kube-scheduler]", want: "on every master"},
		{
			name: "the scheduler's kubeconfig", node: tree.UnitNode(), gates: holding("etcd", "{apiserver: {kubeconfig: /etc/scheduler.conf}}"),
			from: "[etcd]", to: "[kube-scheduler]", want: "keeps its data in etcd.service",
		},
		{name: "members by name", node: byAddress(), gates: holding("etcd", `{etcd: "cp2:2379"}`), from: "10.0.0.12 cp2", to: "198.51.100.1 cp2", want: "no quorum"},
		{name: "tcp to another master", node: tree.PodNode(), gates: holding("kubelet", `{tcp: "master-1:6443"}`), from: "master-1:6443", to: "master-1:22", want: "on every master"},
		{
			name: "http to the kubeconfig's server", gates: holding("kubelet", `{http: "https://lb/readyz"}`), from: "lb/readyz", to: "registry/v2", want: "on every master",
			node: tree.Merge(tree.PodNode(), tree.Files{"/etc/kubernetes/admin.conf": "contexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'https://lb'}}]"}),
		},
		{
			name: "a turn that ends with another host's etcd", node: tree.UnitNode(),
			gates: `g: {checks: [` + localEtcd + `], holds: [kube-apiserver], one_at_a_time: {until: up}}, up: {checks: [{etcd: "master-1:2379"}]}`,
			from:  "up: {checks: [", to: "up: {checks: [" + localAPIServer + ", ", want: "master-1:2379, which is not this node",
		},
	})
}

func TestMembersByNameTakeNoTurns(t *testing.T) {
	const gates = `gates: {g: {checks: [{etcd: "cp1:2379"}], holds: [etcd], one_at_a_time: {until: up}}, up: {checks: [{file: /x}]}}`
	got := findTraps(t, byAddress().Write(t, t.TempDir()), gates)
	if !slices.ContainsFunc(got, func(f validate.Finding) bool {
		return f.Severity == validate.Error && strings.Contains(f.Message, "members take turns")
	}) {
		t.Errorf("got %+v, want the turns refused", got)
	}
}

func TestAnotherClusterIsNotGuessedToBeThisOne(t *testing.T) {
	root := tree.PodNode().Write(t, t.TempDir())
	for _, check := range []string{`{etcd: "etcd.example.com:2379"}`, `{apiserver: "https://lb:6443"}`, `{tcp: "lb:6443"}`, "{apiserver: {kubeconfig: /k}}"} {
		if got := findTraps(t, root, "gates: {"+holding("kubelet", check)+"}"); len(got) > 0 {
			t.Errorf("%s: got %+v, want nothing", check, got)
		}
	}
}
