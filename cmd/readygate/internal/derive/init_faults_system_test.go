//go:build system

package derive_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/tree"
)

// A scene is a node whose units name its files by this host's paths, so that
// init's gates can be tried from here. In its texts, @ is its root.
type scene struct {
	*testing.T
	root    string
	network string // if set, a script that sets up a network of its own
}

func (s *scene) write(files tree.Files) {
	s.Helper()
	for path, text := range files {
		tree.Files{path: strings.ReplaceAll(text, "@", s.root)}.Write(s, s.root)
	}
}

func (s *scene) wait(config string, args ...string) fixture.Result {
	s.Helper()
	dir := fixture.Dir(s)
	fixture.WriteFile(s, dir+"/config.yaml", config, 0o644)
	cmd := fixture.Readygate(s, dir, append([]string{"wait"}, args...)...)
	if s.network != "" {
		script := "ip link set lo up; ip link add name a type veth peer name b; ip link set dev a up; ip link set dev b up; " + s.network + `; exec "$@"`
		env := cmd.Env
		cmd = exec.Command("unshare", append([]string{"--net", "sh", "-ec", script, "sh"}, cmd.Args...)...)
		cmd.Env = slices.Concat(env, []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"})
	}
	return fixture.Start(s, cmd).Wait(s)
}

// holding returns the gates that hold unit.
func (s *scene) holding(config string, unit gate.Unit) (names []string) {
	for _, g := range load(s, s.root, config) {
		if slices.Contains(g.Holds, unit) {
			names = append(names, string(g.Name))
		}
	}
	return names
}

// A fault closes a gate of its unit, whether init ran before it or after it.
type fault struct {
	unit   gate.Unit
	only   string // the one gate to ask, where the scene has no server for the others
	set    func(*scene)
	damage func(*scene)
	cause  string
	warns  bool      // init says so too
	spared gate.Unit // whose gates stay open
}

func (f fault) run(t *testing.T) {
	s := &scene{T: t, root: fixture.Dir(t)}
	f.set(s)
	gates := func(config string, unit gate.Unit) []string {
		names := s.holding(config, unit)
		if names = slices.DeleteFunc(names, func(name string) bool { return f.only != "" && name != f.only }); len(names) == 0 {
			t.Fatalf("no gate holds %s in\n%s", unit, config)
		}
		return names
	}
	before := fixture.Run(t, "init", "--explicit", "--root", s.root)
	if got := s.wait(before.Stdout, append(gates(before.Stdout, f.unit), "--timeout", "2m")...); got.Code != 0 || strings.Contains(before.Stderr, "warning:") {
		t.Fatalf("on the healthy node: %v\ninit: %v", got, before)
	}
	f.damage(s)
	after := fixture.Run(t, "init", "--explicit", "--root", s.root)
	if f.warns && !strings.Contains(after.Stderr, f.cause) {
		t.Errorf("want a warning of %q, got %v", f.cause, after)
	}
	for _, config := range slices.Compact([]string{before.Stdout, after.Stdout}) {
		if got := s.wait(config, append(gates(config, f.unit), "--once")...); got.Code != 1 || !strings.Contains(got.Stdout+got.Stderr, f.cause) {
			t.Errorf("want exit 1 and %q, got %v\n%s", f.cause, got, config)
		}
		if f.spared != "" {
			if got := s.wait(config, append(gates(config, f.spared), "--timeout", "2m")...); got.Code != 0 {
				t.Errorf("%s is held too: %v", f.spared, got)
			}
		}
	}
}

func TestFaultsOfEtcd(t *testing.T) {
	ca := fixture.NewCA(t, "ca")
	own := ca.Issue(t, fixture.CertSpec{Names: []string{"192.0.2.10"}})
	set := func(s *scene) {
		s.network = "ip address add 192.0.2.10/24 dev a"
		s.write(tree.Files{
			"etcd.service": tree.Service("User=daemon", "ExecStart=/usr/bin/etcd --data-dir=@/db --listen-peer-urls=https://192.0.2.10:2380 --initial-advertise-peer-urls=https://192.0.2.10:2380"+
				" --cert-file=@/pki/server.crt --key-file=@/pki/own.key --trusted-ca-file=@/pki/ca.crt --peer-cert-file=@/pki/peer.crt --peer-key-file=@/pki/own.key --peer-trusted-ca-file=@/pki/ca.crt"),
			"/pki/ca.crt": string(ca.CertPEM), "/pki/server.crt": string(own.CertPEM), "/pki/peer.crt": string(own.CertPEM), "/pki/own.key": string(own.KeyPEM), "/db/member/snap/db": "data",
		})
		fixture.Must(s, exec.Command("chown", "-R", "daemon", s.root+"/db").Run())
	}
	replace := func(file, text string) func(*scene) { return func(s *scene) { s.write(tree.Files{file: text}) } }
	giveToRoot := func(file string) func(*scene) {
		return func(s *scene) { fixture.Must(s, os.Chown(s.root+file, 0, 0)) }
	}
	serverOnly := *own.X509
	serverOnly.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	der, err := x509.CreateCertificate(rand.Reader, &serverOnly, ca.X509, own.Key.Public(), ca.Key)
	fixture.Must(t, err)
	for name, f := range map[string]fault{
		"another CA":           {damage: replace("/pki/ca.crt", string(fixture.NewCA(t, "other").CertPEM)), cause: "is signed by another CA", warns: true},
		"a key in the CA file": {damage: replace("/pki/ca.crt", string(ca.CertPEM)+string(ca.KeyPEM)), cause: "ca.crt", warns: true},
		"a moved address":      {damage: func(s *scene) { s.network = "ip address add 192.0.2.99/24 dev a" }, cause: "192.0.2.10 is not assigned"},
		"root's directory":     {damage: giveToRoot("/db"), cause: "/db is not writable by daemon"},
		"root's database":      {damage: giveToRoot("/db/member/snap/db"), cause: "/snap/db is not writable by daemon"},
		"a peer's other name":  {damage: replace("/pki/peer.crt", string(ca.Issue(t, fixture.CertSpec{Key: own.Key}).CertPEM)), cause: "does not cover 192.0.2.10", warns: true},
		"a peer as no client":  {damage: replace("/pki/peer.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))), cause: "client", warns: true},
	} {
		f.unit, f.set = "etcd.service", set
		t.Run(name, f.run)
	}
}

func TestFaultsOfTheAPIServer(t *testing.T) {
	t.Parallel()
	store, events := fixture.StartEtcd(t, fixture.EtcdOptions{}), fixture.StartEtcd(t, fixture.EtcdOptions{})
	account := fixture.NewCA(t, "accounts")
	var kms net.Listener
	set := func(flags string) func(*scene) {
		return func(s *scene) {
			s.write(tree.Files{
				"api.service": tree.Service("ExecStart=/usr/bin/kube-apiserver --service-account-key-file=@/sa.pub --service-account-signing-key-file=@/sa.key " +
					"--etcd-servers=" + store.Endpoints()[0] + " " + flags),
				"/sa.pub": string(account.CertPEM), "/sa.key": string(account.KeyPEM),
				"/encryption.yaml": "resources: [{resources: [secrets], providers: [{kms: {apiVersion: v2, name: k, endpoint: 'unix://@/kms.sock'}}, {identity: {}}]}]",
			})
			var err error
			kms, err = net.Listen("unix", s.root+"/kms.sock")
			fixture.Must(s, err)
			s.Cleanup(func() { _ = kms.Close() })
		}
	}
	const advertised = "--advertise-address=192.0.2.10 "
	for name, f := range map[string]fault{
		"no default route": {
			only: "apiserver-address", cause: "default route",
			set: func(s *scene) {
				set("")(s)
				s.network = "ip address add 192.0.2.10/24 dev a; ip route add default via 192.0.2.1"
			},
			damage: func(s *scene) { s.network = "ip address add 192.0.2.10/24 dev a" },
		},
		"another sa.pub": {
			only: "apiserver-certs", set: set(advertised), cause: "sa.pub", warns: true,
			damage: func(s *scene) { s.write(tree.Files{"/sa.pub": string(fixture.NewCA(s, "other").CertPEM)}) },
		},
		"the etcd of events is down": {
			set: set(advertised + "--etcd-servers-overrides=/events#" + events.Endpoints()[0]), damage: func(*scene) { events.Stop() }, cause: events.Members[0].Address,
		},
		"KMS is down": {
			only: "apiserver-kms", set: set(advertised + "--encryption-provider-config=@/encryption.yaml"), damage: func(s *scene) { fixture.Must(s, kms.Close()) }, cause: "kms.sock",
		},
	} {
		f.unit = "api.service"
		t.Run(name, f.run)
	}
}

func TestTheAPIServersUserNeedsOnlyItsPrefix(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{TLS: true})
	etcd.AddUser("apiserver", "unused", "/registry/")
	etcd.EnableAuth()
	s, user := &scene{T: t, root: fixture.Dir(t)}, etcd.CA.Issue(t, fixture.CertSpec{CommonName: "apiserver"})
	s.write(tree.Files{
		"api.service": tree.Service("ExecStart=/usr/bin/kube-apiserver --etcd-cafile=@/ca.crt --etcd-certfile=@/c.crt --etcd-keyfile=@/c.key --etcd-servers=" + etcd.Endpoints()[0]),
		"/ca.crt":     string(etcd.CA.CertPEM), "/c.crt": string(user.CertPEM), "/c.key": string(user.KeyPEM),
	})
	config := fixture.Run(t, "init", "--explicit", "--root", s.root).Stdout
	fixture.Eventually(t, func() error {
		if got := s.wait(config, "etcd", "--once"); got.Code != 1 || !strings.Contains(got.LastLine(), "set prefix to keys that it may use, such as /registry/readygate/") {
			return fmt.Errorf("want a cause that suggests the prefix, got %v", got)
		}
		return nil
	})
	config = strings.Replace(config, "endpoints:", "prefix: /registry/readygate/\n          endpoints:", 1)
	if got := s.wait(config, "etcd", "--timeout", "2m"); got.Code != 0 {
		t.Errorf("with the prefix: %v\n%s", got, config)
	}
}

func TestEachClientIsHeldForItsOwnKubeconfig(t *testing.T) {
	t.Parallel()
	api := fixture.StartAPIServer(t, fixture.StartEtcd(t, fixture.EtcdOptions{}))
	kubeconfig := func(ca *fixture.Cert, end time.Time) string {
		text, err := os.ReadFile(api.Kubeconfig(ca.Issue(t, fixture.CertSpec{NotAfter: end, Groups: []string{"system:masters"}})))
		fixture.Must(t, err)
		return string(text)
	}
	set := func(s *scene) {
		for _, name := range []string{"scheduler", "controller-manager"} {
			s.write(tree.Files{name + ".service": tree.Service("ExecStart=/usr/bin/kube-" + name + " --kubeconfig=@/" + name + ".conf"), "/" + name + ".conf": kubeconfig(api.CA, time.Time{})})
		}
	}
	for name, other := range map[string]gate.Unit{"scheduler": "controller-manager.service", "controller-manager": "scheduler.service"} {
		for cause, text := range map[string]string{"expired": kubeconfig(api.CA, time.Now().Add(-time.Hour)), "401": kubeconfig(fixture.NewCA(t, "other"), time.Time{})} {
			t.Run(name+" "+cause, fault{
				unit: gate.Unit(name + ".service"), spared: other, set: set, cause: cause, warns: cause == "expired",
				damage: func(s *scene) { s.write(tree.Files{"/" + name + ".conf": text}) },
			}.run)
		}
	}
}
