//go:build node && slow

package kubeadm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"readygate/test/node"
	"readygate/test/node/kubeadm"
)

// upgrade returns a command line of kubeadm. Nodes with no CNI are never Ready, which its preflight checks want.
func upgrade(args ...string) []string {
	return append(append([]string{"kubeadm", "upgrade"}, args...), "--skip-phases=addon", "--ignore-preflight-errors=all")
}

func wantEtcd(t *testing.T, m *kubeadm.Master, version string) {
	t.Helper()
	wantText(t, m.Await(kubeadm.Etcdctl("endpoint", "status")...), ", "+version+".")
}

func prepareUpgrade(t *testing.T, m *kubeadm.Master) {
	t.Helper()
	wantEtcd(t, m, "3.5")
	m.Fetch()
	m.AwaitReported("etcd")
	m.Await("readygate", "guard", "node", "--once")
}

func TestAnUpgradeOfThreeMasters(t *testing.T) {
	masters, next := kubeadm.NewToUpgrade(t, 3)
	kubeadm.Found(masters)
	mark(masters[0])
	for i, command := range [][]string{upgrade("apply", next, "--yes"), upgrade("node"), upgrade("node")} {
		m := masters[i]
		prepareUpgrade(t, m)
		m.Slow(command...)
		m.Slow("readygate", "guard", "kubelet", "--restart")
		wantAllWereHeld(t, m)
		wantEtcd(t, m, "3.6")
		wantText(t, m.Await(kubeadm.API("/version")...), next)
		if t.Logf("%s is upgraded", m.Name); !hasMark(m) {
			t.Fatal("etcd has another cluster")
		}
	}
	wantVoters(t, masters[0], 3)
}

// impatient has kubeadm give up in minutes. By default it copies its backup over etcd's data after about half an hour.
const impatient = `apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
timeouts: {upgradeManifests: 45s, etcdAPICall: 2s}
apply: {kubernetesVersion: %s, forceUpgrade: true, skipPhases: [addon], ignorePreflightErrors: [all]}
`

func TestAnUpgradePastAClosedGate(t *testing.T) {
	masters, next := kubeadm.NewToUpgrade(t, 3)
	kubeadm.Found(masters)
	m := masters[0]
	mark(m)
	prepareUpgrade(t, m)
	// As a follower, m has a leader that remembers how far its log had got.
	id := strings.Split(masters[1].Await(kubeadm.Etcdctl("endpoint", "status")...), ", ")[1]
	for _, other := range masters {
		other.Run(kubeadm.Etcdctl("move-leader", id)...) // only the leader can
	}
	wantText(t, masters[1].Await(kubeadm.Etcdctl("endpoint", "status")...), ", true, false, ")

	t.Log("the guide's first step finds the gate")
	m.WriteFile("/etc/readygate/conf.d/vault.yaml", vaultGate, 0o644)
	m.Must("readygate", "units", "sync")
	wantFailure(t, m.Run("readygate", "guard", "node", "--once"), "/run/unsealed")

	t.Log("if that is skipped, kubeadm gives up and rolls etcd's data back")
	m.WriteFile("/root/upgrade.yaml", fmt.Sprintf(impatient, next), 0o600)
	job := m.Start("kubeadm", "upgrade", "apply", "--config=/root/upgrade.yaml")
	m.Await(kubeadm.Waiter("etcd")...)
	masters[1].Await(kubeadm.Etcdctl("put", "/meanwhile", "kept")...)
	r := awaitLong(job)
	t.Log(r)
	wantFailure(t, r, "Rolling back etcd data")

	t.Log("the member comes back with no step, and nothing is lost")
	m.WriteFile("/run/unsealed", "yes\n", 0o644)
	wantEtcd(t, m, "3.5")
	wantText(t, m.Await(kubeadm.Etcdctl("get", "/meanwhile")...), "kept")
	wantVoters(t, m, 3)
	if !hasMark(m) {
		t.Fatal("etcd has another cluster")
	}
}

func TestAJoinPastAClosedGate(t *testing.T) {
	masters := kubeadm.New(t, 2, kubeadm.Containerd2)
	first, second := masters[0], masters[1]
	kubeadm.Found(masters[:1])
	mark(first)
	second.InstallReadygate()
	second.WriteFile(configPath, "control_plane: all\n"+vaultGate, 0o644)
	second.Boot()
	second.Must("readygate", "units", "sync")
	second.AwaitImages()

	t.Log("the guide's first step finds the gate")
	wantFailure(t, second.Run("readygate", "status", "pod/etcd"), "/run/unsealed")

	t.Log("if that is skipped, kubeadm gives up on its learner, and the cluster goes on")
	r := awaitLong(second.Start("kubeadm", "join", "--config", kubeadm.ConfigPath))
	t.Log(r)
	wantFailure(t, r, "learner")
	first.Must(kubeadm.Etcdctl("put", "/meanwhile", "kept")...)

	t.Log("and after a reset, the next attempt works")
	second.WriteFile("/run/unsealed", "yes\n", 0o644)
	second.Slow("kubeadm", "reset", "--force")
	second.Join()
	wantVoters(t, first, 2)
	if !hasMark(second) {
		t.Fatal("etcd has another cluster")
	}
}

const vaultGate = "gates: {vault: {checks: [file: /run/unsealed], holds: [pod/etcd]}}\n"

// awaitLong waits for a kubeadm that has to sit out its own timeouts.
func awaitLong(job *node.Job) node.Result {
	select {
	case <-job.Done():
	case <-time.After(2 * kubeadm.Patience):
	}
	return job.Wait()
}
