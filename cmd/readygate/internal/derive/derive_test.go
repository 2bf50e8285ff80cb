package derive_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/derive"
	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/probes/etcd"
	"readygate/probes/machine"
	"readygate/probes/pki"
	"readygate/test/fixture"
	"readygate/test/tree"
)

const etcdManifest = "/etc/kubernetes/manifests/etcd.yaml"

// A derivation is `control_plane: all` as the daemon would load it.
type derivation struct {
	*config.Config
	Memory []byte
	Paths  []string
}

func derived(t testing.TB, r derive.Request) derivation {
	t.Helper()
	result, err := derive.Gates(r)
	fixture.Must(t, err)
	merged := host.Loader(r.Root).Merge(loadConfig(t, r.Root, "control_plane: all"), config.Derived{Config: result.Config, Notes: result.Notes, Covers: result.Covers})
	if len(merged.Notes) > len(result.Notes) {
		t.Errorf("the derived gates do not load: %v", merged.Notes[len(result.Notes):])
	}
	return derivation{merged, result.Memory, result.Paths}
}

func on(t testing.TB, trees ...tree.Files) derivation {
	t.Helper()
	return derived(t, derive.Request{Root: tree.Merge(trees...).Write(t, t.TempDir())})
}

func (d derivation) gate(name gate.Name) gate.Gate {
	for _, g := range d.Gates {
		if g.Name == name {
			return g
		}
	}
	return gate.Gate{}
}

func (d derivation) holders() map[gate.Unit][]gate.Name {
	holders := map[gate.Unit][]gate.Name{}
	for _, g := range d.Gates {
		for _, held := range g.Holds {
			holders[held] = append(holders[held], g.Name)
		}
	}
	return holders
}

func (d derivation) noted(kind gate.NoteKind, text string) bool {
	return slices.ContainsFunc(d.Notes, func(n gate.Note) bool { return n.Kind == kind && strings.Contains(n.Text, text) })
}

// declaredFaults returns what the gate's checks of the kind "fails" say.
func (d derivation) declaredFaults(t testing.TB, name gate.Name) (text string) {
	for _, c := range d.gate(name).Checks {
		if c.Kind == "fails" && !c.Advisory {
			text += c.Probe.Check(t.Context()).Error()
		}
	}
	return text
}

// etcdPod has the host's /pki and /srv/db as volumes. spec has further lines of the pod's.
func etcdPod(flags string, spec ...string) tree.Files {
	return tree.Pod("etcd", strings.Join(append(spec, `containers: [{command: [etcd, --cert-file=/pki/a.crt, --key-file=/pki/a.key, --data-dir=/db, `+flags+`],
    volumeMounts: [{name: pki, mountPath: /pki}, {name: db, mountPath: /db}]}]
  volumes: [{name: pki, hostPath: {path: /pki}}, {name: db, hostPath: {path: /srv/db}}]`), "\n  "))
}

// withoutVolumes is a manifest whose writing has stopped at its last key.
func withoutVolumes(manifest string) string {
	head, _, _ := strings.Cut(manifest, "volumes:")
	return head
}

func TestNamesExistBeforeThePrograms(t *testing.T) {
	d := on(t)
	for _, name := range []gate.Name{"kubelet", "etcd-disk", "etcd", "etcd-member", "apiserver", "scheduler", "controller-manager"} {
		if g := d.gate(name); !strings.Contains(g.Absent, "is configured on this node yet") || len(g.Holds) > 0 {
			t.Errorf("%s: got %+v", name, g)
		}
	}
	// That kubelet's runtime is unknown says nothing of the others.
	if got := on(t, etcdPod("")).gate("scheduler").Absent; got != "no kube-scheduler is configured on this node yet" {
		t.Errorf("beside a pod: got %q", got)
	}
	for _, unit := range []gate.Unit{"pod/etcd", "pod/kube-controller-manager", "etcd.service", "kubelet.service", "k3s.service"} {
		if !slices.Contains(d.Covers, unit) {
			t.Errorf("%s is not among %v", unit, d.Covers)
		}
	}
	for _, g := range on(t, tree.UnitNode(), tree.Enabled("k3s.service", tree.Service("ExecStart=/bin/k3s server"))).Gates {
		if !slices.Contains(derive.GateNames(), gate.Name(strings.TrimSuffix(string(g.Name), "-2"))) {
			t.Errorf("GateNames lacks %s", g.Name)
		}
	}
}

