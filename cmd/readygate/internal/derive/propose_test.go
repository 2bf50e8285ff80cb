package derive_test

import (
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/derive"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/probes/pki"
	"readygate/probes/servers"
	"readygate/test/fixture"
	"readygate/test/tree"
	"readygate/units/unitfile"
)

// propose returns what init --explicit says of a tree, stderr first, and its gates. They must set no trap.
func propose(t testing.TB, root string) (text string, gates map[gate.Name]gate.Gate) {
	t.Helper()
	made := fixture.Run(t, "init", "--explicit", "--root", root)
	if made.Code != 0 {
		t.Fatalf("init: %v", made)
	}
	for _, finding := range findTraps(t, root, made.Stdout) {
		if finding.Severity == validate.Error {
			t.Fatalf("%+v\n%s", finding, made.Stdout)
		}
	}
	for _, finding := range driftOf(t, root, made.Stdout) {
		if !strings.Contains(made.Stderr, finding.Message) {
			t.Errorf("it has drifted already: %+v\n%s", finding, made.Stdout)
		}
	}
	gates = map[gate.Name]gate.Gate{}
	for _, g := range load(t, root, made.Stdout) {
		gates[g.Name] = g
	}
	return strings.ReplaceAll("\n"+made.Stderr, "\n", "\n# ") + "\n" + made.Stdout, gates
}

func firstProbe[P gate.Probe](t testing.TB, g gate.Gate) (probe P) {
	t.Helper()
	for _, check := range g.Checks {
		if probe, ok := check.Probe.(P); ok {
			return probe
		}
	}
	t.Fatalf("gate %q has no %T", g.Name, probe)
	return probe
}

func etcdUnit(lines ...string) tree.Files {
	return tree.Files{"store.service": tree.Service(append([]string{"User=etcd"}, lines...)...)}
}

func TestEveryWayToNameEtcdsFiles(t *testing.T) {
	const flags = "--cert-file=/pki/a.crt --key-file=/pki/a.key"
	for name, node := range map[string]tree.Files{
		"equals":      etcdUnit("ExecStart=/usr/bin/etcd " + flags),
		"spaces":      etcdUnit("ExecStart=/opt/etcd-v3.5.9 --client-cert-auth -cert-file /pki/a.crt \\\n  --key-file \"/pki/a.key\""),
		"last wins":   etcdUnit("ExecStart=/usr/bin/etcd --cert-file=/old " + flags),
		"variables":   etcdUnit("Environment=ETCD_CERT_FILE=/pki/a.crt ETCD_KEY_FILE=/old", "ExecStart=/usr/bin/etcd --key-file=/pki/a.key"),
		"references":  etcdUnit(`Environment=D=/pki "ARGS=--key-file /pki/a.key"`, "ExecStart=/usr/bin/etcd --cert-file=${D}/a.crt $ARGS"),
		"a file":      tree.Merge(etcdUnit("EnvironmentFile=/etc/default/%p", "ExecStart=/usr/bin/etcd"), tree.Files{"/etc/default/store": "ETCD_CERT_FILE=\"/pki/a.crt\"\r\nETCD_KEY_FILE=/pki/a.key\r\n"}),
		"a drop-in":   tree.Merge(etcdUnit("ExecStart=/usr/bin/etcd --cert-file=/old"), tree.Files{"store.service.d/a.conf": tree.Service("ExecStart=", "ExecStart=/usr/bin/etcd "+flags)}),
		"relative":    etcdUnit("WorkingDirectory=/pki/sub", "ExecStart=/usr/bin/etcd --cert-file=../a.crt --key-file=./../a.key"),
		"sh -c":       etcdUnit(`ExecStart=/bin/sh -c "cd /pki && GOMAXPROCS=$(nproc) exec /usr/bin/etcd --cert-file a.crt --key-file a.key"`),
		"wrappers":    etcdUnit("ExecStart=/usr/bin/readygate exec --file /x -- /usr/bin/ionice -c2 -n 0 env ETCD_KEY_FILE=/pki/a.key etcd --cert-file=/pki/a.crt"),
		"a script":    tree.Merge(etcdUnit("ExecStart=/opt/run"), tree.Files{"/opt/run": "#!/bin/bash\netcd --version\nexport ETCD_KEY_FILE=/pki/a.key\netcd \\\n --cert-file=/pki/a.crt"}),
		"a bind":      etcdUnit("BindReadOnlyPaths=/pki:/certs", "ExecStart=/usr/bin/etcd --cert-file=/certs/a.crt --key-file=/certs/a.key"),
		"config file": tree.Merge(etcdUnit("ExecStart=/usr/bin/etcd --config-file /etcd.yml --cert-file=/ignored"), tree.Files{"/etcd.yml": "name: a\nclient-transport-security:\n  cert-file: /pki/a.crt\n  key-file: /pki/a.key\npeer-transport-security:\n  cert-file:\n"}),
	} {
		t.Run(name, func(t *testing.T) {
			text, gates := propose(t, node.Write(t, t.TempDir()))
			cert := firstProbe[*pki.Cert](t, gates["etcd-certs"])
			if cert.Path != "/pki/a.crt" || cert.Key != "/pki/a.key" || cert.ReadableBy != "etcd" || !slices.Equal(gates["etcd-certs"].Holds, []gate.Unit{"store.service"}) {
				t.Errorf("got\n%s", text)
			}
		})
	}
}

