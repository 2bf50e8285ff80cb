//go:build node

package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"readygate/test/bench/score"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

const guardedGates = `cluster: {etcd: etcd}
gates:
  etcd-certs:
    checks:
      - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
    holds: [etcd.service]
  etcd:
    provided_by: etcd.service
    stable_for: %s
    checks:
      - etcd: {endpoints: "https://127.0.0.1:2379", ca: /pki/ca.crt, cert: /pki/client.crt, key: /pki/client.key}
`

// restartMembers restarts three members under guards that all begin at once, and then by hand, one after another.
func restartMembers(t testing.TB, rounds int) series {
	c := node.NewCluster(t, 3)
	controlplane.WithEtcd(t, c)
	for _, n := range c.Nodes {
		n.WriteUnit(controlplane.Etcd+".d/often.conf", "[Unit]\nStartLimitIntervalSec=0\n")
		hold(n, fmt.Sprintf(guardedGates, "0s"))
	}
	c.Boot()
	c.Must("systemctl", "start", controlplane.Etcd)

	got := series{}
	measure := func(name string, work func()) {
		c.Nodes[0].Eventually("readygate", "status", "--cluster")
		began := time.Now()
		work()
		got[name] = append(got[name], score.Millis(time.Since(began)))
	}
	for _, steady := range []time.Duration{0, 3 * time.Second} {
		for _, n := range c.Nodes {
			n.WriteFile("/etc/readygate/config.yaml", fmt.Sprintf(guardedGates, steady), 0o644)
			n.Must("readygate", "units", "sync")
		}
		byHand := fmt.Sprintf("systemctl restart etcd; until %s; do sleep 0.1; done; sleep %g",
			strings.Join(controlplane.Etcdctl("endpoint", "health"), " "), steady.Seconds())
		for range rounds {
			measure("guard "+steady.String(), func() { c.Must("readygate", "guard", "etcd", "--", "systemctl", "restart", "etcd") })
			measure("hand "+steady.String(), func() {
				for _, n := range c.Nodes {
					n.Sh(byHand)
				}
			})
		}
		rounds = max(rounds/5, 1) // the pauses make the later rounds long, and alike
	}
	return got
}
