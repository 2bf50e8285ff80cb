//go:build node

package kubeadm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node/kubeadm"
	"readygate/test/node/prometheus"
	"readygate/units/cri"
)

// A trial is a node with kubelet and no control plane, whose gate "shut" holds the pods "p0" to "p19".
type trial struct {
	*kubeadm.Master

	t    *testing.T
	pods []string // that have been added
}

// newTrial boots one, with whatever package prepare installs.
func newTrial(t *testing.T, runtime kubeadm.Runtime, moreGates string, prepare func(*kubeadm.Master)) *trial {
	m := kubeadm.New(t, 1, runtime)[0]
	m.RunKubeletAlone()
	m.WriteUnit("import-images.service.d/pause.conf", "[Service]\nExecStart=\nExecStart=sh -ec 'ctr -n k8s.io images import /opt/kit/images/pause.tar; touch /var/lib/containerd/imported'\n")
	prepare(m)
	var holds []string
	for i := range 20 {
		holds = append(holds, fmt.Sprintf("pod/p%d", i))
	}
	m.WriteFile(configPath, "gates:\n  shut: {checks: [file: /run/open], holds: ["+strings.Join(holds, ", ")+"]}\n"+moreGates, 0o644)
	m.Boot()
	m.AwaitImages()
	return &trial{Master: m, t: t}
}

func (r *trial) addPod() string {
	pod := fmt.Sprint("p", len(r.pods))
	r.pods = append(r.pods, pod)
	r.AddPod(pod)
	return pod
}

// wantHeld checks that a new pod is held.
func (r *trial) wantHeld() string {
	r.t.Helper()
	pod := r.addPod()
	r.Eventually(kubeadm.Waiter(pod)...)
	r.wantStats()
	awaitHeld(r.t, r.Master, pod, "pause p[0-9]+")
	return pod
}

func (r *trial) plugins() []string { return strings.Fields(r.Eventually(kubeadm.Plugins()...)) }

func (r *trial) stopDaemon() { r.Must("systemctl", "stop", "readygate.socket", "readygate.service") }

// wantStats checks that containerd tells the containers' statistics. The benchmark times this.
func (r *trial) wantStats() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Second)
	defer cancel()
	began := time.Now()
	_, err := cri.Runtime(r.Path(cri.DefaultSocket)).Client().ListContainerStats(ctx, &api.ListContainerStatsRequest{})
	fixture.Must(r.t, err)
	r.t.Logf("the statistics took %v", time.Since(began))
}

// open checks that no pod has run so far, and that all do once the gate opens.
func (r *trial) open() {
	r.t.Helper()
	for _, pod := range r.pods {
		awaitHeld(r.t, r.Master, pod, "pause p[0-9]+")
	}
	r.wantStats()
	opened := time.Now()
	r.WriteFile("/run/open", "open\n", 0o644)
	for _, pod := range r.pods {
		r.Eventually(kubeadm.Running("pause " + pod)...)
		r.t.Logf("%s was seen running after %v", pod, time.Since(opened))
		if unheld := events(r.t, r.Master, pod, gate.StartedUnheld); len(unheld) > 0 {
			r.t.Fatalf("%+v", unheld)
		}
	}
	r.t.Logf("memory:\n%s", r.Sh(`for pid in $(pgrep readygate); do echo $(tr '\0' ' ' </proc/$pid/cmdline) $(grep ^Pss /proc/$pid/smaps_rollup); done 2>&1 || true`))
}

// The gate "swap" replaces its pod's volume after runc has mounted it, and is open once it has.
const trialGates = `  orphan: {checks: [file: /run/never], holds: [pod/orphan, pod/no-binary]}
  swap: {checks: [{command: {run: "test ! -e /run/new || { pgrep -f '^/usr/bin/readygate pod hook pod/swap' && mv /run/new /run/volume; }"}}], holds: pod/swap}
  served: {checks: [file: /run/never], provided_by: pod/failing}
`

const swapManifest = `apiVersion: v1
kind: Pod
metadata: {name: swap}
spec:
  hostNetwork: true
  containers:
    - {name: main, image: ` + kubeadm.PauseImage + `, imagePullPolicy: Never, command: [pause, swap], volumeMounts: [{name: v, mountPath: /volume}]}
  volumes: [{name: v, hostPath: {path: /run/volume}}]
`

