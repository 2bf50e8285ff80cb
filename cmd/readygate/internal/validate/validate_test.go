package validate_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/fixture"
	"readygate/test/tree"
	"readygate/units/install"
)

// A trap is a node and a config that give exactly one finding. Its twin, in
// which every from is replaced by to, gives none.
type trap struct {
	name     string
	node     tree.Files
	gates    string
	userData string
	from, to string
	want     string // in the message or the advice
}

func (c trap) find(t *testing.T, edit func(string) string) []validate.Finding {
	files := tree.Files{}
	for path, content := range c.node {
		files[edit(path)] = edit(content)
	}
	var userData []string
	if c.userData != "" {
		userData = append(userData, fixture.WriteFile(t, filepath.Join(t.TempDir(), "user-data"), edit(c.userData), 0o644))
	}
	return findTraps(t, files.Write(t, t.TempDir()), "gates: {"+edit(c.gates)+"}", userData...)
}

func testTraps(t *testing.T, severity validate.Severity, traps []trap) {
	for _, c := range traps {
		t.Run(c.name, func(t *testing.T) {
			got := c.find(t, func(text string) string { return text })
			if len(got) != 1 || got[0].Severity != severity || got[0].At.File == "" || got[0].Advice == "" ||
				!strings.Contains(got[0].Message+"\n"+got[0].Advice, c.want) {
				t.Errorf("got %+v\nwant one %s with %q", got, severity, c.want)
			}
			if got := c.find(t, strings.NewReplacer(c.from, c.to).Replace); len(got) > 0 {
				t.Errorf("with %q for %q: got %+v, want nothing", c.to, c.from, got)
			}
		})
	}
}

func app(lines ...string) tree.Files {
	return tree.Files{"app.service": tree.Service(append([]string{"ExecStart=/bin/app"}, lines...)...)}
}

const (
	localEtcd      = `{etcd: "127.0.0.1:2379"}`
	localAPIServer = `{apiserver: "https://127.0.0.1:6443"}`
)

func holding(unit, check string) string {
	return fmt.Sprintf("g: {checks: [%s], holds: [%s]}", check, unit)
}

