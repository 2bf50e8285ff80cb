package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/guard"
	"readygate/gate/metrics"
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
	news   chan struct{} // ends a pause of watchCluster
	seen   atomic.Pointer[metrics.Cluster]
	asking sync.Mutex // lets users without root cause one observation at a time
	asks   *rate.Limiter
}

func newClusterWatch() *clusterWatch {
	return &clusterWatch{news: make(chan struct{}, 1), asks: rate.NewLimiter(rate.Every(askEvery), 1)}
}

// hear does not block.
func (w *clusterWatch) hear(event gate.Event) {
	if event.Type == gate.ConfigReloaded || event.Type == gate.GuardStarted {
		select {
		case w.news <- struct{}{}:
		default:
		}
	}
}

func (d *daemon) master() (guard.Master, error) {
	return guard.NewMaster(guard.Options{Host: d.host, Paths: d.opts.Paths, Systemd: d.systemd, Record: d.record})
}

// watchCluster keeps the cluster's metrics current, and finishes the work of
// guards that were killed or rebooted. With no cluster key it sleeps until a reload.
func (d *daemon) watchCluster() {
	var follower guard.Follower
	var guarded []gate.Unit // stands while etcd cannot be read
	for began, pause := time.Now(), time.Duration(0); ; {
		select {
		case <-time.After(pause):
		case <-d.cluster.news:
		case <-d.ctx.Done():
			return
		}
		master, err := d.master()
		if err != nil {
			if cfg, _ := d.host.Config(); cfg != nil && cfg.Cluster != nil {
				d.log.warn(err.Error())
			}
			d.cluster.seen.Store(nil)
			pause = gate.Never
			continue
		}
		report := master.Node.Observe(d.ctx)
		d.cluster.seen.Store(&metrics.Cluster{Report: report, Guarded: guarded})
		turns, err := master.Store.Read(d.ctx, report)
		if err == nil {
			guarded = follower.Look(d.ctx, master, report, turns)
			d.cluster.seen.Store(&metrics.Cluster{Report: report, Guarded: guarded})
		}
		// Early in a boot, etcd may not yet answer whether a turn awaits this node's return.
		if pause = observeEvery; len(guarded) > 0 || err != nil && time.Since(began) < 2*observeEvery {
			pause = followEvery
		}
	}
}

// Cluster implements api.Service.
func (d *daemon) Cluster(ctx context.Context, req api.ClusterRequest) (answer api.ClusterAnswer, _ error) {
	if err := d.host.RequireConfig(req.Config); err != nil {
		return answer, err
	}
	d.cluster.asking.Lock()
	defer d.cluster.asking.Unlock()
	if err := d.cluster.asks.Wait(ctx); err != nil { // at once, for a client that has gone
		return answer, api.Errorf(api.TooMany, "too many users are asking about the cluster")
	}
	master, err := d.master()
	if err != nil {
		return answer, err
	}
	if req.Target == "" {
		return api.ClusterAnswer{Cluster: master.Node.Observe(ctx)}, nil
	}
	target, err := guard.ParseTarget(string(req.Target))
	if err != nil {
		return answer, err
	}
	result, err := master.Guard(ctx, guard.Request{Target: target, AllowOutage: req.AllowOutage, Once: true, Say: func(string) {}})
	return api.ClusterAnswer{Cluster: result.Cluster, Safe: result.Outcome == guard.Safe, Cause: result.Cause}, err
}
