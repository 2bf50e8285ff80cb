package validate_test

import (
	"fmt"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/tree"
)

func db(lines ...string) tree.Files {
	return tree.Files{"db.service": tree.Service(append([]string{"ExecStart=/bin/db"}, lines...)...)}
}

func TestProvidedBy(t *testing.T) {
	provided := func(by, holds string) string {
		return fmt.Sprintf("g: {checks: [{tcp: 5432}], provided_by: %s, holds: [%s]}", by, holds)
	}
	testTraps(t, validate.Error, []trap{
		{name: "itself", node: tree.Merge(app(), db()), gates: provided("db", "db"), from: "[db]", to: "[app]", want: `gate "g", which is provided by db.service`},
		{name: "ordered after", node: tree.Merge(app(), db("[Unit]", "After=app.service")), gates: provided("db", "app"), from: "After", to: "Before", want: "which is ordered after app.service"},
		{name: "an alias", node: tree.Merge(app(), db(), tree.Files{"sql.service": "-> db.service"}), gates: provided("sql", "db"), from: "[db]", to: "[app]", want: "correct provided_by"},
		{name: "a pod", node: tree.Merge(tree.PodNode(), app()), gates: provided("pod/etcd", "kubelet"), from: "[kubelet]", to: "[app]", want: "provided by the static pod etcd, which is started by kubelet"},
		{name: "the apiserver needs etcd", node: tree.UnitNode(), gates: provided("kube-apiserver", "etcd"), from: "[etcd]", to: "[kube-scheduler]", want: "keeps its data in"},
	})
	testTraps(t, validate.Warning, []trap{
		{name: "a slip", node: tree.Merge(app(), tree.UnitNode()), gates: provided("etdc", "app"), from: "etdc", to: "etcd", want: "did you mean etcd.service?"},
		{name: "an unknown port", node: tree.Merge(app(), db()), gates: holding("app", "{tcp: 5432}"), from: "[app]", to: "[app], provided_by: db", want: `the provided_by of gate "g"`},
		{name: "through needs", node: app(), gates: `g: {needs: [h], holds: [app]}, h: {checks: [{http: "http://localhost:81"}]}`, from: "localhost", to: "elsewhere", want: `gate "h"`},
		{
			name: "the service's own store", node: tree.Files{"kube-apiserver.service": tree.Service("ExecStart=/bin/kube-apiserver --etcd-servers=http://127.0.0.1:4001")},
			gates: holding("kube-apiserver", localEtcd), from: "4001", to: "2379", want: "not known what serves",
		},
	})
}

func TestObservedHoldsCannotDeadlock(t *testing.T) {
	const once = `gate "g" has enforce: false; once it is enforced: deadlock: `
	observed := func(unit, check string) string {
		return fmt.Sprintf("g: {checks: [%s], holds: [%s], enforce: false}", check, unit)
	}
	testTraps(t, validate.Warning, []trap{
		{name: "a cycle", node: tree.UnitNode(), gates: observed("etcd", localEtcd), from: "[etcd]", to: "[kube-apiserver]", want: once + "etcd.service waits"},
		{
			name: "one of two holds", node: tree.Merge(app(), db()), gates: observed("db", "{unit: app}") + ", h: {checks: [{unit: db}], holds: [app]}",
			from: "{unit: app}", to: "{file: /x}", want: once + "db.service waits",
		},
		{
			name: "turns", node: tree.UnitNode(), gates: `g: {checks: [{etcd: "other:2379"}], holds: [etcd], enforce: false, one_at_a_time: {until: up}}, up: {checks: [{file: /up}]}`,
			from: "[etcd]", to: "[kube-apiserver]", want: once + "etcd's members",
		},
		{name: "runcmd", node: app(), gates: observed("app", "{file: /x}"), userData: cloudConfig("systemctl start app", "touch /x"), from: "start", to: "enable", want: once},
	})
	testTraps(t, validate.Error, []trap{{
		name: "a wait that names the gate", node: app("ExecStartPre=/usr/bin/readygate wait g --timeout 1m"),
		gates: "g: {checks: [{unit: app}], enforce: false}", from: "{unit: app}", to: "{file: /x}", want: "take the wait out",
	}})
}

