// Package etcd has the checks of etcd and of its data, and asks its members about the cluster.
//
// It speaks gRPC to each member by itself, because etcd's client retries every
// fault in silence until its deadline.
package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/endpoint"
	"readygate/probes/pki"
)

const (
	maxEndpoints = 32
	// steadyWithin is how close two runs must be for a new leader between them to count.
	steadyWithin = 2 * time.Second
)

// Probe passes when etcd commits a write.
type Probe struct {
	Endpoints option.List `key:"endpoints" required:"https://127.0.0.1:2379" doc:"The members' client URLs. One with no scheme is https if a TLS option is given."`
	Require   string      `key:"require" enum:"any,all" doc:"Whether any endpoint must work, the default, or all of them."`
	pki.TLS
	Username     string          `key:"username" needs:"password_file" doc:"The etcd user to log in as."`
	PasswordFile option.Path     `key:"password_file" needs:"username" doc:"A file with that user's password."`
	Write        bool            `key:"write" doc:"Whether a write must commit, the default, or only a linearizable read succeed."`
	MaxLatency   option.Duration `key:"max_latency" doc:"The longest that the write, or else the read, may take."`
	Prefix       string          `key:"prefix" doc:"What the probe's key and the locks begin with; by default /readygate/."`

	urls []*endpoint.URL
	data atomic.Pointer[[]*Data] // of the members on this node; nil until Link

	// Runs keep these for the next.
	members     []*member
	credentials *pki.Credentials
	last        finding // the member that the last run passed through, if it did
	lastPass    time.Time
}

// New returns a Probe with its defaults set.
func New() *Probe { return &Probe{Require: "any", Write: true} }

// Validate implements option.Validator.
func (e *Probe) Validate() error {
	if len(e.Endpoints) > maxEndpoints {
		return option.Errorf("endpoints", "there are %d endpoints, and the limit is %d", len(e.Endpoints), maxEndpoints)
	}
	if e.Prefix != gate.OneLine(e.Prefix) {
		return option.Errorf("prefix", "prefix is not one plain line, such as /registry/readygate/")
	}
	e.Prefix = strings.TrimSuffix(cmp.Or(e.Prefix, "/readygate"), "/") + "/"
	e.urls, e.members = nil, nil
	for i, text := range e.Endpoints {
		u, err := parseEndpoint(text, e.DefaultScheme())
		if err != nil {
			return option.Errorf("endpoints", "endpoint %d %w", i+1, err)
		}
		if err := e.CheckScheme("endpoints", u); err != nil {
			return err
		}
		if i > 0 && u.Scheme != e.urls[0].Scheme {
			return option.Errorf("endpoints", "%s and %s differ in their scheme, and an etcd client uses only one", e.urls[0], u)
		}
		if !slices.ContainsFunc(e.urls, func(seen *endpoint.URL) bool { return seen.Target == u.Target }) {
			e.urls, e.members = append(e.urls, u), append(e.members, &member{url: u})
		}
	}
	return nil
}

func parseEndpoint(text, scheme string) (*endpoint.URL, error) {
	u, err := endpoint.ParseURL(text, scheme)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil:
		return nil, errors.New("has a user in it; use username and password_file")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return nil, errors.New("has a path or a query, want only scheme://host:port")
	case u.Port() == "" && endpoint.HasScheme(text):
		return nil, errors.New("has no port; etcd's is usually 2379")
	case u.Port() == "":
		return endpoint.ParseURL(net.JoinHostPort(u.Hostname(), "2379"), scheme)
	}
	u.Path = ""
	return u, nil
}

// endpointURLs returns the endpoints as Validate has completed them: scheme://host:port.
func (e *Probe) endpointURLs() []string {
	urls := make([]string, len(e.urls))
	for i, u := range e.urls {
		urls[i] = u.String()
	}
	return urls
}

// Subject names the endpoints in a message.
func (e *Probe) Subject() string { return strings.Join(e.endpointURLs(), ",") }

// Describe implements gate.Describer. A run writes at most once, so the floor keeps etcd under 5 writes a second.
func (e *Probe) Describe() gate.Traits {
	pace := gate.Pace{Retry: 150 * time.Millisecond, CheapRetry: 50 * time.Millisecond, Floor: 210 * time.Millisecond}
	return e.TraitsOf(pace, e.urls, e.PasswordFile)
}

// Check implements gate.Probe. It sends at most one write.
func (e *Probe) Check(ctx context.Context) error {
	login, err := e.loadLogin(ctx, e.credentials)
	if err != nil {
		return err
	}
	e.credentials = login.TLS
	last := e.last
	e.last = finding{}
	chosen, err := e.survey(ctx, login, last.member)
	// An election between two members' answers looks like a split, but only once.
	elected := errors.Is(err, errSplit)
	if elected {
		chosen, err = e.survey(ctx, login, last.member)
	}
	if err != nil {
		return err
	}
	if elected || last.member != nil && chosen.read.term != last.read.term && time.Since(e.lastPass) < steadyWithin {
		err = errLeaderChanged
	} else if began := time.Now(); e.Write {
		gate.Doing(ctx, fmt.Sprintf("waiting for etcd %s: %v", chosen.member.url, errWriteHangs))
		if err = chosen.member.write(ctx); err == nil {
			err = e.inTime("a write", time.Since(began))
		}
	}
	if err != nil {
		return fmt.Errorf("etcd %s: %w", chosen.member.url, err)
	}
	e.last, e.lastPass = chosen, time.Now()
	return e.checkOwnData(ctx)
}

// checkOwnData fails if an endpoint is on this node, and etcd runs here on other data than its own.
// A client would reach that member too, however sound the others are.
func (e *Probe) checkOwnData(ctx context.Context) error {
	for _, d := range *cmp.Or(e.data.Load(), new([]*Data)) {
		err := d.checkRunning(ctx)
		for _, u := range e.urls {
			if err != nil && isLocalHost(ctx, u.Hostname()) {
				return fmt.Errorf("etcd %s: %w", u, err)
			}
		}
	}
	return nil
}

// inTime gives only the order of magnitude, so that the cause stays the same from run to run.
func (e *Probe) inTime(request string, took time.Duration) error {
	limit := time.Duration(e.MaxLatency)
	if limit == 0 || took <= limit {
		return nil
	}
	magnitude := time.Duration(math.Pow10(int(math.Log10(float64(took)))))
	return fmt.Errorf("is too slow: %s took over %v, want at most %v (max_latency)", request, max(magnitude, limit), limit)
}

// Close implements io.Closer.
func (e *Probe) Close() error {
	for _, m := range e.members {
		m.close()
	}
	return nil
}

func (e *Probe) loadLogin(ctx context.Context, previous *pki.Credentials) (login login, err error) {
	login.User, login.Prefix = e.Username, e.Prefix
	if e.urls[0].IsTLS() {
		login.TLS, err = e.Settings().Load(ctx, previous)
	}
	if err == nil {
		login.Password, err = pki.Source{Name: string(e.PasswordFile)}.Secret(ctx)
	}
	if err != nil {
		return login, fmt.Errorf("etcd %s: %w", e.Subject(), err)
	}
	return login, nil
}