func TestDeadlocks(t *testing.T) {
	testTraps(t, validate.Error, []trap{
		{
			name: "etcd held for itself", node: tree.UnitNode(), gates: holding("etcd", localEtcd),
			from: "holds: [etcd]", to: "holds: [kube-apiserver]",
			want: `deadlock: etcd.service waits for gate "g", which checks 127.0.0.1:2379, which is served by etcd.service`,
		},
		{
			name: "etcd held for its other members", node: tree.UnitNode(), gates: holding("etcd", `{etcd: "master-1:2379,master-2:2379"}`),
			from: "master-1:2379,master-2:2379", to: "other-cluster:2379", want: "no quorum",
		},
		{
			name: "a member known by its address", node: tree.UnitNode(), gates: holding("etcd", `{etcd: "master-2:2379"}`),
			from: "master-2:2379", to: "master-2:4001", want: "hold etcd only for its certificates",
		},
		{
			name: "etcd held under an alias", node: tree.Merge(tree.UnitNode(), tree.Files{"etcd2.service": "-> etcd.service"}),
			gates: holding("etcd2", `{tcp: 2379}`), from: "{tcp: 2379}", to: "{tcp: {address: 2379, free: true}}", want: "etcd.service waits",
		},
		{
			name: "etcd held for the apiserver", node: tree.UnitNode(), gates: holding("etcd", localAPIServer),
			from: "servers=http://127.0.0.1", to: "servers=http://elsewhere", want: "kube-apiserver.service, which keeps its data in etcd.service",
		},
		{
			name: "through needs", node: tree.UnitNode(), gates: `a: {needs: [b], holds: [etcd]}, b: {checks: [{file: /x}, {etcd: "localhost:2379"}]}`,
			from: `2379"}]}`, to: `2379", start_only: true}]}`, want: `gate "a", which needs gate "b"`,
		},
		{
			name: "an advisory check waits for nothing", node: tree.UnitNode(), gates: holding("etcd", `{file: /x}, {http: "http://master-0:2379/health", advisory: no}`),
			from: "advisory: no", to: "advisory: yes", want: "master-0:2379",
		},
		{
			name: "members take turns", node: tree.UnitNode(),
			gates: `g: {checks: [{etcd: "other:2379"}], holds: [etcd], one_at_a_time: {until: up}}, up: {checks: [{file: /up}]}`,
			from:  "holds: [etcd]", to: "holds: [kube-apiserver]", want: "members take turns",
		},
		{
			name: "kubelet held for its apiserver", node: tree.Merge(tree.PodNode(), app()), gates: holding("kubelet", localAPIServer),
			from: "[kubelet]", to: "[app]", want: "the static pod kube-apiserver, which is started by kubelet.service",
		},
		{
			name: "kubelet held for stacked etcd", node: tree.PodNode(), gates: holding("kubelet", `{etcd: "master-1:2379"}`),
			from: "master-1:2379", to: "external:2379", want: "as pod/NAME",
		},
		{
			name: "kubelet held for a pod in its staticPodPath",
			node: tree.Merge(tree.PodNode(), app(), tree.Files{
				"/var/lib/kubelet/config.yaml": "staticPodPath: /pods",
				"/pods/proxy.json":             `{"kind": "Pod", "metadata": {"name": "proxy"}, "spec": {"containers": [{"ports": [{"containerPort": 80, "hostPort": 8443}]}]}}`,
			}),
			gates: holding("kubelet", `{tcp: 8443}`), from: "[kubelet]", to: "[app]", want: "the static pod proxy",
		},
		{
			name: "kubelet held for its own certificate", node: tree.PodNode(), gates: holding("kubelet", `{cert: /var/lib/kubelet/pki/kubelet-client-current.pem}`),
			from: "/var/lib/kubelet/pki/kubelet-client-current.pem", to: "/etc/kubernetes/pki/ca.crt", want: "created by kubelet.service",
		},
		{
			name: "kubelet held for the kubeconfig that it writes", node: tree.PodNode(), gates: holding("kubelet", `{file: /etc/kubernetes/kubelet.conf}`),
			from: "--bootstrap-kubeconfig", to: "--other", want: "created by kubelet.service",
		},
		{
			name: "etcd held for its own data", node: tree.Files{"etcd.service": tree.Service("ExecStart=/usr/bin/etcd --data-dir /data")},
			gates: holding("etcd", `{file: /data/member/snap/db}`), from: "/data/member/snap/db", to: "/data", want: "created by etcd.service",
		},
		{
			name: "etcd held for its own log", node: tree.Files{"etcd.service": tree.Service("ExecStart=/usr/bin/etcd --wal-dir /wal/")},
			gates: holding("etcd", `{file: /wal/*.wal}`), from: "/wal/*.wal", to: "/wal", want: "created by etcd.service",
		},
		{
			name: "etcd held for anything in its log's directory", node: tree.Files{"etcd.service": tree.Service("Environment=ETCD_WAL_DIR=/wal", "ExecStart=/usr/bin/etcd")},
			gates: holding("etcd", `{file: /wal/*}`), from: "/wal/*", to: "/wal/lost+found", want: "created by etcd.service",
		},
		{
			name: "After=", node: tree.Merge(tree.UnitNode(), tree.Files{"etcd.service.d/a.conf": "[Unit]\nRequires=kube-apiserver.service\nAfter=kube-apiserver.service"}),
			gates: holding("kube-apiserver", localEtcd) + ", h: {checks: [{file: /x}], holds: [etcd]}",
			from:  "After=", to: "Wants=", want: "etcd.service.d/a.conf:3",
		},
		{
			name: "Before= and a unit check", node: tree.Merge(app("[Unit]", "Before=db.service"), tree.Files{"db.service": tree.Service("ExecStart=/bin/db")}),
			gates: holding("app", `{unit: db}`), from: "Before=", to: "After=", want: "checks db.service, which is ordered after app.service",
		},
		{
			name: "two gates", node: tree.Merge(app(), tree.Files{"db.service": tree.Service("ExecStart=/bin/db")}),
			gates: holding("app", `{unit: db}`) + ", h: {checks: [{unit: app}], holds: [db]}", from: "{unit: app}", to: "{file: /x}", want: `db.service, which waits for gate "h"`,
		},
		{
			name: "a mount", node: tree.Merge(app(), tree.Files{"/etc/fstab": `LABEL=d /my\040data ext4 x-systemd.requires=app.service 0 0`}),
			gates: holding("app", `{mount: /my data}`), from: "x-systemd.requires=app.service", to: "nofail", want: `my\x20data.mount`,
		},
		{
			name: "a socket", node: tree.Merge(app(), tree.Files{"containerd.service": tree.Service("ExecStart=/bin/containerd", "[Unit]", "After=app.service")}),
			gates: holding("app", `{unix: /var/run/containerd/containerd.sock}`), from: "After=", to: "Before=", want: "served by containerd.service",
		},
		{
			name: "an activated service", node: tree.Merge(app(), tree.Files{"app.socket": "[Socket]\nListenStream=8080"}),
			gates: holding("app", `{http: "http://127.0.0.1:8080"}`), from: `http: "http://`, to: `tcp: "`, want: "app.socket, which needs app.service",
		},
		{
			name: "a wait written by hand", node: tree.Merge(tree.UnitNode(), tree.Files{"etcd.service.d/a.conf": "[Unit]\nDefaultDependencies=no\n" + tree.Service("ExecStartPre=/usr/bin/readygate wait --timeout 1m g")}),
			gates: "g: {checks: [" + localEtcd + "]}", from: "ExecStartPre", to: "ExecStartPost", want: "take the wait out of etcd.service",
		},
		{
			name: "a one-off in a script",
			node: tree.Files{
				"etcd.service": tree.Service("ExecStart=/opt/run"),
				"/opt/run":     "#!/bin/sh\nexec readygate exec --etcd=127.0.0.1:2379 -- /usr/bin/etcd",
			},
			gates: "g: {checks: [{file: /x}]}", from: "--etcd=127.0.0.1:2379", to: "--file /x", want: "one-off",
		},
		{
			name: "a one-off for the unit itself", node: app("ExecStartPre=/usr/bin/readygate wait g,h --stable_for 1 --timeout 9 --unit-active app"),
			gates: "g: {checks: [{file: /x}]}, h: {needs: [g]}", from: "--unit-active", to: "--unit", want: "checks app.service",
		},
		{
			name: "a pod's entry point", node: tree.Merge(tree.PodNode(), tree.Files{"/etc/kubernetes/manifests/store.yaml": "kind: Pod\nmetadata: {name: store}\nspec: {hostNetwork: true, containers: [{command: [readygate, exec, g, --, etcd]}]}"}),
			gates: "g: {checks: [" + localEtcd + "]}", from: localEtcd, to: "{file: /x}", want: `the static pod store waits for gate "g"`,
		},
	})
}

