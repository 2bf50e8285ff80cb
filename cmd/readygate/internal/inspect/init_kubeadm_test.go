package inspect_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/test/fixture"
)

// kubeadmImage is a node before kubeadm has run. Its containerd has the words by which version 2 is known.
func kubeadmImage() tree {
	return merge(
		enabled("kubelet.service", service("ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf")),
		enabled("containerd.service", service("ExecStart=/usr/bin/containerd")),
		tree{"/usr/bin/containerd": "NRI_PLUGIN_SOCKET containerd/containerd/v2/"},
	)
}

const kubeadmHeader = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: "

func initConfig(endpoint, cluster string) string {
	return fmt.Sprintf("%[1]sInitConfiguration\nnodeRegistration: {name: master-0, criSocket: 'unix:///var/run/containerd/containerd.sock'}\n"+
		"localAPIEndpoint: %[2]s\n---\n%[1]sClusterConfiguration\n%[3]s\n", kubeadmHeader, endpoint, cluster)
}

func joinConfig(rest string) string {
	return kubeadmHeader + "JoinConfiguration\ndiscovery: {bootstrapToken: {token: hunter.2, apiServerEndpoint: 'lb:6443'}}\n" + rest + "\n"
}

func planFor(t *testing.T, node tree, config string) (string, map[gate.Name]gate.Gate) {
	t.Helper()
	return proposeFor(t, inspect.Request{Root: merge(kubeadmImage(), node).write(t, t.TempDir()), KubeadmFile: "kubeadm.yaml", KubeadmText: []byte(config)})
}

func TestWhatHoldsWhatOnAKubeadmMaster(t *testing.T) {
	want := map[gate.Unit][]gate.Name{
		"kubelet.service":             {"kubelet"},
		"pod/etcd":                    {"etcd-address", "etcd-certs", "etcd-disk"},
		"pod/kube-apiserver":          {"apiserver-certs", "etcd"},
		"pod/kube-scheduler":          {"apiserver-for-scheduler", "scheduler-files"},
		"pod/kube-controller-manager": {"apiserver-for-controller-manager", "controller-manager-files"},
	}
	for _, config := range []string{initConfig("{advertiseAddress: 192.0.2.10}", ""), joinConfig("controlPlane: {localAPIEndpoint: {advertiseAddress: 192.0.2.11}}")} {
		text, gates := planFor(t, nil, config)
		got := map[gate.Unit][]gate.Name{}
		for _, name := range slices.Sorted(maps.Keys(gates)) {
			for _, held := range gates[name].Holds {
				got[held] = append(got[held], name)
			}
		}
		if !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got the holds %v in\n%s", got, text)
		}
		wantText(t, text, nil, []string{"one_at_a_time", "Warnings:", "hunter"})
	}
}

func TestKubeadmChoices(t *testing.T) {
	const address = "{advertiseAddress: 192.0.2.10}"
	for name, c := range map[string]struct {
		node      tree
		config    string
		want, not []string
	}{
		"a join": {
			config: joinConfig("controlPlane: {}"),
			want:   []string{"Assumed: certificates in /etc/kubernetes/pki", "server_name: kubernetes, kubeconfig: /etc/kubernetes/scheduler.conf"}, not: []string{"super-admin"},
		},
		"a join with the cluster's settings": {
			config: joinConfig("controlPlane: {}\n---\n" + kubeadmHeader + "ClusterConfiguration\netcd: {local: {dataDir: /disk/etcd}}"),
			want:   []string{"etcd_data: {path: /disk/etcd"}, not: []string{"Assumed"},
		},
		"a join with the keys of an external etcd": {
			node: tree{"/etc/kubernetes/pki/apiserver-etcd-client.crt": ""}, config: joinConfig("controlPlane: {}"),
			want: []string{"taken to be external"}, not: []string{"- etcd:", "pod/etcd"},
		},
		"a worker": {
			config: joinConfig("nodeRegistration: {kubeletExtraArgs: [{name: node-ip, value: '192.0.2.7,2001:db8::7'}]}"),
			want:   []string{`cri: {socket: /run/containerd/containerd.sock} - address: {ip: "192.0.2.7"} - address: {ip: "2001:db8::7"}`}, not: []string{"pod/"},
		},
		"no address":      {config: initConfig("{}", ""), want: []string{"with no advertiseAddress", "route: {to: default}", `endpoints: ["https://127.0.0.1:2379"]`}, not: []string{"- address:"}},
		"no IPv6 address": {config: initConfig("{advertiseAddress: '::'}", ""), want: []string{`"https://127.0.0.1:2379", "https://[::1]:2379"`}},
		"an external CA":  {node: tree{"/etc/kubernetes/pki/ca.crt": ""}, config: initConfig(address, ""), not: []string{"ca.key"}},
		"no NRI": {
			node:   tree{"/etc/containerd/config.toml": "[plugins.'io.containerd.nri.v1.nri']\ndisable = true", "/etc/fstab": "LABEL=etcd /var/lib/etcd xfs"},
			config: initConfig(address, ""), want: []string{"no pod is held", "set disable = false", "In place of a hold on etcd's pod. - mount:"}, not: []string{"holds: [pod/"},
		},
		"another runtime": {
			config: strings.Replace(initConfig(address, ""), "containerd/containerd.sock", "crio/crio.sock", 1),
			want:   []string{"cri: {socket: /run/crio/crio.sock}", "no pod is held"}, not: []string{"holds: [pod/"},
		},
		"a skipped phase": {config: initConfig(address+"\nskipPhases: [control-plane/scheduler]", ""), want: []string{"control-plane/scheduler is skipped"}, not: []string{"pod/kube-scheduler"}},
		"patches":         {config: initConfig(address+"\npatches: {directory: /p}", ""), want: []string{"the patches in /p"}},
		"anchors":         {config: "x: &a " + address + "\n" + initConfig("{<<: *a}", ""), want: []string{`address: {ip: "192.0.2.10"}`}},
		"a proxy":         {config: initConfig(address, "scheduler: {extraEnvs: [{name: https_proxy, value: 'http://u:hunter2@p:1'}]}"), want: []string{"HTTPS_PROXY of the static pod kube-scheduler"}, not: []string{"hunter2"}},
	} {
		t.Run(name, func(t *testing.T) {
			text, _ := planFor(t, c.node, c.config)
			wantText(t, text, c.want, c.not)
		})
	}
}

