//go:build node

package kubeadm

import (
	"regexp"
	"testing"

	"readygate/test/node/kubeadm"
)

func TestARuntimeWithNoNRI(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		runtime        kubeadm.Runtime
		config, advice string
	}{
		"containerd 1.6": {kubeadm.Containerd1, "", "install containerd 2"},
		"turned off":     {kubeadm.Containerd2, "[plugins.'io.containerd.nri.v1.nri']\ndisable = true\n", "set disable = false"},
	} {
		t.Run(name, func(t *testing.T) {
			m := kubeadm.New(t, 1, c.runtime)[0]
			m.WriteFile("/etc/containerd/config.toml", m.ReadFile("/etc/containerd/config.toml")+c.config, 0o644)
			m.Chroot("systemctl", "disable", "import-images.service") // no pod runs here
			m.InstallReadygate()
			m.Boot()
			m.AwaitActive("containerd")

			proposal := m.Run("readygate", "init", "--kubeadm", kubeadm.ConfigPath)
			if proposal.Code != 0 || regexp.MustCompile(`(?m)^[^#]*holds:.*pod/`).MatchString(proposal.Stdout) {
				t.Fatalf("want a config with no pod hold, got %v", proposal)
			}
			wantText(t, proposal.Stderr, c.advice)
			m.WriteFile(configPath, proposal.Stdout, 0o644)
			m.Must("readygate", "units", "sync")
			m.Must("readygate", "wait", "--cri", "/run/containerd/containerd.sock")

			m.WriteFile("/etc/readygate/conf.d/pod.yaml", "gates: {mine: {checks: [{file: /a}], holds: [pod/etcd]}}\n", 0o644)
			wantFailure(t, m.Run("readygate", "units", "sync"), c.advice)
			if m.Exists("/opt/nri/plugins/10-readygate") {
				t.Fatal("it installed the plugin")
			}
		})
	}
}
