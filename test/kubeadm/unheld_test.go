//go:build node

package kubeadm

import (
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/node/kubeadm"
	"readygate/test/node/prometheus"
)

func TestPodsStartWithoutThePluginOrTheBinary(t *testing.T) {
	t.Parallel()
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.RunKubeletAlone()
	prometheus.Expose(m.Node)
	m.InstallReadygate()
	m.WriteFile(configPath, "gates: {orphan: {checks: [{file: /run/never}], holds: [pod/orphan, pod/after-orphan, pod/no-binary]}}\n", 0o644)
	m.Boot()
	m.AwaitImages()
	m.Must("readygate", "units", "sync")
	server := prometheus.Start(t, m.Node)

	m.Must("systemctl", "stop", "readygate.socket", "readygate.service")
	m.Crash("/opt/nri/plugins/10-readygate")
	m.AddPod("orphan")
	m.Await(kubeadm.Running("pause orphan")...)

	m.Must("systemctl", "start", "readygate.service")
	awaitEvents(t, m, "orphan", gate.StartedUnheld)
	server.Await(`ALERTS{alertname="ReadygateStartedUnheld", alertstate="firing", unit="pod/orphan"}`)
	m.Await(plugins()...)
	awaitText(t, m, metrics(), `readygate_hold_enforced{gate="orphan",unit="pod/orphan"} 1`)
	m.AddPod("after-orphan")
	awaitHeld(t, m, "after-orphan", "pause after-orphan")

	m.Must("systemctl", "restart", "readygate.service")
	time.Sleep(5 * time.Second) // in which it looks again
	if unheld := events(t, m, "orphan", gate.StartedUnheld); len(unheld) != 1 {
		t.Fatalf("want it recorded once, got %+v", unheld)
	}

	m.Sh("mv /usr/bin/readygate /root/readygate")
	m.AddPod("no-binary")
	m.Await(kubeadm.Running("pause no-binary")...)
	m.Sh("mv /root/readygate /usr/bin/readygate")
	awaitEvents(t, m, "no-binary", gate.StartedUnheld)
}
