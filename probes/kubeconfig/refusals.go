package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// refusal says why client-go would not load a document whose current context has c and u.
func (d *document) refusal(c cluster, u user) error {
	switch {
	case cmp.Or(d.Kind, "Config") != "Config" || cmp.Or(d.APIVersion, "v1") != "v1":
		return errors.New("is of another kind or apiVersion, want Config and v1")
	case d.CurrentContext == "":
		return errors.New("has no current-context")
	}
	for _, list := range []struct {
		what    string
		entries []entry
	}{{"context", d.Contexts}, {"cluster", d.Clusters}, {"user", d.Users}} {
		seen := map[string]bool{}
		for _, e := range list.entries {
			if seen[e.Name] {
				return fmt.Errorf("has more than one %s named %.64q", list.what, e.Name)
			}
			seen[e.Name] = true
			// It decodes the data of every entry, be it in use or not.
			for _, data := range []string{e.Cluster.CAData, e.User.CertData, e.User.KeyData} {
				if _, ok := decodeData(data); !ok || strings.ContainsAny(data, " \t") {
					return fmt.Errorf("has data for the %s %.64q that is not base64, or has a space in it", list.what, e.Name)
				}
			}
		}
	}
	return cmp.Or(c.refusal(), u.refusal())
}

func (c cluster) refusal() error {
	proxy, proxyErr := url.Parse(c.ProxyURL)
	switch {
	case c.Server == "":
		return errors.New("has no server")
	case !isServer(c.Server) && !isServer("https://"+c.Server):
		return errors.New("has a server that is neither a URL nor host:port")
	case c.CA != "" && c.CAData != "":
		return bothForms("certificate-authority")
	case c.Insecure && c.CA+c.CAData != "":
		return errors.New("has both a certificate authority and insecure-skip-tls-verify")
	case c.ProxyURL != "" && (proxyErr != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme)):
		return errors.New("has a proxy-url that is not an http, https or socks5 URL")
	}
	return nil
}

func isServer(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Scheme != "" && u.Hostname() != "" && !strings.HasPrefix(u.Path, "//")
}

func (u user) refusal() error {
	switch {
	case u.Cert != "" && u.CertData != "":
		return bothForms("client-certificate")
	case u.Key != "" && u.KeyData != "":
		return bothForms("client-key")
	case u.Token != "" && u.Username+u.Password != "":
		return errors.New("has both a token and a username or password")
	case u.As == "" && (u.AsUID != "" || len(u.AsGroups) > 0):
		return errors.New("has as-uid or as-groups without as")
	case u.Exec == nil:
		return nil
	case u.AuthProvider != nil:
		return errors.New("has both exec and auth-provider")
	case u.Exec.Command == "" || u.Exec.APIVersion == "":
		return errors.New("has an exec without its command or apiVersion")
	case u.Exec.APIVersion == "client.authentication.k8s.io/v1" && u.Exec.InteractiveMode == "":
		return errors.New("has an exec of version v1 without interactiveMode")
	}
	return nil
}

func bothForms(key string) error { return fmt.Errorf("has both %s and %[1]s-data", key) }
