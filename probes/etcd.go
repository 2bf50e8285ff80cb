package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/lock"
	"readygate/gate/option"
	"readygate/probes/internal/etcdcheck"
	"readygate/probes/internal/remote"
)

const maxEtcdEndpoints = 32

// Etcd passes when etcd commits a write.
type Etcd struct {
	Endpoints option.List `key:"endpoints" doc:"The members' client URLs. One with no scheme is https if a TLS option is given."`
	Require   string      `key:"require" enum:"any,all" doc:"Whether any endpoint must work, the default, or all of them."`
	TLS
	Username     string          `key:"username" doc:"The etcd user to log in as."`
	PasswordFile option.Path     `key:"password_file" doc:"A file with that user's password."`
	Write        bool            `key:"write" doc:"Whether a write must commit, the default, or only a linearizable read succeed."`
	MaxLatency   option.Duration `key:"max_latency" doc:"The longest that the write, or else the read, may take."`
	Prefix       string          `key:"prefix" doc:"What the probe's key and the locks begin with; by default /readygate/."`

	urls        []*remote.URL
	cluster     *etcdcheck.Cluster
	credentials *remote.Credentials
}

// newEtcd returns an Etcd with its defaults set.
func newEtcd() *Etcd { return &Etcd{Require: "any", Write: true} }

// Validate implements option.Spec.
func (e *Etcd) Validate() error {
	switch {
	case len(e.Endpoints) == 0:
		return option.Errorf("endpoints", "endpoints is required, such as https://127.0.0.1:2379")
	case len(e.Endpoints) > maxEtcdEndpoints:
		return option.Errorf("endpoints", "there are %d endpoints, and the limit is %d", len(e.Endpoints), maxEtcdEndpoints)
	case e.Username != "" && e.PasswordFile == "":
		return option.Errorf("username", "username is given without password_file")
	case e.Username == "" && e.PasswordFile != "":
		return option.Errorf("password_file", "password_file is given without username")
	}
	if e.Prefix != gate.OneLine(e.Prefix) {
		return option.Errorf("prefix", "prefix is not one plain line, such as /registry/readygate/")
	}
	e.Prefix = strings.TrimSuffix(cmp.Or(e.Prefix, "/readygate"), "/") + "/"
	if err := e.parseEndpoints(); err != nil {
		return err
	}
	e.cluster = etcdcheck.New(e.urls, etcdcheck.Options{All: e.Require == "all", Write: e.Write, MaxLatency: time.Duration(e.MaxLatency)})
	return e.validate()
}

func (e *Etcd) parseEndpoints() error {
	e.urls = nil
	for i, endpoint := range e.Endpoints {
		u, err := parseEtcdEndpoint(endpoint, e.defaultScheme())
		if err != nil {
			return option.Errorf("endpoints", "endpoint %d %w", i+1, err)
		}
		if err := e.checkScheme("endpoints", u); err != nil {
			return err
		}
		if i > 0 && u.Scheme != e.urls[0].Scheme {
			return option.Errorf("endpoints", "%s and %s differ in their scheme, and an etcd client uses only one", e.urls[0], u)
		}
		if !slices.ContainsFunc(e.urls, func(seen *remote.URL) bool { return seen.Target == u.Target }) {
			e.urls = append(e.urls, u)
		}
	}
	return nil
}

func parseEtcdEndpoint(endpoint, scheme string) (*remote.URL, error) {
	u, err := remote.ParseURL(endpoint, scheme)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil:
		return nil, errors.New("has a user in it; use username and password_file")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return nil, errors.New("has a path or a query, want only scheme://host:port")
	case u.Port() == "" && remote.HasScheme(endpoint):
		return nil, errors.New("has no port; etcd's is usually 2379")
	case u.Port() == "":
		return remote.ParseURL(net.JoinHostPort(u.Hostname(), "2379"), scheme)
	}
	u.Path = ""
	return u, nil
}

// endpointURLs returns the endpoints as Validate has completed them: scheme://host:port.
func (e *Etcd) endpointURLs() []string {
	urls := make([]string, len(e.urls))
	for i, u := range e.urls {
		urls[i] = u.String()
	}
	return urls
}

// Subject implements option.Subjecter.
func (e *Etcd) Subject() string { return strings.Join(e.endpointURLs(), ",") }

func (e *Etcd) scope() Scope { return e.client(e.urls, e.PasswordFile) }

// Hints implements gate.Hinter.
func (e *Etcd) Hints() gate.Hints { return gate.Hints{Paths: e.scope().Files} }

// Pace implements gate.Pacer. A run writes at most once, so the floor keeps etcd under 5 writes a second.
func (*Etcd) Pace() gate.Pace {
	return gate.Pace{Retry: 150 * time.Millisecond, CheapRetry: 50 * time.Millisecond, Floor: 210 * time.Millisecond}
}

// Check implements gate.Probe.
func (e *Etcd) Check(ctx context.Context) error {
	login, err := e.loadLogin(ctx, e.credentials)
	if err != nil {
		return err
	}
	e.credentials = login.TLS
	return e.cluster.Check(ctx, login)
}

// Close implements io.Closer.
func (e *Etcd) Close() error {
	e.cluster.Close()
	return nil
}

// Connect returns a new client, which the caller owns, with the check's
// endpoints and credentials. ctx bounds only the connecting. It may be called
// during a run.
func (e *Etcd) Connect(ctx context.Context) (*clientv3.Client, error) {
	login, err := e.loadLogin(ctx, nil)
	if err != nil {
		return nil, err
	}
	client, err := etcdcheck.NewClient(ctx, e.endpointURLs(), login)
	if err != nil {
		return nil, fmt.Errorf("etcd %s: %w", e.Subject(), err)
	}
	return client, nil
}

// Queue returns the queue of a lock, under the check's prefix.
func (e *Etcd) Queue(name string) lock.Queue { return lock.Queue{Prefix: e.Prefix, Name: name} }

func (e *Etcd) loadLogin(ctx context.Context, previous *remote.Credentials) (login etcdcheck.Login, err error) {
	login.User, login.Prefix = e.Username, e.Prefix
	if e.urls[0].IsTLS() {
		login.TLS, err = e.settings().Load(ctx, previous)
	}
	if err == nil {
		login.Password, err = remote.Source{Name: string(e.PasswordFile)}.Secret(ctx)
	}
	if err != nil {
		return login, fmt.Errorf("etcd %s: %w", e.Subject(), err)
	}
	return login, nil
}