func TestADeadlockAtTheEndOfALongChain(t *testing.T) {
	gates := "g0: {checks: [{unit: app}]}"
	for i := 1; i < 500; i++ {
		gates += fmt.Sprintf(", g%d: {needs: [g%d]}", i, i-1)
	}
	testTraps(t, validate.Error, []trap{{
		name: "500 gates", node: app(), gates: gates + ", last: {needs: [g499], holds: [app]}",
		from: "{unit: app}", to: "{file: /x}", want: "checks app.service",
	}})
}

func TestTurns(t *testing.T) {
	turn := func(until string) string {
		return `etcd: {checks: [{etcd: "master-1:2379"}], holds: [kube-apiserver], one_at_a_time: {until: up, max_turn: 1m}}, up: {needs: [etcd], ` + until + "}"
	}
	at := func(host string) string { return turn(`checks: [{apiserver: "https://` + host + `"}]`) }
	const kubeconfig = "contexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'https://lb:6443'}}]"
	testTraps(t, validate.Error, []trap{
		{name: "a load balancer", node: tree.UnitNode(), gates: at("lb.example.com:6443"), from: "lb.example.com", to: "${HOSTNAME}", want: "lb.example.com:6443, which is not this node"},
		{name: "another master", node: tree.UnitNode(), gates: at("master-1:6443"), from: "master-1:6443", to: "MASTER-0.example.com:6443", want: "another master would answer"},
		{name: "an address from the hosts file", node: tree.UnitNode(), gates: at("192.0.2.11:6443"), from: "192.0.2.11:", to: "192.0.2.10:", want: "not this node"},
		{name: "IPv6", node: tree.UnitNode(), gates: at("[2001:db8::1]:6443"), from: "2001:db8::1", to: "::1", want: "not this node"},
		{
			name: "an advertised address", node: tree.UnitNode(), gates: at("198.51.100.7:6443"),
			from: "--authorization-mode", to: "--advertise-address 198.51.100.7 --authorization-mode", want: "not this node",
		},
		{
			name: "a kubeconfig's server", node: tree.Merge(tree.UnitNode(), tree.Files{"/k": kubeconfig}), gates: turn("checks: [{apiserver: {kubeconfig: /k}}]"),
			from: "{kubeconfig: /k", to: "{url: 'localhost:6443', kubeconfig: /k", want: "lb:6443",
		},
		{name: "a proxy or a wrong port", node: tree.UnitNode(), gates: at("127.0.0.1:8443"), from: "--authorization-mode", to: "--secure-port=8443 --authorization-mode", want: "listens on :6443"},
		{name: "stable for too long", node: tree.UnitNode(), gates: turn("stable_for: 2m, checks: [" + localAPIServer + "]"), from: "for: 2m", to: "for: 2s", want: "raise max_turn"},
		{
			name: "two units in one queue", node: tree.UnitNode(),
			gates: strings.Replace(at("localhost:6443"), "[kube-apiserver]", "[kube-scheduler, kube-apiserver]", 1),
			from:  "kube-scheduler, ", to: "", want: "kube-scheduler.service keeps the turn",
		},
	})
	testTraps(t, validate.Warning, []trap{{
		name: "a kubeconfig yet to come", node: tree.Merge(tree.UnitNode(), tree.Files{"/other": strings.ReplaceAll(kubeconfig, "lb", "localhost")}),
		gates: turn("checks: [{apiserver: {kubeconfig: /k}}]"), from: "/k}", to: "/other}", want: "cannot tell",
	}})
}

