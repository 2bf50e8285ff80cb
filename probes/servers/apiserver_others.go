package servers

import (
	"cmp"
	"context"

	"readygate/gate"
	"readygate/probes/endpoint"
)

// An UnreadyError is an apiserver's own word that sub-checks of it fail.
type UnreadyError struct{ error }

// Fresh returns a probe with a's options, and none of what a's runs change.
func (a *APIServer) Fresh() *APIServer {
	return &APIServer{URL: a.URL, Paths: a.Paths, Exclude: a.Exclude, Kubeconfig: a.Kubeconfig, TLS: a.TLS, TokenFile: a.TokenFile, url: a.url}
}

// MoveTo points a probe of the server own at another master, and returns its new URL.
func (a *APIServer) MoveTo(own *endpoint.URL, master gate.Endpoint) *endpoint.URL {
	other := *own
	other.Target = gate.Endpoint{Host: master.Host, Port: cmp.Or(master.Port, own.Target.Port)}
	other.Host = other.Target.String()
	a.url = &other
	// Where each master asks itself on loopback, that is the one name that every certificate is known to cover.
	if endpoint.IsLoopback(own.Target) {
		a.defaultName = own.Target.Host
	}
	return a.url
}

// Server returns the URL that the probe would ask now.
func (a *APIServer) Server(ctx context.Context) (*endpoint.URL, error) {
	url, _, err := a.loadCredentials(ctx)
	return url, err
}
