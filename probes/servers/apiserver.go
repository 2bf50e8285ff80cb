package servers

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/endpoint"
	"readygate/probes/pki"
)

// APIServer passes when a kube-apiserver's health endpoints answer 200.
type APIServer struct {
	URL        string      `key:"url" doc:"The apiserver's URL, which overrides the kubeconfig's."`
	Paths      option.List `key:"paths" doc:"The paths that must answer 200; by default /healthz and, if the server has it, /readyz."`
	Exclude    option.List `key:"exclude" doc:"Sub-checks that the server is to leave out, such as etcd."`
	Kubeconfig option.Path `key:"kubeconfig" excludes:"ca,cert,key,token_file" doc:"A kubeconfig whose current context gives the server and the credentials."`
	pki.TLS
	TokenFile option.Path `key:"token_file" doc:"A file with a bearer token."`

	url         *endpoint.URL // nil if the kubeconfig gives it
	defaultName string        // for server_name, if the kubeconfig has none either
	credentials *pki.Credentials
}

// Validate implements option.Validator.
func (a *APIServer) Validate() (err error) {
	switch {
	case a.URL == "" && a.Kubeconfig == "":
		return option.Errorf("url", "url or kubeconfig is required")
	case strings.HasPrefix(a.URL, "/"):
		return option.Errorf("url", "url is a path; for a kubeconfig, write {kubeconfig: %s}", a.URL)
	}
	for i, path := range a.Paths {
		a.Paths[i] = "/" + strings.TrimPrefix(path, "/")
		if strings.ContainsAny(path, "?#") || endpoint.HasScheme(path) {
			return option.Errorf("paths", "paths takes bare paths, such as /livez; exclude leaves out sub-checks")
		}
	}
	// /readyz asks etcd twice, under two names.
	if slices.Contains(a.Exclude, "etcd") {
		a.Exclude = append(a.Exclude, "etcd-readiness")
	}
	if a.URL == "" {
		return nil
	}
	if a.url, err = parseAPIServerURL(a.URL); err != nil {
		return option.Errorf("url", "url %w", err)
	}
	if !a.url.IsTLS() && a.TokenFile != "" {
		return option.Errorf("token_file", "%s is plain HTTP, over which a token is not sent; use https://", a.url)
	}
	return a.CheckScheme("url", a.url)
}

