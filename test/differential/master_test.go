//go:build system

package differential

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// The programs run as Debian's user daemon.
const user, uid = "daemon", 1

// A program is one of the four, with its flags.
type program struct {
	name, flags string
}

var (
	etcd = program{"etcd", `--name=own --data-dir={data}/own --initial-cluster=own=https://{peer},other=https://{other-peer}
		--listen-client-urls=https://{etcd} --advertise-client-urls=https://{etcd}
		--listen-peer-urls=https://{peer} --initial-advertise-peer-urls=https://{peer}
		--client-cert-auth --cert-file={dir}/etcd-server.crt --key-file={dir}/etcd-server.key --trusted-ca-file={dir}/etcd-ca.crt
		--client-crl-file={dir}/etcd.crl
		--peer-client-cert-auth --peer-cert-file={dir}/etcd-peer.crt --peer-key-file={dir}/etcd-peer.key --peer-trusted-ca-file={dir}/etcd-ca.crt`}

	apiserver = program{"kube-apiserver", `--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={apiserver-port}
		--endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 --disable-admission-plugins=ServiceAccount
		--etcd-servers=https://{etcd} --etcd-cafile={dir}/etcd-ca.crt
		--etcd-certfile={dir}/apiserver-etcd-client.crt --etcd-keyfile={dir}/apiserver-etcd-client.key
		--tls-cert-file={dir}/apiserver.crt --tls-private-key-file={dir}/apiserver.key --client-ca-file={dir}/ca.crt
		--tls-sni-cert-key={dir}/apiserver-sni.crt,{dir}/apiserver-sni.key:api.example
		--kubelet-client-certificate={dir}/apiserver-kubelet-client.crt --kubelet-client-key={dir}/apiserver-kubelet-client.key
		--kubelet-certificate-authority={dir}/kubelet-ca.crt
		--proxy-client-cert-file={dir}/front-proxy-client.crt --proxy-client-key-file={dir}/front-proxy-client.key
		--requestheader-client-ca-file={dir}/front-proxy-ca.crt --requestheader-username-headers=X-Remote-User
		--service-account-key-file={dir}/sa.pub --service-account-signing-key-file={dir}/sa.key --service-account-issuer=https://127.0.0.1
		--oidc-issuer-url=https://{nowhere} --oidc-client-id=test --oidc-ca-file={dir}/oidc-ca.crt
		--token-auth-file={dir}/tokens.csv --authentication-token-webhook-config-file={dir}/token-webhook.conf
		--authorization-mode=Node,RBAC,ABAC --authorization-policy-file={dir}/abac.jsonl
		--audit-policy-file={dir}/audit.yaml --audit-webhook-config-file={dir}/audit-webhook.conf
		--encryption-provider-config={dir}/encryption.yaml --admission-control-config-file={dir}/admission.yaml
		--egress-selector-config-file={dir}/egress.yaml`}

	scheduler = program{"kube-scheduler", `--bind-address=127.0.0.1 --secure-port={client-port} --config={dir}/scheduler.yaml
		--kubeconfig={dir}/scheduler.conf --authentication-kubeconfig={dir}/scheduler.conf --authorization-kubeconfig={dir}/scheduler.conf
		--tls-cert-file={dir}/scheduler.crt --tls-private-key-file={dir}/scheduler.key --client-ca-file={dir}/ca.crt`}

	controllerManager = program{"kube-controller-manager", `--bind-address=127.0.0.1 --secure-port={client-port} --leader-elect=false
		--controllers=serviceaccount,serviceaccount-token,root-ca-cert-publisher,csrsigning --use-service-account-credentials
		--kubeconfig={dir}/controller-manager.conf
		--authentication-kubeconfig={dir}/controller-manager.conf --authorization-kubeconfig={dir}/controller-manager.conf
		--tls-cert-file={dir}/controller-manager.crt --tls-private-key-file={dir}/controller-manager.key
		--client-ca-file={dir}/ca.crt --requestheader-client-ca-file={dir}/front-proxy-ca.crt --root-ca-file={dir}/ca.crt
		--cluster-signing-cert-file={dir}/ca.crt --cluster-signing-key-file={dir}/ca.key --service-account-private-key-file={dir}/sa.key`}

	programs = []program{etcd, apiserver, scheduler, controllerManager}

	// otherMember is on another master, whose files are healthy.
	otherMember = program{"etcd", strings.NewReplacer("=own ", "=other ", "/own ", "/other ", "urls=https://{", "urls=https://{other-", "{dir}", "{healthy-dir}").Replace(etcd.flags)}
)