func issue(t testing.TB, names ...string) tree.Files {
	ca := fixture.NewCA(t, "ca")
	server := ca.Issue(t, fixture.CertSpec{Names: names})
	encode := base64.StdEncoding.EncodeToString
	return tree.Files{
		"/pki/ca.crt": string(ca.CertPEM), "/pki/a.crt": string(server.CertPEM), "/pki/a.key": string(server.KeyPEM),
		"/pki/other-ca.crt": string(fixture.NewCA(t, "other").CertPEM),
		"/pki/client.conf": fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\nusers: [{name: u, user: {token: hunter2}}]\n"+
			"clusters: [{name: c, cluster: {server: 'https://lb', certificate-authority-data: %s}}]", encode(ca.CertPEM)),
	}
}

func apiserverUnit(flags string) tree.Files {
	return tree.Files{"api.service": tree.Service("ExecStart=/usr/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379 --tls-cert-file=/pki/a.crt --tls-private-key-file=/pki/a.key " + flags)}
}

func TestTheAPIServerIsAskedHereByANameThatItHas(t *testing.T) {
	for _, c := range []struct{ names, flags, url, serverName string }{
		{"lb master-0 127.0.0.1", "", "https://127.0.0.1:6443", ""},
		{"lb localhost", "--secure_port 443", "https://localhost:443", ""},
		{"lb master-1 master-0", "", "https://master-0:6443", ""},
		{"192.0.2.100 198.51.100.7", "--advertise-address=198.51.100.7", "https://198.51.100.7:6443", ""},
		{"127.0.0.1 master-0", "--bind-address=192.0.2.10", "https://master-0:6443", ""},
		{"2001:db8::7", "--bind-address=2001:db8::7", "https://[2001:db8::7]:6443", ""},
		{"lb 192.0.2.11", "", "https://127.0.0.1:6443", "lb"},
	} {
		text, gates := propose(t, tree.Merge(tree.Named(), issue(t, strings.Fields(c.names)...), apiserverUnit("--authorization-mode=RBAC "+c.flags)).Write(t, t.TempDir()))
		if got := firstProbe[*servers.APIServer](t, gates["apiserver"]); got.URL != c.url || got.ServerName != c.serverName || got.CA != "/pki/ca.crt" {
			t.Errorf("%+v: got\n%s", c, text)
		}
	}
}

