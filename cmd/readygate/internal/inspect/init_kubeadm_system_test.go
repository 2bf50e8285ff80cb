//go:build system

package inspect_test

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

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/probes"
	"readygate/test/fixture"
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
	root = kubeadmImage().write(t, fixture.Dir(t))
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
			if valid := fixture.Run(t, "validate", "--root", root, "--config", config); made.Code != 0 || valid.Code != 0 || strings.Contains(valid.Stderr, "way out:") {
				t.Fatalf("init: %v\nvalidate: %v", made, valid)
			}
			_, gates := propose(t, root)
			if got := firstProbe[*probes.APIServer](t, gates["apiserver"]).URL; got != "https://192.0.2.10:6443" || strings.Contains(made.Stderr, "warning:") {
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
				if len(got) == 0 || got[0].Severity != inspect.Error || !strings.Contains(got[0].Message, "started by kubelet.service") {
					t.Errorf("kubelet held for %s: got %+v, want a deadlock", check, got)
				}
			}
		})
	}
}

// TestKubeadmsConfigGivesTheGatesOfItsManifests runs the real kubeadm between the two.
func TestKubeadmsConfigGivesTheGatesOfItsManifests(t *testing.T) {
	const beta3 = "kubeadm.k8s.io/v1beta3"
	config := func(endpoint, cluster string) string {
		return initConfig(endpoint, "kubernetesVersion: v1.34.3\nencryptionAlgorithm: ECDSA-P256\n"+cluster)
	}
	for name, text := range map[string]string{
		"defaults":  config("{advertiseAddress: 192.0.2.10}", ""),
		"IPv6":      config("{advertiseAddress: '2001:db8::10', bindPort: 443}", "networking: {serviceSubnet: 'fd00::/108'}"),
		"elsewhere": config("{advertiseAddress: 192.0.2.10}", "certificatesDir: /srv/pki\netcd: {local: {dataDir: /data/etcd}}"),
		"external etcd": config("{advertiseAddress: 192.0.2.10}",
			`etcd: {external: {endpoints: ["https://e1:2379", "https://e2:2379"], caFile: /e/ca.crt, certFile: /e/c.crt, keyFile: /e/c.key}}`),
		"extras": config("{advertiseAddress: 192.0.2.10}", `
etcd: {local: {extraArgs: [{name: listen-metrics-urls, value: "http://192.0.2.77:2381"}, {name: advertise-client-urls, value: "https://192.0.2.10:2379"}]}}
apiServer:
  extraArgs:
    - {name: audit-policy-file, value: /in/audit.yaml}
    - {name: anonymous-auth, value: "false"}
    - {name: etcd-prefix, value: /other}
    - {name: service-account-key-file, value: /etc/kubernetes/pki/sa.pub}
    - {name: service-account-key-file, value: /in/old.pub}
  extraVolumes: [{name: in, hostPath: /srv/extra, mountPath: /in}]
controllerManager: {extraArgs: [{name: bind-address, value: 192.0.2.10}]}`),
		"v1beta3": strings.ReplaceAll(initConfig("{advertiseAddress: 192.0.2.10}", `
kubernetesVersion: v1.34.3
featureGates: {PublicKeysECDSA: true}
apiServer: {extraArgs: {token-auth-file: /etc/kubernetes/pki/tokens.csv, bind-address: 192.0.2.10}}`), "kubeadm.k8s.io/v1beta4", beta3),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := merge(kubeadmImage(), tree{"/kubeadm.yaml": text, "/etc/fstab": "LABEL=etcd /data ext4"}).write(t, t.TempDir())
			planned, before := proposeFor(t, inspect.Request{Root: root, KubeadmFile: "kubeadm.yaml", KubeadmText: []byte(text)})
			for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all"} {
				kubeadm(t, append(strings.Fields(phase), "--rootfs", root, "--config", "/kubeadm.yaml")...)
			}
			found, after := propose(t, root)
			if got, want := outline(before), outline(after); !slices.Equal(got, want) {
				t.Errorf("from the config:\n%s\nfrom the manifests:\n%s", planned, found)
			}
		})
	}
}

// outline has all of the gates but the expiry of kubelet's certificates, which only a running kubelet makes.
func outline(gates map[gate.Name]gate.Gate) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		g := gates[name]
		lines = append(lines, fmt.Sprint(name, g.Holds, g.Needs, g.ProvidedBy, g.StableFor, g.Turn != nil))
		for _, check := range g.Checks {
			if name != "kubelet" || !check.Advisory {
				lines = append(lines, fmt.Sprint(check.ID, check.Advisory, check.Fingerprint))
			}
		}
	}
	return lines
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
