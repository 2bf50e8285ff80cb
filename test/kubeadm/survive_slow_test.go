//go:build node && slow

package kubeadm

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"readygate/test/node"
	"readygate/test/node/kubeadm"
)

func TestAHoldOutlivesAnUpgradeFromOnePluginAndALoad(t *testing.T) {
	r := newTrial(t, kubeadm.Containerd2, "", func(m *kubeadm.Master) { m.InstallDeb(node.ReleasedDeb(t, "ac2d5aa", "0.2.0")) })
	r.Must("readygate", "units", "sync")
	old := r.Eventually(plugins()...)
	r.Eventually(kubeadm.Waiter(r.addPod())...)
	r.addPod()
	r.InstallReadygate()
	r.wantNewPlugins(old)
	for _, pod := range r.pods { // the old hooks last a minute, and block the statistics
		awaitHeld(t, r.Master, pod, "pause "+pod)
	}
	r.wantHeld()
	r.Must("test", "-x", "/opt/nri/plugins/11-readygate")

	r.WriteFile("/run/load", kubeadm.Load, 0o644)
	r.Must("systemd-run", "--unit=load", "sh", "/run/load", strconv.Itoa(4*runtime.NumCPU()))
	r.wantHeld()
	r.Must("systemctl", "restart", "containerd")
	r.wantHeld()
	r.wantHeld()
	r.open()
	r.Must("systemctl", "stop", "load")
}

// wantNewPlugins checks that two plugins work, which are none of these, and run the installed binary.
func (r *trial) wantNewPlugins(old ...string) {
	r.t.Helper()
	for _, pid := range r.plugins() {
		if binary := r.Must("readlink", "/proc/"+pid+"/exe"); slices.Contains(old, pid) || binary != "/usr/bin/readygate" {
			r.t.Fatalf("plugin %s runs %s; the old ones were %v", pid, binary, old)
		}
	}
}

func TestAHoldOutlivesFrozenProcessesRestartsAndUpgrades(t *testing.T) {
	r := newTrial(t, kubeadm.Containerd2, "", func(m *kubeadm.Master) { m.InstallReadygate() })
	m := r.Master
	m.Must("readygate", "units", "sync")
	r.wantHeld()
	r.wantHeld()

	t.Log("the daemon is frozen, and waiters are killed and frozen")
	daemon := m.Property("readygate", "MainPID")
	m.Must("kill", "-STOP", daemon)
	r.wantHeld()
	m.Run("kill", "-CONT", daemon) // unless the watchdog has had it
	m.Must("kill", "-KILL", m.Await(kubeadm.Waiter("p0")...))
	m.Must("kill", "-STOP", m.Await(kubeadm.Waiter("p1")...))

	t.Log("containerd restarts, and starts both plugins itself")
	old := r.plugins()
	r.stopDaemon()
	r.addPod()
	m.Must("systemctl", "restart", "containerd")
	r.wantNewPlugins(old...)
	m.Must("kill", "-KILL", r.plugins()[0])
	r.wantHeld()
	m.Must("systemctl", "start", "readygate.service")

	t.Log("the package is upgraded")
	old = r.plugins()
	r.addPod()
	m.InstallDeb(node.Deb(t, "1.0.1"))
	r.wantNewPlugins(old...)
	r.open()
	if refusals := m.Journal("--unit=kubelet"); strings.Contains(refusals, "pod/p0 may start, but its volumes changed") {
		t.Fatal("a pod's volumes were taken for changed")
	}

	t.Log("with both plugins frozen, the hold is not in force, and a sync mends that")
	r.stopDaemon()
	old = r.plugins()
	m.Must("kill", "-STOP", old[0], old[1])
	wantText(t, m.Run("readygate", "status", "shut").Stdout, "no plugin answers containerd")
	m.Must("readygate", "units", "sync")
	r.wantNewPlugins(old...)
}
