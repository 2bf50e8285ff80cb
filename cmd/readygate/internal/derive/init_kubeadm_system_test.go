//go:build system

package derive_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/derive"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/probes/servers"
	"readygate/test/fixture"
	"readygate/test/tree"
)

const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.10}
nodeRegistration: {name: master-0, criSocket: "unix:///run/containerd/containerd.sock"}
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
	root = kubeadmImage().Write(t, fixture.Dir(t))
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
			made := fixture.Run(t, "init", "--explicit", "--root", root)
			config := fixture.WriteFile(t, root+"/config.yaml", made.Stdout, 0o644)
			if valid := fixture.Run(t, "validate", "--root", root, "--config", config); made.Code != 0 || valid.Code != 0 || strings.Contains(valid.Stderr, "way out:") {
				t.Fatalf("init: %v\nvalidate: %v", made, valid)
			}
			_, gates := propose(t, root)
			if got := firstProbe[*servers.APIServer](t, gates["apiserver"]).URL; got != "https://192.0.2.10:6443" || strings.Contains(made.Stderr, "warning:") {
				t.Errorf("want this node's address and no warning, got\n%s", made.Stdout)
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
				if len(got) == 0 || got[0].Severity != validate.Error || !strings.Contains(got[0].Message, "started by kubelet.service") {
					t.Errorf("kubelet held for %s: got %+v, want a deadlock", check, got)
				}
			}
		})
	}
}

func TestWhatHoldsWhatOnAKubeadmMaster(t *testing.T) {
	want := map[gate.Unit][]gate.Name{
		"kubelet.service":             {"kubelet"},
		"pod/etcd":                    {"etcd-disk", "etcd-certs", "etcd-address"},
		"pod/kube-apiserver":          {"apiserver-certs", "apiserver-address", "etcd"},
		"pod/kube-scheduler":          {"scheduler-files", "scheduler-address", "apiserver-for-scheduler"},
		"pod/kube-controller-manager": {"controller-manager-files", "controller-manager-address", "apiserver-for-controller-manager"},
	}
	for name, c := range map[string]struct {
		endpoint, cluster string
		stableFor         time.Duration
	}{
		"alone":         {endpoint: "{advertiseAddress: 192.0.2.10}"},
		"first of many": {"{advertiseAddress: 192.0.2.10}", "controlPlaneEndpoint: lb:6443", 3 * time.Second},
		"IPv6":          {endpoint: "{advertiseAddress: '2001:db8::10', bindPort: 443}", cluster: "networking: {serviceSubnet: 'fd00::/108'}"},
		"elsewhere":     {endpoint: "{advertiseAddress: 192.0.2.10}", cluster: "certificatesDir: /srv/pki\netcd: {local: {dataDir: /data/etcd}}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text := initConfig(c.endpoint, "kubernetesVersion: v1.34.3\nencryptionAlgorithm: ECDSA-P256\n"+c.cluster)
			root := tree.Merge(kubeadmImage(), tree.Files{"/kubeadm.yaml": text}).Write(t, t.TempDir())
			for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all"} {
				kubeadm(t, append(strings.Fields(phase), "--rootfs", root, "--config", "/kubeadm.yaml")...)
			}
			d := derived(t, derive.Request{Root: root})
			if got := d.holders(); !maps.EqualFunc(got, want, slices.Equal) || len(d.Notes) > 0 || d.gate("etcd").StableFor != c.stableFor {
				t.Errorf("got the holds %v, the notes %v, and a stable_for of %v", got, d.Notes, d.gate("etcd").StableFor)
			}
			for _, name := range []gate.Name{"etcd-member", "apiserver", "scheduler", "controller-manager"} {
				if g := d.gate(name); g.Absent != "" || !g.ProvidedBy.IsPod() {
					t.Errorf("got %+v", g)
				}
			}
			// Wherever the writing of a manifest stops, the pod keeps a gate for its data.
			whole, err := os.ReadFile(root + etcdManifest)
			fixture.Must(t, err)
			for end := 0; end < len(whole); end += 29 {
				fixture.WriteFile(t, root+etcdManifest, whole[:end], 0o600)
				cut := derived(t, derive.Request{Root: root, Last: d.Memory, Quick: true})
				if !slices.Equal(cut.holders()["pod/etcd"], want["pod/etcd"]) {
					t.Errorf("cut after %q: got the holds %v and the notes %v", whole[max(0, end-40):end], cut.holders(), cut.Notes)
				}
			}
		})
	}
}

func TestEveryCertificateThatKubeadmListsHasAnExpiry(t *testing.T) {
	t.Parallel()
	root := kubeadmTree(t, false)
	cmd := exec.Command(fixture.Tool(t, "kubeadm"), "certs", "check-expiration", "--rootfs", root, "--config", "/kubeadm.yaml", "--kubeconfig", "/none", "-o", "json")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET}
	out := fixture.Start(t, cmd).Wait(t)
	type listed struct {
		Name           string
		ExpirationDate time.Time
	}
	var list struct{ Certificates, CertificateAuthorities []listed }
	if err := json.Unmarshal([]byte(out.Stdout[max(0, strings.Index(out.Stdout, "{")):]), &list); err != nil || len(list.Certificates) < 10 {
		t.Fatalf("%v\n%v", err, out)
	}
	own := fixture.NewCA(t, "ca").Issue(t, fixture.CertSpec{})
	fixture.WriteFile(t, root+"/var/lib/kubelet/pki/kubelet-client-current.pem", slices.Concat(own.CertPEM, own.KeyPEM), 0o600)
	fixture.WriteFile(t, root+"/var/lib/kubelet/pki/kubelet.crt", own.CertPEM, 0o644)

	text, _ := propose(t, root)
	exported := map[string]time.Time{}
	for _, g := range load(t, root, strings.NewReplacer(" /etc/", " "+root+"/etc/", " /var/", " "+root+"/var/").Replace(text)) {
		for _, check := range g.Checks {
			if expirer, ok := check.Probe.(gate.Expirer); ok && check.Advisory {
				fixture.Must(t, check.Probe.Check(t.Context()))
				maps.Copy(exported, expirer.Expiries())
			}
		}
	}
	want := map[string]time.Time{"/var/lib/kubelet/pki/kubelet-client-current.pem": own.X509.NotAfter, "/var/lib/kubelet/pki/kubelet.crt": own.X509.NotAfter}
	for _, cert := range append(list.Certificates, list.CertificateAuthorities...) {
		file := "/etc/kubernetes/" + cert.Name
		if !strings.HasSuffix(file, ".conf") {
			file = strings.Replace("/etc/kubernetes/pki/"+cert.Name+".crt", "/etcd-", "/etcd/", 1)
		}
		want[file] = cert.ExpirationDate
	}
	for file, end := range want {
		if got := exported[root+file]; !got.Equal(end) {
			t.Errorf("%s: got the expiry %v, want %v", file, got, end)
		}
	}
}
