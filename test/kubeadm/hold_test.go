//go:build node

package kubeadm

import (
	"strings"
	"sync"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/node/kubeadm"
	"readygate/test/node/prometheus"
)

// extraGates hold pods of the test's own, beside the control plane's.
const extraGates = `gates:
  short: {timeout: 5s, checks: [{file: /run/short}], holds: [pod/short]}
  marked: {checks: [{file: {path: /run/marked, fail_if_exists: /run/failed}}], holds: [pod/marked]}
  bypassed: {checks: [{file: /run/never}], holds: [pod/bypassed, pod/not-bypassed]}
  dropped: {checks: [{file: /run/never}], holds: [pod/dropped]}
  observed: {checks: [{file: /run/never}], holds: [pod/observed], enforce: false}
  crashed: {checks: [{file: /run/crashed}], holds: [pod/crashed]}
  provider: {checks: [{file: /run/provider}], holds: [pod/provider]}
  provided: {checks: [{file: /run/provided}], provided_by: pod/provider}
  turn:
    checks: [` + etcdCheck + `]
    holds: [pod/first, pod/second]
    one_at_a_time: {lock: test, until: served}
  served: {checks: [{file: /run/served}]}
`

// The other cases run while the scheduler is held, to save time.
func TestAHoldOfFiveMinutes(t *testing.T) {
	t.Parallel()
	m := newMaster(t, kubeadm.Containerd2)
	m.WriteFile("/etc/readygate/conf.d/extra.yaml", extraGates, 0o644)
	holdPods(m)
	server := prometheus.Start(t, m.Node)

	const kubeconfig = "/etc/kubernetes/scheduler.conf"
	m.Sh("cp " + kubeconfig + " /root/good.conf; : >" + kubeconfig)
	m.Crash("kube-scheduler")
	m.AddPod("short")
	awaitHeld(t, m, "kube-scheduler", "kube-scheduler")
	awaitHeld(t, m, "short", "pause short")
	began := time.Now()
	awaitText(t, m, m.PodStatus("kube-scheduler"), "pod/kube-scheduler is held", kubeconfig+" is empty")

	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { t.Run("in the longest back-off", func(t *testing.T) { testBackOff(t, m.In(t)) }) })
	for _, c := range []struct {
		name string
		test func(*testing.T, *kubeadm.Master)
	}{{"bypass", testBypass}, {"enforce false", testObserve}, {"provided_by", testProvider}, {"turns", testTurns}, {"a failure marker", testMarker}, {"a dropped pod", testDropped}} {
		t.Run(c.name, func(t *testing.T) { c.test(t, m.In(t)) })
	}
	server.Await(`readygate_unit_held{unit="pod/kube-scheduler"} == 1`)
	server.Await(`ALERTS{alertname="ReadygateWaitTimedOut", alertstate="firing", gate="short", unit="pod/short", check="file:/run/short"}`)

	m.Must("systemctl", "restart", "containerd")
	m.Must("systemctl", "restart", "readygate")

	time.Sleep(time.Until(began.Add(5*time.Minute + 10*time.Second)))
	for pod, program := range map[string]string{"kube-scheduler": "kube-scheduler", "short": "pause short"} {
		awaitHeld(t, m, pod, program)
		if ids := m.Await(kubeadm.Waiter(pod)...); strings.Contains(ids, "\n") {
			t.Fatalf("waiters have piled up for %s: %s", pod, ids)
		}
	}
	awaitText(t, m, m.PodStatus("kube-scheduler"), "pod/kube-scheduler is held", kubeconfig+" is empty")
	if logs := m.Sh("ls /var/log/pods/*_short-*/main | wc -l"); logs != "0" && logs != "1" {
		t.Fatalf("the refused attempts have left %s logs", logs)
	}
	wantText(t, m.Sh("cat /var/log/pods/*_kube-scheduler-*/kube-scheduler/previous"), "Starting Kubernetes Scheduler")
	if timeouts := events(t, m, "short", gate.WaitTimedOut); len(timeouts) != 1 {
		t.Fatalf("want one timeout for all the attempts, got %+v", timeouts)
	}
	server.Await(`readygate_wait_timeouts_total{gate="short"} == 1`)

	// The benchmark times this. kubelet's back-off would be minutes by now.
	m.Sh("cat /root/good.conf >" + kubeconfig + "; echo >/run/short")
	opened := time.Now()
	m.Await(kubeadm.Running("kube-scheduler")...)
	m.Await(kubeadm.Running("pause short")...)
	took := time.Since(opened)
	if t.Logf("the pods were seen running %v after their gates opened", took); took > 45*time.Second {
		t.Fatal("kubelet has backed off")
	}
	passed := awaitEvents(t, m, "kube-scheduler", gate.WaitPassed)
	if len(passed) != 1 || passed[0].Wait.Took < 5*time.Minute {
		t.Fatalf("want one wait of five minutes, got %+v", passed)
	}
	server.Await(`absent(ALERTS{alertname="ReadygateWaitTimedOut"})`)
	wantText(t, m.Must("readygate", "history", "--svg"), "pod/kube-scheduler")
}

