package etcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/endpoint"
	"readygate/probes/servers"
)

// Observe asks the configured endpoints, every member that they list and each
// master's apiserver, all within the etcd check's timeout. If the endpoints
// give no list, it asks the remembered members.
func (c *Cluster) Observe(ctx context.Context, hostname string, remembered []cluster.Listed) cluster.Observation {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	o := &observing{Cluster: c, ctx: ctx}
	o.seen = cluster.Observation{Hostname: hostname, Remembered: remembered, MayLackMember: c.mayLackMember}
	o.login, o.loginErr = c.etcd.loadLogin(ctx, nil)
	if c.apiserver != nil {
		o.tasks.Go(func() { o.askAPIServer(gate.Endpoint{Host: hostname}, true) })
	}
	o.askAPIServers(c.masters...)

	// The remembered members are asked once the endpoints have failed, or keep us waiting.
	endpoints, endpointsDone := context.WithTimeout(ctx, c.timeout/4)
	var asking sync.WaitGroup
	for _, u := range c.etcd.urls {
		o.askMember(u, &asking)
	}
	o.tasks.Go(func() {
		asking.Wait()
		endpointsDone()
	})
	<-endpoints.Done()
	if o.first("a list") {
		o.askListed(remembered)
		for _, u := range c.etcd.urls {
			o.noteIfLocal(u.Hostname())
		}
	}
	o.tasks.Wait()
	return o.seen
}

// An observing is one Observe in progress.
type observing struct {
	*Cluster
	ctx      context.Context
	login    login
	loginErr error
	tasks    sync.WaitGroup
	begun    sync.Map

	mu   sync.Mutex // guards seen
	seen cluster.Observation
}

// first reports whether this is the first call for that task.
func (o *observing) first(task string) bool {
	_, begun := o.begun.LoadOrStore(task, nil)
	return !begun
}

func (o *observing) note(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

func (o *observing) askMember(u *endpoint.URL, group *sync.WaitGroup) {
	if !o.first("member " + u.String()) {
		return
	}
	var i int
	o.note(func() { i, o.seen.Answers = len(o.seen.Answers), append(o.seen.Answers, cluster.Answer{}) })
	group.Go(func() {
		answer, err := cluster.Answer{}, o.loginErr
		if err == nil {
			answer, err = ask(o.ctx, u, o.login, o.askListed)
		}
		if answer.URL = u.String(); err != nil {
			answer.Fault = gate.OneLine(err.Error())
		}
		o.note(func() { o.seen.Answers[i] = answer })
	})
}

func (o *observing) askListed(list []cluster.Listed) {
	for _, l := range list[:min(len(list), maxEndpoints)] {
		o.first("a list")
		for _, raw := range l.ClientURLs {
			// Under another scheme the check's credentials would be of no use, or go out in plain text.
			if u, err := parseEndpoint(raw, ""); err == nil && u.Scheme == o.etcd.urls[0].Scheme {
				o.askMember(u, &o.tasks)
			}
		}
		for _, raw := range l.PeerURLs {
			o.noteIfLocal(cluster.HostOf(raw))
		}
		if len(o.masters) == 0 {
			o.askAPIServers(gate.Endpoint{Host: l.Host()})
		}
	}
}

func (o *observing) noteIfLocal(host string) {
	o.tasks.Go(func() {
		if o.first("host "+host) && isLocalHost(o.ctx, host) {
			o.note(func() { o.seen.LocalHosts = append(o.seen.LocalHosts, host) })
		}
	})
}

// isLocalHost reports whether host stands for an address of this node.
func isLocalHost(ctx context.Context, host string) bool {
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // what does not resolve cannot be asked either
	return slices.ContainsFunc(ips, endpoint.IsLocal)
}

func (o *observing) askAPIServers(others ...gate.Endpoint) {
	for _, master := range others {
		if o.apiserver != nil && o.first(fmt.Sprint("apiserver ", master)) {
			o.tasks.Go(func() { o.askAPIServer(master, false) })
		}
	}
}

func (o *observing) askAPIServer(master gate.Endpoint, own bool) {
	probe, server := o.apiserver.Fresh(), cluster.APIServer{Name: gate.OneLine(master.Host), Own: own, State: cluster.Up}
	url, err := probe.Server(o.ctx)
	switch {
	case own && err != nil:
		server.URL = probe.Describe().Subject
	case own:
		server.URL = url.String()
	case isLocalHost(o.ctx, master.Host) && (err != nil || master.Port == 0 || master.Port == url.Target.Port):
		return // this node's own, by another name
	case err == nil:
		server.URL = gate.OneLine(probe.MoveTo(url, master).String())
	}
	if own || err == nil {
		err = probe.Check(o.ctx)
	}
	if err != nil {
		server.State, server.Cause = cluster.Unknown, gate.OneLine(strings.TrimPrefix(err.Error(), "apiserver "+server.URL+": "))
	}
	if errors.As(err, new(servers.UnreadyError)) {
		server.State = cluster.Unhealthy
	} else if errors.Is(err, endpoint.ErrRefused) || errors.Is(err, endpoint.ErrSilent) {
		server.State = cluster.Down
	}
	o.note(func() { o.seen.APIServers = append(o.seen.APIServers, server) })
}