// files returns the names of those that the program's flags name.
func (p program) files() (names []string) {
	for _, match := range regexp.MustCompile(`\{dir\}/([\w.-]+)`).FindAllStringSubmatch(p.flags, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A master is a tree of units and files. The units name the files by this host's paths.
type master struct {
	*testing.T
	pki    *pki
	root   string
	places map[string]string
}

// newMaster returns one on which to start p. What p is a client of, it shares with running, which is healthy.
func newMaster(t *testing.T, pki *pki, p program, running *master) *master {
	m := &master{T: t, pki: pki, root: fixture.Dir(t)}
	m.places = map[string]string{"dir": m.root + "/pki", "healthy-dir": m.root + "/pki", "data": m.root + "/data"}
	for _, name := range []string{"etcd", "peer", "other-etcd", "other-peer", "apiserver", "client", "nowhere"} {
		m.places[name] = fixture.FreeAddress(t)
	}
	if running != nil {
		m.places["healthy-dir"] = running.places["dir"]
	}
	switch p {
	case scheduler, controllerManager:
		m.places["apiserver"] = running.places["apiserver"]
		fallthrough
	case apiserver:
		m.places["etcd"] = running.places["etcd"]
	}
	for _, name := range []string{"apiserver", "client"} {
		_, m.places[name+"-port"], _ = strings.Cut(m.places[name], ":")
	}

	fixture.Must(t, os.Mkdir(m.places["data"], 0o700))
	fixture.Must(t, os.Chown(m.places["data"], uid, uid))
	for name := range pki.files {
		m.write(name, healthy)
	}
	for _, p := range programs {
		unit := "[Service]\nUser=" + user + "\nExecStart=/usr/bin/" + p.name + " " + strings.Join(m.args(p), " ") + "\n"
		fixture.WriteFile(t, m.root+"/etc/systemd/system/"+p.name+".service", unit, 0o644)
	}
	return m
}

func (m *master) expand(text string) string {
	for name, place := range m.places {
		text = strings.ReplaceAll(text, "{"+name+"}", place)
	}
	return text
}

func (m *master) args(p program) []string { return strings.Fields(m.expand(p.flags)) }

func (m *master) write(name string, how damage) {
	path := fixture.WriteFile(m, filepath.Join(m.places["dir"], name), m.expand(m.pki.files[name][how]), 0o600)
	switch how {
	case missing:
		fixture.Must(m, os.Remove(path))
	case unreadable:
		fixture.Must(m, os.Chown(path, 0, 0))
	default:
		fixture.Must(m, os.Chown(path, uid, uid))
	}
}

func (m *master) start(p program) *fixture.Process {
	path := fixture.EtcdBinary(m, fixture.Etcd37)
	if p.name != "etcd" {
		path = fixture.Tool(m, p.name)
	}
	cmd := exec.Command(path, m.args(p)...)
	cmd.Env, cmd.Dir = []string{"GOGC=300"}, m.root
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return fixture.Start(m, cmd)
}

// explicit returns the gates that init prints in full for the master as it is now.
func (m *master) explicit() string {
	made := fixture.Run(m, "init", "--explicit", "--root", m.root)
	if made.Code != 0 {
		m.Fatalf("init: %v", made)
	}
	return regexp.MustCompile(`(?m)^ +stable_for: .*$`).ReplaceAllString(made.Stdout, "")
}

// derived has the gates worked out at the start. Nothing changes while they look, so a stable_for would only cost time.
const derived = "control_plane: all\ngates: {etcd: {stable_for: 0s}}\n"

// judge returns why the config in text holds p back, or "". In its mount namespace, the master's units are the host's.
func (m *master) judge(text string, p program) string {
	dir := fixture.Dir(m)
	fixture.WriteFile(m, dir+"/config.yaml", text, 0o644)
	look := func() fixture.Result {
		wait := fixture.Readygate(m, dir, "wait", "--once", p.name+".service")
		const script = `mount --bind "$0"/etc/systemd/system /etc/systemd/system && exec "$@"`
		cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-c", script, m.root}, wait.Args...)...)
		cmd.Env = wait.Env
		return fixture.Start(m, cmd).Wait(m)
	}
	var got fixture.Result
	fixture.Eventually(m, func() error {
		got = look()
		if overloaded.MatchString(got.LastLine()) {
			return errors.New(got.LastLine())
		}
		return nil
	})
	switch got.Code {
	case 0:
		return ""
	case 1:
	default:
		m.Fatalf("wait: %v", got)
	}
	return got.LastLine()
}

// overloaded matches the causes that only a busy machine brings about here.
var overloaded = regexp.MustCompile(`does not answer|no answer|leader|quorum|failing: etcd`)
