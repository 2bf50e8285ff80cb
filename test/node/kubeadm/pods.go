//go:build node

package kubeadm

import (
	"fmt"
	"os"
	"strings"

	"readygate/test/fixture"
)

// PauseImage has one program, "pause", which does nothing.
const PauseImage = "registry.k8s.io/pause:3.10.1"

// Manifest returns the path of a static pod's manifest.
func Manifest(pod string) string { return "/etc/kubernetes/manifests/" + pod + ".yaml" }

// AddPod writes a static pod that does nothing, with one container unless more
// are named. Its programs are "pause NAME" and "pause NAME-CONTAINER".
func (m *Master) AddPod(name string, more ...string) {
	m.t.Helper()
	const container = "    - {name: %s, image: " + PauseImage + ", imagePullPolicy: Never, command: [pause, %s]}\n"
	manifest := fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  hostNetwork: true\n  terminationGracePeriodSeconds: 1\n  containers:\n"+container, name, "main", name)
	for _, other := range more {
		manifest += fmt.Sprintf(container, other, name+"-"+other)
	}
	m.WriteManifest(name, manifest)
}

// AddWrappedPod writes a static pod that runs "pause NAME" through "readygate
// exec" with these flags. It sees the node's /run as /host.
func (m *Master) AddWrappedPod(name string, flags ...string) {
	m.t.Helper()
	m.WriteManifest(name, fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: `+PauseImage+`
      imagePullPolicy: Never
      command: [/readygate, exec, %[2]s, --, pause, %[1]s]
      volumeMounts: [{name: readygate, mountPath: /readygate, readOnly: true}, {name: run, mountPath: /host}]
  volumes: [{name: readygate, hostPath: {path: /usr/bin/readygate, type: File}}, {name: run, hostPath: {path: /run}}]
`, name, strings.Join(flags, ", ")))
}

// WriteManifest keeps kubelet from seeing half of one.
func (m *Master) WriteManifest(name, manifest string) {
	m.t.Helper()
	m.WriteFile("/etc/kubernetes/new-"+name, manifest, 0o600)
	fixture.Must(m.t, os.Rename(m.Path("/etc/kubernetes/new-"+name), m.Path(Manifest(name))))
}

// Crash kills a container's program, so that kubelet restarts it. After the
// first time kubelet backs off, for 10 s and then twice as long each time.
func (m *Master) Crash(program string) {
	m.t.Helper()
	pid := m.Await(Running(program)...)
	m.Must("kill", "-KILL", pid)
	m.Await("test", "!", "-e", "/proc/"+pid+"/exe") // containerd leaves a plugin a zombie
}

// Plugins returns a command line that prints the ids of readygate's two plugins, and fails unless containerd has just two.
// Then it says what there is instead.
func Plugins() []string {
	return []string{"sh", "-ec", `trap '[ $? = 0 ] || { ps -o pid,ppid,stat,etimes,unit,args -C 10-readygate,11-readygate,readygate; ls /run/readygate/pods; } >&2' EXIT
set -- $(pgrep --full '^/opt/nri/plugins/1[01]-readygate$'); test $# = 2
for pid; do test -S /run/readygate/pods/plugin-$pid.sock; grep -q '^State:.[^T]' /proc/$pid/status; done; echo "$@"`}
}

// Waiter returns a command line that prints the id of the process in which a pod waits, and exits 1 if there is none.
func Waiter(pod string) []string { return Running("/usr/bin/readygate pod wait pod/" + pod) }

// AwaitReported returns once the apiserver knows the container in which one of
// [Pods] runs. Until then, kubelet replaces no pod whose manifest changes,
// and an etcd that dies can block it for a minute.
func (m *Master) AwaitReported(pod string) {
	m.t.Helper()
	const script = `id=$(ctr -n k8s.io task ls | grep -E "^\w+ +$0 " | cut -d' ' -f1); [ "$id" ] && "$@" | grep -q "$id"`
	m.Await(append([]string{"sh", "-c", script, m.Await(Running(pod)...)}, m.PodStatus(pod)...)...)
}

// PodStatus returns a command line that prints one of [Pods] as the apiserver has it.
func (m *Master) PodStatus(pod string) []string {
	return API("/api/v1/namespaces/kube-system/pods/" + pod + "-" + m.Name)
}
