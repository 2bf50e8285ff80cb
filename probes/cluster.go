package probes

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/internal/etcdcheck"
	"readygate/probes/internal/remote"
)

// A Cluster asks every master, with the settings of this node's checks. It
// keeps nothing between observations, and may be used while those checks run.
type Cluster struct {
	etcd          *Etcd
	apiserver     *APIServer // nil if the config names none
	masters       []cluster.Master
	mayLackMember bool
	timeout       time.Duration
}

// NewCluster returns the cluster of a config, or an error that shows the lines to add to it.
func NewCluster(key *cluster.Config, gates []gate.Gate) (*Cluster, error) {
	if key == nil {
		return nil, fmt.Errorf("the config has no cluster key, which says how to find the other masters; add:\n%s", clusterLines(gates))
	}
	c := &Cluster{masters: key.Masters}
	for _, g := range gates {
		if probe, check := firstCheck[*Etcd](g); g.Name == key.Etcd {
			c.etcd, c.timeout = probe, cmp.Or(check.Timeout, gate.DefaultCheckTimeout)
			c.mayLackMember = len(c.masters) > 0 && g.ProvidedBy == ""
		}
		if g.Name == key.APIServer {
			c.apiserver, _ = firstCheck[*APIServer](g)
		}
	}
	const lacks = "%s: cluster: gate %q has no %s check; name a gate that has one, or add to its checks:\n  - %s"
	switch {
	case c.etcd == nil:
		return nil, fmt.Errorf(lacks, key.Source, key.Etcd, "etcd", exampleEtcdCheck)
	case c.apiserver == nil && key.APIServer != "":
		return nil, fmt.Errorf(lacks, key.Source, key.APIServer, "apiserver", "apiserver: {kubeconfig: /etc/kubernetes/scheduler.conf}")
	}
	return c, nil
}

const exampleEtcdCheck = `etcd: {endpoints: "https://127.0.0.1:2379", ca: CA_FILE, cert: CERT_FILE, key: KEY_FILE}`

func firstCheck[P gate.Probe](g gate.Gate) (none P, _ gate.Check) {
	for _, check := range g.Checks {
		if probe, ok := check.Probe.(P); ok {
			return probe, check
		}
	}
	return none, gate.Check{}
}

// clusterLines proposes a cluster key for these gates.
func clusterLines(gates []gate.Gate) string {
	var etcd, apiserver string
	for _, g := range gates {
		if probe, _ := firstCheck[*Etcd](g); probe != nil {
			etcd = cmp.Or(etcd, "\n    etcd: "+string(g.Name))
		}
		if probe, _ := firstCheck[*APIServer](g); probe != nil {
			apiserver = cmp.Or(apiserver, "\n    apiserver: "+string(g.Name))
		}
	}
	if etcd == "" {
		return "  cluster:\n    etcd: etcd-cluster" + apiserver + "\nand under gates:\n    etcd-cluster:\n      checks:\n        - " + exampleEtcdCheck
	}
	return "  cluster:" + etcd + apiserver
}

// Prefix returns what readygate's keys in etcd begin with.
func (c *Cluster) Prefix() string { return c.etcd.Prefix }

// Connect returns a new client, which the caller owns, of the member at url.
func (c *Cluster) Connect(ctx context.Context, url string) (*clientv3.Client, error) {
	login, err := c.etcd.loadLogin(ctx, nil)
	if err != nil {
		return nil, err
	}
	return etcdcheck.NewClient(ctx, []string{url}, login)
}

// Observe asks the configured endpoints, every member that they list and each
// master's apiserver, all within the etcd check's timeout. If the endpoints
// give no list, it asks the remembered members.
func (c *Cluster) Observe(ctx context.Context, hostname string, remembered []cluster.Listed) cluster.Observation {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	o := &observing{Cluster: c, ctx: ctx, begun: map[string]bool{}}
	o.seen = cluster.Observation{Hostname: hostname, Remembered: remembered, MayLackMember: c.mayLackMember}
	o.login, o.loginErr = c.etcd.loadLogin(ctx, nil)
	o.askAPIServers()

	// The remembered members are asked once the endpoints have failed, or keep us waiting.
	endpoints, endpointsDone := context.WithTimeout(ctx, c.timeout/4)
	var asking sync.WaitGroup
	for _, u := range c.etcd.urls {
		o.askMember(u, &asking)
	}
	go func() {
		asking.Wait()
		endpointsDone()
	}()
	<-endpoints.Done()
	if o.first("a list") {
		o.askListed(remembered)
		for _, u := range c.etcd.urls {
			o.noteIfLocal(u.Hostname())
		}
	}
	asking.Wait()
	o.tasks.Wait()
	return o.seen
}

// An observing is one Observe in progress.
type observing struct {
	*Cluster
	ctx      context.Context
	login    etcdcheck.Login
	loginErr error
	tasks    sync.WaitGroup

	mu    sync.Mutex // guards the rest
	begun map[string]bool
	seen  cluster.Observation
}

// first reports whether this is the first call for that task.
func (o *observing) first(task string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	begun := o.begun[task]
	o.begun[task] = true
	return !begun
}

func (o *observing) note(change func(*cluster.Observation)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.seen)
}

func (o *observing) askMember(u *remote.URL, group *sync.WaitGroup) {
	if !o.first("member " + u.String()) {
		return
	}
	var i int
	o.note(func(seen *cluster.Observation) {
		i, seen.Answers = len(seen.Answers), append(seen.Answers, cluster.Answer{})
	})
	group.Go(func() {
		answer := cluster.Answer{URL: u.String()}
		if o.loginErr != nil {
			answer.Fault = gate.OneLine(o.loginErr.Error())
		} else {
			answer = etcdcheck.Ask(o.ctx, u, o.login, o.askListed)
		}
		o.note(func(seen *cluster.Observation) { seen.Answers[i] = answer })
	})
}

func (o *observing) askListed(list []cluster.Listed) {
	for _, l := range list[:min(len(list), maxEtcdEndpoints)] {
		o.first("a list")
		for _, raw := range l.ClientURLs {
			// Under another scheme the check's credentials would be of no use, or go out in plain text.
			if u, err := parseEtcdEndpoint(raw, ""); err == nil && u.Scheme == o.etcd.urls[0].Scheme {
				o.askMember(u, &o.tasks)
			}
		}
		for _, raw := range l.PeerURLs {
			o.noteIfLocal(cluster.HostOf(raw))
		}
		if len(o.masters) == 0 {
			o.askOtherAPIServer(cluster.Master{Host: l.Host()})
		}
	}
}

func (o *observing) noteIfLocal(host string) {
	if o.first("host " + host) {
		o.tasks.Go(func() {
			if isLocalHost(o.ctx, host) {
				o.note(func(seen *cluster.Observation) { seen.LocalHosts = append(seen.LocalHosts, host) })
			}
		})
	}
}

// isLocalHost reports whether host stands for an address of this node.
func isLocalHost(ctx context.Context, host string) bool {
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // what does not resolve cannot be asked either
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool {
		return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(own, func(a net.Addr) bool {
			prefix, err := netip.ParsePrefix(a.String())
			return err == nil && prefix.Addr().Unmap() == ip.Unmap().WithZone("")
		})
	})
}
