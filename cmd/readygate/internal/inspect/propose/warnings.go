package propose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/host"
)

func (p *Proposal) warn(format string, args ...any) {
	if text := gate.Printable(fmt.Sprintf(format, args...)); !slices.Contains(p.Warnings, text) {
		p.Warnings = append(p.Warnings, text)
	}
}

// warnOfProxy warns if the service would reach server through a proxy, which no check does.
func (s *service) warnOfProxy(server string) {
	variable := func(name string) string { return cmp.Or(s.Env[name], s.Env[strings.ToLower(name)]) }
	proxies := httpproxy.Config{HTTPProxy: variable("HTTP_PROXY"), HTTPSProxy: variable("HTTPS_PROXY"), NoProxy: variable("NO_PROXY")}
	to, err := url.Parse(server)
	if err != nil || to.Host == "" {
		return
	}
	if proxy, _ := proxies.ProxyFunc()(to); proxy != nil {
		s.warn("the %s_PROXY of %s covers %s, but its gates look there directly, so they may open while it cannot connect; add %s to its NO_PROXY",
			strings.ToUpper(to.Scheme), s, to.Host, to.Hostname())
	}
}

// tryChecks warns of each check that fails today, of those that ask no server.
func (p *Proposal) tryChecks() {
	const limit = 2 * time.Second // for a dead disk
	for _, d := range p.drafts {
		for _, c := range d.checks {
			options, ok := p.trial(c)
			if !ok {
				continue
			}
			g, err := host.Loader("").OneOff(d.name, []config.Flag{{Kind: c.kind, Value: options}})
			if err != nil {
				continue // loading the whole proposal reports it
			}
			ctx, cancel := context.WithTimeout(context.Background(), limit)
			if err := g.Checks[0].Probe.Check(ctx); err != nil {
				p.warn("gate %q is closed as the node is now: %v; mend that or, if it is on purpose, edit the check", d.name, err)
			}
			cancel()
		}
	}
}

// trial returns the options with which c can be tried from here, if it can.
// Files that cannot be read are among the gaps already.
func (p *Proposal) trial(c check) (string, bool) {
	here := p.node.Root == ""
	switch c.kind {
	case "file", "cert", "keypair", "kubeconfig":
		for _, file := range c.files() {
			if _, err := p.node.ReadFile(file); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
				return "", false
			}
			if config, err := p.node.Kubeconfig(file); !here && c.kind == "kubeconfig" && err == nil && len(config.Files()) > 0 {
				return "", false
			}
		}
	case "mount", "address", "route", "etcd_data":
		if !here || os.Geteuid() != 0 && c.kind == "etcd_data" {
			return "", false
		}
	default:
		return "", false
	}
	var pairs []string
	for _, o := range c.options {
		// Under a root, this host's accounts say nothing. With cert, etcd_data would remember what it saw.
		if strings.HasSuffix(o.key, "_by") && !here || o.key == "cert" {
			continue
		}
		pairs = append(pairs, o.yaml(func(value string) string {
			if o.form == asPath {
				value = p.node.Locate(value)
			}
			return strconv.Quote(value)
		}))
	}
	return "{" + strings.Join(pairs, ", ") + "}", !c.advisory
}
