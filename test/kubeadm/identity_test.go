//go:build node && slow

package kubeadm

import (
	"testing"

	"readygate/test/node/kubeadm"
)

func TestAMasterKnowsItsEtcdsData(t *testing.T) {
	t.Parallel()
	m := newMaster(t, kubeadm.Containerd2)
	mark(m)
	holdPods(m)
	m.Await("readygate", "wait", "pod/etcd", "etcd", "--once")
	m.Must(kubeadm.Etcdctl("snapshot", "save", "/root/snapshot")...)
	once := func(name string) []string { return []string{"readygate", "wait", name, "--once"} }

	t.Log("an etcd that is let start on the bare directory has the old cluster's id, and still closes the etcd gate")
	m.Must("readygate", "bypass", "pod/etcd", "--for", "1h", "--reason", "to see the harm")
	m.Must("umount", "/var/lib/etcd")
	m.Crash("etcd")
	if hasMark(m) {
		t.Fatal("the fault did no harm, so the rest proves nothing")
	}
	awaitText(t, m, once("etcd"), "/var/lib/etcd holds ", "mount its disk or restore a snapshot")

	t.Log("the disk is mounted over it")
	m.Must("mount", "/var/lib/etcd")
	for _, name := range []string{"etcd-disk", "etcd"} {
		awaitText(t, m, once(name), "is not on the disk that is mounted at /var/lib/etcd")
	}
	m.Must("readygate", "bypass", "pod/etcd", "--clear")
	m.Crash("etcd")
	if !hasMark(m) {
		t.Fatal("etcd has another cluster")
	}
	m.Await(once("etcd")...)

	t.Log("a snapshot of it passes, in a directory of any name")
	m.Sh("etcdctl snapshot restore /root/snapshot --data-dir /root/restored")
	m.WriteFile("/root/restored.yaml", "gates: {disk: {checks: [etcd_data: {path: /root/restored, cert: /etc/kubernetes/pki/etcd/server.crt}]}}", 0o644)
	m.Sh("mkdir /root/state; cp -r /var/lib/readygate/etcd-data /root/state")
	restored := "readygate wait disk --once --config /root/restored.yaml --state-dir /root/state --runtime-dir /root/run"
	m.Sh("mv /root/restored /root/away")
	wantFailure(t, m.Run("sh", "-c", restored), "has lost its data, which was in /var/lib/etcd")
	m.Sh("mv /root/away /root/restored; " + restored)

	t.Log("kubeadm reset and init need no step")
	m.Slow("kubeadm", "reset", "--force")
	m.Init()
	m.AwaitReady()
	m.Await("readygate", "wait", "pod/etcd", "etcd", "--once")
	if hasMark(m) {
		t.Fatal("the reset kept the data")
	}
}