func TestABadKubeadmConfigGetsItsLine(t *testing.T) {
	for want, text := range map[string]string{
		":1: this is not kubeadm's config":                                                   "# nothing\n",
		":2: this document needs a kind and an apiVersion; if it is user-data":               "#cloud-config\nruncmd: []",
		":1: the document must be a mapping":                                                 "- a",
		`:1: the apiVersion is "kubeadm.k8s.io/v1beta2", want`:                               strings.Replace(joinConfig(""), "beta4", "beta2", 1),
		`:2: kubeadm has no kind "InitConfig"`:                                               kubeadmHeader + "InitConfig",
		":7: this is a second JoinConfiguration":                                             joinConfig("\n---") + joinConfig(""),
		`:5: "apiVersion" is given twice`:                                                    joinConfig("") + joinConfig(""),
		":4: this line is indented with a tab":                                               joinConfig("\tcontrolPlane: {}"),
		`:4: kubeadm would ignore "controlplane": it is spelled controlPlane`:                joinConfig("controlplane: {}"),
		`:4: InitConfiguration.localAPIEndpoint.advertiseAddress is "master-0", want an IP`:  initConfig("{advertiseAddress: master-0}", ""),
		":4: InitConfiguration.localAPIEndpoint.advertiseAddress must be a plain value":      initConfig("{advertiseAddress: {{ ip }}}", ""),
		`:4: InitConfiguration.localAPIEndpoint.bindPort is "70000", want a port`:            initConfig("{bindPort: 70000}", ""),
		`:8: ClusterConfiguration.certificatesDir is "pki", want an absolute path`:           initConfig("{}", "certificatesDir: pki"),
		":8: ClusterConfiguration.apiServer.extraArgs must be a list of name and value in v": initConfig("{}", "apiServer: {extraArgs: {a: b}}"),
		":8: ClusterConfiguration.etcd.external has no endpoints":                            initConfig("{}", "etcd: {external: {}}"),
		"is larger than the limit of 1 MiB":                                                  strings.Repeat("#\n", 1<<20),
	} {
		file := fixture.WriteFile(t, t.TempDir()+"/kubeadm.yaml", text, 0o600)
		got := fixture.Run(t, "init", "--root", t.TempDir(), "--kubeadm", file)
		if got.Code != 2 || got.Stdout != "" || !strings.Contains(got.Stderr, file) || !strings.Contains(got.Stderr, want) || strings.Contains(got.Stderr, "hunter") {
			t.Errorf("want exit 2 and %q, got %v", want, got)
		}
	}
}

func TestAKubeadmConfigAsPeopleSaveIt(t *testing.T) {
	clean := initConfig("{advertiseAddress: 192.0.2.10}", "etcd:\n  local:\n    dataDir: /data")
	root := kubeadmImage().write(t, t.TempDir())
	read := func(config string) string {
		text, _ := proposeFor(t, inspect.Request{Root: root, KubeadmFile: "kubeadm.yaml", KubeadmText: []byte(config)})
		return text
	}
	for name, saved := range map[string]string{
		"Windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"empty documents": "---\n# a comment\n---\n" + clean + "---\n",
		"other kinds":     clean + "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n",
	} {
		if got := read(saved); got != read(clean) {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}