func TestChoices(t *testing.T) {
	certs := issue(t, "127.0.0.1")
	etcd := func(flags string, lines ...string) tree.Files {
		return etcdUnit(append(lines, "ExecStart=/usr/bin/etcd --cert-file=/pki/a.crt --key-file=/pki/a.key --data-dir=/data/db "+flags)...)
	}
	scheduler := tree.Files{
		"sched.service": tree.Service("ExecStart=/usr/bin/hyperkube scheduler --config=/s.yaml"),
		"/s.yaml":       "clientConnection: {kubeconfig: /pki/client.conf}",
	}
	const etcdArgs = "--name etcd --network host --env-file /etc/etcd/etcd.env -v /etc/ssl/etcd:/etc/ssl/certs:ro -v /var/lib/etcd:/db quay.io/coreos/etcd:v3.5.9"
	etcdEnv := tree.Files{"/etc/etcd/etcd.env": "ETCD_DATA_DIR=/db\nETCD_CERT_FILE=/etc/ssl/certs/server.crt\nETCD_KEY_FILE=/etc/ssl/certs/server.key\n"}
	local := tree.Files{"sched.service": tree.Service("ExecStart=/usr/bin/kube-scheduler --kubeconfig=/pki/client.conf --master=https://127.0.0.1:6443")}
	for name, c := range map[string]struct {
		node      tree.Files
		want, not []string
	}{
		"several masters": {node: tree.UnitNode(), want: []string{
			"holds: [kube-apiserver.service]", "one_at_a_time: {until: apiserver", "NOSPACE", "holds: [kube-scheduler.service]",
		}},
		"one master":       {node: tree.Merge(certs, etcd(""), apiserverUnit("--authorization-mode=RBAC")), want: []string{"holds: [api.service]", "readygate bypass GATE"}, not: []string{"one_at_a_time"}},
		"its issuer":       {node: tree.Merge(certs, etcd("--trusted-ca-file=/pki/ca.crt")), want: []string{"key: /pki/a.key, ca: /pki/ca.crt"}},
		"a CA for clients": {node: tree.Merge(certs, etcd("--trusted-ca-file=/pki/other-ca.crt")), want: []string{"file: {path: /pki/other-ca.crt"}, not: []string{"ca: /pki/other-ca.crt"}},
		"late files":       {node: etcd(""), want: []string{"cert: {path: /pki/a.crt, key: /pki/a.key"}},
		"a lone member":    {node: tree.Merge(certs, etcd("--listen-client-urls=https://0.0.0.0:2379 --trusted-ca-file=/pki/ca.crt")), want: []string{`endpoints: ["https://127.0.0.1:2379"]`, "cert: /pki/a.crt"}},
		"a group":          {node: etcd("", "Group=pki"), want: []string{`readable_by: "etcd:pki"`}},
		"more groups":      {node: etcd("", "SupplementaryGroups=pki"), want: []string{"SupplementaryGroups="}, not: []string{"readable_by:"}},
		"credentials":      {node: etcd("--key-file=%d/k", "DynamicUser=yes", "LoadCredential=k:/secret/k"), want: []string{"key: /secret/k"}, not: []string{"readable_by:"}},
		"a label":          {node: tree.Merge(etcd(""), tree.Files{"/etc/fstab": "UUID=1 / ext4\n#LABEL=old /data/db\nLABEL=my\\040disk /data/ xfs nofail\nLABEL=x /data/d xfs"}), want: []string{`mount: {path: /data, label: "my disk", writable: true} - etcd_data: {path: /data/db, user: etcd, cert: /pki/a.crt} holds: [store.service]`}},
		"a mount unit": {
			node: tree.Merge(etcd(""), tree.Files{"/data": "-> mnt", "mnt.mount": "[Mount]\nWhat=/dev/disk/by-uuid/12-34\nWhere=/mnt"}),
			want: []string{`mount: {path: /mnt, uuid: "12-34"`, "advisory: true", "what mounts /mnt at boot"},
		},
		"a quoted label":       {node: tree.Merge(etcd(""), tree.Files{"/etc/fstab": `LABEL="my\040disk" /data xfs`}), want: []string{`label: "my disk"`}},
		"an address":           {node: etcd("--listen-peer-urls=http://192.0.2.10:2380"), want: []string{`address: {ip: 192.0.2.10} - tcp: {address: 192.0.2.10:2380, free: true`}},
		"no disk":              {node: etcd(""), want: []string{"etcd_data: {path: /data/db"}, not: []string{"mount:"}},
		"a kubeconfig":         {node: tree.Merge(certs, scheduler, apiserverUnit("")), want: []string{`url: "https://127.0.0.1:6443", kubeconfig: /pki/client.conf}`, "{kubeconfig: /pki/client.conf, paths: /api/v1/namespaces/readygate/pods} id: may-list-pods holds: [sched.service]"}, not: []string{"hunter2"}},
		"SNI for another name": {node: tree.Merge(certs, apiserverUnit("--tls-sni-cert-key=/s.crt,/s.key:api.example"), local), want: []string{`names: "127.0.0.1"`}},
		"SNI for that name":    {node: tree.Merge(certs, apiserverUnit("--tls-sni-cert-key=/s.crt,/s.key:127.0.0.1"), local), not: []string{"names:"}},
		"no way in":            {node: tree.Merge(certs, apiserverUnit("--authorization-mode=RBAC --anonymous-auth=false")), want: []string{"how to log in"}, not: []string{"- apiserver:"}},
		"a lone client":        {node: tree.Merge(certs, scheduler), want: []string{"{kubeconfig: /pki/client.conf, paths: /api/v1/namespaces/readygate/pods} id: may-list-pods holds: [sched.service]"}},
		"a password":           {node: apiserverUnit("--etcd-servers=http://root:hunter2@master-1:2379"), want: []string{`"http://master-1:2379"`}, not: []string{"hunter2"}},
		"an instance": {
			node: tree.Files{"etcd@.service": tree.Service("ExecStart=/usr/bin/etcd --cert-file=/pki/%i.crt"), "multi-user.target.wants/etcd@events.service": "-> ../etcd@.service"},
			want: []string{"/pki/events.crt", `holds: ["etcd@events.service"]`},
		},
		"an etcd that is only installed": {node: tree.Merge(tree.UnitNode(), etcd("")), want: []string{"store.service, which is not enabled and is left out"}, not: []string{"/pki/a.crt"}},
		"a container": {
			node: tree.Merge(apiserverUnit(""), tree.Files{"etcd.service": tree.Service("ExecStart=/usr/bin/docker run -e PASSWORD=hunter2 etcd")}),
			want: []string{"the flags of etcd.service"}, not: []string{"hunter2"},
		},
		"a container's volumes": {
			node: tree.Merge(etcdUnit("ExecStart=/usr/bin/podman run "+etcdArgs), etcdEnv),
			want: []string{"cert: {path: /etc/ssl/etcd/server.crt, key: /etc/ssl/etcd/server.key", "etcd_data: {path: /var/lib/etcd,", "holds: [store.service]"},
		},
		"a container that starts before the wait": {
			node: tree.Merge(etcdUnit("ExecStartPre=/usr/bin/docker run -d "+etcdArgs, "ExecStart=/usr/bin/docker logs -f etcd"), etcdEnv),
			want: []string{"store.service is not held: its ExecStartPre= starts the container"}, not: []string{"holds:"},
		},
		"a client with no kubeconfig": {
			node: tree.Files{"sched.service": tree.Service("ExecStart=/usr/bin/kube-scheduler --master=http://127.0.0.1:8080")},
			want: []string{`apiserver: {url: "http://127.0.0.1:8080"} holds: [sched.service]`},
		},
		"flags from a command": {node: etcdUnit(`ExecStart=/bin/sh -c "etcd --cert-file=$(hostname).crt --name $(hostname)"`), want: []string{"known only when its script runs"}, not: []string{"cert:", "etcd_data:"}},
		"an ordering that a hold would lock": {
			node: tree.Merge(tree.UnitNode(), tree.Files{"etcd.service.d/a.conf": "[Unit]\nAfter=kube-apiserver.service"}),
			want: []string{`gate "etcd" holds nothing: deadlock`}, not: []string{`2379"] holds:`},
		},
		"host paths": {
			node: tree.Merge(tree.Files{"/etc/fstab": "LABEL=d /srv ext4", "/usr/bin/containerd": "too old"}, tree.Pod("etcd", `containers: [{image: "r/etcd:3", args: ["--cert-file=$(D)/a.crt", --key-file=/image.key, --data-dir=/db], env: [{name: D, value: /in/sub}],
    volumeMounts: [{name: a, mountPath: /in/}, {name: b, mountPath: /in/sub, subPath: s}, {name: c, mountPath: /db}]}]
  volumes: [{name: a, hostPath: {path: /a}}, {name: b, hostPath: {path: /b}}, {name: c, hostPath: {path: /srv/db}}]`)),
			want: []string{"cert: {path: /b/s/a.crt,", "whether the image of the static pod etcd has /image.key", "label: d, writable: true} holds: [kubelet.service]", "no pod is held"},
		},
		"external etcd": {
			node: tree.Pod("kube-apiserver", `containers: [{command: [kube-apiserver, "--etcd-servers=http://e1:2379,http://e2:2379"]}]`),
			want: []string{`endpoints: ["http://e1:2379", "http://e2:2379"]`}, not: []string{"one_at_a_time", "provided_by: pod/etcd", "`readygate status --cluster`. cluster:"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			text, _ := propose(t, c.node.Write(t, t.TempDir()))
			wantText(t, text, c.want, c.not)
		})
	}
}

