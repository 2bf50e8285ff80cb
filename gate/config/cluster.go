package config

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/option"
)

const maxMasters = 32

// ClusterKeys are the keys of cluster.
type ClusterKeys struct {
	Etcd      string      `key:"etcd" doc:"The gate whose etcd check reaches the cluster. Its members are the masters."`
	APIServer string      `key:"apiserver" doc:"The gate whose apiserver check looks at this node's. The other masters' are asked the same way."`
	Masters   option.List `key:"masters" doc:"The masters' hosts, each with an optional :PORT of its apiserver, where they are not etcd's members."`
}

// clusterKey reads the key, after the gates that it names.
func (d *decoder) clusterKey(n *yaml.Node) {
	d.subject = keyCluster
	if d.cluster != nil {
		d.fail(n, "it is given twice; the first is at %s", d.cluster.Source)
		return
	}
	d.cluster = &cluster.Config{Source: d.position(n.Line)}
	if n.Kind != yaml.MappingNode {
		d.fail(n, "found %s, want {etcd: GATE, apiserver: GATE}", shape(n))
		return
	}
	fields, before := fieldsOf[ClusterKeys](), d.errs.count
	for _, e := range d.entries(n, fold) {
		field, ok := findField(fields, e.key)
		switch {
		case !ok:
			d.unknown(e, "key", keysOf(fields))
		case field.Key == "etcd":
			d.cluster.Etcd = d.gateName(field.Key, e.value)
		case field.Key == "apiserver":
			d.cluster.APIServer = d.gateName(field.Key, e.value)
		default:
			d.cluster.Masters = d.masters(e.value)
		}
	}
	if d.cluster.Etcd == "" && d.errs.count == before {
		d.fail(n, `want "etcd: GATE", naming the gate whose etcd check reaches the cluster`)
	}
}

func (d *decoder) gateName(key string, n *yaml.Node) gate.Name {
	text, ok := d.text(key, n)
	name := gate.Name(strings.TrimSpace(text))
	if ok && d.byName[name] == nil {
		d.unknownGate(nil, key, name, n.Line)
	}
	return name
}

func (d *decoder) masters(n *yaml.Node) []cluster.Master {
	words := d.words("masters", n)
	if len(words) > maxMasters {
		d.fail(n, "masters: there are %d, and the limit is %d", len(words), maxMasters)
		return nil
	}
	var masters []cluster.Master
	for _, w := range words {
		master, ok := parseMaster(w.text)
		if !ok {
			d.failAt(w.line, "masters: %s is not a host, such as master-1, 192.0.2.11 or master-1:6443", option.Quote(w.text))
		}
		masters = append(masters, master)
	}
	return masters
}

func parseMaster(text string) (cluster.Master, bool) {
	master := cluster.Master{Host: strings.Trim(text, "[]")}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return master, false
		}
		master = cluster.Master{Host: host, Port: uint16(number)}
	}
	if _, err := netip.ParseAddr(master.Host); err == nil {
		return master, true
	}
	for label := range strings.SplitSeq(strings.TrimSuffix(master.Host, "."), ".") {
		if _, err := option.ParseName(label); err != nil {
			return master, false
		}
	}
	return master, true
}
