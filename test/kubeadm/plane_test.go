//go:build node && slow

package kubeadm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/node/kubeadm"
)

const apiserver = "kube-apiserver"

// editManifest applies a sed script, and replaces the manifest in one step.
func editManifest(m *kubeadm.Master, pod, script string) {
	m.Sh(fmt.Sprintf("sed '%s' %[2]s >/etc/kubernetes/new; if cmp -s /etc/kubernetes/new %[2]s; then exit 9; fi; mv /etc/kubernetes/new %[2]s", script, kubeadm.Manifest(pod)))
}

func addFlag(m *kubeadm.Master, pod, flag string) {
	editManifest(m, pod, `s|^    - `+pod+`$|&\n    - `+flag+`|`)
}

// awaitRunsWith returns once the program runs with text among its flags, and its master is ready.
func awaitRunsWith(m *kubeadm.Master, program, text string) {
	m.Await("pgrep", "--full", "^"+program+" .*"+text)
	awaitWell(m)
}

func awaitWell(m *kubeadm.Master) {
	m.AwaitReady()
	m.Await("readygate", "status")
	m.AwaitReported(apiserver)
}

func awaitGone(m *kubeadm.Master, program string) {
	m.Await("sh", "-c", "! pgrep --full '^"+program+"( |$)'")
}

// awaitHeldFor returns once a start of the pod waits for a cause with all these parts.
func awaitHeldFor(t *testing.T, m *kubeadm.Master, pod string, parts ...string) {
	t.Helper()
	m.Await("sh", "-c", "readygate status | grep -q '^waiting: pod/"+pod+",'")
	awaitText(t, m, []string{"sh", "-c", "readygate status | grep '^cause:'"}, parts...)
	wantFailure(t, m.Run(kubeadm.Running(pod)...))
}

