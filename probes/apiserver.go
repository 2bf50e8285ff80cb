package probes

import (
	"bufio"
	"bytes"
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
	"readygate/probes/internal/remote"
	"readygate/probes/internal/safefile"
	"readygate/probes/kubeconfig"
)

const maxSubChecksShown = 8

// APIServer passes when a kube-apiserver's health endpoints answer 200.
type APIServer struct {
	URL        string      `key:"url" doc:"The apiserver's URL, which overrides the kubeconfig's."`
	Paths      option.List `key:"paths" doc:"The paths that must answer 200; by default /healthz and, if the server has it, /readyz."`
	Exclude    option.List `key:"exclude" doc:"Sub-checks that the server is to leave out, such as etcd."`
	Kubeconfig option.Path `key:"kubeconfig" doc:"A kubeconfig whose current context gives the server and the credentials."`
	TLS
	TokenFile option.Path `key:"token_file" doc:"A file with a bearer token."`

	url         *remote.URL // nil if the kubeconfig gives it
	parsed      *kubeconfig.Config
	parsedText  []byte
	credentials *remote.Credentials
}

// Validate implements option.Spec.
func (a *APIServer) Validate() (err error) {
	switch {
	case a.URL == "" && a.Kubeconfig == "":
		return option.Errorf("url", "url or kubeconfig is required")
	case strings.HasPrefix(a.URL, "/"):
		return option.Errorf("url", "url is a path; for a kubeconfig, write {kubeconfig: %s}", a.URL)
	case a.Kubeconfig != "" && cmp.Or(a.CA, a.Cert, a.Key, a.TokenFile) != "":
		return option.Errorf("kubeconfig", "give either kubeconfig or ca, cert, key and token_file")
	}
	for i, path := range a.Paths {
		a.Paths[i] = "/" + strings.TrimPrefix(path, "/")
		if strings.ContainsAny(path, "?#") || remote.HasScheme(path) {
			return option.Errorf("paths", "paths takes bare paths, such as /livez; exclude leaves out sub-checks")
		}
	}
	// /readyz asks etcd twice, under two names.
	if slices.Contains(a.Exclude, "etcd") {
		a.Exclude = append(a.Exclude, "etcd-readiness")
	}
	if err := a.validate(); err != nil || a.URL == "" {
		return err
	}
	if a.url, err = parseAPIServerURL(a.URL); err != nil {
		return option.Errorf("url", "url %w", err)
	}
	if !a.url.IsTLS() && a.TokenFile != "" {
		return option.Errorf("token_file", "%s is plain HTTP, over which a token is not sent; use https://", a.url)
	}
	return a.checkScheme("url", a.url)
}