// goFromObserveToEnforce checks that a sync which changes no file still says what has changed.
func (r *trial) goFromObserveToEnforce() {
	r.t.Helper()
	const wouldHold = `pod/p0 would be held at its next start, by gate "shut": /run/open`
	config := r.ReadFile(configPath)
	r.WriteFile(configPath, strings.Replace(config, "shut: {", "shut: {enforce: false, ", 1), 0o644)
	observing := r.Run("readygate", "units", "sync").String()
	if wantText(r.t, observing, "exit 0", "only observed: pod/p0,"); strings.Contains(observing, wouldHold) {
		r.t.Fatal(observing)
	}
	r.WriteFile(configPath, config, 0o644)
	wantText(r.t, r.Run("readygate", "units", "sync").String(), "exit 0", "need no change", "enforced: pod/no-binary, pod/orphan, pod/p0,", wouldHold)
}

// wantNewVolume needs trialGates.
func (r *trial) wantNewVolume() {
	r.t.Helper()
	r.Sh("echo old >/run/volume; echo new >/run/new")
	r.WriteManifest("swap", swapManifest)
	if volume := r.Must("cat", "/proc/"+r.Eventually(kubeadm.Running("pause swap")...)+"/root/volume"); volume != "new" {
		r.t.Fatalf("it has the %s volume", volume)
	}
}

func TestAHoldRestsOnNoOneProcess(t *testing.T) {
	t.Parallel()
	r := newTrial(t, kubeadm.Containerd2, trialGates, func(m *kubeadm.Master) {
		prometheus.Expose(m.Node)
		m.InstallReadygate()
	})
	m := r.Master
	r.goFromObserveToEnforce()
	server := prometheus.Start(t, m.Node)

	t.Log("a container never starts with a volume that was replaced while it waited")
	r.wantNewVolume()

	t.Log("a plugin is killed or frozen, with no daemon to replace it")
	for _, signal := range []string{"-KILL", "-STOP"} {
		plugin := r.plugins()[0]
		r.stopDaemon()
		m.Must("kill", signal, plugin)
		r.wantHeld()
		m.Must("systemctl", "start", "readygate.service")
		if slices.Contains(r.plugins(), plugin) {
			t.Fatalf("plugin %s is still there", plugin)
		}
	}

	t.Log("a daemon that ended while it started a plugin has left one too many")
	r.stopDaemon()
	m.Must("systemd-run", "--collect", "--unit=spare", "/opt/nri/plugins/10-readygate")
	m.Await("sh", "-c", "test -S /run/readygate/pods/plugin-$(systemctl show --value --property=MainPID spare).sock")
	m.Must("systemctl", "start", "readygate.service")
	r.plugins()
	r.wantHeld()

	r.open()

	t.Log("with all of them gone, pods start, and the daemon tells of that once")
	r.stopDaemon()
	m.Must(append([]string{"kill", "-KILL"}, r.plugins()...)...)
	m.AddPod("orphan")
	m.Await(kubeadm.Running("pause orphan")...)
	m.Must("systemctl", "start", "readygate.service")
	awaitEvents(t, m, "orphan", gate.StartedUnheld)
	server.Await(`ALERTS{alertname="ReadygateStartedUnheld", alertstate="firing", unit="pod/orphan"}`)
	awaitText(t, m, metrics(), `readygate_hold_enforced{gate="orphan",unit="pod/orphan"} 1`)
	m.Must("systemctl", "restart", "readygate.service")
	time.Sleep(5 * time.Second) // in which it looks again
	if unheld := events(t, m, "orphan", gate.StartedUnheld); len(unheld) != 1 {
		t.Fatalf("want it recorded once, got %+v", unheld)
	}

	t.Log("so they do with the binary gone")
	m.Sh("mv /usr/bin/readygate /root/readygate")
	m.AddPod("no-binary")
	m.Await(kubeadm.Running("pause no-binary")...)
	m.Sh("mv /root/readygate /usr/bin/readygate")
	awaitEvents(t, m, "no-binary", gate.StartedUnheld)

	t.Log("a program's own error is the cause, and a reboot is no failure")
	m.AddWrappedPod("failing", "--file=/its-own-file", "--timeout=1s")
	awaitText(t, m, []string{"readygate", "status", "served"}, "pod/failing was released", "/its-own-file")
	m.Sh("rm /etc/kubernetes/manifests/[fno]*.yaml /etc/kubernetes/manifests/p[1-9]*.yaml /etc/kubernetes/manifests/swap.yaml")
	powerCut(m)
	awaitHeld(t, m, "p0", "pause p0")
	if status := m.Run("readygate", "status", "--json", "shut").Stdout; !strings.Contains(status, "pod/p0") || strings.Contains(status, `"failures"`) {
		t.Fatalf("want no failure in:\n%s", status)
	}
}
