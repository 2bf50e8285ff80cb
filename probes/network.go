package probes

import (
	"cmp"
	"errors"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/remote"
)

const (
	// loopbackRetry and remoteRetry follow a failure that cost next to nothing.
	loopbackRetry = 40 * time.Millisecond
	remoteRetry   = 100 * time.Millisecond
	// serverRetry follows a failure that a server had to work for.
	serverRetry = 200 * time.Millisecond
)

func networkPace(target remote.Target) gate.Pace {
	if target.IsLoopback() {
		return gate.Pace{Retry: serverRetry, CheapRetry: loopbackRetry, Knock: target.Knock}
	}
	return gate.Pace{Retry: serverRetry, CheapRetry: remoteRetry}
}

func cheapIfRefused(err error) error {
	if errors.Is(err, remote.ErrRefused) {
		return gate.Cheap(err)
	}
	return err
}

// TLS holds the options that the etcd, apiserver and http kinds share.
type TLS struct {
	CA                 option.Path `key:"ca" doc:"The authorities that may have signed the server's certificate; by default the system's."`
	Cert               option.Path `key:"cert" doc:"The client certificate to show."`
	Key                option.Path `key:"key" doc:"The client certificate's key, if it is not in the same file."`
	ServerName         string      `key:"server_name" doc:"The name that the server's certificate must cover, if not the URL's host."`
	InsecureSkipVerify bool        `key:"insecure_skip_verify" doc:"Accept any server certificate."`
}

func (t *TLS) validate() error {
	switch {
	case t.Key != "" && t.Cert == "":
		return option.Errorf("key", "key is given without cert")
	case t.InsecureSkipVerify && t.CA != "":
		return option.Errorf("insecure_skip_verify", "insecure_skip_verify would leave ca unused; give only one of them")
	}
	return nil
}

// defaultScheme is for a URL that has none.
func (t *TLS) defaultScheme() string {
	if *t == (TLS{}) {
		return "http"
	}
	return "https"
}

// checkScheme refuses options that a plain URL would ignore.
func (t *TLS) checkScheme(key string, u *remote.URL) error {
	if !u.IsTLS() && *t != (TLS{}) {
		return option.Errorf(key, "%s is plain HTTP, so the TLS options would be ignored; use https:// or remove them", u)
	}
	return nil
}

func (t *TLS) settings() remote.Settings {
	return remote.Settings{
		CA:         remote.Source{Name: string(t.CA)},
		Cert:       remote.Source{Name: string(t.Cert)},
		Key:        remote.Source{Name: string(cmp.Or(t.Key, t.Cert))},
		ServerName: t.ServerName,
		Insecure:   t.InsecureSkipVerify,
	}
}

// client returns the scope of a check of urls, of which a nil one is left out.
func (t *TLS) client(urls []*remote.URL, secrets ...option.Path) Scope {
	scope := Scope{Network: true, CA: string(t.CA), Files: given(append(secrets, t.CA, t.Cert, t.Key)...)}
	for _, u := range urls {
		if u != nil {
			scope.Endpoints = append(scope.Endpoints, endpointOf(u.Target))
		}
	}
	return scope
}