func TestTemplates(t *testing.T) {
	etcd := tree.Files{"store@.service": tree.Service("ExecStart=/usr/bin/etcd --listen-client-urls=http://127.0.0.1:2379")}
	instances := tree.Files{
		"store@.service": tree.Service("ExecStart=/usr/bin/etcd --listen-client-urls=http://127.0.0.1:%i"),
		"multi-user.target.wants/store@2379.service": "-> ../store@.service", "multi-user.target.wants/store@4001.service": "-> ../store@.service",
	}
	testTraps(t, validate.Error, []trap{
		{name: "no instance yet", node: tree.Merge(etcd, app()), gates: holding("store@.service", localEtcd), from: "[store@.service]", to: "[app], provided_by: store@a", want: "store@.service waits"},
		{name: "an enabled instance", node: instances, gates: holding("store@.service", localEtcd), from: "[store@.service]", to: "[store@4001]", want: "store@2379.service waits"},
		{name: "a checked instance", node: tree.Merge(etcd, app()), gates: holding("store@.service", "{unit: store@a}"), from: "unit: store@a", to: "unit: app", want: "store@a.service waits"},
		{name: "an alias", node: tree.Merge(instances, tree.Files{"kv@.service": "-> store@.service"}), gates: holding("kv@.service", localEtcd), from: "[kv@.service]", to: "[kv@4001]", want: "store@2379.service waits"},
	})
	testTraps(t, validate.Warning, []trap{
		{name: "a missing one", node: etcd, gates: holding("stor@.service", "{file: /x}"), from: "[stor@", to: "[store@", want: "not installed"},
	})
}

func TestPodHolds(t *testing.T) {
	image := tree.Files{"kubelet.service": "[Service]"}
	const all = `{etcd: {endpoints: "master-0:2379,master-1:2379", require: all}}`
	testTraps(t, validate.Error, []trap{
		{name: "etcd for itself", node: tree.PodNode(), gates: holding("pod/etcd", localEtcd), from: "pod/etcd", to: "pod/kube-apiserver", want: "hold etcd only"},
		{name: "etcd for the others", node: tree.PodNode(), gates: holding("pod/etcd", `{etcd: "master-1:2379"}`), from: "pod/etcd", to: "pod/kube-apiserver", want: "no quorum"},
		{name: "etcd for the apiserver", node: tree.Merge(tree.PodNode(), app()), gates: holding("pod/etcd", localAPIServer), from: "pod/etcd", to: "app", want: "keeps its data in the static pod etcd"},
		{name: "before kubeadm has run", node: image, gates: holding("pod/etcd", localEtcd), from: localEtcd, to: "{file: /x}", want: "the static pod etcd waits"},
		{
			name: "two pods that are yet to come", node: image, gates: holding("pod/etcd", localAPIServer) + ", h: {checks: [{file: /x}], holds: [pod/kube-apiserver]}",
			from: "pod/etcd", to: "pod/kube-scheduler", want: "keeps its data in",
		},
		{
			name: "a unit and a pod", node: tree.Merge(tree.PodNode(), app()), gates: holding("pod/etcd", "{unit: app}") + ", h: {checks: [" + localEtcd + "], holds: [app]}",
			from: "pod/etcd", to: "pod/kube-apiserver", want: `the static pod etcd, which waits for gate "g"`,
		},
		{
			name: "etcd takes turns", node: tree.PodNode(), gates: `g: {checks: [{etcd: "other:2379"}], holds: [pod/etcd], one_at_a_time: {until: up}}, up: {checks: [{file: /up}]}`,
			from: "pod/etcd", to: "pod/kube-apiserver", want: "members take turns",
		},
	})
	testTraps(t, validate.Warning, []trap{
		{name: "no such pod", node: tree.PodNode(), gates: holding("pod/etdc", "{file: /x}"), from: "etdc", to: "etcd", want: "did you mean pod/etcd?"},
		{name: "none of kubeadm's", node: image, gates: holding("pod/store", "{file: /x}"), from: "store", to: "etcd", want: "has no manifest"},
		{name: "all members", node: tree.PodNode(), gates: holding("pod/kube-apiserver", all), from: "require: all", to: "require: any", want: "while one is a learner"},
		{
			name: "a turn until all members", node: tree.PodNode(), from: "all}}", to: "all}, advisory: true}", want: "blocks `kubeadm init` and `kubeadm join`",
			gates: `g: {checks: [` + localEtcd + `], holds: [pod/kube-apiserver], one_at_a_time: {until: up}}, up: {checks: [` + localAPIServer + ", " + all + `]}`,
		},
		{
			name: "a wrapped manifest", node: tree.Merge(tree.PodNode(), tree.Pod("etcd", `containers: [{command: [readygate, exec, g, --, etcd]}]`)),
			gates: "g: {checks: [{file: /x}]}", from: "readygate, exec, g, --, ", to: "", want: "list pod/etcd under the gate's holds",
		},
	})
}

