//go:build system

package differential

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"readygate/test/fixture"
)

// A damage is one thing that can be wrong with a file.
type damage string

const (
	healthy     damage = "healthy"
	missing     damage = "missing"
	unreadable  damage = "unreadable"
	empty       damage = "empty"
	cutShort    damage = "cut short"
	foreign     damage = "a foreign block"
	anotherKey  damage = "another key"
	anotherCA   damage = "another CA"
	expired     damage = "expired"
	wrongName   damage = "wrong name"
	wrongUse    damage = "wrong use"
	serverOnly  damage = "only a server's"
	clientOnly  damage = "only a client's"
	otherServer damage = "trusts another CA"
)

// A file has a text for each damage that it can suffer. In a text, {NAME} is a place of the master's.
type file map[damage]string

// A pki is the files of a master, laid out as kubeadm does.
type pki struct {
	t     *testing.T
	files map[string]file
	certs map[string]*fixture.Cert
	// stranger has nothing to do with the master.
	stranger *fixture.Cert
}

var (
	forServers = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	forClients = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
)

func newPKI(t *testing.T) *pki {
	p := &pki{t: t, files: map[string]file{}, certs: map[string]*fixture.Cert{}, stranger: fixture.NewCA(t, "stranger")}
	for _, name := range []string{"ca", "etcd-ca", "front-proxy-ca", "kubelet-ca", "oidc-ca"} {
		p.addCA(name)
	}
	p.addLeaf("etcd-server", "etcd-ca", fixture.CertSpec{})
	p.addLeaf("etcd-peer", "etcd-ca", fixture.CertSpec{})
	p.addLeaf("apiserver-etcd-client", "etcd-ca", fixture.CertSpec{Usage: forClients})
	p.addLeaf("apiserver", "ca", fixture.CertSpec{Usage: forServers})
	p.addLeaf("apiserver-sni", "ca", fixture.CertSpec{Usage: forServers, Names: []string{"api.example"}})
	p.addLeaf("apiserver-kubelet-client", "ca", fixture.CertSpec{Usage: forClients})
	p.addLeaf("front-proxy-client", "front-proxy-ca", fixture.CertSpec{Usage: forClients})
	p.addLeaf("admin", "ca", fixture.CertSpec{Usage: forClients, Groups: []string{"system:masters"}})
	for _, name := range []string{"scheduler", "controller-manager"} {
		p.addLeaf(name, "ca", fixture.CertSpec{Usage: forServers})
		p.addKubeconfig(name)
	}

	accounts := fixture.NewCA(t, "accounts")
	p.addKey("sa.key", accounts)
	p.add("sa.pub", p.publicKey(accounts))[anotherKey] = p.publicKey(p.stranger)

	signer := *p.certs["etcd-ca"].X509
	signer.KeyUsage |= x509.KeyUsageCRLSign
	crl, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{Number: big.NewInt(1)}, &signer, p.certs["etcd-ca"].Key)
	fixture.Must(t, err)
	p.add("etcd.crl", string(crl))
	for name, text := range configFiles {
		p.add(name, text)
	}
	return p
}

// add adds a file with the damages that any file can suffer.
func (p *pki) add(name, text string) file {
	p.files[name] = file{
		healthy: text, missing: "", unreadable: text, empty: "", cutShort: text[:len(text)/2], foreign: text + string(p.stranger.KeyPEM),
	}
	return p.files[name]
}

func (p *pki) addKey(name string, of *fixture.Cert) {
	f := p.add(name, string(of.KeyPEM))
	f[anotherKey], f[foreign] = string(p.stranger.KeyPEM), f[healthy]+string(p.stranger.CertPEM)
}

