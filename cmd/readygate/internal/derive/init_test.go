package derive_test

import (
	"slices"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/probes/etcd"
	"readygate/test/fixture"
	"readygate/test/tree"
)

func TestObserveChangesOnlyEnforce(t *testing.T) {
	root := tree.UnitNode().Write(t, t.TempDir())
	plain, observed := fixture.Run(t, "init", "--explicit", "--root", root), fixture.Run(t, "init", "--explicit", "--root", root, "--observe")
	if strings.ReplaceAll(observed.Stdout, "    enforce: false\n", "") != plain.Stdout {
		t.Errorf("got %v", observed)
	}
	for _, g := range load(t, root, observed.Stdout) {
		if g.Observe != (len(g.Holds) > 0) {
			t.Errorf("gate %q holds %v, and Observe is %v", g.Name, g.Holds, g.Observe)
		}
	}
}

func TestEveryNodeGetsTheSameShortConfig(t *testing.T) {
	bare := fixture.Run(t, "init", "--root", t.TempDir())
	if !strings.HasSuffix(bare.Stdout, "\ncontrol_plane: all\n") || !strings.Contains(bare.Stderr, "found no control plane yet") {
		t.Errorf("on a bare node: %v", bare)
	}
	for found, node := range map[string]tree.Files{"found etcd in etcd.service": tree.UnitNode(), "found etcd in the static pod etcd": tree.PodNode()} {
		if got := fixture.Run(t, "init", "--root", node.Write(t, t.TempDir())); got.Stdout != bare.Stdout || !strings.Contains(got.Stderr, found) {
			t.Errorf("want the bare node's config and %q, got %v", found, got)
		}
	}
	// The guide's roll-out deletes that line with sed.
	observed := fixture.Run(t, "init", "--root", t.TempDir(), "--observe").Stdout
	enforced := strings.Replace(observed, "\n  enforce: false\n", "\n", 1)
	if !loadConfig(t, "", observed).ControlPlane.Observe || loadConfig(t, "", enforced).ControlPlane.Observe {
		t.Errorf("with --observe: got\n%s", observed)
	}
}

func TestWhatInitSays(t *testing.T) {
	scheduler := func(env string) tree.Files {
		return tree.Merge(issue(t), tree.Files{"sched.service": tree.Service("Environment="+env, "ExecStart=/usr/bin/kube-scheduler --kubeconfig=/pki/client.conf")})
	}
	for want, c := range map[string]struct{ faulty, healthy tree.Files }{
		"warning: the HTTPS_PROXY of sched.service covers lb": {scheduler("HTTPS_PROXY=http://proxy:3128"), scheduler("HTTPS_PROXY=http://proxy:3128 NO_PROXY=lb")},
		"what api.service asks of its --future-file":          {apiserverUnit("--future-file=/a"), apiserverUnit("--log-file=/a")},
		"pod/main: it runs etcd-manager": {
			tree.Merge(apiserverUnit(""), tree.Pod("main", `containers: [{command: [/etcd-manager]}]`)), tree.Merge(apiserverUnit(""), tree.Pod("main", `containers: [{command: [/backup, etcd]}]`)),
		},
		"member.service: it runs etcd:v3.5": {
			tree.Merge(apiserverUnit(""), tree.Enabled("member.service", tree.Service("ExecStart=/usr/bin/rkt run quay.io/coreos/etcd:v3.5"))),
			tree.Merge(apiserverUnit(""), tree.Enabled("member.service", tree.Service("ExecStart=/usr/bin/chown etcd:etcd /db"))),
		},
		"with a user of its own in a container": {
			etcdUnit("ExecStart=/usr/bin/docker run --net host -u 232 etcd:v3.5"), etcdUnit("ExecStart=/usr/bin/docker run --net host -u 0 etcd:v3.5"),
		},
		"member.service: it runs etcd:3.5.9-0": {
			tree.Enabled("member.service", tree.Service("ExecStart=/usr/bin/ctr run --net-host registry.k8s.io/etcd:3.5.9-0 etcd")),
			tree.Enabled("member.service", tree.Service("ExecStart=/usr/bin/ctr run --net-host docker.io/nginx:1 web")),
		},
	} {
		if got := fixture.Run(t, "init", "--root", c.faulty.Write(t, t.TempDir())); got.Code != 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("want %q on stderr, got %v", want, got)
		}
		if got := fixture.Run(t, "init", "--root", c.healthy.Write(t, t.TempDir())); got.Code != 0 || strings.Contains(got.Stderr, want) {
			t.Errorf("want no %q, got %v", want, got)
		}
	}
}

func TestThisMemberAndItsCluster(t *testing.T) {
	text, gates := propose(t, tree.UnitNode().Write(t, t.TempDir()))
	wantText(t, text, []string{
		`endpoints: ["http://master-0:2379", "http://master-1:2379", "http://192.0.2.12:2379"] require: all write: false id: one-cluster advisory: true`,
	}, nil)
	if member := gates["etcd-member"]; member.ProvidedBy != "etcd.service" || len(member.Holds) > 0 || gates["apiserver"].ProvidedBy != "kube-apiserver.service" {
		t.Errorf("got\n%s", text)
	}
}

