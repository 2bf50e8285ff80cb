//go:build node && slow

package kubeadm

import (
	"strings"
	"testing"

	"readygate/test/node/kubeadm"
)

func TestEditsUnderGuard(t *testing.T) {
	t.Parallel()
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.InstallReadygate()
	m.WriteFile("/etc/readygate/config.yaml", "control_plane: all\n", 0o644)
	m.Boot()
	m.Must("readygate", "units", "sync")
	m.Init()
	m.AwaitReady()
	guard := func(code int, want string, args ...string) {
		t.Helper()
		r := m.Run(append([]string{"readygate", "guard", "--allow-outage", "--timeout=2m"}, args...)...)
		if t.Log(r); r.Code != code || !strings.Contains(r.Stderr, want) {
			t.Errorf("want exit %d and %q", code, want)
		}
	}
	// withFlag writes a copy of a pod's manifest that has one more flag.
	withFlag := func(pod, flag string) string {
		text := strings.Replace(m.ReadFile(kubeadm.Manifest(pod)), "    - "+pod+"\n", "    - "+pod+"\n    - "+flag+"\n", 1)
		m.WriteFile("/root/"+pod+".yaml", text, 0o600)
		return "--manifest=/root/" + pod + ".yaml"
	}
	pid := func(program string) string { return m.Await(kubeadm.Running(program)...) }

	t.Log("mistakes are found while the old programs serve")
	serving := pid("kube-apiserver") + pid("etcd")
	guard(1, "/etc/kubernetes/pki/none.csv", "pod/kube-apiserver", "--once", withFlag("kube-apiserver", "--token-auth-file=/etc/kubernetes/pki/none.csv"))
	guard(124, "/etc/hostname", "pod/kube-apiserver", "--timeout=5s", withFlag("kube-apiserver", "--oidc-ca-file=/etc/hostname.crt"))
	guard(1, "force-new-cluster", "pod/etcd", "--once", withFlag("etcd", "--force-new-cluster"))
	guard(0, "", "pod/kube-apiserver", "--once", withFlag("kube-apiserver", "--v=1"))
	m.Must("mv", "/var/lib/kubelet/config.yaml", "/root")
	guard(1, "/var/lib/kubelet/config.yaml", "node", "--once")
	m.Must("mv", "/root/config.yaml", "/var/lib/kubelet")
	if now := pid("kube-apiserver") + pid("etcd"); now != serving {
		t.Errorf("the processes %s are now %s", serving, now)
	}

	t.Log("one that only the program can find is undone")
	good := m.ReadFile(kubeadm.Manifest("kube-apiserver"))
	guard(3, "unknown flag: --no-such-flag", "pod/kube-apiserver", withFlag("kube-apiserver", "--no-such-flag"))
	if m.ReadFile(kubeadm.Manifest("kube-apiserver")) != good {
		t.Error("the old manifest is not back")
	}
	m.Must(kubeadm.API("/readyz")...)
	m.AwaitReady()

	t.Log("the turn of kubelet lasts until the pod whose manifest was edited with it is back")
	withFlag("kube-scheduler", "--v=1")
	guard(0, "is back", "kubelet", "--", "sh", "-ec", "systemctl stop kubelet; mv /root/kube-scheduler.yaml /etc/kubernetes/manifests; systemctl start kubelet")
	m.Must("pgrep", "--full", "^kube-scheduler --v=1")

	t.Log("a renewal needs a restart of those that read a kubeconfig")
	m.Slow("kubeadm", "certs", "renew", "all")
	wantText(t, m.Run("readygate", "status").String(), "/etc/kubernetes/scheduler.conf")
	for _, pod := range []string{"kube-scheduler", "kube-controller-manager", "etcd"} {
		before := pid(pod)
		if guard(0, "is back", "pod/"+pod, "--restart"); pid(pod) == before {
			t.Errorf("%s has not restarted", pod)
		}
	}
	if status := m.Run("readygate", "status").String(); strings.Contains(status, "--restart") {
		t.Errorf("a restart is still needed: %s", status)
	}

	t.Log("restarts in a row meet no back-off, which would last 80 s or more at the last")
	for range 4 {
		guard(0, "is back", "pod/kube-scheduler", "--restart", "--timeout=1m")
	}
}
