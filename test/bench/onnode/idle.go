//go:build node

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"readygate/test/bench/usage"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// idle watches the daemon of a master that has booted through the example
// config, unchanged. The other two masters run only etcd.
func idle(t testing.TB, span time.Duration) series {
	const daemon, samples = "readygate.service", 120
	config, err := os.ReadFile(filepath.Join(fixture.Root(t), "deploy/examples/config.yaml"))
	fixture.Must(t, err)
	cluster := node.NewCluster(t, 3)
	plane, master := controlplane.WithEtcd(t, cluster), cluster.Nodes[0]
	plane.AddAPIServer(master)
	plane.AddScheduler(master)
	for _, n := range cluster.Nodes {
		n.Enable(controlplane.Etcd)
	}
	master.Enable(controlplane.APIServer, controlplane.Scheduler)
	hold(master, string(config))
	cluster.Boot()
	master.AwaitActive(controlplane.Scheduler)
	time.Sleep(2 * time.Second) // for the turn to end and the boot to be recorded
	t.Logf("booted")

	pid := number(t, master, daemon, "MainPID")
	var rss []float64
	began, before := time.Now(), number(t, master, daemon, "CPUUsageNSec")
	for range samples {
		time.Sleep(span / samples)
		rss = append(rss, usage.Resident(t, master.Path(fmt.Sprintf("/proc/%d", pid))))
	}
	share := float64(number(t, master, daemon, "CPUUsageNSec")-before) / float64(time.Since(began))
	master.Must("readygate", "status") // every gate is still open
	return series{"rss": rss, "cpu": {100 * share}}
}
