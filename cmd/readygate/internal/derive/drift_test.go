package derive_test

import (
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/fixture"
	"readygate/test/tree"
)

// driftOf returns the warnings that only Options.Drift adds.
func driftOf(t testing.TB, root, config string) []validate.Finding {
	t.Helper()
	found, err := validate.Find(load(t, root, config), validate.Options{Root: root, Drift: true})
	fixture.Must(t, err)
	others := findTraps(t, root, config)
	return slices.DeleteFunc(found, func(f validate.Finding) bool { return slices.Contains(others, f) })
}

func TestDriftAfterInit(t *testing.T) {
	const (
		etcd      = "/usr/bin/etcd --cert-file=/pki/etcd.crt --key-file=/pki/etcd.key --data-dir=/data/etcd"
		apiserver = "--etcd-servers=http://127.0.0.1:2379 --client-ca-file=/pki/ca.crt"
	)
	units := tree.Merge(tree.Named(), tree.Enabled("etcd.service", tree.Service("ExecStart="+etcd)),
		tree.Enabled("kube-apiserver.service", tree.Service("ExecStart=/usr/bin/kube-apiserver "+apiserver)),
		tree.Enabled("kube-scheduler.service", tree.Service("ExecStart=/usr/bin/kube-scheduler --kubeconfig=/etc/scheduler.conf")))
	config, _ := propose(t, units.Write(t, t.TempDir()))
	for name, c := range map[string]struct{ from, to, want string }{
		"other certificates": {"/pki/etcd.", "/new/etcd.", "etcd.service names /new/etcd.crt (--cert-file), /new/etcd.key (--key-file), which its gates do not check"},
		"another data dir":   {"/data/etcd", "/data/other", "/data/other (--data-dir)"},
		"a new flag":         {"--client-ca", "--audit-policy-file=/audit.yaml --client-ca", "/audit.yaml (--audit-policy-file)"},
		"another etcd":       {"=http://127.0.0.1", "=http://root:hunter2@other", "names other:2379 (--etcd-servers)"},
		"another kubeconfig": {"scheduler.conf", "admin.conf", "/etc/admin.conf (--kubeconfig)"},
		"a proxy":            {"ExecStart=/usr/bin/kube-apiserver --etcd-servers=http://127.0.0.1", "Environment=HTTP_PROXY=p:1\nExecStart=/usr/bin/kube-apiserver --etcd-servers=http://master-0", "NO_PROXY"},
		"the same member":    {"=http://127.0.0.1", "=http://master-0", ""},
		"a plain setting":    {"--client-ca", "--v=2 --client-ca", ""},
	} {
		edited := tree.Files{}
		for path, text := range units {
			edited[path] = strings.ReplaceAll(text, c.from, c.to)
		}
		got := driftOf(t, edited.Write(t, t.TempDir()), config)
		if len(got) != min(len(c.want), 1) || c.want != "" && (got[0].Severity != validate.Warning || !strings.Contains(got[0].Message, c.want)) {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

func TestWhatCountsAsChecked(t *testing.T) {
	root := tree.Pod("etcd", `containers: [{command: [etcd, --cert-file=/in/a.crt, --key-file=/in/a.key, --data-dir=/in/db], volumeMounts: [{name: v, mountPath: /in}]}]
  volumes: [{name: v, hostPath: {path: /data}}]`).Write(t, t.TempDir())
	for gates, want := range map[string]string{
		holding("pod/etcd", "{mount: /data}"):                                           "",
		holding("pod/etcd", "{mount: /other}"):                                          "/data/db",
		holding("pod/etcd", "{mount: /data}, {etcd_data: /data/old}"):                   "/data/db",
		holding("pod/etcd", "{file: /data/a.*}"):                                        "",
		holding("pod/etcd", "{cert: /data/a.crt}"):                                      "/data/a.key",
		holding("pod/etcd", "{cert: /data/a.crt}, {file: /data/a.key, advisory: true}"): "",
		holding("kubelet", "{cert: /data/a.crt}"):                                       "",
		"g: {needs: [h], holds: [pod/etcd]}, h: {checks: [{cert: /data/a.crt}]}":        "/data/a.key",
	} {
		got := driftOf(t, root, "gates: {"+gates+"}")
		if len(got) != min(len(want), 1) || want != "" && !strings.Contains(got[0].Message, "the static pod etcd names "+want+" (") {
			t.Errorf("%s: got %+v, want %q", gates, got, want)
		}
	}
}
