//go:build node

// Package kubeadm makes nodes into machines on which the real kubeadm, kubelet,
// containerd and runc run a control plane of static pods. There is no registry
// and no CNI, so nodes stay NotReady, and only pods on the host's network run.
//
//	masters := kubeadm.New(t, 3, kubeadm.Containerd2)
//	for _, m := range masters { m.Boot() }
//	masters[0].Init()
//	masters[1].Join()
package kubeadm

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
)

// Patience bounds the waits of this package. Three masters on two busy cores are slow.
const Patience = 8 * time.Minute

// A Runtime is a release of containerd.
type Runtime string

// The runtimes.
const (
	Containerd2 Runtime = "containerd-2"
	Containerd1 Runtime = "containerd-1" // Debian 12's 1.6, which has no NRI plugins
)

// Pods are the static pods that kubeadm writes.
var Pods = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

//go:embed root
var files embed.FS

// A Master is a node that has kubeadm.
type Master struct {
	*node.Node

	t       testing.TB
	version string // of Kubernetes
}

// New returns masters that are still powered off. Each has its kubeadm config
// at [ConfigPath]: the first for "init", and the others for "join".
func New(t testing.TB, size int, runtime Runtime) []*Master {
	t.Helper()
	return newMasters(t, size, runtime, buildKit(t))
}

func newMasters(t testing.TB, size int, runtime Runtime, k kit) (masters []*Master) {
	t.Helper()
	for _, n := range node.NewCluster(t, size).Nodes {
		n.Chroot("rm", "-rf", "/lib/systemd/system/etcd.service", "/etc/init.d/etcd", "/etc/default/etcd", "/var/lib/etcd")
		masters = append(masters, equip(t, n, runtime, k))
	}
	return masters
}

// Found boots masters with the one-line config, and makes them one cluster.
func Found(masters []*Master) {
	for i, m := range masters {
		m.InstallReadygate()
		m.WriteFile("/etc/readygate/config.yaml", "control_plane: all\n", 0o644)
		m.Boot()
		if m.Must("readygate", "units", "sync"); i == 0 {
			m.Init()
		} else {
			m.Join()
		}
	}
}

// AddKubelet has any node that is powered off run static pods of [PauseImage], beside its own units.
func AddKubelet(t testing.TB, n *node.Node) {
	t.Helper()
	equip(t, n, Containerd2, buildKit(t)).RunKubeletAlone()
	n.WriteUnit("import-images.service.d/pause.conf", "[Service]\nExecStart=\nExecStart=ctr -n k8s.io images import /opt/kit/images/pause.tar\n")
}

// A kit is the programs and images of one release of Kubernetes.
type kit struct{ dir, version string }

func buildKit(t testing.TB, args ...string) kit {
	t.Helper()
	build := exec.Command(filepath.Join(fixture.Root(t), "test/node/kubeadm/kit.sh"), args...)
	build.Stderr = os.Stderr
	out, err := build.Output()
	fixture.Must(t, err)
	dir := strings.TrimSpace(string(out))
	version, err := os.ReadFile(filepath.Join(dir, "version"))
	fixture.Must(t, err)
	return kit{dir, strings.TrimSpace(string(version))}
}

func equip(t testing.TB, n *node.Node, runtime Runtime, k kit) *Master {
	t.Helper()
	m := &Master{Node: n, t: t, version: k.version}
	m.install(k.dir, runtime)
	return m
}

// In returns the master as seen by a subtest, as [node.Node.In] does.
func (m *Master) In(t testing.TB) *Master {
	return &Master{Node: m.Node.In(t), t: t, version: m.version}
}

func (m *Master) install(kit string, runtime Runtime) {
	m.t.Helper()
	m.AllowContainers()
	m.AddDefaultRoute()
	m.Share(kit, "/opt/kit")
	// Neither works on an overlay.
	m.AddDisk("/var/lib/containerd")
	m.AddDisk("/var/lib/kubelet")
	for _, dir := range []string{"bin", string(runtime)} {
		programs, err := os.ReadDir(filepath.Join(kit, dir))
		fixture.Must(m.t, err)
		for _, program := range programs {
			fixture.Must(m.t, os.Symlink(filepath.Join("/opt/kit", dir, program.Name()), m.Path("/usr/bin/"+program.Name())))
		}
	}
	fixture.Must(m.t, fs.WalkDir(files, "root", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.ReadFile(path)
		m.WriteFile(strings.TrimPrefix(path, "root"), string(content), 0o644)
		return err
	}))
	m.WriteFile("/etc/containerd/config.toml", containerdConfigs[runtime], 0o644)
	m.WriteFile(ConfigPath, m.Config(), 0o600)
	m.Enable("fake-kernel.service", "containerd.service", "import-images.service", "kubelet.service")
}