func parseAPIServerURL(raw string) (*endpoint.URL, error) {
	u, err := endpoint.ParseURL(raw, "https")
	if err != nil {
		return nil, err
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
	if u.User != nil || u.RawQuery != "" {
		return nil, errors.New("has a user or a query, want only the server, such as https://127.0.0.1:6443")
	}
	for _, path := range []string{"/healthz", "/readyz", "/livez"} {
		if strings.HasSuffix(u.Path, path) {
			return nil, fmt.Errorf("ends in %s, want only the server; to ask only that path, add paths: %s", path, path)
		}
	}
	return u, nil
}

// Describe implements gate.Describer.
func (a *APIServer) Describe() gate.Traits {
	traits := a.TraitsOf(gate.Pace{Retry: 150 * time.Millisecond, CheapRetry: remoteRetry}, []*endpoint.URL{a.url}, a.Kubeconfig, a.TokenFile)
	traits.Subject = cmp.Or(traits.Subject, string(a.Kubeconfig))
	traits.Scope.Kubeconfig, traits.Scope.AsksServer = string(a.Kubeconfig), a.url == nil
	return traits
}

// Check implements gate.Probe.
func (a *APIServer) Check(ctx context.Context) error {
	server, token, err := a.loadCredentials(ctx)
	if err != nil {
		return fmt.Errorf("apiserver %s: %w", a.Describe().Subject, err)
	}
	v := &visit{header: http.Header{}, credentials: a.credentials}
	defer v.close()
	if token != "" && server.IsTLS() {
		v.header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	paths := a.Paths
	if len(paths) == 0 {
		// /healthz reports a dead etcd sooner: /readyz waits for it in two sub-checks.
		paths = []string{"/healthz", "/readyz"}
	}
	for _, path := range paths {
		if err := a.ask(ctx, v, server, path); err != nil {
			return cheapIfRefused(fmt.Errorf("apiserver %s: %w", server, err))
		}
	}
	return nil
}

func (a *APIServer) loadCredentials(ctx context.Context) (server *endpoint.URL, token string, err error) {
	server, settings, config := a.url, a.Settings(), &pki.Context{Token: pki.Source{Name: string(a.TokenFile)}}
	if a.Kubeconfig != "" {
		if config, err = pki.ReadKubeconfig(ctx, string(a.Kubeconfig)); err != nil {
			return nil, "", err
		} else if config.Unsupported != nil {
			return nil, "", config.Unsupported
		}
		// A kubeconfig cannot turn verification off: only the check can.
		settings.CA, settings.Cert, settings.Key = config.CA, config.Cert, config.Key
	}
	if server == nil {
		if server, err = parseAPIServerURL(config.Server); err != nil {
			return nil, "", fmt.Errorf("the kubeconfig's server %w", err)
		}
	}
	settings.ServerName = cmp.Or(a.ServerName, config.ServerName, a.defaultName)
	if a.credentials, err = settings.Load(ctx, a.credentials); err != nil {
		return nil, "", err
	}
	token, err = config.Token.Secret(ctx)
	return server, token, err
}

func (a *APIServer) ask(ctx context.Context, v *visit, server *endpoint.URL, path string) error {
	get := func(path string) error {
		u := *server
		u.Path, u.RawQuery = u.Path+path, url.Values{"exclude": a.Exclude}.Encode()
		return v.get(ctx, &u)
	}
	if err := get(path); err != nil {
		return err
	}
	answers := path + " answers " + v.status()
	switch v.answer.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusNotFound:
		if len(a.Paths) == 0 && path == "/readyz" { // before Kubernetes 1.16
			return nil
		}
	case http.StatusUnauthorized:
		if who := a.identity(v.header); who != anonymousUser {
			return fmt.Errorf("%s, so its health is unknown: %s", answers, cmp.Or(v.conn.ClientFault(), "it rejects "+who))
		}
		why := "it wants credentials, and none are given"
		if path != "/readyz" && get("/readyz") == nil && (v.answer.StatusCode == http.StatusOK || v.answer.StatusCode == http.StatusInternalServerError) {
			why += "; it lets anyone ask /readyz, so set paths: /readyz"
		}
		return fmt.Errorf("%s, so its health is unknown: %s", answers, why)
	case http.StatusForbidden:
		return fmt.Errorf("%s, so its health is unknown: %s may not get that path, or the server has not loaded its roles yet", answers, a.identity(v.header))
	}
	advice := v.advice()
	if failing := failingSubChecks(v.answer.Body); failing != "" {
		return UnreadyError{fmt.Errorf("%s answers %d, failing: %s", path, v.answer.StatusCode, failing)}
	}
	return fmt.Errorf("%s, want 200%s", answers, advice)
}

const anonymousUser = "an anonymous user"

func (a *APIServer) identity(header http.Header) string {
	if user := a.credentials.User(); user != "" {
		return "the client certificate for " + user
	}
	if header.Get("Authorization") != "" {
		return "the token"
	}
	return anonymousUser
}

// failingSubChecks lists the names on lines such as "[-]etcd failed: reason withheld".
func failingSubChecks(body io.Reader) string {
	var names []string
	for lines := bufio.NewScanner(io.LimitReader(body, maxBody)); lines.Scan(); {
		if rest, failed := strings.CutPrefix(lines.Text(), "[-]"); failed {
			name, _, _ := strings.Cut(rest, " ")
			names = append(names, name[:min(len(name), 100)])
		}
	}
	if i := slices.Index(names, "shutdown"); i >= 0 {
		names[i] += " (it is shutting down)"
	}
	return gate.ListSome(names)
}
