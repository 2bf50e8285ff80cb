//go:build system

package inspect_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/probes"
	"readygate/test/fixture"
)

const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.10}
nodeRegistration: {name: master-0, criSocket: "unix:///none.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256
controlPlaneEndpoint: 192.0.2.100:6443
certificatesDir: %s
`

// kubeadm runs a phase of the real kubeadm init, without a network.
func kubeadm(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.Command(fixture.Tool(t, "kubeadm"), append([]string{"init", "phase"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("kubeadm %s: %v\n%s", args, err, out)
	}
}

// kubeadmTree makes a master's files. In place, its certificatesDir is a path
// of this host's inside the tree; otherwise the tree is a root file system.
func kubeadmTree(t *testing.T, inPlace bool) (root string) {
	root = fixture.Dir(t)
	inside := []string{"--rootfs", root, "--config", "/kubeadm.yaml"}
	if inPlace {
		file := fixture.WriteFile(t, root+"/kubeadm.yaml", fmt.Sprintf(kubeadmConfig, root+"/etc/kubernetes/pki"), 0o644)
		kubeadm(t, "certs", "all", "--config", file)
		kubeadm(t, "kubeconfig", "all", "--config", file, "--kubeconfig-dir", root+"/etc/kubernetes")
	} else {
		fixture.WriteFile(t, root+"/kubeadm.yaml", fmt.Sprintf(kubeadmConfig, "/etc/kubernetes/pki"), 0o644)
		kubeadm(t, append([]string{"certs", "all"}, inside...)...)
		kubeadm(t, append([]string{"kubeconfig", "all"}, inside...)...)
	}
	kubeadm(t, append([]string{"etcd", "local"}, inside...)...)
	kubeadm(t, append([]string{"control-plane", "all"}, inside...)...)
	return root
}

func TestKubeadm(t *testing.T) {
	for name, inPlace := range map[string]bool{"rootfs": false, "in place": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := kubeadmTree(t, inPlace)
			made := fixture.Run(t, "init", "--root", root)
			config := fixture.WriteFile(t, root+"/config.yaml", made.Stdout, 0o644)
			if valid := fixture.Run(t, "validate", "--root", root, "--config", config); made.Code != 0 || valid.Code != 0 || strings.Contains(valid.Stdout+valid.Stderr, "warning:") {
				t.Fatalf("init: %v\nvalidate: %v", made, valid)
			}
			_, gates := propose(t, root)
			if got := firstProbe[*probes.APIServer](t, gates["apiserver"]).URL; got != "https://192.0.2.10:6443" || strings.Contains(made.Stdout, "holds:") {
				t.Errorf("want this node's address and no holds, got\n%s", made.Stdout)
			}

			binary, err := os.ReadFile(fixture.Binary(t))
			fixture.Must(t, err)
			fixture.WriteFile(t, root+"/readygate", binary, 0o755)
			look := func() fixture.Result {
				if inPlace {
					return fixture.Run(t, "wait", "--once", "--config", config, "etcd-certs", "apiserver-certs")
				}
				cmd := exec.Command("/readygate", "wait", "--once", "--config", "/config.yaml", "etcd-certs", "apiserver-certs", "scheduler-files", "controller-manager-files")
				cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Chroot: root}
				return fixture.Start(t, cmd).Wait(t)
			}
			if got := look(); got.Code != 0 {
				t.Errorf("the certificate gates are closed: %v", got)
			}
			fixture.Must(t, os.Rename(root+"/etc/kubernetes/pki/etcd/peer.key", root+"/etc/kubernetes/pki/etcd/server.key"))
			if got := look(); got.Code != 1 || !strings.Contains(got.Stdout+got.Stderr, "server.key") {
				t.Errorf("with a wrong key: got %v, want exit 1 and its name", got)
			}

			for _, check := range []string{
				`{apiserver: {kubeconfig: /etc/kubernetes/admin.conf}}`, `{etcd: "192.0.2.10:2379"}`, `{http: "http://127.0.0.1:2381/readyz"}`,
			} {
				got := findTraps(t, root, "gates: {"+holding("kubelet", check)+"}")
				if len(got) == 0 || got[0].Severity != inspect.Error || !strings.Contains(got[0].Message, "started by kubelet.service") {
					t.Errorf("kubelet held for %s: got %+v, want a deadlock", check, got)
				}
			}
		})
	}
}

func TestDebiansEtcd(t *testing.T) {
	unit, err := os.ReadFile(fixture.DebianDir + "/lib/systemd/system/etcd.service")
	fixture.Must(t, err)
	defaults, err := os.ReadFile(fixture.DebianDir + "/etc/default/etcd")
	fixture.Must(t, err)
	stock := tree{"/lib/systemd/system/etcd.service": string(unit), "/etc/default/etcd": string(defaults), "/etc/fstab": "LABEL=etcd /var/lib/etcd ext4"}

	text, gates := propose(t, stock.write(t, t.TempDir()))
	if !slices.Equal(firstProbe[*probes.Etcd](t, gates["etcd"]).Endpoints, []string{"http://localhost:2379"}) ||
		firstProbe[*probes.Mount](t, gates["etcd-disk"]).Label != "etcd" {
		t.Errorf("as installed: got\n%s", text)
	}

	stock["/etc/default/etcd"] += "\nETCD_CERT_FILE=/pki/a.crt\nDAEMON_ARGS=\"--key-file /pki/a.key\"\n"
	text, gates = propose(t, stock.write(t, t.TempDir()))
	if cert := firstProbe[*probes.Cert](t, gates["etcd-certs"]); cert.Key != "/pki/a.key" || cert.ReadableBy != "etcd" ||
		!slices.Equal(gates["etcd-certs"].Holds, []gate.Unit{"etcd.service"}) {
		t.Errorf("with TLS: got\n%s", text)
	}
}

func TestTheShippedExamplesSetNoTrap(t *testing.T) {
	examples := filepath.Join(fixture.Root(t), "deploy/examples")
	text, err := os.ReadFile(examples + "/config.yaml")
	fixture.Must(t, err)
	if got := findTraps(t, unitNode().write(t, t.TempDir()), string(text), examples+"/user-data.yaml"); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}