func (p *pki) publicKey(of *fixture.Cert) string {
	der, err := x509.MarshalPKIXPublicKey(of.Key.Public())
	fixture.Must(p.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func (p *pki) addCA(name string) {
	ca := fixture.NewCA(p.t, name)
	p.certs[name] = ca
	p.addKey(name+".key", ca)
	resigned := func(change func(*x509.Certificate)) string {
		template := *ca.X509
		change(&template)
		der, err := x509.CreateCertificate(rand.Reader, &template, &template, ca.Key.Public(), ca.Key)
		fixture.Must(p.t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	f := p.add(name+".crt", string(ca.CertPEM))
	f[anotherKey], f[anotherCA] = string(fixture.NewCA(p.t, name).CertPEM), string(p.stranger.CertPEM)
	f[expired] = resigned(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	f[wrongName] = resigned(func(c *x509.Certificate) { c.RawSubject, c.Subject.CommonName = nil, "elsewhere" })
	f[wrongUse] = resigned(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning} })
}

// issue returns a certificate, and the wrong ones that could be in its place.
func (p *pki) issue(issuer string, spec fixture.CertSpec) (*fixture.Cert, map[damage]*fixture.Cert) {
	ca := p.certs[issuer]
	cert := ca.Issue(p.t, spec)
	wrong := map[damage]*fixture.Cert{anotherKey: ca.Issue(p.t, spec)}
	spec.Key = cert.Key
	changed := func(change func(*fixture.CertSpec)) *fixture.Cert {
		spec := spec
		change(&spec)
		return ca.Issue(p.t, spec)
	}
	wrong[anotherCA] = fixture.NewCA(p.t, issuer).Issue(p.t, spec) // every cluster's has the same name
	wrong[expired] = changed(func(s *fixture.CertSpec) { s.NotAfter = time.Now().Add(-time.Minute) })
	wrong[wrongName] = changed(func(s *fixture.CertSpec) { s.CommonName, s.Names = "elsewhere", []string{"192.0.2.99"} })
	if !slices.Equal(spec.Usage, forServers) {
		wrong[serverOnly] = changed(func(s *fixture.CertSpec) { s.Usage = forServers })
	}
	if !slices.Equal(spec.Usage, forClients) {
		wrong[clientOnly] = changed(func(s *fixture.CertSpec) { s.Usage = forClients })
	}
	return cert, wrong
}

func (p *pki) addLeaf(name, issuer string, spec fixture.CertSpec) {
	spec.CommonName = name
	cert, wrong := p.issue(issuer, spec)
	p.certs[name] = cert
	p.addKey(name+".key", cert)
	f := p.add(name+".crt", string(cert.CertPEM))
	for how, cert := range wrong {
		f[how] = string(cert.CertPEM)
	}
}

func (p *pki) addKubeconfig(name string) {
	user, wrong := p.issue("ca", fixture.CertSpec{CommonName: "system:kube-" + name, Usage: forClients})
	encode := base64.StdEncoding.EncodeToString
	text := func(ca, cert *fixture.Cert) string {
		return fmt.Sprintf(kubeconfigText, encode(ca.CertPEM), encode(cert.CertPEM), encode(user.KeyPEM))
	}
	f := p.add(name+".conf", text(p.certs["ca"], user))
	f[otherServer] = text(p.stranger, user)
	for how, cert := range wrong {
		f[how] = text(p.certs["ca"], cert)
	}
}

const kubeconfigText = `apiVersion: v1
kind: Config
clusters:
- name: master
  cluster:
    server: https://{apiserver}
    certificate-authority-data: %s
contexts:
- name: own
  context: {cluster: master, user: own}
current-context: own
users:
- name: own
  user:
    client-certificate-data: %s
    client-key-data: %s
`

// Nothing listens at {nowhere}.
const webhookText = `apiVersion: v1
kind: Config
clusters:
- name: hook
  cluster:
    server: https://{nowhere}/hook
contexts:
- name: hook
  context:
    cluster: hook
current-context: hook
`

var configFiles = map[string]string{
	"tokens.csv":         "0123456789abcdef0123456789abcdef,robot,1001\n",
	"abac.jsonl":         `{"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"user": "robot", "readonly": true}}` + "\n",
	"audit-webhook.conf": webhookText,
	"token-webhook.conf": webhookText,
	"audit.yaml": `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: Metadata
  users: [robot]
`,
	"encryption.yaml": `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc:
      keys:
      - name: first
        secret: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=
`,
	"admission.yaml": `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: []
`,
	"egress.yaml": `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: Direct
`,
	"scheduler.yaml": `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false
clientConnection:
  kubeconfig: {dir}/scheduler.conf
`,
}
