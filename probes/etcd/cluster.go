package etcd

import (
	"cmp"
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes/servers"
)

// A Cluster asks every master, with the settings of this node's checks. It
// keeps nothing between observations, and may be used while those checks run.
type Cluster struct {
	etcd          *Probe
	apiserver     *servers.APIServer // nil if the config names none
	masters       []gate.Endpoint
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
		if probe, check := firstCheck[*Probe](g); g.Name == key.Etcd {
			c.etcd, c.timeout = probe, cmp.Or(check.Timeout, gate.DefaultCheckTimeout)
			c.mayLackMember = len(c.masters) > 0 && g.ProvidedBy == ""
		}
		if g.Name == key.APIServer {
			c.apiserver, _ = firstCheck[*servers.APIServer](g)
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
		if probe, _ := firstCheck[*Probe](g); probe != nil {
			etcd = cmp.Or(etcd, "\n    etcd: "+string(g.Name))
		}
		if probe, _ := firstCheck[*servers.APIServer](g); probe != nil {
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
	return c.etcd.connect(ctx, url)
}
