package pki

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// refusal says why client-go would not load the document with this cluster and user, or "".
func (d *document) refusal(c cluster, u user) string {
	proxy, proxyErr := url.Parse(c.ProxyURL)
	knownProxy := proxyErr == nil && slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme)
	for _, rule := range []struct {
		broken bool
		reason string
	}{
		{cmp.Or(d.Kind, "Config") != "Config" || cmp.Or(d.APIVersion, "v1") != "v1", "is of another kind or apiVersion, want Config and v1"},
		{d.CurrentContext == "", "has no current-context"},
		{c.Server == "", "has no server"},
		{!isServer(c.Server) && !isServer("https://"+c.Server), "has a server that is neither a URL nor host:port"},
		{c.CA != "" && c.CAData != "", "has both certificate-authority and certificate-authority-data"},
		{c.Insecure && c.CA+c.CAData != "", "has both a certificate authority and insecure-skip-tls-verify"},
		{c.ProxyURL != "" && !knownProxy, "has a proxy-url that is not an http, https or socks5 URL"},
		{u.Cert != "" && u.CertData != "", "has both client-certificate and client-certificate-data"},
		{u.Key != "" && u.KeyData != "", "has both client-key and client-key-data"},
		{u.Token != "" && u.Username+u.Password != "", "has both a token and a username or password"},
		{u.As == "" && (u.AsUID != "" || len(u.AsGroups) > 0), "has as-uid or as-groups without as"},
		{u.Exec != nil && u.AuthProvider != nil, "has both exec and auth-provider"},
		{u.Exec != nil && (u.Exec.Command == "" || u.Exec.APIVersion == ""), "has an exec without its command or apiVersion"},
		{u.Exec != nil && u.Exec.APIVersion == execV1 && u.Exec.InteractiveMode == "", "has an exec of version v1 without interactiveMode"},
	} {
		if rule.broken {
			return rule.reason
		}
	}
	return ""
}

const execV1 = "client.authentication.k8s.io/v1"

func isServer(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Scheme != "" && u.Hostname() != "" && !strings.HasPrefix(u.Path, "//")
}