// testBackOff opens the gate of a pod that has crashed just when kubelet has put its next attempt off the furthest.
func testBackOff(t *testing.T, m *kubeadm.Master) {
	m.Sh("echo >/run/crashed")
	m.AddPod("crashed")
	m.Await(kubeadm.Running("pause crashed")...)
	// Now and then kubelet sees a held or refused container and drops the crashed one, which ends the back-off.
	// It cannot, if it fails to delete something that is named like that one's log.
	m.Must("mkdir", "-p", newestLog(m, "crashed")+".keep/it")
	m.Must("rm", "/run/crashed")
	m.Crash("pause crashed")
	time.Sleep(160 * time.Second) // the attempt that comes then is the last for 140 s
	awaitText(t, m, kubeadm.API("/api/v1/namespaces/default/pods/crashed-"+m.Name), "back-off 5m0s")
	awaitHeld(t, m, "crashed", "pause crashed")
	m.Sh("echo >/run/crashed")
	opened := time.Now()
	m.Await(kubeadm.Running("pause crashed")...)
	took := time.Since(opened)
	if t.Logf("the pod was seen running %v after its gate opened", took); took > 45*time.Second {
		t.Fatal("it has sat out the back-off")
	}
}

// newestLog is not always 0.log, since kubelet may count a refused attempt as a restart.
func newestLog(m *kubeadm.Master, pod string) string {
	return m.Await("sh", "-c", "ls -v /var/log/pods/*_"+pod+"-*/main/*.log | tail -n 1 | grep .")
}

func testBypass(t *testing.T, m *kubeadm.Master) {
	for _, pod := range []string{"bypassed", "not-bypassed"} {
		m.AddPod(pod)
		awaitHeld(t, m, pod, "pause "+pod)
	}
	m.Must("readygate", "bypass", "pod/bypassed", "--for", "1h", "--reason", "a test")
	m.Await(kubeadm.Running("pause bypassed")...)
	awaitHeld(t, m, "not-bypassed", "pause not-bypassed")
	m.Must("readygate", "bypass", "bypassed", "--for", "1h", "--reason", "a test")
	m.Await(kubeadm.Running("pause not-bypassed")...)
}

func testMarker(t *testing.T, m *kubeadm.Master) {
	m.Sh("echo it broke >/run/failed")
	m.AddPod("marked")
	awaitEvents(t, m, "marked", gate.WaitTimedOut)
	time.Sleep(8 * time.Second) // in which the daemon would record each further wait
	m.Sh("rm /run/failed; echo >/run/marked")
	m.Await(kubeadm.Running("pause marked")...)
	if timeouts := events(t, m, "marked", gate.WaitTimedOut); len(timeouts) != 1 {
		t.Fatalf("want one timeout, got %+v", timeouts)
	}
}

// testDropped leaves the waiter's container to kubelet, which deletes whatever it takes for a container's logs.
func testDropped(t *testing.T, m *kubeadm.Master) {
	const marker = `ctr -n k8s.io containers ls --quiet 'labels."io.kubernetes.container.name"==readygate-held,labels."io.kubernetes.pod.name"~=^dropped-' | grep .`
	m.Sh("echo >/a-file")
	before := m.Must("ls", "-A", "/")
	m.AddPod("dropped")
	m.Eventually("sh", "-c", marker)
	awaitHeld(t, m, "dropped", "pause dropped")
	waiter := m.Await(kubeadm.Waiter("dropped")...)
	m.Must("kill", "-STOP", waiter)
	m.Must("rm", kubeadm.Manifest("dropped"))
	m.Await("sh", "-c", "! "+marker) // kubelet collects its garbage once a minute
	m.Must("kill", "-KILL", waiter)
	if after := m.Must("ls", "-A", "/"); after != before {
		t.Fatalf("/ had:\n%s\nand has:\n%s", before, after)
	}
}

func testObserve(t *testing.T, m *kubeadm.Master) {
	m.AddPod("observed")
	m.Await(kubeadm.Running("pause observed")...)
	wantText(t, awaitEvents(t, m, "observed", "would-hold")[0].Message, "/run/never")
	awaitText(t, m, metrics(),
		`readygate_hold_enforced{gate="observed",unit="pod/observed"} 0`, `readygate_hold_enforced{gate="short",unit="pod/short"} 1`)
}

func testProvider(t *testing.T, m *kubeadm.Master) {
	status := []string{"readygate", "status", "provided"}
	awaitText(t, m, status, "pod/provider has no manifest")
	m.AddPod("provider")
	awaitText(t, m, status, "pod/provider", `held by gate "provider"`)
	m.Sh("echo >/run/provider")
	awaitText(t, m, status, "pod/provider is running")
	firstLog := newestLog(m, "provider")
	for range 2 {
		m.Crash("pause provider")
	}
	// No one asks until kubelet has dropped the first run.
	m.Await("test", "!", "-e", firstLog)
	awaitText(t, m, status, "pod/provider was released, and has failed 2 times")
}

func testTurns(t *testing.T, m *kubeadm.Master) {
	// A pod's second container must not queue behind its first.
	m.AddPod("first", "sidecar")
	m.Await(kubeadm.Running("pause first")...)
	m.Await(kubeadm.Running("pause first-sidecar")...)
	m.AddPod("second")
	awaitText(t, m, metrics(), `readygate_unit_held{gate="turn",unit="pod/second"} 1`)
	time.Sleep(3 * time.Second) // in which it would have started
	awaitHeld(t, m, "second", "pause second")
	m.Sh("echo >/run/served")
	m.Await(kubeadm.Running("pause second")...)
	wantText(t, awaitEvents(t, m, "first", gate.TurnEnded)[0].Message, `gate "served" opened`)
}
