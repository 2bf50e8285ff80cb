//go:build node && slow

package kubeadm

import (
	"strings"
	"testing"

	"readygate/test/guard/scenario"
	"readygate/test/node/kubeadm"
)

func threeMasters(t *testing.T) []*kubeadm.Master {
	t.Helper()
	masters := kubeadm.New(t, 3, kubeadm.Containerd2)
	kubeadm.Found(masters)
	return masters
}

func TestRestartsAndRebootsOfThreeMasters(t *testing.T) {
	masters := threeMasters(t)
	masters[2].AwaitReported("etcd")
	scenario.OfKubeadm(masters).Play(t)
	for _, m := range masters {
		m.AwaitReady()
	}
}

func TestARenewalOnThreeMasters(t *testing.T) {
	masters := threeMasters(t)
	scenario.OfKubeadm(masters).Renew(t, scenario.Scripts(t, "rotating-certificates.md", 2)[0])
	for _, m := range masters {
		if status := m.Run("readygate", "status").String(); strings.Contains(status, "--restart") {
			t.Errorf("a restart is still needed: %s", status)
		}
	}
}
