//go:build node

package replay

import (
	"testing"

	"readygate/test/node"
	"readygate/test/node/controlplane"
	"readygate/test/node/prometheus"
)

// Azure/acs-engine, issue 2162: cloud-init gives up waiting for etcd's keys and
// goes on. Another provisioner writes them later, first empty, and as root.

// awaitCloudInit returns cloud-init's verdict on the boot: "done" or "error".
func awaitCloudInit(n *node.Node) string {
	n.Eventually("test", "-e", "/run/cloud-init/result.json")
	return n.Run("cloud-init", "status").Stdout
}

func writeEmptyKeys(n *node.Node) {
	n.WriteFile("/pki/etcd.key", "", 0o600)
	n.WriteFile("/pki/etcd-peer.key", "", 0o600)
}

func TestLateCertificatesWithoutReadygate(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	n.Enable(controlplane.Etcd)
	n.SeedCloudInit(`#cloud-config
runcmd:
  - for i in 1 2; do test -e /pki/etcd.key && break; sleep 1; done
  - chown etcd /pki/etcd.key /pki/etcd-peer.key
  - systemctl restart etcd
  - echo provisioned
`)
	n.Boot()
	wantText(t, awaitCloudInit(n), "status: done")
	wantProperty(t, n, controlplane.Etcd, "ActiveState", "failed")

	writeEmptyKeys(n)
	p.WriteEtcdKeys(n)
	wantProperty(t, n, controlplane.Etcd, "ActiveState", "failed")
	wantExit(t, n.Run("systemctl", "start", controlplane.Etcd), 1)
	n.AwaitJournal("permission denied", "-u", controlplane.Etcd)
}

func TestLateCertificatesThenChown(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	n.Enable(controlplane.Etcd)
	prometheus.Expose(n)
	hold(n, `
gates:
  etcd-certs:
    timeout: 5s
    checks:
      - file: {path: /pki/etcd.key, owner: etcd}
      - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
      - cert: {path: /pki/etcd-peer.crt, key: /pki/etcd-peer.key, ca: /pki/ca.crt, readable_by: etcd}
    holds: [etcd.service]
`)
	n.SeedCloudInit(`#cloud-config
runcmd:
  - systemctl start etcd
  - echo provisioned
  - readygate status --unmet
`)
	writeEmptyKeys(n)
	n.Boot()
	wantText(t, awaitCloudInit(n), "status: error")
	wantProperty(t, n, controlplane.Etcd, "ActiveState", "failed")
	wantText(t, lastLine(n.Journal("-u", controlplane.Etcd, "-t", "readygate")), "/pki/etcd.key is owned by root:root, want etcd")

	p.WriteEtcdKeys(n)
	server := prometheus.Start(t, n)
	server.Await(`ALERTS{alertname="ReadygateWaitTimedOut", alertstate="firing", gate="etcd-certs", unit="etcd.service"}`)
	wantProperty(t, n, controlplane.Etcd, "ExecMainPID", "0")

	n.Must("chown", "etcd", "/pki/etcd.key", "/pki/etcd-peer.key")
	n.AwaitActive(controlplane.Etcd)
	n.Eventually(controlplane.Etcdctl("put", "up", "yes")...)
	n.Eventually("readygate", "status", "--unmet")
	server.Await(`absent(ALERTS{severity="critical"})`)
	saveHistory(t, n, "late-certificates")
}

// The shipped user-data, with only its timeouts shortened.
func TestLateCertificatesThenRepair(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	n.InstallReadygate()
	userData := replace(t, example(t, "user-data.yaml"), "timeout: 10m", "timeout: 2s")
	n.SeedCloudInit(replace(t, userData, "--timeout 20m", "--timeout 1s"))
	n.Boot()
	wantText(t, awaitCloudInit(n), "status: error")
	n.AwaitProperty(controlplane.Etcd, "ActiveState", "failed")
	// The one-off wait had no "|| exit", and is on the record all the same.
	wantText(t, wantExit(t, n.Run("readygate", "status", "--unmet"), 1).Stdout, "/run/provision.done", "/pki/etcd.crt")
	awaitSamples(t, n, `readygate_gate_timed_out{gate="provisioner"} 1`)

	writeEmptyKeys(n)
	n.Eventually("sh", "-c", `test "$(stat -c %U /pki/etcd.key)" = etcd`)
	wantExit(t, n.Run("readygate", "wait", "--once", "etcd-certs"), 1)
	wantProperty(t, n, controlplane.Etcd, "ExecMainPID", "0")

	n.Must("rm", "/pki/etcd.key", "/pki/etcd-peer.key") // so that the whole keys are root's again
	p.WriteEtcdKeys(n)
	n.AwaitActive(controlplane.Etcd)
	n.Eventually(controlplane.Etcdctl("put", "up", "yes")...)
	wantText(t, n.Must("readygate", "history"), "repaired")
}

func TestUserDataExampleWithKeysInTime(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	p := controlplane.New(t, n.Cluster())
	n.InstallReadygate()
	n.SeedCloudInit(example(t, "user-data.yaml"))
	n.Boot()
	awaitHeld(t, n, controlplane.Etcd, "/pki/etcd.crt")

	p.WriteEtcdKeys(n)
	n.WriteFile("/run/provision.done", "", 0o644)
	wantText(t, awaitCloudInit(n), "status: done")
	n.AwaitActive(controlplane.Etcd)
	n.Must("readygate", "validate", "--strict", "--cloud-init", "/usr/share/readygate/examples/user-data.yaml")
}

// multi-user.target waits for an enabled unit, and runcmd waits for that target.
func TestUnitThatWaitsForRuncmd(t *testing.T) {
	t.Parallel()
	prepare := func(t *testing.T, wait string) *node.Node {
		n := node.New(t)
		n.WriteUnit("app.service", "[Service]\n"+wait+"ExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n")
		n.Enable("app.service")
		n.SeedCloudInit("#cloud-config\nruncmd: [touch /run/provision.done]\n")
		return n
	}
	t.Run("a shell loop deadlocks the boot", func(t *testing.T) {
		n := prepare(t, "TimeoutStartSec=5\nExecStartPre=sh -c 'until test -e /run/provision.done; do sleep 0.1; done'\n")
		n.Boot()
		wantText(t, awaitCloudInit(n), "status: done")
		wantProperty(t, n, "app.service", "Result", "timeout")
		wantText(t, n.Property("multi-user.target", "After"), "app.service")
	})
	t.Run("a gate does not", func(t *testing.T) {
		n := prepare(t, "")
		hold(n, "gates: {provisioned: {timeout: never, checks: [file: /run/provision.done], holds: [app.service]}}\n")
		n.Boot()
		n.AwaitActive("app.service")
		wantText(t, awaitCloudInit(n), "status: done")
	})
}