func TestHiddenProviders(t *testing.T) {
	const run = "/usr/bin/docker run --rm --name etcd --network host --env-file /etc/etcd.env -u 232:232 -v /srv/etcd:/data:rw quay.io/coreos/etcd:v3.5"
	container := func(line string) tree.Files {
		return tree.Merge(app(), tree.Files{"member.service": tree.Service(line), "/etc/etcd.env": "ETCD_DATA_DIR=/data\nETCD_LISTEN_CLIENT_URLS=https://0.0.0.0:2379\n"})
	}
	held := func(name string, node tree.Files, check, want string) trap {
		return trap{name: name, node: node, gates: holding("member", check), from: "[member]", to: "[app]", want: want}
	}
	testTraps(t, validate.Error, []trap{
		held("etcd in a container", container("ExecStart="+run), localEtcd, "served by member.service"),
		held("its data", container("ExecStart="+run), "{file: /srv/etcd/member/snap/db}", "created by member.service"),
		held("a published port", container("ExecStart=/bin/podman run -p 127.0.0.1:4001:4001 --entrypoint /bin/etcd store --listen-client-urls http://0.0.0.0:4001"), "{tcp: 4001}", "served by"),
		{name: "any address", node: tree.UnitNode(), gates: holding("etcd", `{tcp: "*:2379"}`), from: "[etcd]", to: "[kube-apiserver]", want: "served by etcd.service"},
		{
			name: "kubelet's config-dir", gates: holding("kubelet", "{tcp: 8443}"), from: "[kubelet]", to: "[app]", want: "the static pod proxy",
			node: tree.Merge(app(), tree.Files{
				"kubelet.service":              tree.Service("ExecStart=/usr/bin/kubelet --config-dir=/etc/kubelet.d"),
				"/var/lib/kubelet/config.yaml": "staticPodPath: /a", "/etc/kubelet.d/10.conf": "staticPodPath: /b",
				"/etc/kubelet.d/20.conf": "staticPodPath: /pods", "/etc/kubelet.d/30.conf": "maxPods: 1", "/etc/kubelet.d/40.conf.bak": "staticPodPath: /c",
				"/pods/proxy": "{kind: Pod, metadata: {name: proxy}, spec: {containers: [{ports: [{hostPort: 8443}]}]}}",
			}),
		},
	})
}