// AddEtcdDisk gives a master that is powered off a disk for /var/lib/etcd, in
// fstab, so that "umount" and "mount" of that path work.
func (m *Master) AddEtcdDisk() {
	m.t.Helper()
	m.AddDisk(EtcdDisk)
	fixture.Must(m.t, os.MkdirAll(m.Path("/var/lib/etcd"), 0o700))
	m.WriteFile("/etc/fstab", EtcdDisk+" /var/lib/etcd none bind,nofail 0 0\n", 0o644)
}

// EtcdDisk is where the files of that disk are, mounted or not.
const EtcdDisk = "/mnt/etcd-disk"

// RunKubeletAlone has a master that is powered off run static pods from its
// next boot, with no kubeadm and no control plane.
func (m *Master) RunKubeletAlone() {
	m.t.Helper()
	m.WriteFile("/etc/kubernetes/kubelet.yaml", kubeletConfig+`staticPodPath: /etc/kubernetes/manifests
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`, 0o644)
	m.WriteUnit("kubelet.service.d/alone.conf", "[Unit]\nAfter=import-images.service\n[Service]\nEnvironment=KUBELET_KUBECONFIG_ARGS= KUBELET_CONFIG_ARGS=--config=/etc/kubernetes/kubelet.yaml\n")
	fixture.Must(m.t, os.MkdirAll(m.Path("/etc/kubernetes/manifests"), 0o755))
}

// Init runs "kubeadm init" on the first master.
func (m *Master) Init() {
	m.t.Helper()
	m.AwaitImages()
	m.Slow("kubeadm", "init", "--config", ConfigPath, "--upload-certs")
}

// Join runs "kubeadm join" on another. etcd admits one member at a time.
func (m *Master) Join() {
	m.t.Helper()
	m.AwaitImages()
	m.Slow("kubeadm", "join", "--config", ConfigPath)
}

// AwaitImages returns once containerd has the images, some seconds into the first boot.
func (m *Master) AwaitImages() {
	m.t.Helper()
	m.Await("test", "-e", "/var/lib/containerd/imported")
}

// AwaitReady returns once the master's apiserver is ready and all of [Pods] run.
func (m *Master) AwaitReady() {
	m.t.Helper()
	m.Await(API("/readyz")...)
	for _, pod := range Pods {
		m.Await(Running(pod)...)
	}
}

// Slow is Must for a command that may take as long as [Patience].
func (m *Master) Slow(argv ...string) string {
	m.t.Helper()
	job := m.Start(argv...)
	select {
	case <-job.Done():
	case <-time.After(Patience - node.Patience):
	}
	return job.Must()
}

// Await is Eventually for a condition that may take as long as [Patience].
func (m *Master) Await(argv ...string) string {
	m.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(time.Second) {
		r := m.Run(argv...)
		if r.Code == 0 {
			return strings.TrimSpace(r.Stdout)
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("still failing after %v: %v", Patience, r)
		}
	}
}

// Running returns a command line that prints the id of a program's process,
// and exits 1 if there is none. Each of [Pods] runs the program of its name.
func Running(program string) []string {
	return []string{"pgrep", "--full", fmt.Sprintf("^%s( |$)", program)}
}

// API returns a command line that gets a path from the master's own apiserver, as an administrator.
func API(path string) []string {
	const pki = "/etc/kubernetes/pki/"
	return []string{
		"curl", "-fsS", "--max-time", "20", "--insecure", "https://127.0.0.1:6443" + path,
		"--cert", pki + "apiserver-kubelet-client.crt", "--key", pki + "apiserver-kubelet-client.key",
	}
}

// Etcdctl returns a command line that asks the master's own etcd member.
func Etcdctl(args ...string) []string {
	const pki = "/etc/kubernetes/pki/etcd/"
	return append([]string{
		"etcdctl", "--endpoints=https://127.0.0.1:2379", "--dial-timeout=10s", "--command-timeout=20s",
		"--cacert=" + pki + "ca.crt", "--cert=" + pki + "healthcheck-client.crt", "--key=" + pki + "healthcheck-client.key",
	}, args...)
}
