package derive_test

import (
	"fmt"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/tree"
)

// kubeadmImage is a node before kubeadm has run. Its containerd has the words by which version 2 is known.
func kubeadmImage() tree.Files {
	return tree.Merge(
		tree.Enabled("kubelet.service", tree.Service("ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf")),
		tree.Enabled("containerd.service", tree.Service("ExecStart=/usr/bin/containerd")),
		tree.Files{"/usr/bin/containerd": "NRI_PLUGIN_SOCKET containerd/containerd/v2/"},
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

func initWith(t *testing.T, node tree.Files, config string) fixture.Result {
	t.Helper()
	file := fixture.WriteFile(t, t.TempDir()+"/kubeadm.yaml", config, 0o600)
	return fixture.Run(t, "init", "--root", tree.Merge(kubeadmImage(), node).Write(t, t.TempDir()), "--kubeadm", file)
}

// noNRI is a node that cannot hold pods, and has a disk for each of two places of etcd's data.
func noNRI() tree.Files {
	return tree.Files{
		"/etc/containerd/config.toml": "[plugins.'io.containerd.nri.v1.nri']\ndisable = true",
		"/etc/fstab":                  "LABEL=usual /var/lib/etcd xfs\nLABEL=other /data xfs",
	}
}

func TestKubeadmsConfigGivesOnlyTheDiskThatHoldsKubelet(t *testing.T) {
	const elsewhere = "etcd: {local: {dataDir: /data/etcd}}"
	for name, c := range map[string]struct {
		node         tree.Files
		config, disk string
	}{
		"pods can be held": {tree.Files{"/etc/fstab": noNRI()["/etc/fstab"]}, initConfig("{}", elsewhere), ""},
		"the default":      {noNRI(), initConfig("{}", ""), "usual"},
		"elsewhere":        {noNRI(), initConfig("{}", elsewhere), "other"},
		"a later version":  {noNRI(), strings.ReplaceAll(initConfig("{}", elsewhere), "v1beta4", "v1"), "other"},
		"a master's join":  {noNRI(), joinConfig("controlPlane: {}"), "usual"},
		"a worker's join":  {noNRI(), joinConfig(""), ""},
		"an external etcd": {noNRI(), initConfig("{}", "etcd: {external: {endpoints: [e1]}}"), ""},
	} {
		got := initWith(t, c.node, c.config)
		loaded := loadConfig(t, "", got.Stdout)
		if got.Code != 0 || loaded.ControlPlane == nil || strings.Contains(got.Stdout+got.Stderr, "hunter") {
			t.Errorf("%s: %v", name, got)
		}
		if c.disk == "" {
			wantText(t, got.Stdout, nil, []string{"gates:"})
		} else {
			wantText(t, got.Stdout+got.Stderr, []string{"kubelet: checks: - mount:", "label: " + c.disk, "set disable = false"}, nil)
		}
	}
}

func TestABadKubeadmConfigGetsItsLine(t *testing.T) {
	for want, text := range map[string]string{
		":1: this is not kubeadm's config":                  "# nothing\n",
		"if it is user-data":                                "#cloud-config\nruncmd: []",
		":1: this is not kubeadm's config: line 1":          "- hunter",
		"line 5: a key is repeated":                         joinConfig("") + joinConfig(""),
		":4: this line is indented with a tab":              joinConfig("\tcontrolPlane: {}"),
		`etcd.local.dataDir is "db", want an absolute path`: initConfig("{}", "etcd: {local: {dataDir: db}}"),
		"is larger than the limit of 1 MiB":                 strings.Repeat("#\n", 1<<20),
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
	read := func(config string) string { return initWith(t, noNRI(), config).Stdout }
	for name, saved := range map[string]string{
		"Windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"empty documents": "---\n# a comment\n---\n" + clean + "---\n",
		"other kinds":     clean + "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n",
	} {
		if got := read(saved); got != read(clean) || !strings.Contains(got, "label: other") {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}