func TestAProgramIsJudgedAsItsUser(t *testing.T) {
	const flags = " --cert-file=/pki/a.crt --key-file=/pki/a.key"
	as := func(wrapper string) tree.Files {
		return tree.Files{"store.service": tree.Service("ExecStart=" + wrapper + " /usr/bin/etcd" + flags)}
	}
	for want, node := range map[string]tree.Files{
		"a":                       as("/sbin/runuser -u a --"),
		"b":                       as("/usr/bin/sudo -u b"),
		"c:d":                     as("/usr/bin/setpriv --reuid=c --regid=d --clear-groups"),
		"10012:0 in /pki:/srv/db": etcdPod("", "securityContext: {runAsUser: 10012}"),
		"1:2,3,4 in /pki:/srv/db": etcdPod("", "securityContext: {runAsUser: 1, runAsGroup: 2, fsGroup: 3, supplementalGroups: [4]}"),
		"":                        etcdPod("", "securityContext: {runAsUser: 0}"),
	} {
		if got := firstProbe[*pki.Cert](t, on(t, node).gate("etcd-certs")).ReadableBy; got != want {
			t.Errorf("got the user %q, want %q", got, want)
		}
	}
}

func TestOnlyAStraightScriptIsFollowed(t *testing.T) {
	run := func(script string) derivation {
		return on(t, etcdUnit("WorkingDirectory=/opt", "ExecStart=/opt/run"), tree.Files{"/opt/run": "#!/bin/sh\n" + script, "/opt/vars": "C=/pki/a.crt"})
	}
	const start = "\nexec etcd --cert-file=$C --key-file=/pki/a.key"
	if got := firstProbe[*pki.Cert](t, run(". ./vars"+start).gate("etcd-certs")).Path; got != "/pki/a.crt" {
		t.Errorf("with a sourced file: got %s", got)
	}
	for _, script := range []string{"if [ -e /x ]; then C=/a; else C=/b; fi" + start, ". ./late" + start, "exec etcd $(cat flags)"} {
		if d := run(script); len(d.holders()) > 0 || !d.noted(gate.CannotTell, "store.service") || !strings.HasPrefix(d.gate("etcd").Absent+d.gate("etcd-member").Absent, "no kube-apiserver") ||
			!strings.HasPrefix(d.gate("etcd-member").Absent, "cannot tell") {
			t.Errorf("%q: got the holds %v and the notes %v", script, d.holders(), d.Notes)
		}
	}
}

func TestFilesThatAreMadeAfterTheWaitHoldNothing(t *testing.T) {
	for name, node := range map[string]tree.Files{
		"a script":          etcdUnit(`ExecStart=/bin/sh -c "fetch-keys; exec etcd --cert-file=/pki/a.crt --key-file=/pki/a.key"`),
		"an init container": etcdPod("", "initContainers: [{name: fetch, volumeMounts: [{name: pki, mountPath: /out}]}]"),
	} {
		d := on(t, node)
		if g := d.gate("etcd-certs"); g.Checks[0].Advisory || len(g.Holds) > 0 || len(d.gate("etcd-address").Holds) == 0 || !d.noted(gate.CannotTell, "therefore holds nothing") {
			t.Errorf("%s: got %+v and the notes %v", name, g, d.Notes)
		}
	}
}

func TestAStartIsJudgedByWhatItWillRun(t *testing.T) {
	root := etcdPod("").Write(t, t.TempDir())
	launch := func(inImage []string, args ...string) derivation {
		l := &gate.Launch{Args: args, Mounts: map[string]string{"/db": "/srv/new"}, InImage: inImage, User: "0:0"}
		return derived(t, derive.Request{Root: root, Launches: map[gate.Unit]*gate.Launch{"pod/etcd": l}})
	}
	d := launch(nil, "etcd", "--data-dir=/db", "--trusted-ca-file=/ca.crt", "--log-outputs=/dev/stdout")
	if got := d.declaredFaults(t, "etcd-certs"); !strings.HasPrefix(got, "--trusted-ca-file names /ca.crt, which no volume brings into the static pod etcd") {
		t.Errorf("with a file in no volume: got %q", got)
	}
	if got := firstProbe[*etcd.Data](t, d.gate("etcd-disk")).Path; got != "/srv/new" || !bytes.Equal(d.Memory, derived(t, derive.Request{Root: root}).Memory) {
		t.Errorf("got the directory %s and the memory %s", got, d.Memory)
	}
	if got := launch([]string{"/ca.crt"}, "etcd", "--data-dir=/db", "--trusted-ca-file=/ca.crt", "--peer-crl-file=/dev/null").declaredFaults(t, "etcd-certs"); got != "" {
		t.Errorf("with a file of the image's: got %q", got)
	}
	if got := launch(nil, "etcd", "--data-dir=/new").declaredFaults(t, "etcd-disk"); !strings.Contains(got, "--data-dir names /new, which is in no volume") {
		t.Errorf("with its data in no volume: got %q", got)
	}
	if got := firstProbe[*etcd.Data](t, launch(nil, "sidecar").gate("etcd-disk")).Path; got != "/srv/db" {
		t.Errorf("with another container's launch: got %s", got)
	}
}