// Nothing here reloads or syncs readygate after the first step.
func TestEditsAreJudgedAsTheyAreMade(t *testing.T) {
	t.Parallel()
	masters := kubeadm.New(t, 3, kubeadm.Containerd2)
	step := func(name string, run func(t *testing.T, m *kubeadm.Master)) {
		if !t.Run(name, func(t *testing.T) {
			m := masters[2].In(t)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(m.Run("sh", "-c", "readygate status; readygate history | tail -40; crictl ps -a"))
				}
			})
			run(t, m)
		}) {
			t.FailNow()
		}
	}

	for _, m := range masters {
		m.AddEtcdDisk()
		m.InstallReadygate()
	}
	masters[0].Cluster().Boot()
	for i, m := range masters {
		m.WriteFile(configPath, "control_plane: all\n", 0o644)
		m.Must("readygate", "units", "sync")
		m.Must("readygate", "status")
		wantFailure(t, m.Run("readygate", "wait", "apiserver", "--once"), "configured")
		ready := m.Start("readygate", "wait", "apiserver")
		if i == 0 {
			m.Init()
		} else {
			m.Join()
		}
		wantAllWereHeld(t, m)
		ready.Must()
	}
	mark(masters[0])
	awaitWell(masters[2])

	step("a user who may not read the manifests, with no daemon to ask", func(t *testing.T, m *kubeadm.Master) {
		wait := []string{"readygate", "wait", "apiserver", "--timeout=8s", "--runtime-dir=/nowhere"}
		m.Eventually(wait...)
		wantFailure(t, m.Run(append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, wait...)...), "cannot tell", "permission denied")
	})

	step("a flag names a missing file", func(t *testing.T, m *kubeadm.Master) {
		const policy = "/etc/kubernetes/pki/audit.yaml"
		addFlag(m, apiserver, "--audit-policy-file="+policy)
		awaitHeldFor(t, m, apiserver, policy, "--audit-policy-file")
		wantText(t, m.Run("readygate", "status", "pod/"+apiserver).Stdout, "from: "+kubeadm.Manifest(apiserver))
		m.WriteFile(policy, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n", 0o600)
		awaitRunsWith(m, apiserver, policy)
	})

	step("a flag names a file that no volume brings in", func(t *testing.T, m *kubeadm.Master) {
		m.Must("cp", "/etc/kubernetes/pki/audit.yaml", "/etc/audit.yaml")
		editManifest(m, apiserver, "s|=/etc/kubernetes/pki/audit.yaml|=/etc/audit.yaml|")
		awaitHeldFor(t, m, apiserver, "/etc/audit.yaml", "--audit-policy-file")
		editManifest(m, apiserver, `s|^    volumeMounts:$|&\n    - {name: audit, mountPath: /etc/audit.yaml}|; s|^  volumes:$|&\n  - {name: audit, hostPath: {path: /etc/audit.yaml}}|`)
		awaitRunsWith(m, apiserver, "=/etc/audit.yaml")
	})

	step("a certificate moves and a flag goes with its file, in a manifest written in two halves", func(t *testing.T, m *kubeadm.Master) {
		whole := m.Must("sed", "s|pki/apiserver.crt|pki/serving.crt|; /audit/d", kubeadm.Manifest(apiserver)) + "\n"
		m.WriteFile(kubeadm.Manifest(apiserver), whole[:strings.Index(whole, "  containers:")+5], 0o600)
		awaitText(t, m, []string{"readygate", "status", "pod/" + apiserver}, "stale: ", "pki/apiserver.crt")
		m.Sh("cd /etc/kubernetes/pki; mv apiserver.crt serving.crt; rm -f audit.yaml /etc/audit.yaml")
		m.WriteFile(kubeadm.Manifest(apiserver), whole, 0o600)
		awaitRunsWith(m, apiserver, "serving.crt")
	})

	step("a manifest is away for a minute, over a restart of the daemon", func(t *testing.T, m *kubeadm.Master) {
		back := time.After(time.Minute)
		m.Must("mv", kubeadm.Manifest("etcd"), "/root/etcd.yaml")
		awaitGone(m, "etcd")
		m.Sh("systemctl restart readygate; umount /var/lib/etcd")
		wantFailure(t, m.Run("readygate", "status", "pod/etcd"), "stale: ", "/var/lib/etcd is not")
		<-back
		m.Must("mv", "/root/etcd.yaml", kubeadm.Manifest("etcd"))
		awaitHeldFor(t, m, "etcd", "/var/lib/etcd")
		m.Must("mount", "/var/lib/etcd")
		awaitWell(m)
	})

	// From a copy of its files: the nodes' etcdctl is too old to restore several members of this etcd.
	step("etcd is restored into a new directory", func(t *testing.T, m *kubeadm.Master) {
		m.Must("mv", kubeadm.Manifest("etcd"), "/root/etcd.yaml")
		awaitGone(m, "etcd")
		m.Sh(`mkdir -m 700 /var/lib/restored; cp -a /var/lib/etcd/member /var/lib/restored; rm -r /var/lib/etcd/member
			sed -i 's|path: /var/lib/etcd$|path: /var/lib/restored|' /root/etcd.yaml`)
		m.Must("mv", "/root/etcd.yaml", kubeadm.Manifest("etcd"))
		if awaitWell(m); !hasMark(m) {
			t.Fatal("it has another cluster")
		}
	})

	step("etcd's hostPath is mistyped", func(t *testing.T, m *kubeadm.Master) {
		editManifest(m, "etcd", "s|path: /var/lib/restored$|path: /var/lib/restroed|")
		awaitHeldFor(t, m, "etcd", "/var/lib/restroed")
		editManifest(m, "etcd", "s|restroed|restored|")
		awaitWell(m)
	})

	step("etcd's port changes", func(t *testing.T, m *kubeadm.Master) {
		editManifest(m, "etcd", "s|:2379|:2389|g")
		editManifest(m, apiserver, "s|:2379|:2389|g")
		awaitRunsWith(m, apiserver, ":2389")
		for _, pod := range kubeadm.Pods {
			if unheld := events(t, m, pod, gate.StartedUnheld); len(unheld) > 0 {
				t.Errorf("%+v", unheld)
			}
		}
	})
}