// wantText looks at a config without its line breaks, braces, commas and the marks of comments.
func wantText(t *testing.T, text string, want, not []string) {
	t.Helper()
	flatten := func(text string) string {
		return strings.Join(strings.Fields(strings.NewReplacer("# ", " ", "{", " ", "}", " ", ",", " ", `"`, "", "'", "").Replace(text)), " ")
	}
	for _, want := range want {
		if !strings.Contains(flatten(text), flatten(want)) {
			t.Errorf("want %q in\n%s", want, text)
		}
	}
	for _, not := range not {
		if strings.Contains(flatten(text), flatten(not)) {
			t.Errorf("want no %q in\n%s", not, text)
		}
	}
}

func TestNoControlPlane(t *testing.T) {
	root := app().Write(t, t.TempDir())
	if _, err := derive.Explicit(derive.Request{Root: root}); err == nil || !strings.Contains(err.Error(), root+"/etc/kubernetes/manifests") || !strings.Contains(err.Error(), "systemd/system") {
		t.Errorf("got %v, want an error that says where it looked", err)
	}
}

// FuzzTextStaysText wants a file's name to reach the config as it is, or not at all.
func FuzzTextStaysText(f *testing.F) {
	for _, name := range []string{"a b", "${HOSTNAME}", "$$a", `a"b'`, "a#b: {c}, d", "a\ngates: {}", "a\u2028b", "é", "\xff", "*", "a\x1b[2J", "%n"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		file := path.Clean("/pki/x" + name)
		if strings.Contains(name, "\x00") || len(name) > 200 {
			return
		}
		text, gates := propose(t, etcdUnit("ExecStart=/usr/bin/etcd "+unitfile.Quote("--cert-file="+file)).Write(t, t.TempDir()))
		g, checked := gates["etcd-certs"]
		switch {
		case checked && string(firstProbe[*pki.Cert](t, g).Path) != file, !checked && !strings.Contains(text, "cannot tell"):
			t.Errorf("%q became\n%s", file, text)
		case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\n' }):
			t.Errorf("a control character in %q", text)
		}
	})
}

