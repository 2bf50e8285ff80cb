//go:build node && slow

package kubeadm

import (
	"testing"

	"readygate/test/node/kubeadm"
)

// installed is where "test/install --slow" leaves the other runtimes.
const installed = "/var/cache/readygate-test/"

// crun stands in runc's place. It refuses the cgroups of a host that has both versions.
const crun = `#!/bin/sh
LD_LIBRARY_PATH=/opt/crun/lib exec /opt/crun/bin/crun --cgroup-manager=disabled "$@"
`

func TestPodsAreHeldOnOtherRuntimes(t *testing.T) {
	for name, c := range map[string]struct {
		runtime kubeadm.Runtime
		prepare func(*kubeadm.Master)
	}{
		"containerd 1.7": {kubeadm.Containerd1, func(m *kubeadm.Master) {
			for _, program := range []string{"containerd", "containerd-shim-runc-v2"} {
				m.Chroot("rm", "/usr/bin/"+program)
				m.CopyIn(installed+"containerd-1.7/"+program, "/usr/bin/"+program)
			}
			const config = "/etc/containerd/config.toml"
			m.WriteFile(config, m.ReadFile(config)+"[plugins.'io.containerd.nri.v1.nri']\ndisable = false\n", 0o644)
		}},
		"crun": {kubeadm.Containerd2, func(m *kubeadm.Master) {
			m.Share(installed+"crun", "/opt/crun")
			m.Chroot("rm", "/usr/bin/runc")
			m.WriteFile("/usr/bin/runc", crun, 0o755)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrial(t, c.runtime, trialGates, func(m *kubeadm.Master) {
				c.prepare(m)
				m.InstallReadygate()
			})
			r.goFromObserveToEnforce()
			r.wantHeld()
			r.wantNewVolume()
			r.stopDaemon()
			r.Must("systemctl", "restart", "containerd")
			r.Must("kill", "-KILL", r.plugins()[0])
			r.wantHeld()
			r.open()
		})
	}
}