func TestInstallersAreHeldOnlyForTheHost(t *testing.T) {
	const disk = "LABEL=data /var ext4"
	for unit, c := range map[gate.Unit]struct {
		node      tree.Files
		want, not []string
	}{
		"k3s.service": {
			node: tree.Merge(tree.Enabled("k3s.service", tree.Service("ExecStart=/usr/local/bin/k3s server --cluster-init")), tree.Files{"/etc/rancher/k3s/config.yaml": "node-ip: 192.0.2.10"}),
			want: []string{`address: {ip: "192.0.2.10"}`, "cert: /var/lib/rancher/k3s/server/tls/etcd/client.crt", "kubeconfig: /etc/rancher/k3s/k3s.yaml"},
		},
		"sqlite.service":      {node: tree.Enabled("sqlite.service", tree.Service("ExecStart=/usr/local/bin/k3s server")), want: []string{"- apiserver:"}, not: []string{"- etcd:"}},
		"k3s-agent.service":   {node: tree.Enabled("k3s-agent.service", tree.Service("ExecStart=/usr/local/bin/k3s agent")), not: []string{"- etcd:", "- apiserver:"}},
		"rke2-server.service": {node: tree.Enabled("rke2-server.service", tree.Service("ExecStart=/usr/local/bin/rke2 server")), want: []string{"- etcd:", "rke2.yaml"}},
		"rke2-agent.service": {
			node: tree.Merge(tree.Enabled("rke2-agent.service", tree.Service("ExecStart=/usr/local/bin/rke2 agent")), tree.Files{"rke2-server.service": tree.Service("ExecStart=/usr/local/bin/rke2 server")}),
			want: []string{"rke2-server.service, which is not enabled"}, not: []string{"- etcd:", "- apiserver:"},
		},
		"k0scontroller.service": {node: tree.Enabled("k0scontroller.service", tree.Service("ExecStart=/usr/local/bin/k0s controller")), want: []string{"- etcd:", "/var/lib/k0s/pki/admin.conf"}},
		"snap.microk8s.daemon-kubelite.service": {
			node: tree.Enabled("snap.microk8s.daemon-kubelite.service", tree.Service("ExecStart=/usr/bin/snap run microk8s.daemon-kubelite")),
			want: []string{"https://127.0.0.1:16443"}, not: []string{"- etcd:"},
		},
	} {
		t.Run(string(unit), func(t *testing.T) {
			root := tree.Merge(c.node, tree.Files{"/etc/fstab": disk}).Write(t, t.TempDir())
			text, gates := propose(t, root)
			wantText(t, text, append(c.want, "mount: {path: /var, label: data", "route: {to: default}", "clock: {after:", "holds: ["+string(unit)+"]"), c.not)
			for _, g := range gates {
				asks := slices.ContainsFunc(g.Checks, func(c gate.Check) bool { return c.Kind == "etcd" || c.Kind == "apiserver" })
				if asks && (len(g.Holds) > 0 || g.ProvidedBy != unit) {
					t.Errorf("gate %q holds %v and is provided by %q", g.Name, g.Holds, g.ProvidedBy)
				}
			}
			if findings := findTraps(t, root, text); len(findings) > 0 {
				t.Errorf("validate finds %+v", findings)
			}
		})
	}
}

func TestTurnsAreSharedWithAHandWrittenConfig(t *testing.T) {
	root := tree.UnitNode().Write(t, t.TempDir())
	_, gates := propose(t, root)
	want := firstProbe[*etcd.Probe](t, load(t, root, "gates: {etcd: {checks: [etcd: master-1]}}")[0]).Prefix
	for _, name := range []gate.Name{"etcd", "etcd-member"} { // for the turns of starts, and of guard
		if got := firstProbe[*etcd.Probe](t, gates[name]).Prefix; got != want {
			t.Errorf("gate %q queues at %v, want %v", name, got, want)
		}
	}
}

func TestWhatAConfigFileMustHold(t *testing.T) {
	const policy = `{"kind": "Policy", "spec": {"user": "robot"}}`
	for _, c := range []struct {
		flag, text string
		good       bool
	}{
		{"token-auth-file", "", true},
		{"token-auth-file", "hunter2,a,1\r\n\r\nhunter3,b,2,\"x,y\"", true},
		{"token-auth-file", "hunter2,a,1\nhunter3,b\nhunter4,c,3\n", false},
		{"authorization-policy-file", "# all\n\n  " + policy + " \r\n" + policy, true},
		{"authorization-policy-file", policy + "\n" + policy[:20], false},
		{"audit-policy-file", `{"kind": "Policy", "rules": [{"level": "None"}]}`, true},
		{"audit-policy-file", "kind: Policy\nrules:\n", false},
		{"audit-webhook-config-file", "clusters: [cluster: {server: 'http://a'}]\ncurrent-context: ''", true},
		{"authorization-webhook-config-file", "clusters: [{name: a, cluster: {server: 'http://a'}}]", false},
	} {
		root := tree.Merge(apiserverUnit("--"+c.flag+"=/f"), tree.Files{"/f": c.text}).Write(t, t.TempDir())
		text, _ := propose(t, root)
		if strings.Contains(text, "warning:") == c.good || strings.Contains(text, "hunter") {
			t.Errorf("%+v: got\n%s", c, text)
		}
	}
}
