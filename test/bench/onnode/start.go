//go:build node

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"readygate/test/bench/score"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

const lastKey = "/pki/etcd.key"

// gates has no stable_for and no turn, because the loops have none.
const gates = `gates:
  etcd-certs:
    checks:
      - cert: {path: /pki/etcd.crt, key: ` + lastKey + `, ca: /pki/ca.crt, readable_by: etcd}
    holds: [etcd.service]
  etcd:
    checks:
      - %s
    holds: [kube-apiserver.service]
  apiserver:
    needs: [etcd]
    checks:
      - %s
    holds: [kube-scheduler.service]
`

// startMasters starts two masters by turns. They differ only in how their units wait.
func startMasters(t testing.TB, rounds int) series {
	gated, plane := newMaster(t)
	hold(gated, fmt.Sprintf(gates, plane.EtcdCheck(), controlplane.APIServerCheck))
	looped, _ := newMaster(t)
	for unit, test := range map[string][]string{
		controlplane.Etcd:      {"test", "-s", lastKey},
		controlplane.APIServer: controlplane.Etcdctl("endpoint", "health"),
		controlplane.Scheduler: controlplane.Readyz(),
	} {
		looped.WriteUnit(unit+".d/wait.conf", fmt.Sprintf(
			"[Service]\nTimeoutStartSec=10min\nExecStartPre=sh -c 'until %s; do sleep 1; done'\n", strings.Join(test, " ")))
	}
	gated.Boot()
	looped.Boot()

	got := series{}
	for _, phase := range score.Phases(rounds, time.Second) {
		got["gates"] = append(got["gates"], score.Millis(startMaster(t, gated, phase)))
		got["loops"] = append(got["loops"], score.Millis(startMaster(t, looped, phase)))
	}
	return got
}

func units() []string {
	return []string{controlplane.Etcd, controlplane.APIServer, controlplane.Scheduler}
}

func newMaster(t testing.TB) (*node.Node, *controlplane.ControlPlane) {
	n := node.New(t)
	plane := controlplane.Complete(t, n.Cluster())
	for _, unit := range units() {
		n.WriteUnit(unit+".d/stop.conf", "[Service]\nKillSignal=SIGKILL\n") // only to shorten the rounds
	}
	return n, plane
}

// startMaster times a first start, with an empty etcd, by systemd's own record
// of the scheduler's. A node shares the host's monotonic clock.
func startMaster(t testing.TB, n *node.Node, phase time.Duration) time.Duration {
	key := n.Path(lastKey)
	fixture.Must(t, os.Rename(key, key+".new"))
	start := n.Start(append([]string{"systemctl", "start"}, units()...)...)
	for _, unit := range units() {
		n.AwaitProperty(unit, "SubState", "start-pre")
	}
	time.Sleep(time.Second/2 + phase)

	var arrived unix.Timespec
	fixture.Must(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &arrived))
	fixture.Must(t, os.Rename(key+".new", key))
	start.Must()
	started := time.Duration(number(t, n, controlplane.Scheduler, "ExecMainStartTimestampMonotonic")) * time.Microsecond
	took := started - time.Duration(arrived.Nano())
	if took <= 0 {
		t.Fatalf("the scheduler started %v before the key came", -took)
	}

	n.Must(append([]string{"systemctl", "stop"}, units()...)...)
	n.Must("systemctl", "reset-failed")
	n.Must("rm", "-r", "/var/lib/etcd/default")
	return took
}
