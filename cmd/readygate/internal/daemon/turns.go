package daemon

import (
	"context"
	"fmt"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/turn"
	"readygate/probes/etcd"
)

// newTurns gives turns their way to etcd, and to what runs the units.
func (d *daemon) newTurns(ctx context.Context) *turn.Turns {
	return turn.New(ctx, turn.Node{
		Dir: filepath.Join(d.opts.Paths.RuntimeDir, "turns"), Connect: d.etcdOf,
		AwaitUntil: d.Host.AwaitUntil, Record: d.record, Warn: d.log.warn,
		RuntimeOf: func(unit gate.Unit) turn.Runtime { return d.Host.Runtimes.Of(unit) },
	})
}

// etcdOf connects to the etcd in which a turn is kept.
func (d *daemon) etcdOf(ctx context.Context, held socket.HeldTurn) (client *clientv3.Client, prefix string, err error) {
	g, err := d.Host.GateOfTurn(held)
	if err != nil {
		return nil, "", err
	}
	for _, check := range g.Checks {
		if probe, ok := check.Probe.(*etcd.Probe); ok {
			client, err = probe.Connect(ctx)
			return client, probe.Prefix, err
		}
	}
	return nil, "", fmt.Errorf("gate %q no longer has an etcd check", g.Name)
}
