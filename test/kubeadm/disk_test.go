//go:build node

package kubeadm

import (
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/kubeadm"
	"readygate/test/node/prometheus"
)

func TestALoneMasterLosesItsDiskAndThenReadygate(t *testing.T) {
	t.Parallel()
	m := newMaster(t, kubeadm.Containerd2)
	mark(m)
	wantSameCluster := func() {
		t.Helper()
		if !hasMark(m) {
			t.Fatal("etcd has another cluster")
		}
		m.AwaitReady()
		m.AwaitReported("etcd")
	}

	t.Log("without readygate, etcd starts an empty cluster on the root disk")
	m.Must("umount", "/var/lib/etcd")
	m.Crash("etcd")
	if hasMark(m) || !m.Exists("/var/lib/etcd/member") {
		t.Fatal("the fault did no harm, so the rest proves nothing")
	}
	m.PowerOff() // an apiserver does not get over a change of cluster
	m.Chroot("rm", "-r", "/var/lib/etcd/member")
	m.Boot()
	wantSameCluster()

	t.Log("with readygate, and no restart of containerd, it waits for its disk")
	containerd := m.Property("containerd", "MainPID")
	holdPods(m)
	server := prometheus.Start(t, m.Node)
	wantAlert := func(check string) {
		t.Helper()
		server.Await(`readygate_root_cause{unit="pod/etcd", check="` + check + `"}`)
		// The hold's own timeout would take ten minutes.
		wantFailure(t, m.Run("readygate", "wait", "pod/etcd", "--timeout", "2s"))
		server.Await(`ALERTS{alertname="ReadygateWaitTimedOut", alertstate="firing", check="` + check + `"}`)
	}
	m.Must("umount", "/var/lib/etcd")
	m.Crash("etcd")
	awaitHeld(t, m, "etcd", "etcd")
	wantFailure(t, m.Run("readygate", "status", "pod/etcd"), "/var/lib/etcd is not")
	wantAlert("mount:/var/lib/etcd")
	m.Must("mount", "/var/lib/etcd")
	wantSameCluster()
	// The container that waited had the empty directory mounted already.
	if written := m.Sh("mkdir /run/root; mount --bind / /run/root; ls -A /run/root/var/lib/etcd; umount /run/root"); written != "" {
		t.Fatalf("the root disk has %q", written)
	}

	t.Log("also if a plugin dies with etcd, and no daemon replaces it")
	plugin, _, _ := strings.Cut(m.Await(kubeadm.Plugins()...), " ")
	m.Sh("systemctl stop readygate.socket readygate.service; systemctl restart kubelet; umount /var/lib/etcd") // kubelet forgets its back-off
	m.Must("kill", "-KILL", plugin, m.Await(kubeadm.Running("etcd")...))
	m.Await(kubeadm.Waiter("etcd")...)
	awaitHeld(t, m, "etcd", "etcd")
	m.Sh("systemctl start readygate.service; mount /var/lib/etcd")
	wantSameCluster()

	t.Log("and for its data, when the disk is wiped")
	m.Must("mv", "/var/lib/etcd/member", "/mnt/member")
	m.Crash("etcd")
	awaitHeld(t, m, "etcd", "etcd")
	wantAlert("etcd_data:/var/lib/etcd")
	if written := m.Must("ls", "-A", "/var/lib/etcd"); written != "" {
		t.Fatalf("the wiped disk has %q", written)
	}
	m.Sh("cp -a /mnt/member /var/lib/etcd/restored; mv /var/lib/etcd/restored /var/lib/etcd/member")
	wantSameCluster()
	if m.Property("containerd", "MainPID") != containerd {
		t.Fatal("containerd was restarted")
	}

	t.Log("with the daemon masked, the control plane is still held, and boots")
	m.Must("systemctl", "mask", "readygate.service", "readygate.socket")
	powerCut(m)
	wantAllWereHeld(t, m)
	awaitEvents(t, m, "etcd", gate.FallbackTaken)

	t.Log("the package cannot be removed while a manifest mounts its binary")
	m.AddWrappedPod("wrapped", "--tcp=127.0.0.1:6443", "--timeout=3m")
	m.Await(kubeadm.Running("pause wrapped")...)
	wantFailure(t, m.Run("dpkg", "--remove", "readygate"), kubeadm.Manifest("wrapped"))
	m.Must(plugins()...)
	m.Must("rm", kubeadm.Manifest("wrapped"))

	t.Log("its removal lets a held pod start, and the control plane boots without it")
	m.WriteFile("/etc/readygate/conf.d/never.yaml", "gates: {never: {checks: [{file: /run/never}], holds: [pod/late]}}\n", 0o644)
	m.Must("readygate", "units", "sync")
	m.AddPod("late")
	awaitHeld(t, m, "late", "pause late")
	m.Must("dpkg", "--remove", "readygate")
	m.Await(kubeadm.Running("pause late")...)
	wantFailure(t, m.Run(plugins()...))
	if left := m.Sh("find /opt/nri /etc/nri ! -type d"); left != "" {
		t.Fatalf("the package left %s", left)
	}
	powerCut(m)
	wantSameCluster()

	t.Log("the README's commands, and the guide's, take that master to a guarded etcd")
	m.Must("dpkg", "--purge", "readygate")
	m.CopyIn(node.Deb(t, "1.0.0"), "/root/dist/readygate_1.0.0_amd64.deb")
	_, afterBuild, _ := strings.Cut(fixture.Recipe(t, "sudo apt install"), "\n")
	wantFailure(t, m.Run("sh", "-ec", `cd /root; sudo() { "$@"; }; `+afterBuild), "so small a cluster needs --allow-outage")
	m.Sh(fixture.Recipe(t, "readygate status pod/etcd"))
	m.Must("umount", "/var/lib/etcd")
	m.Crash("etcd")
	awaitHeld(t, m, "etcd", "etcd")
}
