//go:build node

package chaos

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"readygate/test/fixture"
	"readygate/test/node/kubeadm"
)

// podManifest has an edition, so that each is a new pod to kubelet. Its program stamps its own start.
const podManifest = `apiVersion: v1
kind: Pod
metadata: {name: held}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: ` + kubeadm.PauseImage + `
      imagePullPolicy: Never
      command: [/witness, stamp, /stamps/%d]
      volumeMounts: [{name: witness, mountPath: /witness}, {name: stamps, mountPath: /stamps}]
  volumes:
    - {name: witness, hostPath: {path: /usr/local/bin/witness}}
    - {name: stamps, hostPath: {path: ` + workDir + `/stamps, type: DirectoryOrCreate}}
`

// podLane has the real kubelet start a held static pod, and opens the gate before or after its timeout.
func (m *master) podLane() lane {
	const name, waiter, program = "pod", "^/usr/bin/readygate pod wait pod/held", "^/witness stamp"
	file, path := m.fileCondition(name)
	runs := func(pattern string) bool { return m.Run("pgrep", "--full", pattern).Code == 0 }
	edition := 0
	play := func(random dice) {
		delay, linger := random.seconds(0, 1), random.seconds(0.2, 1.5)
		if random.oneIn(2) {
			delay += heldTimeout + grace + time.Second
		}
		edition++
		stamp, seen := fmt.Sprintf("%s/stamps/%d", workDir, edition), podStart{node: m.Name, gate: name, timeout: heldTimeout, truth: &file.truth}
		stamped := func() bool { return m.Exists(stamp) && strings.HasSuffix(m.ReadFile(stamp), "\n") }
		seen.from = now()
		m.WriteFile("/etc/kubernetes/new", fmt.Sprintf(podManifest, edition), 0o600)
		fixture.Must(m.run.t, os.Rename(m.Path("/etc/kubernetes/new"), m.Path(kubeadm.Manifest("held"))))
		fixture.Eventually(m.run.t, func() error {
			if !runs(waiter) && !stamped() {
				return errors.New("kubelet does not try to start the pod")
			}
			return nil
		})
		seen.hooked = now()
		if pid := strings.TrimSpace(m.Run(kubeadm.Waiter("held")...).Stdout); pid != "" && !strings.Contains(pid, "\n") && random.oneIn(6) {
			seen.waiterLost = true
			m.Run("kill", []string{"-KILL", "-STOP"}[random.IntN(2)], pid) // unless it has just ended
			defer m.Run("sh", "-c", `! grep -qs '^State:.T' /proc/$0/status || kill -KILL $0`, pid)
		}
		time.Sleep(delay)
		seen.opened = now()
		file.set(true)
		for !stamped() && now()-seen.opened < releasePatience {
			time.Sleep(50 * time.Millisecond)
		}
		file.set(false) // which must not stop it
		time.Sleep(linger)
		if stamped() {
			ran, again, _ := strings.Cut(m.ReadFile(stamp), "\n")
			at, err := strconv.ParseInt(ran, 10, 64)
			fixture.Must(m.run.t, err)
			seen.ran, seen.stopped = instant(at), again != "" || !runs(program)
		}
		fixture.Must(m.run.t, os.Remove(m.Path(kubeadm.Manifest("held"))))
		m.Eventually("sh", "-c", `! pgrep --runstates R,S,D --full "$0|$1"`, program, waiter)
		seen.to = now()
		m.run.observe(func(o *observations) { o.pods = append(o.pods, seen) })
	}
	return lane{gate: name, config: fileGate(name, path, fmt.Sprintf("timeout: %v, holds: pod/held", heldTimeout)), play: play}
}

// podTrack takes away one at a time of what a pod's hold rests on. The daemon's faults run beside it.
func (m *master) podTrack() *track {
	signal := func(name string) func(dice) {
		return func(random dice) {
			plugins := strings.Fields(m.Eventually(kubeadm.Plugins()...))
			m.Run("kill", name, plugins[random.IntN(len(plugins))]) // unless an upgrade has just replaced it
			m.Eventually(kubeadm.Plugins()...)
		}
	}
	return &track{run: m.run, name: m.Name + "'s containerd", rest: 15 * time.Second, faults: []fault{
		{"plugin: kill -9", signal("-KILL")},
		{"plugin: SIGSTOP", signal("-STOP")},
		{"containerd: restarted", m.after("restart", "containerd.service")},
	}}
}
