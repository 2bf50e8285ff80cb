package config

import (
	"reflect"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/gate/cluster"
)

const clusterGates = "gates: {etcd: {checks: {etcd: 'http://a:1'}}, api: {checks: {apiserver: 'https://a:2'}}}\n"

func TestCluster(t *testing.T) {
	source := gate.Position{File: "c.yaml", Line: 1}
	for text, want := range map[string]*cluster.Config{
		"":                      nil,
		"cluster:":              nil,
		"cluster: {etcd: etcd}": {Etcd: "etcd", Source: source},
		"cluster: {Etcd: etcd, api_server: api, masters: ['m-1.example.org, 192.0.2.1:8443', '[2001:db8::1]:1', '2001:db8::2']}": {
			Etcd: "etcd", APIServer: "api", Source: source,
			Masters: []gate.Endpoint{{Host: "m-1.example.org"}, {Host: "192.0.2.1", Port: 8443}, {Host: "2001:db8::1", Port: 1}, {Host: "2001:db8::2"}},
		},
	} {
		if got := parse(t, text+"\n"+clusterGates).Cluster; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func TestClusterErrors(t *testing.T) {
	for text, want := range map[string]string{
		"cluster: etcd":                                     "c.yaml:1: cluster: found a single value, want {etcd: GATE",
		"cluster: {apiserver: api}":                         "etcd is required",
		"cluster: {etcd: ectd}":                             `etcd: unknown gate "ectd"; did you mean "etcd"?`,
		"cluster: {etcd: etcd, master: a}":                  `did you mean "masters"?`,
		"cluster: {etcd: etcd, masters: 'https://a:6443'}":  "is not a host",
		"cluster: {etcd: etcd, masters: 'a:0'}":             "is not a host",
		"cluster: {etcd: etcd, masters: 'a b'}":             "is not a host",
		"cluster: {etcd: etcd}\n---\ncluster: {etcd: etcd}": "given twice; the first is at c.yaml:1",

		"cluster: {etcd: etcd, masters: [" + strings.Repeat("a,", maxMasters+1) + "]}": "the limit is 32",
	} {
		if got := refusal(t, text+"\n"+clusterGates).Error(); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
