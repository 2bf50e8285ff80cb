package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"readygate/cmd/readygate/internal/guard"
	"readygate/cmd/readygate/internal/metrics"
	"readygate/gate"
	"readygate/gate/socket"
)

const (
	observeEvery = 15 * time.Second
	// followEvery is the pace while this node has a guard's turn.
	followEvery = time.Second
	// askEvery paces users without root, each of whose questions costs every master a connection.
	askEvery = 250 * time.Millisecond
)

// A clusterWatch is what the daemon knows of the other masters, and of this node's guards.
type clusterWatch struct {
	news   gate.Signal // ends a pause of watchCluster
	seen   atomic.Pointer[metrics.Cluster]
	asking sync.Mutex // lets users without root cause one observation at a time
	asks   *rate.Limiter
}

func (d *daemon) master() (guard.Master, error) {
	return guard.NewMaster(guard.Options{Host: d.Host, Paths: d.opts.Paths, Systemd: d.Systemd, Record: d.record})
}

// watchCluster keeps the cluster's metrics current, and finishes the work of
// guards that were killed or rebooted. With no cluster key it sleeps until a reload.
func (d *daemon) watchCluster() {
	var follower guard.Follower
	var seen metrics.Cluster // whose turns stand while etcd cannot be read
	for began, pause := time.Now(), time.Duration(0); d.cluster.news.Await(d.ctx, pause); {
		master, err := d.master()
		if err != nil {
			pause = gate.Never
			switch cfg, _ := d.Host.Config(); {
			case cfg != nil && cfg.ControlPlane != nil: // kubeadm may be yet to run
				pause = observeEvery
			case cfg != nil && cfg.Cluster != nil:
				d.log.warn(err.Error())
			}
			d.cluster.seen.Store(nil)
			continue
		}
		report := master.Node.Observe(d.ctx)
		seen.Report = report
		d.cluster.seen.Store(new(seen))
		stored, err := master.Store.Read(d.ctx, report)
		if err == nil {
			left := follower.Look(d.ctx, master, report, stored)
			seen.Guarded, seen.Overdue = follower.Targets(left)
			d.cluster.seen.Store(new(seen))
			gates, _ := d.Host.Engine.Status(nil) // which fails only for a name
			master.ReportOutages(d.ctx, report, stored, gates)
		}
		// Early in a boot, etcd may not yet answer whether a reservation awaits this node's return.
		if pause = observeEvery; len(seen.Guarded) > 0 || err != nil && time.Since(began) < 2*observeEvery {
			pause = followEvery
		}
		if len(seen.Overdue) > 0 { // which may last for days
			pause = observeEvery / 3
		}
	}
}

// Cluster implements socket.Service.
func (d *daemon) Cluster(ctx context.Context, req socket.ClusterRequest) (answer socket.ClusterAnswer, _ error) {
	if err := d.Host.RequireConfig(req.Config); err != nil {
		return answer, err
	}
	d.cluster.asking.Lock()
	defer d.cluster.asking.Unlock()
	if err := d.cluster.asks.Wait(ctx); err != nil { // at once, for a client that has gone
		return answer, socket.Errorf(socket.TooMany, "too many users are asking about the cluster")
	}
	master, err := d.master()
	if err != nil {
		return answer, err
	}
	if req.Target == "" {
		return socket.ClusterAnswer{Cluster: master.Status(ctx)}, nil
	}
	target, err := guard.ParseTarget(string(req.Target))
	if err != nil {
		return answer, err
	}
	result, err := master.Guard(ctx, guard.Request{Target: target, AllowOutage: req.AllowOutage, Once: true, Timeout: gate.DefaultTimeout, Say: func(string) {}})
	return socket.ClusterAnswer{Cluster: result.Cluster, Safe: result.Outcome == guard.Safe, Cause: gate.Public(result.Cause)}, err
}
