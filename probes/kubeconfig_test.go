package probes

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

func kubeconfigText(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters: [{name: k, cluster: {server: "https://127.0.0.1:1", %s}}]
users: [{name: u, user: {%s}}]
`, cluster, user)
}

func embedCA(pems ...[]byte) string {
	return "certificate-authority-data: " + base64.StdEncoding.EncodeToString(slices.Concat(pems...))
}

func embedClient(cert, key []byte) string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", encode(cert), encode(key))
}

// kubeconfigForms returns kubeconfigs that pass just if client-go loads them, and
// their causes. A test with the system tag asks the scheduler about each.
func kubeconfigForms(t *testing.T) map[string]struct{ text, cause string } {
	ca := fixture.NewCA(t, "kubernetes")
	client := ca.Issue(t, fixture.CertSpec{})
	trust, login := embedCA(ca.CertPEM), embedClient(client.CertPEM, client.KeyPEM)
	good := kubeconfigText(trust, login)
	edit := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	return map[string]struct{ text, cause string }{
		"embedded":           {good, ""},
		"BOM and CRLF":       {"\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"), ""},
		"files":              {kubeconfigText("certificate-authority: "+ca.CertFile, "client-certificate: "+client.CertFile+", client-key: "+client.KeyFile), ""},
		"insecure token":     {kubeconfigText("insecure-skip-tls-verify: true", "token: SECRET"), ""},
		"no kind":            {edit("apiVersion: v1\nkind: Config\n", ""), ""},
		"no scheme":          {edit("https://", ""), ""},
		"exec":               {kubeconfigText(trust, "exec: {command: /bin/false, apiVersion: client.authentication.k8s.io/v1beta1}"), ""},
		"no current-context": {edit("current-context: c\n", ""), "kubeconfig … has no current-context, so client-go refuses it"},
		"CA twice":           {kubeconfigText(trust+", certificate-authority: "+ca.CertFile, login), "…has both certificate-authority and certificate-authority-data…"},
		"CA and insecure":    {kubeconfigText(trust+", insecure-skip-tls-verify: true", login), "…has both a certificate authority and insecure-skip-tls-verify…"},
		"key twice":          {kubeconfigText(trust, login+", client-key: "+client.KeyFile), "…has both client-key and client-key-data…"},
		"token and password": {kubeconfigText(trust, "token: SECRET, username: a, password: SECRET"), "…has both a token and a username or password…"},
		"groups without as":  {kubeconfigText(trust, login+", as-groups: [a]"), "…as-groups without as…"},
		"exec, no version":   {kubeconfigText(trust, "exec: {command: /bin/false}"), "…has an exec without its command or apiVersion…"},
		"bad proxy":          {kubeconfigText(trust+`, proxy-url: "ftp://127.0.0.1:1"`, login), "…has a proxy-url that is not…"},
		"no server":          {edit(`server: "https://127.0.0.1:1", `, ""), "…has no server…"},
		"another kind":       {edit("kind: Config", "kind: Pod"), "…is of another kind or apiVersion…"},
		"unused namesakes":   {edit("users: [", "users: [{name: x, user: {}}, {name: x, user: {}}, "), `…has more than one user named ‹"x"›…`},
		"space in data":      {edit("authority-data: LS0t", "authority-data: LS0t "), `…has data for the cluster ‹"k"› that is not base64, or has a space in it…`},
		"missing CA":         {kubeconfigText("certificate-authority: /no/ca.crt", login), "‹/no/ca.crt› does not exist…"},
		"missing token":      {kubeconfigText(trust, "tokenFile: /no/token"), "‹/no/token› does not exist…"},
		"BOM in the CA":      {kubeconfigText(embedCA([]byte("\ufeff"), ca.CertPEM), login), "the certificate-authority-data of … has a byte order mark…"},
		"another key":        {kubeconfigText(trust, embedClient(client.CertPEM, ca.KeyPEM)), "the client-key-data of … is another certificate's key…"},
		"cut short":          {kubeconfigText(trust, embedClient(client.CertPEM[:200], client.KeyPEM)), "the client-certificate-data of … is half written…"},
	}
}

func TestKubeconfigForms(t *testing.T) {
	for name, form := range kubeconfigForms(t) {
		t.Run(name, func(t *testing.T) {
			err := localProbe(t, "kubeconfig: "+fixture.WriteFile(t, fixture.Dir(t)+"/conf", form.text, 0o600)).Check(t.Context())
			if probetest.Want(t, err, form.cause); strings.Contains(fmt.Sprint(err), "SECRET") {
				t.Errorf("the cause shows a secret: %v", err)
			}
		})
	}
}

func TestKubeconfigDates(t *testing.T) {
	dir, day := fixture.Dir(t), 24*time.Hour
	ca := fixture.NewCA(t, "kubernetes")
	oldCA := ca.Issue(t, fixture.CertSpec{IsCA: true, NotAfter: time.Now().Add(-3 * day)})
	client := ca.Issue(t, fixture.CertSpec{NotAfter: time.Now().Add(10*day + time.Hour)})
	expired := ca.Issue(t, fixture.CertSpec{NotAfter: time.Now().Add(-3 * day)})
	server := ca.Issue(t, fixture.CertSpec{Usage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})
	write := func(name string, user *fixture.Cert, cas ...[]byte) {
		fixture.WriteFile(t, dir+"/"+name, kubeconfigText(embedCA(cas...), embedClient(user.CertPEM, user.KeyPEM)), 0o600)
	}
	write("good", client, ca.CertPEM)
	write("expired", expired, ca.CertPEM)
	write("server", server, ca.CertPEM)
	write("old-ca", client, oldCA.CertPEM)
	write("both-cas", client, oldCA.CertPEM, ca.CertPEM)
	// As kubelet's: one file with the certificate and its key, behind a symlink.
	fixture.WriteFile(t, dir+"/pki/1.pem", slices.Concat(client.CertPEM, client.KeyPEM), 0o600)
	fixture.WriteFile(t, dir+"/kubelet", kubeconfigText("certificate-authority: "+ca.CertFile, "client-certificate: pki/current.pem, client-key: pki/current.pem"), 0o600)
	playLocal(t, dir, []localStep{
		{"", "kubeconfig: {path: @/good, min_validity: 9d}", ""},
		{"", "kubeconfig: {path: @/good, min_validity: 30d}", "the client-certificate-data of @/good expires at …Z, want at least 30d left"},
		{"", "kubeconfig: {path: @/good, readable_by: no-such-user}", "@/good is not readable by no-such-user…"},
		{"", "kubeconfig: @/expired", "the client-certificate-data of @/expired expired at …"},
		{"", "kubeconfig: @/server", "the client-certificate-data of @/server is not for use by a client: its extended key usage lacks clientAuth"},
		{"", "kubeconfig: @/old-ca", "the certificate-authority-data of @/old-ca expired at …"},
		{"", "kubeconfig: @/both-cas", ""},
		{"", "kubeconfig: @/kubelet", "‹@/pki/current.pem› does not exist"},
		{"chmod 644 kubelet", "kubeconfig: @/kubelet", "@/pki/current.pem does not exist"},
		{"ln -s 1.pem pki/current.pem", "kubeconfig: @/kubelet", ""},
	})
	for name, want := range map[string]map[string]time.Time{
		"expired":  {dir + "/expired": expired.X509.NotAfter, dir + "/expired#ca": ca.X509.NotAfter},
		"both-cas": {dir + "/both-cas": client.X509.NotAfter, dir + "/both-cas#ca": ca.X509.NotAfter},
		"kubelet":  {dir + "/pki/current.pem": client.X509.NotAfter, ca.CertFile: ca.X509.NotAfter},
		"missing":  {},
	} {
		probe := localProbe(t, "kubeconfig: "+dir+"/"+name)
		_ = probe.Check(t.Context()) // the verdicts are above
		if got := probe.(gate.Expirer).Expiries(); !maps.EqualFunc(got, want, time.Time.Equal) {
			t.Errorf("%s: the expiries are %v, want %v", name, got, want)
		}
	}
	passesOnEvent(t, dir, "kubeconfig: @/late", "cp good late")
}
