//go:build node

package replay

import (
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// kubernetes/kubernetes, issue 36482: after a reboot the scheduler starts before
// the apiserver, and an init container that waits does not run on a restart.

// podUnit runs the scheduler as a container runtime would: restarted whenever it
// ends, in a root that has nothing but what is mounted into it, with no config
// and no daemon in reach. Nothing orders the boot after it.
const podUnit = `[Unit]
DefaultDependencies=no
After=basic.target
Conflicts=shutdown.target
Before=shutdown.target

[Service]
RootDirectory=/srv/pod
MountAPIVFS=yes
BindReadOnlyPaths=/usr/bin/readygate /usr/local/bin/kube-scheduler /usr/lib -/lib -/lib64 ` + controlplane.SchedulerConfig + `
UnsetEnvironment=INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID
ExecStart=/usr/bin/readygate exec --apiserver '{kubeconfig: ` + controlplane.SchedulerConfig + `}' -- ` +
	controlplane.SchedulerCommand + ` --secure-port=0
Restart=always
TimeoutStopSec=5s

[Install]
WantedBy=multi-user.target
`

func TestSchedulerWaitsOnEveryStart(t *testing.T) {
	t.Parallel()
	const apiserver, scheduler, pod = controlplane.APIServer, controlplane.Scheduler, "scheduler-pod.service"
	n := node.New(t)
	p := controlplane.Complete(t, n.Cluster())
	n.Enable(controlplane.Etcd)

	t.Log("without readygate, After= starts the scheduler before the apiserver is ready")
	n.WriteUnit(scheduler+".d/after.conf", "[Unit]\nAfter="+apiserver+"\n")
	n.Boot()
	n.AwaitActive(controlplane.Etcd)
	watching := observe(t, p, n)
	n.Must("systemctl", "start", apiserver, scheduler)
	if unready := watching.unreadyAt(); began(t, n, scheduler) > unready {
		t.Fatal("the scheduler began after the apiserver was ready")
	}
	n.Must("systemctl", "stop", scheduler, apiserver)
	n.Must("rm", "/etc/systemd/system/"+scheduler+".d/after.conf")

	hold(n, "gates:\n  apiserver:\n    checks:\n      - "+controlplane.APIServerCheck+"\n    holds: ["+scheduler+"]\n")
	n.Must("mkdir", "/srv/pod")
	n.WriteUnit(pod, podUnit)
	n.Enable(apiserver, scheduler, pod)

	awaitWaiting := func() {
		t.Helper()
		awaitHeld(t, n, scheduler, "127.0.0.1:6443")
		fixture.Eventually(t, func() error {
			return lacks(n.Journal("_SYSTEMD_INVOCATION_ID="+n.Property(pod, "InvocationID")), "127.0.0.1:6443")
		})
	}
	wantBothAfterAPIServer := func(watching *observer) {
		t.Helper()
		n.Eventually("pgrep", "--exact", "kube-scheduler") // the pod's process has that name once it execs
		firstSeen := monotonic()
		if unready := watching.unreadyAt(); firstSeen < unready {
			t.Fatalf("a scheduler ran at least %v before the apiserver was ready", unready-firstSeen)
		}
		n.Eventually("sh", "-c", `test "$(pgrep --count --exact kube-scheduler)" = 2`)
		n.Eventually("curl", "-fsk", "https://127.0.0.1:10259/healthz") // 1.29 has no /readyz
	}

	t.Log("the first start")
	n.Must("systemctl", "start", "--no-block", scheduler, pod)
	awaitWaiting()
	watching = observe(t, p, n)
	n.Must("systemctl", "start", "--no-block", apiserver)
	wantBothAfterAPIServer(watching)

	t.Log("a restart, after a crash while the apiserver is down")
	n.Must("systemctl", "stop", apiserver)
	n.Must("systemctl", "kill", "--signal=KILL", scheduler, pod)
	n.AwaitProperty(pod, "NRestarts", "1")
	awaitWaiting()
	watching = observe(t, p, n)
	n.Must("systemctl", "start", "--no-block", apiserver)
	wantBothAfterAPIServer(watching)

	t.Log("a reboot")
	n.Shutdown()
	watching = observe(t, p, n)
	n.Boot()
	wantBothAfterAPIServer(watching)
	saveHistory(t, n, "restarts")
}

// The other setups of docs/reference/static-pods.md, in a root that has only readygate.
func TestExecInAContainer(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	hold(n, "gates: {open: {checks: [file: /etc/passwd]}, closed: {checks: [file: /run/never]}}\n")
	n.CopyIn(fixture.Binary(t), "/srv/pod/readygate")
	n.WriteFile("/srv/pod/dev/termination-log", "", 0o666) // kubelet mounts one into every container
	n.WriteFile("/srv/pod/script", "#!/bin/sh\n", 0o755)
	n.Boot()
	n.AwaitActive(service)
	exec := func(args ...string) node.Result {
		return n.Run(append([]string{"chroot", "/srv/pod", "/readygate", "exec"}, args...)...)
	}

	r := wantExit(t, exec("--file", "/missing", "--timeout", "1s", "--", "/readygate", "version"), 124)
	wantText(t, r.Stderr, "cannot record")
	wantText(t, lastLine(r.Stderr), "/missing")

	n.Sh("mkdir -p /srv/pod/run/readygate; mount --bind -o ro /run/readygate /srv/pod/run/readygate")
	wantText(t, wantExit(t, exec("open", "--", "/readygate", "version"), 0).Stdout, "readygate")
	wantText(t, wantExit(t, exec("open", "--", "/script"), 126).Stderr, "interpreter")
	wantExit(t, exec("closed", "--timeout", "1s", "--", "/readygate", "version"), 124)
	wantExit(t, exec("--file", "/missing", "--name", "pod", "--timeout", "1s", "--", "/readygate", "version"), 124)
	awaitSamples(t, n, `readygate_gate_timed_out{gate="closed"} 1`, `readygate_gate_timed_out{gate="pod"} 1`)
}