func parseAPIServerURL(raw string) (*remote.URL, error) {
	u, err := remote.ParseURL(raw, "https")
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

// Subject implements option.Subjecter.
func (a *APIServer) Subject() string {
	if a.url == nil {
		return string(a.Kubeconfig)
	}
	return a.url.String()
}

func (a *APIServer) scope() Scope {
	scope := a.client([]*remote.URL{a.url}, a.Kubeconfig, a.TokenFile)
	scope.Kubeconfig, scope.AsksServer = string(a.Kubeconfig), a.url == nil
	return scope
}

// Hints implements gate.Hinter.
func (a *APIServer) Hints() gate.Hints { return gate.Hints{Paths: a.scope().Files} }

// Pace implements gate.Pacer.
func (*APIServer) Pace() gate.Pace {
	return gate.Pace{Retry: 150 * time.Millisecond, CheapRetry: remoteRetry}
}

// Check implements gate.Probe.
func (a *APIServer) Check(ctx context.Context) error {
	server, token, err := a.loadCredentials(ctx)
	if err != nil {
		return fmt.Errorf("apiserver %s: %w", a.Subject(), err)
	}
	visit := &remote.Visit{Header: http.Header{}, Credentials: a.credentials}
	defer visit.Close()
	if token != "" && server.IsTLS() {
		visit.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	paths := a.Paths
	if len(paths) == 0 {
		// /healthz reports a dead etcd sooner: /readyz waits for it in two sub-checks.
		paths = []string{"/healthz", "/readyz"}
	}
	for _, path := range paths {
		if err := a.ask(ctx, visit, server, path); err != nil {
			return cheapIfRefused(fmt.Errorf("apiserver %s: %w", server, err))
		}
	}
	return nil
}

func (a *APIServer) loadCredentials(ctx context.Context) (server *remote.URL, token string, err error) {
	server, settings, tokenSource := a.url, a.settings(), remote.Source{Name: string(a.TokenFile)}
	if a.Kubeconfig != "" {
		if err := a.readKubeconfig(ctx); err != nil {
			return nil, "", err
		}
		settings, tokenSource = a.kubeconfigSettings(), sourceIn(a.Kubeconfig, "token", a.parsed.Token)
		if server == nil {
			if server, err = parseAPIServerURL(a.parsed.Server); err != nil {
				return nil, "", fmt.Errorf("the kubeconfig's server %w", err)
			}
		}
	}
	if a.credentials, err = settings.Load(ctx, a.credentials); err != nil {
		return nil, "", err
	}
	token, err = tokenSource.Secret(ctx)
	return server, token, err
}

func (a *APIServer) readKubeconfig(ctx context.Context) error {
	text, err := safefile.Read(ctx, string(a.Kubeconfig), kubeconfig.MaxSize)
	if err != nil {
		return err
	}
	if a.parsed == nil || !bytes.Equal(text, a.parsedText) {
		if a.parsed, err = kubeconfig.Parse(string(a.Kubeconfig), text); err != nil {
			return err
		}
		a.parsedText = text
	}
	return a.parsed.Unsupported
}

func (a *APIServer) kubeconfigSettings() remote.Settings {
	return remote.Settings{
		CA:         sourceIn(a.Kubeconfig, "certificate-authority-data", a.parsed.CA),
		Cert:       sourceIn(a.Kubeconfig, "client-certificate-data", a.parsed.Cert),
		Key:        sourceIn(a.Kubeconfig, "client-key-data", a.parsed.Key),
		ServerName: cmp.Or(a.ServerName, a.parsed.ServerName),
		// A kubeconfig cannot turn verification off: only the check can.
		Insecure: a.InsecureSkipVerify,
	}
}

func (a *APIServer) ask(ctx context.Context, visit *remote.Visit, server *remote.URL, path string) error {
	u := *server
	u.Path += path
	u.RawQuery = url.Values{"exclude": a.Exclude}.Encode()
	response, err := visit.Get(ctx, &u)
	if err != nil {
		return err
	}
	answers := path + " answers " + response.StatusText()
	switch response.Status {
	case http.StatusOK:
		return nil
	case http.StatusNotFound:
		if len(a.Paths) == 0 && path == "/readyz" { // before Kubernetes 1.16
			return nil
		}
	case http.StatusUnauthorized:
		why := a.whyUnauthorized(response, visit.Header)
		if path != "/readyz" && a.identity(visit.Header) == anonymousUser && a.admitsToReadyz(ctx, server) {
			why += "; it lets anyone ask /readyz, so set paths: /readyz"
		}
		return fmt.Errorf("%s, so its health is unknown: %s", answers, why)
	case http.StatusForbidden:
		return fmt.Errorf("%s, so its health is unknown: %s may not get that path, or the server has not loaded its roles yet", answers, a.identity(visit.Header))
	}
	if response.WantsTLS() {
		return errors.New("it speaks TLS, so use https://")
	}
	if failing := failingSubChecks(response); failing != "" {
		return unreadyError{fmt.Errorf("%s answers %d, failing: %s", path, response.Status, failing)}
	}
	return fmt.Errorf("%s, want 200%s", answers, statusAdvice(response))
}

// admitsToReadyz reports whether the server answers /readyz with no credentials, as some do for that path alone.
func (a *APIServer) admitsToReadyz(ctx context.Context, server *remote.URL) bool {
	visit := &remote.Visit{Header: http.Header{}, Credentials: a.credentials}
	defer visit.Close()
	u := *server
	u.Path += "/readyz"
	response, err := visit.Get(ctx, &u)
	return err == nil && (response.Status == http.StatusOK || response.Status == http.StatusInternalServerError)
}

const anonymousUser = "an anonymous user"

func (a *APIServer) identity(header http.Header) string {
	if cert, _ := a.credentials.Client(); cert != nil {
		return fmt.Sprintf("the client certificate for %.64q", cert.Subject.CommonName)
	}
	if header.Get("Authorization") != "" {
		return "the token"
	}
	return anonymousUser
}

func (a *APIServer) whyUnauthorized(response *remote.Response, header http.Header) string {
	if fault := response.Conn.ClientFault(); fault != "" {
		return fault
	}
	if who := a.identity(header); who != anonymousUser {
		return "it rejects " + who
	}
	return "it wants credentials, and none are given"
}

// failingSubChecks lists the names on lines such as "[-]etcd failed: reason withheld".
func failingSubChecks(body io.Reader) string {
	var names []string
	for lines := bufio.NewScanner(io.LimitReader(body, remote.MaxBody)); lines.Scan(); {
		if rest, failed := strings.CutPrefix(lines.Text(), "[-]"); failed {
			name, _, _ := strings.Cut(rest, " ")
			names = append(names, name[:min(len(name), 100)])
		}
	}
	if len(names) > maxSubChecksShown {
		names = append(names[:maxSubChecksShown], fmt.Sprintf("and %d more", len(names)-maxSubChecksShown))
	}
	if i := slices.Index(names, "shutdown"); i >= 0 {
		names[i] += " (it is shutting down)"
	}
	return strings.Join(names, ", ")
}