func TestInstallers(t *testing.T) {
	const kubelite, dqlite = "snap.microk8s.daemon-kubelite", "snap.microk8s.daemon-k8s-dqlite"
	k3s := tree.Files{"k3s.service": tree.Service("Type=notify", "ExecStart=/usr/local/bin/k3s \\\n server \\\n '--cluster-init' \\\n")}
	moved := tree.Files{
		"k3s-blue.service":             tree.Service("ExecStart=/usr/local/bin/k3s server"),
		"/etc/rancher/k3s/config.yaml": "data-dir: /old\nnode-ip: [10.0.0.5]", "/etc/rancher/k3s/config.yaml.d/a.yaml": "data-dir: /data\nhttps-listen-port: 7443",
	}
	rke2 := tree.Files{"rke2-server.service": tree.Service("ExecStart=/usr/local/bin/rke2 server")}
	k0s := tree.Files{"k0scontroller.service": tree.Service("ExecStart=/usr/local/bin/k0s controller"), "/etc/k0s/k0s.yaml": "spec: {api: {port: 8443}}"}
	microk8s := tree.Files{
		kubelite + ".service": tree.Service("ExecStart=/usr/bin/snap run microk8s.daemon-kubelite"), dqlite + ".service": tree.Service("ExecStart=/usr/bin/snap run microk8s.daemon-k8s-dqlite"),
		"/var/snap/microk8s/current/args/kube-apiserver": "# --secure-port=1\n--secure-port=\"16444\"\n",
	}
	var traps []trap
	own := func(node tree.Files, unit string, checks ...string) {
		for _, check := range checks {
			traps = append(traps, trap{name: unit + " " + check, node: tree.Merge(node, app()), gates: holding(unit, check), from: "[" + unit + "]", to: "[app]", want: "deadlock: " + unit + ".service waits"})
		}
	}
	own(k3s, "k3s", localAPIServer, localEtcd, "{tcp: 10250}", "{unix: /run/k3s/containerd/containerd.sock}",
		"{cert: /var/lib/rancher/k3s/server/tls/server-ca.crt}", "{apiserver: {kubeconfig: /etc/rancher/k3s/k3s.yaml}}", "{file: /var/lib/rancher/k3s/server/node-token}")
	own(moved, "k3s-blue", `{tcp: "10.0.0.5:7443"}`, "{file: /data/server/tls/*.key}")
	own(rke2, "rke2-server", localEtcd, "{tcp: 9345}", "{file: /etc/rancher/rke2/rke2.yaml}")
	own(k0s, "k0scontroller", localEtcd, "{tcp: 8443}", "{cert: /var/lib/k0s/pki/server.crt}")
	own(microk8s, kubelite, "{tcp: 16444}")
	own(microk8s, dqlite, "{tcp: 16444}", `{unix: "/var/snap/microk8s/current/var/kubernetes/backend/kine.sock:12379"}`)
	testTraps(t, validate.Error, traps)
	const safe = "{mount: /var/lib/rancher}, {file: /var/lib/rancher/k3s/agent/images/*.tar}, {address: 10.0.0.5}"
	if got := findTraps(t, k3s.Write(t, t.TempDir()), "gates: {"+holding("k3s", safe)+"}"); len(got) > 0 {
		t.Errorf("k3s held for its disk, images and address: got %+v, want nothing", got)
	}
}

// A chain of holds may be one long cycle, or as many cycles as it has links.
func TestThousandsOfDeadlocksAreFewFindings(t *testing.T) {
	const size = 1000
	node := tree.Files{}
	ring, knot := "gates:\n", "gates:\n"
	for i := range size {
		node[fmt.Sprintf("u%d.service", i)] = tree.Service("ExecStart=/bin/app")
		ring += fmt.Sprintf("  g%d: {checks: [{unit: u%d}], holds: [u%[1]d]}\n", i, (i+1)%size)
		knot += fmt.Sprintf("  g%d: {checks: [{unit: u%d}, {unit: u%[1]d}], holds: [u%[1]d]}\n", i, (i+1)%size)
	}
	root := node.Write(t, t.TempDir())
	if got := findTraps(t, root, ring); len(got) != 1 || len(got[0].Message) > 1000 || !strings.Contains(got[0].Message, "1984 more steps") {
		t.Errorf("a ring: got %.2000v, want one short finding", got)
	}
	if got := findTraps(t, root, knot); len(got) != 11 || got[9].Severity != validate.Error || !strings.Contains(got[10].Message, "more holds") {
		t.Errorf("a knot: got %d findings, want 10 errors and a note", len(got))
	}
}
