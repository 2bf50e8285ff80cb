package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A Cluster is what the daemon last saw of the masters.
type Cluster struct {
	Report  cluster.Report
	Guarded []gate.Unit // the targets for which this node has a turn
}

func collectCluster(out chan<- prometheus.Metric, s Snapshot) {
	if s.Cluster == nil {
		return
	}
	r := s.Cluster.Report
	gauge(out, "cluster_spare_members", "How many more etcd voters may fail. 0 also with no quorum, an alarm or a split.")(float64(r.Spare))
	gauge(out, "cluster_voters", "The voters in etcd's member list, or 0 if none is known.")(float64(r.Voters))
	gauge(out, "cluster_has_quorum", "1 while some etcd member serves this node a linearizable read.")(truth(r.HasQuorum))
	gauge(out, "cluster_split", "1 while the members are in more than one cluster.")(truth(r.Split))
	if own, ok := r.OwnMember(); ok {
		gauge(out, "cluster_own_member_up", "1 while this node's etcd member is in the quorum, caught up, and has no alarm.")(truth(own.State == cluster.Up))
	}
	if len(r.APIServers) > 0 {
		ready := 0.0
		for _, server := range r.APIServers {
			ready += truth(server.State == cluster.Up)
		}
		gauge(out, "cluster_ready_apiservers", "The masters whose apiserver is ready.")(ready)
	}

	targets := map[gate.Unit]bool{"node": false}
	for _, g := range s.Gates {
		for _, unit := range g.Holds {
			targets[unit] = false
		}
	}
	for _, target := range s.Cluster.Guarded {
		targets[target] = true
	}
	active := gauge(out, "guard_active", "1 while a guard of this node has the turn, also across a reboot.", "target")
	for target, is := range targets {
		active(truth(is), label(target))
	}
}