func TestUnitWarnings(t *testing.T) {
	const (
		wait = "/usr/bin/readygate wait g --timeout 1m"
		g    = "g: {checks: [{file: /pki/a.key}]}"
	)
	waiter := func(kind, dependency string) tree.Files {
		return tree.Merge(app("[Unit]", "After=w.service", dependency+"=w.service"), tree.Files{"w.service": tree.Service("Type="+kind, "ExecStart="+wait)})
	}
	held := holding("app", "{file: {path: /pki/*.key, readable_by: app}}")
	testTraps(t, validate.Warning, []trap{
		{name: "a dash", node: app("ExecStartPre=-" + wait), gates: g, from: "=-", to: "=+", want: `remove the "-"`},
		{name: "ExecCondition", node: app("ExecCondition=" + wait), gates: g, from: "ExecCondition", to: "ExecStartPre", want: "exits 0"},
		{name: "or true", node: app(`ExecStartPre=/bin/sh -c "` + wait + ` || true"`), gates: g, from: "|| true", to: "|| exit", want: "`||`"},
		{name: "a later command", node: app(`ExecStartPre=/bin/sh -c "` + wait + `; date"`), gates: g, from: "sh -c", to: "sh -ec", want: "later command"},
		{name: "a waiting unit that is only wanted", node: waiter("oneshot", "Wants"), gates: g, from: "Wants", to: "Requires", want: "does not require it"},
		{name: "a waiting unit that is started at once", node: waiter("exec", "Requires"), gates: g, from: "=exec", to: "=oneshot", want: "set Type=oneshot"},
		{name: "an unknown gate", node: app("ExecStartPre=/usr/bin/readygate wait certz"), gates: "certs: {timeout: 1m, checks: [{file: /x}]}", from: "certz", to: "certs", want: `did you mean "certs"?`},
		{name: "another config's gate", node: app("ExecStartPre=/usr/bin/readygate wait other"), gates: g, from: "gate wait", to: "gate --config /other.yaml wait", want: "does not define"},
		{name: "the start timeout", node: app("ExecStartPre=/usr/bin/readygate wait g", "NotifyAccess=main"), gates: g, from: "=main", to: "=exec", want: "may last 10m, but systemd ends the start of app.service after 1m30s"},
		{name: "the unit's own start timeout", node: app("ExecStartPre="+wait, "TimeoutSec=30"), gates: g, from: "=30", to: "=infinity", want: "after 30s"},
		{
			name: "the manager's start timeout", node: tree.Merge(app("ExecStartPre="+wait), tree.Files{"/etc/systemd/system.conf.d/a.conf": "[Manager]\nDefaultTimeoutStartSec=15s"}),
			gates: g, from: "15s", to: "5min", want: "after 15s",
		},
		{
			name: "a wait in the boot's way", node: tree.Enabled("app.service", tree.Service("ExecStartPre="+wait, "[Unit]", "DefaultDependencies=yes")),
			gates: g, from: "=yes", to: "=no", want: "delays multi-user.target",
		},
		{
			name: "ordered after a held unit", node: tree.Merge(tree.UnitNode(), tree.Files{"kube-apiserver.service.d/a.conf": "[Unit]\nAfter=etcd.service"}),
			gates: holding("etcd", "{file: /x}"), from: "[etcd]", to: "[etcd, kube-apiserver]", want: "kube-apiserver.service is ordered after the held etcd.service",
		},
		{
			name: "ordered after it, and enabled", node: tree.Merge(tree.UnitNode(), tree.Enabled("app.service", "[Unit]\nAfter=etcd.service")),
			gates: holding("etcd", "{file: /x}"), from: "wants/app", to: "wants/other", want: "list app.service under",
		},
		{name: "held, but before the target", node: tree.Enabled("app.service", "[Unit]\nBefore=multi-user.target"), gates: held, from: "Before=multi-user", to: "Before=shutdown", want: "remove the ordering"},
		{name: "PrivateNetwork", node: app("PrivateNetwork=yes"), gates: holding("app", `{tcp: "db:80"}`), from: `{tcp: "db:80"}`, to: "{file: /x}", want: "network namespace"},
		{name: "RootDirectory", node: app("RootDirectory=/srv", "RootDirectoryStartOnly=no"), gates: held, from: "Only=no", to: "Only=yes", want: "RootDirectory= of app.service"},
		{name: "RootImage", node: app("RootImage=/a.raw"), gates: held, from: "RootImage=/a.raw", to: "RootImage=", want: "RootImage="},
		{name: "DynamicUser", node: tree.Merge(app("DynamicUser=yes", "User=app"), tree.Files{"/etc/passwd": "other:x:5:5::/:"}), gates: held, from: "other:", to: "app:", want: "static User="},
		{name: "an earlier chown", node: app("ExecStartPre=/bin/chown app /pki/a.key"), gates: held, from: "=/bin/chown", to: "=-/bin/chown", want: "its chown uses /pki/a.key"},
		{name: "an earlier touch", node: app("ExecStartPre=-/bin/touch /pki/a.key"), gates: held, from: "touch", to: "cp /src", want: "its touch uses /pki/a.key"},
		{name: "an earlier mkdir", node: app("ExecStartPre=/bin/mkdir -p /data/db"), gates: holding("app", "{mount: /data}"), from: "/data/db", to: "/data", want: "uses /data/db"},
		{name: "an earlier client", node: tree.Merge(tree.UnitNode(), app("ExecStartPre=/bin/etcdctl --endpoints=http://127.0.0.1:2379 get a")), gates: holding("app", localEtcd), from: "StartPre", to: "StartPost", want: "127.0.0.1:2379"},
		{name: "a condition", node: app("[Unit]", "ConditionPathExists=/pki/a.key"), gates: held, from: "=/pki/a.key", to: "=/bin/app", want: "never runs"},
		{name: "a late EnvironmentFile", node: app("EnvironmentFile=/pki/a.key"), gates: held, from: "File=/", to: "File=-/", want: "EnvironmentFile=-/pki/a.key"},
		{name: "a missing unit", node: tree.UnitNode(), gates: holding("kube-schedular", "{file: /x}"), from: "schedular", to: "scheduler", want: "did you mean kube-scheduler.service?"},
		{name: "a static pod is no unit", node: tree.PodNode(), gates: holding("kube-apiserver", "{file: /x}"), from: "holds: [kube-apiserver]", to: "holds: [kubelet]", want: "did you mean pod/kube-apiserver?"},
		{name: "a masked unit", node: tree.Files{"app.service": "-> /dev/null"}, gates: held, from: "-> /dev/null", to: "[Service]", want: "masked"},
		{name: "kubelet before kubeadm has run", node: tree.Merge(app(), tree.Files{"kubelet.service": "[Service]"}), gates: holding("kubelet", localAPIServer), from: "[kubelet]", to: "[kubelet], provided_by: app", want: "if it needs kubelet.service"},
		{name: "a broken manifest", node: tree.Merge(tree.PodNode(), tree.Files{"/etc/kubernetes/manifests/a": "kind: [Pod"}), gates: holding("kubelet", "{file: /x}"), from: "[Pod", to: "Pod\nmetadata: {name: a}\nspec: {containers: [{name: a}]}", want: "cannot look for deadlocks"},
	})
}

