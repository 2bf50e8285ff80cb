//go:build node

package kubeadm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node/kubeadm"
)

// userData returns the shipped example, with another config for kubeadm.
func userData(t *testing.T, config string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(fixture.Root(t), "deploy/examples/kubeadm-user-data.yaml"))
	fixture.Must(t, err)
	var data struct {
		Files []map[string]string `yaml:"write_files"`
		Steps []string            `yaml:"runcmd"`
	}
	fixture.Must(t, yaml.Unmarshal(text, &data))
	for _, file := range data.Files {
		if strings.Contains(file["content"], "kind: InitConfiguration") {
			file["content"] = config
		}
	}
	for i := range data.Steps {
		if strings.Contains(config, "kind: JoinConfiguration") {
			data.Steps[i] = strings.NewReplacer("kubeadm init", "kubeadm join", " --upload-certs", "").Replace(data.Steps[i])
		}
	}
	text, err = yaml.Marshal(data)
	fixture.Must(t, err)
	return "#cloud-config\n" + string(text)
}

// awaitCloudInit returns the output of the steps.
func awaitCloudInit(t *testing.T, m *kubeadm.Master, status string) string {
	t.Helper()
	m.Await("test", "-e", "/run/cloud-init/result.json")
	r, output := m.Run("cloud-init", "status"), m.ReadFile("/var/log/cloud-init-output.log")
	if !strings.Contains(r.Stdout, "status: "+status) {
		t.Fatalf("want %s, got %v\n%s", status, r, output)
	}
	return output
}

func TestAFailedKubeadmFailsTheBoot(t *testing.T) {
	t.Parallel()
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.Chroot("systemctl", "disable", "import-images.service") // no pod runs here
	m.InstallReadygate()
	m.WriteFile("/var/lib/etcd/left-over", "", 0o600)
	m.SeedCloudInit(userData(t, strings.ReplaceAll(m.Config(), "ignorePreflightErrors: [all]", "")))
	m.Boot()
	wantText(t, awaitCloudInit(t, m, "error"), "/var/lib/etcd is not empty")
}

func TestThreeMastersThroughTheirLife(t *testing.T) {
	t.Parallel()
	masters := kubeadm.New(t, 3, kubeadm.Containerd2)
	first, last := masters[0], masters[2]

	t.Log("cloud-init runs kubeadm init, and two masters join, each as a learner at first")
	for _, m := range masters {
		m.AddEtcdDisk()
		m.InstallReadygate()
		m.SeedCloudInit(userData(t, m.Config()))
		m.Boot()
		awaitCloudInit(t, m, "done")
		wantAllWereHeld(t, m)
	}
	wantVoters(t, first, 3)
	mark(first)

	t.Log("all three come back from a power cut")
	for _, m := range masters {
		m.PowerOff()
	}
	first.Cluster().Boot()
	for _, m := range masters {
		wantAllWereHeld(t, m)
		if !hasMark(m) {
			t.Fatalf("%s has another cluster", m.Name)
		}
	}

	t.Log("kubeadm renews the certificates and upgrades a node")
	last.AwaitReported("etcd")
	last.Slow("kubeadm", "certs", "renew", "all")
	// kubeadm restarts a pod only if its manifest changes, as that of an etcd that joined does.
	last.Slow("kubeadm", "upgrade", "node", "--skip-phases", "addon", "--ignore-preflight-errors", "all")
	wantAllWereHeld(t, last)
	if passes := events(t, last, "etcd", gate.WaitPassed); len(passes) < 2 {
		t.Fatalf("the upgraded etcd did not come to its gates: %+v", passes)
	}

	t.Log("it is reset and joins again, now with a turn whose lock is in the etcd that is joining")
	last.WriteFile("/etc/readygate/conf.d/turn.yaml", apiserverTurn, 0o644)
	last.Must("readygate", "units", "sync")
	last.Slow("kubeadm", "reset", "--force")
	wantVoters(t, first, 2)
	last.Join()
	wantAllWereHeld(t, last)
	wantVoters(t, first, 3)
	awaitEvents(t, last, "kube-apiserver", gate.TurnEnded)
	last.Sh("rm /etc/readygate/conf.d/turn.yaml; readygate units sync")
}

const apiserverTurn = `gates:
  apiserver-turn:
    checks: [` + etcdCheck + `]
    holds: [pod/kube-apiserver]
    one_at_a_time: {lock: apiserver, until: apiserver}
`

func wantVoters(t *testing.T, m *kubeadm.Master, want int) {
	t.Helper()
	// The last column says whether the member is a learner.
	members := m.Await(kubeadm.Etcdctl("member", "list")...)
	if strings.Count(members, ", false") != want || strings.Contains(members, ", true") {
		t.Fatalf("want %d voters and no learner, got:\n%s", want, members)
	}
}
