package probes

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/internal/remote"
)

// askAPIServers asks this node's apiserver, and those that the config lists.
func (o *observing) askAPIServers() {
	if o.apiserver == nil {
		return
	}
	o.tasks.Go(func() {
		probe := o.apiserver.fresh()
		own := cluster.APIServer{Name: o.seen.Hostname, URL: probe.Subject(), Own: true}
		if server, _, err := probe.loadCredentials(o.ctx); err == nil {
			own.URL = server.String()
		}
		o.noteAPIServer(own, probe.Check(o.ctx))
	})
	for _, master := range o.masters {
		o.askOtherAPIServer(master)
	}
}

func (o *observing) askOtherAPIServer(master cluster.Master) {
	if o.apiserver == nil || !o.first(fmt.Sprint("apiserver ", master)) {
		return
	}
	o.tasks.Go(func() {
		probe, other := o.apiserver.fresh(), cluster.APIServer{Name: gate.OneLine(master.Host)}
		own, _, err := probe.loadCredentials(o.ctx)
		if isLocalHost(o.ctx, master.Host) && (err != nil || master.Port == 0 || master.Port == own.Target.Port) {
			return
		}
		if err == nil {
			probe.moveTo(own, master)
			other.URL = gate.OneLine(probe.url.String())
			err = probe.Check(o.ctx)
		}
		o.noteAPIServer(other, err)
	})
}

func (o *observing) noteAPIServer(server cluster.APIServer, err error) {
	_, unready := errors.AsType[unreadyError](err)
	switch {
	case err == nil:
		server.State = cluster.Up
	case unready:
		server.State = cluster.Unhealthy
	case errors.Is(err, remote.ErrRefused) || errors.Is(err, remote.ErrSilent):
		server.State = cluster.Down
	default:
		server.State = cluster.Unknown
	}
	if err != nil {
		server.Cause = gate.OneLine(strings.TrimPrefix(err.Error(), "apiserver "+server.URL+": "))
	}
	o.note(func(seen *cluster.Observation) { seen.APIServers = append(seen.APIServers, server) })
}

// An unreadyError is an apiserver's own word that sub-checks of it fail.
type unreadyError struct{ error }

// fresh returns a probe with a's options, and none of what a's runs change.
func (a *APIServer) fresh() *APIServer {
	return &APIServer{URL: a.URL, Paths: a.Paths, Exclude: a.Exclude, Kubeconfig: a.Kubeconfig, TLS: a.TLS, TokenFile: a.TokenFile, url: a.url}
}

// moveTo points a probe of the server own at another master.
func (a *APIServer) moveTo(own *remote.URL, master cluster.Master) {
	other := *own
	other.Target = remote.Target{Host: master.Host, Port: cmp.Or(master.Port, own.Target.Port)}
	other.Host = other.Target.String()
	a.url = &other
	// Where each master asks itself on loopback, that is the one name that every certificate is known to cover.
	if own.Target.IsLoopback() && (a.parsed == nil || a.parsed.ServerName == "") {
		a.ServerName = cmp.Or(a.ServerName, own.Target.Host)
	}
}