func TestUserDataWarnings(t *testing.T) {
	const g = "g: {checks: [{file: /x}]}"
	runcmd := func(steps ...string) string { return "#cloud-config\nruncmd:\n- " + strings.Join(steps, "\n- ") + "\n" }
	testTraps(t, validate.Warning, []trap{
		{name: "no exit", gates: g, userData: runcmd("readygate wait g", "date"), from: "wait g", to: "wait g || exit", want: "`readygate wait g` in cloud-init's runcmd is lost"},
		{name: "not last", gates: g, userData: runcmd("[readygate, wait, g]", "date"), from: "- date", to: "", want: "lost"},
		{name: "no set -e", gates: g, userData: runcmd("set -x", "[readygate, wait, g]", "date"), from: "-x", to: "-ex", want: "lost"},
		{name: "no closing status", gates: g, userData: runcmd("readygate wait g", "readygate status"), from: "status", to: "status --unmet", want: "lost"},
		{name: "a status that is lost too", gates: g, userData: runcmd("readygate wait g", "readygate status --unmet", "date"), from: "unmet", to: "unmet || exit 1", want: "lost"},
		{name: "a status before the wait", gates: g, userData: runcmd("readygate status --unmet || exit", "readygate wait g", "date"), from: "date", to: "readygate status --unmet", want: "lost"},
		{name: "once records nothing", gates: g, userData: runcmd("readygate wait g --once", "readygate status --unmet"), from: " --once", to: "", want: "lost"},
		{name: "an exit of the inner shell", gates: g, userData: runcmd("[sh, -c, readygate wait g || exit]", "date"), from: "- date", to: "", want: "lost"},
		{name: "bootcmd", gates: g, userData: "#cloud-config\nbootcmd: [readygate wait g, date]\nruncmd: [true]", from: "[true]", to: "[readygate status --unmet]", want: "bootcmd"},
		{name: "bootcmd waits for a service", node: tree.UnitNode(), gates: "g: {checks: [" + localEtcd + "]}", userData: "#cloud-config\nbootcmd: [readygate wait g]", from: "bootcmd", to: "runcmd", want: "waits for bootcmd to end"},
		{name: "a script", gates: g, userData: "#!/bin/bash\r\nreadygate wait g\r\ndate\r\n", from: "bash", to: "bash -e", want: "lost"},
		{name: "an unknown gate", gates: g, userData: runcmd("readygate wait other"), from: "other", to: "g", want: "does not define"},
	})
}