// FuzzNode wants a config without errors, or a refusal, whatever the node's files hold.
func FuzzNode(f *testing.F) {
	f.Add(tree.UnitNode()["kube-apiserver.service"], tree.PodNode()["/etc/kubernetes/manifests/etcd.yaml"], "LABEL=a\\040 /var ext4", "192.0.2.1 a")
	f.Add(tree.Service("ExecStart=/usr/bin/etcd --config-file=/table"), "kind: Pod", "data-dir: /a\ninitial-cluster: a=http://[::1]:1", "::1 a.")
	f.Add(tree.Service("ExecStartPre=-/bin/sh -c 'readygate wait --tcp 1 a'"), tree.PodNode()["/etc/kubernetes/manifests/kube-apiserver.yaml"], "", "")
	f.Fuzz(func(t *testing.T, unit, manifest, table, hosts string) {
		files := tree.Files{"a.service": " " + unit, "/etc/kubernetes/manifests/a": "\n" + manifest, "/etc/fstab": "\n" + table, "/table": "\n" + table, "/etc/hosts": " " + hosts}
		root := files.Write(t, t.TempDir())
		if proposal, err := derive.Explicit(derive.Request{Root: root}); err == nil {
			findTraps(t, root, string(proposal.Config))
		} else if strings.Contains(err.Error(), "\x00") {
			t.Errorf("a NUL in %q", err)
		}
		findTraps(t, root, tree.ThreeGates)
	})
}
