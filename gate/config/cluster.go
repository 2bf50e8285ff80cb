package config

import (
	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/option"
)

const maxMasters = 32

// ClusterKeys are the keys of cluster.
type ClusterKeys struct {
	Etcd      gate.Name   `key:"etcd" required:"etcd: GATE, naming the gate whose etcd check reaches the cluster" doc:"The gate whose etcd check reaches the cluster. Its members are the masters."`
	APIServer gate.Name   `key:"apiserver" doc:"The gate whose apiserver check looks at this node's. The other masters' are asked the same way."`
	Masters   option.List `key:"masters" doc:"The masters' hosts, each with an optional :PORT of its apiserver, where they are not etcd's members."`

	masters []gate.Endpoint
}

// Validate implements option.Validator.
func (k *ClusterKeys) Validate() error {
	if len(k.Masters) > maxMasters {
		return option.Errorf("masters", "there are %d, and the limit is %d", len(k.Masters), maxMasters)
	}
	for _, text := range k.Masters {
		master, ok := option.ParseHost(text, 0)
		if !ok {
			return option.Errorf("masters", "%s is not a host, such as master-1, 192.0.2.11 or master-1:6443", option.Quote(text))
		}
		k.masters = append(k.masters, master)
	}
	return nil
}

// clusterKey reads the key, after the gates that it names.
func (d *decoder) clusterKey(n *yaml.Node) {
	d.subject = "cluster"
	keys, given := ClusterKeys{}, entrySet{}
	switch {
	case d.cluster != nil:
		d.fail(n.Line, "it is given twice; the first is at %s", d.cluster.Source)
	case n.Kind != yaml.MappingNode:
		d.fail(n.Line, "found %s, want {etcd: GATE, apiserver: GATE}", shape(n))
	case d.readKeys(given, entry{line: n.Line, value: n}, &keys):
		d.cluster = &cluster.Config{Etcd: keys.Etcd, APIServer: keys.APIServer, Masters: keys.masters, Source: d.position(n.Line)}
		d.findGate(keys.Etcd, nil, "etcd", given)
		d.findGate(keys.APIServer, nil, "apiserver", given)
	}
}
