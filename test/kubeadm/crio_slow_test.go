//go:build node && slow

package kubeadm

import (
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/node/kubeadm"
)

// wantPromptStart opens a gate just after kubelet was refused, when its own next attempt is at least 10 s away.
func wantPromptStart(t *testing.T, m *kubeadm.Master, program string, open func()) {
	t.Helper()
	const refusals = "journalctl -u crio | grep -c 'Container creation error'"
	m.Eventually("sh", "-c", "test $("+refusals+") -gt "+m.Sh(refusals))
	opened := time.Now()
	open()
	m.Eventually(kubeadm.Running(program)...)
	took := time.Since(opened)
	if t.Logf("%s was seen running after %v", program, took); took > 9*time.Second {
		t.Error("kubelet was not woken")
	}
}

func TestPodsAreHeldOnCRIO(t *testing.T) {
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.UseCRIO()
	m.RunKubeletAlone()
	m.WriteFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--container-runtime-endpoint=unix:///var/run/crio/crio.sock\n", 0o644)
	m.InstallReadygate()
	m.WriteFile(configPath, "gates:\n  shut: {checks: [file: /run/open], holds: [pod/p0, pod/p1, pod/p2, pod/p3, pod/p4]}\n"+trialGates, 0o644)
	m.Boot()
	m.AwaitImages()
	r := &trial{Master: m, t: t}
	wantHeld := func() string {
		t.Helper()
		pod := r.addPod()
		awaitHeld(t, m, pod, "pause "+pod)
		return pod
	}

	t.Log("plugins join a running CRI-O, and the cause is shown")
	r.goFromObserveToEnforce()
	wantHeld()
	awaitText(t, m, []string{"readygate", "status", "pod/p0"}, "/run/open")
	wantPromptStart(t, m, "pause p0", func() { m.WriteFile("/run/open", "open\n", 0o644) })
	r.wantNewVolume()

	t.Log("a container that crashes is held again")
	m.Must("rm", "/run/open")
	m.Crash("pause p0")
	awaitHeld(t, m, "p0", "pause p0")

	t.Log("with no daemon, CRI-O restarts, and then a plugin is killed")
	r.stopDaemon()
	m.Must("systemctl", "restart", "crio")
	m.Must(append([]string{"kill", "-TERM"}, r.plugins()...)...) // as at the start of the next restart
	wantHeld()
	m.Must("kill", "-KILL", r.plugins()[0])
	wantHeld()
	m.Must("systemctl", "start", "readygate.service")
	r.plugins()
	for _, pod := range r.pods {
		awaitHeld(t, m, pod, "pause p[0-9]+")
	}
	opened := time.Now()
	m.WriteFile("/run/open", "open\n", 0o644)
	for _, pod := range r.pods {
		m.Eventually(kubeadm.Running("pause " + pod)...)
		t.Logf("%s was seen running after %v", pod, time.Since(opened))
	}

	t.Log("with both plugins gone, a pod starts, and the daemon tells of that one alone")
	r.stopDaemon()
	m.Must(append([]string{"kill", "-KILL"}, r.plugins()...)...)
	m.AddPod("orphan")
	m.Await(kubeadm.Running("pause orphan")...)
	m.Must("systemctl", "start", "readygate.service")
	wantText(t, awaitEvents(t, m, "orphan", gate.StartedUnheld)[0].Message, "crio had no working plugin")
	for _, pod := range r.pods {
		if unheld := events(t, m, pod, gate.StartedUnheld); len(unheld) > 0 {
			t.Fatalf("%+v", unheld)
		}
	}

	t.Log("containerd starts too, and its plugins are not taken for CRI-O's")
	m.Must("systemctl", "restart", "crio")
	plugin := r.plugins()[0]
	m.Must("systemd-run", "--unit=other", "--service-type=notify", "/usr/bin/containerd")
	m.Must("kill", "-KILL", plugin)
	m.AwaitJournal("kubelet uses crio, but containerd has taken /run/nri/nri.sock; run: systemctl restart crio")
	m.Must("rm", "/run/open")
	pod := wantHeld()
	m.Must("systemctl", "stop", "other")
	m.Must("systemctl", "restart", "crio")
	r.plugins()

	t.Log("units remove lets a held pod start")
	wantPromptStart(t, m, "pause "+pod, func() { m.Must("readygate", "units", "remove") })
	if left := m.Run(plugins()...); left.Code != 1 {
		t.Fatalf("plugins are left: %v", left)
	}
	if journal := m.Journal(); strings.Contains(journal, "a held pod may start up to") {
		t.Fatal("a waiter has complained")
	}

	t.Log("NRI is turned off")
	m.WriteFile("/etc/crio/crio.conf.d/20-nri.conf", "[crio.nri]\nenable_nri = false\n", 0o644)
	wantFailure(t, m.Run("readygate", "units", "sync"), "set enable_nri to true in /etc/crio/crio.conf.d/20-nri.conf")
}

func TestKubeadmOnCRIO(t *testing.T) {
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.UseCRIO()
	m.Chroot("rm", "/usr/bin/containerd") // or it would be the choice until kubeadm has named the endpoint
	m.AddEtcdDisk()
	kubeadm.Found([]*kubeadm.Master{m})
	wantAllWereHeld(t, m)
	wantText(t, m.Must("readygate", "init", "--explicit"), "/run/crio/crio.sock")
	mark(m)

	t.Log("etcd waits for a disk that is late after a power cut")
	m.PowerOff()
	m.WriteFile("/etc/fstab", strings.Replace(m.ReadFile("/etc/fstab"), "nofail", "noauto", 1), 0o644)
	m.Boot()
	awaitHeld(t, m, "etcd", "etcd")
	awaitText(t, m, []string{"readygate", "status", "pod/etcd"}, "/var/lib/etcd")
	mounted := time.Now()
	m.Must("mount", "/var/lib/etcd")
	m.Eventually(kubeadm.Running("etcd")...)
	t.Logf("etcd was seen running after %v", time.Since(mounted))
	if wantAllWereHeld(t, m); !hasMark(m) {
		t.Fatal("it has another cluster")
	}
}
