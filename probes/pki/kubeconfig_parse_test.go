package pki_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"readygate/probes/pki"
)

const path = "/etc/kubernetes/test.conf"

func with(cluster, user string) string {
	return fmt.Sprintf(`current-context: here
contexts:
- name: other
  context: {cluster: far, user: plugin}
- name: here
  context: {cluster: near, user: me}
clusters:
- name: far
  cluster: {server: "https://far"}
- name: near
  cluster: {server: "https://near:6443", %s}
users:
- name: plugin
  user: {exec: {command: login}}
- name: me
  user: {%s}
`, cluster, user)
}

func TestParse(t *testing.T) {
	type source = pki.Source
	embedded := with("certificate-authority-data: Y2E=, certificate-authority: x", "client-certificate-data: 'Y2 VydA==', client-key-data: a2V5")
	data := pki.Context{CA: source{Data: []byte("ca")}, Cert: source{Data: []byte("cert")}, Key: source{Data: []byte("key")}}
	for name, c := range map[string]struct {
		text string
		want pki.Context
	}{
		"embedded data":  {embedded, data},
		"a BOM and CRLF": {"\ufeff---\r\n" + strings.ReplaceAll(embedded, "\n", "\r\n"), data},
		"paths": {with("certificate-authority: pki/ca.crt", "client-certificate: ../c.pem, client-key: /k.pem"), pki.Context{
			CA: source{Path: "/etc/kubernetes/pki/ca.crt"}, Cert: source{Path: "/etc/c.pem"}, Key: source{Path: "/k.pem"},
		}},
		"token":     {with("tls-server-name: api", "token: abc, exec: null"), pki.Context{ServerName: "api", Token: source{Data: []byte("abc")}}},
		"tokenFile": {with("", "token: abc, tokenFile: t"), pki.Context{Token: source{Path: "/etc/kubernetes/t"}}},
		"JSON with one context and no user": {
			`{"contexts":[{"name":"c","context":{"cluster":"k"}}],"clusters":[{"name":"k","cluster":{"server":"https://near:6443"}}]}`, pki.Context{},
		},
	} {
		c.want.Server = "https://near:6443"
		got, err := pki.ParseKubeconfig(path, []byte(c.text))
		if err == nil {
			got.Refused = nil // the kubeconfig check's tests compare it with the scheduler
			for _, s := range []*source{&got.CA, &got.Cert, &got.Key, &got.Token} {
				*s = source{Path: s.Path, Data: s.Data}
			}
		}
		if err != nil || !reflect.DeepEqual(*got, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "is empty"},
		{"users: [SECRET", "is not valid YAML"},
		{"\nusers: SECRET", "wrong type at line 2"},
		{"users: *SECRET", "is not valid YAML"},
		{strings.Repeat("a: b\n", 100_000), "more than 100 keys"},
		{"kind: Config", "no current-context and 0 contexts"},
		{"current-context: gone", `no context named "gone"`},
		{strings.Replace(with("", ""), "name: me", "name: you", 1), `no user named "me"`},
		{strings.Replace(with("", ""), "name: far", "name: near", 1), `more than one cluster named "near"`},
		{with("", "client-certificate: c"), "only one of client-certificate and client-key"},
		{with("", "exec: {command: SECRET}"), `user "me" exec credentials`},
		{with("", "auth-provider: {name: oidc, config: {id-token: SECRET}}"), `user "me" auth-provider credentials`},
		{with("", "username: u, password: SECRET"), "username and password credentials"},
	} {
		config, err := pki.ParseKubeconfig(path, []byte(c.text))
		if err == nil {
			err = config.Unsupported
		}
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || !strings.Contains(got, path) || strings.Contains(got, "SECRET") {
			t.Errorf("%.60q: got %q, want the path, %q and no secret", c.text, got, c.want)
		}
	}
}

func FuzzParseKubeconfig(f *testing.F) {
	f.Add(with("certificate-authority-data: Y2E=", "client-certificate: c, client-key: ../k, tokenFile: t"))
	f.Add("a: &a {name: x}\ncontexts: [{<<: *a, context: {cluster: x}}]\nclusters: [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := pki.ParseKubeconfig(path, []byte(text))
		if err != nil {
			if len(err.Error()) > 1000 || strings.Contains(err.Error(), "\n") {
				t.Errorf("the error is not one short line: %q", err)
			}
			return
		}
		for _, file := range config.Files() {
			if !filepath.IsAbs(file) {
				t.Errorf("%q is relative", file)
			}
		}
	})
}