func TestAStandInManifest(t *testing.T) {
	root := etcdPod("").Write(t, t.TempDir())
	request := func(text string) derive.Request {
		return derive.Request{Root: root, Pod: "pod/etcd", Manifest: fixture.WriteFile(t, t.TempDir()+"/new.yaml", text, 0o600)}
	}
	next := etcdPod("--trusted-ca-file=/pki/ca.crt")[etcdManifest]
	checks := derived(t, request(next)).gate("etcd-certs").Checks
	if !slices.ContainsFunc(checks, func(c gate.Check) bool { return strings.HasSuffix(c.From, "/new.yaml --trusted-ca-file") }) {
		t.Errorf("got %+v", checks)
	}
	for want, text := range map[string]string{
		"is the manifest of pod/other": strings.Replace(next, "name: etcd", "name: other", 1),
		"is not a whole manifest":      withoutVolumes(next),
		"is not a pod's manifest":      "{",
	} {
		if _, err := derive.Gates(request(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAManifestThatIsAwayOrBadKeepsItsLastGates(t *testing.T) {
	whole := etcdPod("")[etcdManifest]
	var keys strings.Builder
	for i := range 90_000 {
		fmt.Fprintf(&keys, "k%d: 1\n", i)
	}
	for name, text := range map[string]string{
		"away": "", "empty": "\n", "not YAML": "\x00{", "cut": withoutVolumes(whole),
		"huge": strings.Repeat("#\n", 1<<20), "many keys": keys.String(), "a wrong type": "spec: hunter2", "no anchor": "spec: *hunter2",
	} {
		t.Run(name, func(t *testing.T) {
			root := tree.Merge(etcdPod(""), tree.Files{"/pki/a.crt": ""}).Write(t, t.TempDir())
			before := derived(t, derive.Request{Root: root})
			if fixture.Must(t, os.Remove(root+etcdManifest)); text != "" {
				fixture.WriteFile(t, root+etcdManifest, text, 0o600)
				if d := derived(t, derive.Request{Root: root}); !d.noted(gate.CannotTell, "etcd") || d.noted(gate.CannotTell, "hunter") || !strings.HasPrefix(d.gate("etcd-disk").Absent, "cannot tell") {
					t.Errorf("with no memory: got %v and %+v", d.Notes, d.gate("etcd-disk"))
				}
			}
			d := derived(t, derive.Request{Root: root, Last: derived(t, derive.Request{Root: root, Last: before.Memory}).Memory})
			if !slices.Equal(d.holders()["pod/etcd"], before.holders()["pod/etcd"]) || !d.noted(gate.Stale, "the static pod etcd") {
				t.Errorf("got the holds %v and the notes %v", d.holders(), d.Notes)
			}
			fixture.Must(t, errors.Join(os.RemoveAll(root+etcdManifest), os.Remove(root+"/pki/a.crt")))
			if d := derived(t, derive.Request{Root: root, Last: d.Memory}); len(d.holders())+len(d.Notes) > 0 {
				t.Errorf("after a reset: got the holds %v and the notes %v", d.holders(), d.Notes)
			}
		})
	}
}

func TestWithNoNRIEtcdsDiskHoldsKubelet(t *testing.T) {
	root := tree.Merge(kubeadmImage(), noNRI(), etcdPod(""), tree.Files{"/etc/fstab": "LABEL=etcd /srv xfs", "/pki/a.crt": ""}).Write(t, t.TempDir())
	d := derived(t, derive.Request{Root: root})
	if firstProbe[*machine.Mount](t, d.gate("kubelet")).Label != "etcd" || len(d.holders()) != 1 || slices.ContainsFunc(d.Covers, gate.Unit.IsPod) || !d.noted(gate.NotHeld, "no pod is held") {
		t.Errorf("got the holds %v, the covers %v and the notes %v", d.holders(), d.Covers, d.Notes)
	}
	fixture.Must(t, os.Remove(root+etcdManifest))
	if checks := derived(t, derive.Request{Root: root, Last: d.Memory}).gate("kubelet").Checks; len(checks) != 1 {
		t.Errorf("etcd's last gates hold kubelet: %+v", checks)
	}
}

func TestDangers(t *testing.T) {
	kubelet := func(files tree.Files) tree.Files {
		return tree.Merge(tree.Enabled("kubelet.service", tree.Service("ExecStart=/usr/bin/kubelet --config=/config.yaml --kubeconfig=/kubelet.conf --bootstrap-kubeconfig=/bootstrap.conf")), files)
	}
	const kubeconfig = "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\nclusters: [{name: c, cluster: {server: 'https://lb'}}]\n" +
		"users: [{name: u, user: {client-certificate: /own.pem, client-key: /own.pem}}]"
	backup := tree.Files{etcdManifest + ".bak": strings.Replace(etcdPod("")[etcdManifest], "/srv/db", "/srv/old", 1)}
	for want, c := range map[string]struct{ faulty, healthy tree.Files }{
		"has --force-new-cluster":                {etcdPod("--force-new-cluster"), etcdPod("--force-new-cluster=false")},
		"from " + etcdManifest + ".bak, and not": {tree.Merge(etcdPod(""), backup), tree.Merge(etcdPod(""), tree.Files{"/etc/kubernetes/manifests/.etcd.yaml.swp": "x"})},
		"/config.yaml is gone":                   {kubelet(tree.Files{"/kubelet.conf": kubeconfig, "/own.pem": ""}), kubelet(nil)},
		"/own.pem is gone":                       {kubelet(tree.Files{"/kubelet.conf": kubeconfig, "/config.yaml": ""}), kubelet(tree.Files{"/kubelet.conf": kubeconfig, "/config.yaml": "", "/bootstrap.conf": ""})},
	} {
		if d := on(t, c.faulty); !d.noted(gate.Danger, want) {
			t.Errorf("want %q, got %v", want, d.Notes)
		}
		if d := on(t, c.healthy); d.noted(gate.Danger, "") {
			t.Errorf("want nothing like %q, got %v", want, d.Notes)
		}
	}
	if got := firstProbe[*etcd.Data](t, on(t, etcdPod(""), backup).gate("etcd-disk")).Path; got != "/srv/old" {
		t.Errorf("got %s, want the directory of the manifest that kubelet runs", got)
	}
}

func TestDroppedEncryptionIsADangerUntilItsFileIsGone(t *testing.T) {
	root := tree.Merge(apiserverUnit("--encryption-provider-config=/keys.yaml"), tree.Files{"/keys.yaml": "resources: []"}).Write(t, t.TempDir())
	d := derived(t, derive.Request{Root: root})
	apiserverUnit("").Write(t, root)
	for range 2 {
		if d = derived(t, derive.Request{Root: root, Last: d.Memory, Quick: true}); !d.noted(gate.Danger, "has lost its --encryption-provider-config") {
			t.Fatalf("got %v", d.Notes)
		}
	}
	fixture.Must(t, os.Remove(root+"/keys.yaml"))
	if d = derived(t, derive.Request{Root: root, Last: d.Memory}); d.noted(gate.Danger, "") {
		t.Errorf("got %v", d.Notes)
	}
}

func TestPortsLogsAndNamesHaveChecks(t *testing.T) {
	ca := fixture.NewCA(t, "ca")
	own, encode := ca.Issue(t, fixture.CertSpec{Names: []string{"127.0.0.1"}}), base64.StdEncoding.EncodeToString
	node := tree.Merge(tree.Enabled("kubelet.service", tree.Service("ExecStart=/usr/bin/kubelet --kubeconfig=/kubelet.conf")), tree.Files{
		"api.service": apiserverUnit("--secure-port=444 --audit-log-path=/log/audit")["api.service"] + "User=kube\n",
		"/pki/a.crt":  string(own.CertPEM), "/pki/a.key": string(own.KeyPEM),
		"/kubelet.conf": fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"+
			"users: [{name: u, user: {client-certificate-data: %s, client-key-data: %s}}]\nclusters: [{name: c, cluster: {server: 'https://lb', certificate-authority-data: %s}}]",
			encode(own.CertPEM), encode(own.KeyPEM), encode(ca.CertPEM)),
	})
	text, _ := propose(t, node.Write(t, t.TempDir()))
	wantText(t, text, []string{"tcp: {address: :444, free: true, except: kube-apiserver}", "path: /log/audit, type: file, writable_by: kube, creatable: true", "names: lb} id: names-in-kubeconfigs advisory: true"}, []string{"is closed"})
	node["/kubelet.conf"] = strings.Replace(node["/kubelet.conf"], "//lb", "//localhost:444", 1)
	text, _ = propose(t, node.Write(t, t.TempDir()))
	wantText(t, text, []string{"is closed", "does not cover localhost"}, []string{"names-in-kubeconfigs"})
}

func TestWhatAPodWritesIsNotMountedReadOnly(t *testing.T) {
	d := on(t, tree.Pod("kube-apiserver", `containers: [{command: [kube-apiserver, --audit-log-path=/pki/log], volumeMounts: [{name: v, mountPath: /pki/, readOnly: true}]}]
  volumes: [{name: v, hostPath: {path: /pki}}]`))
	if got := d.declaredFaults(t, "apiserver-certs"); !strings.Contains(got, "--audit-log-path names /pki/log, which the static pod kube-apiserver mounts read-only") {
		t.Errorf("got %q", got)
	}
}

func TestAFileThatItsProgramIgnoresIsNotChecked(t *testing.T) {
	for flags, checked := range map[string]bool{
		"--cloud-config=/f --cloud-provider=gce": true, "--cloud-config=/f --cloud-provider=external": false, "--cloud-config=/f": false,
		"--leader-migration-config=/f --enable-leader-migration": true, "--leader-migration-config=/f --enable-leader-migration=false": false,
	} {
		g := on(t, tree.Files{"cm.service": tree.Service("ExecStart=/usr/bin/kube-controller-manager " + flags)}).gate("controller-manager-files")
		if (g.Absent == "") != checked {
			t.Errorf("%s: got %+v", flags, g)
		}
	}
}

func TestAnInstallersSettingsAreNeverQuoted(t *testing.T) {
	d := on(t, tree.Enabled("k3s.service", tree.Service("ExecStart=/bin/k3s server")), tree.Files{"/etc/rancher/k3s/config.yaml": "token: *hunter2"})
	if !d.noted(gate.CannotTell, "is not valid YAML") || d.noted(gate.CannotTell, "hunter") {
		t.Errorf("got %v", d.Notes)
	}
}

func TestTheLongForm(t *testing.T) {
	root := tree.Merge(tree.UnitNode(), apiserverUnit(""), tree.Files{"multi-user.target.wants/api.service": "-> ../api.service"}).Write(t, t.TempDir())
	d := derived(t, derive.Request{Root: root, Programs: []string{"kube-apiserver"}, EtcdPrefix: "/registry/", Without: []string{"etcd", "/pki/a.key", "/typo"}})
	if got := d.holders(); len(got["etcd.service"])+len(got["kube-scheduler.service"]) > 0 || slices.Contains(got["api.service"], "etcd") || len(got["api.service"]) == 0 {
		t.Errorf("got the holds %v", got)
	}
	if got := firstProbe[*etcd.Probe](t, d.gate("etcd")).Prefix; got != "/registry/" || !d.gate("apiserver-certs").Checks[0].Advisory || !d.noted(gate.Warning, "/typo") {
		t.Errorf("got the prefix %q, the notes %v and %+v", got, d.Notes, d.gate("apiserver-certs"))
	}
}

func TestAStartReadsNoUnrelatedUnit(t *testing.T) {
	store := tree.Merge(etcdUnit("EnvironmentFile=/etc/store.env", "ExecStart=/usr/bin/etcd"), tree.Files{"/etc/store.env": "", "/opt/other": "#!/bin/sh\nsleep 1"})
	root := tree.Merge(store, tree.Files{"other.service": tree.Service("ExecStart=/opt/other"), "huge.service": strings.Repeat("#\n", 1<<20)}).Write(t, t.TempDir())
	all := derived(t, derive.Request{Root: root})
	if !all.noted(gate.CannotTell, "huge.service") || !slices.Contains(all.Paths, "/etc/store.env") || slices.Contains(all.Paths, "/opt/other") {
		t.Errorf("got the notes %v and the paths %v", all.Notes, all.Paths)
	}
	remembered := derived(t, derive.Request{Root: root, Quick: true, Last: all.Memory})
	tree.Files{"store.service.d/hold.conf": ""}.Write(t, root)
	for notes, d := range []derivation{derived(t, derive.Request{Root: root, Quick: true}), remembered} {
		if !maps.EqualFunc(d.holders(), all.holders(), slices.Equal) || len(d.Notes) != notes {
			t.Errorf("got the holds %v and the notes %v", d.holders(), d.Notes)
		}
	}
}

func TestAPortComesFromItsOwnFlag(t *testing.T) {
	d := on(t, etcdPod(`"--listen-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380"`))
	var got []string
	for _, c := range d.gate("etcd-address").Checks {
		got = append(got, strings.TrimPrefix(c.From, etcdManifest+" "))
	}
	if want := []string{"--listen-client-urls", "--listen-peer-urls"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