func TestAFindingIsWhereTheUserCanOpenIt(t *testing.T) {
	root := app("ExecStartPre=-/usr/bin/readygate wait --http '{url: h, headers: {a: hunter2}}' --timeout 1").Write(t, t.TempDir())
	got := findTraps(t, root, "gates: {g: {checks: [{file: /x}]}}")
	if want := root + "/etc/systemd/system/app.service:3"; len(got) != 1 || got[0].At.String() != want || strings.Contains(got[0].Message, "hunter2") {
		t.Errorf("got %+v, want one finding at %s, without the secret", got, want)
	}
}

func TestTheUsualThreeGates(t *testing.T) {
	if got := findTraps(t, tree.UnitNode().Write(t, t.TempDir()), tree.ThreeGates); len(got) > 0 {
		t.Errorf("on a master: got %+v, want nothing", got)
	}
	got := findTraps(t, t.TempDir(), tree.ThreeGates)
	for _, finding := range got {
		if finding.Severity != validate.Warning || !strings.Contains(finding.Message, "not installed") {
			t.Errorf("on a bare node: got %+v", finding)
		}
	}
	if len(got) != 3 {
		t.Errorf("on a bare node: got %d findings, want one for each missing unit", len(got))
	}
}

func TestAStaleDropInIsNoHold(t *testing.T) {
	root := tree.UnitNode().Write(t, t.TempDir())
	changes, err := install.Plan(load(t, root, "gates: {"+holding("etcd", localEtcd)+"}"), install.Options{Root: root, Binary: "/usr/bin/readygate"})
	fixture.Must(t, err)
	fixture.Must(t, install.Apply(changes))
	if got := findTraps(t, root, "gates: {"+holding("kube-apiserver", localEtcd)+"}"); len(changes) != 1 || len(got) > 0 {
		t.Errorf("after %d drop-ins: got %+v, want nothing, so that units sync can mend it", len(changes), got)
	}
}
