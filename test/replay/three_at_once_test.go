//go:build node

package replay

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// Kubernetes 1.0: three masters start kube-apiserver together on a new etcd, and
// those that lose a race exit. 27 of 41 parallel starts failed.

func TestThreeStandInsAtOnce(t *testing.T) {
	t.Parallel()
	const unit, rounds = "standin.service", 41
	standIn := fixture.Program(t, "./test/replay/standin")
	c := node.NewCluster(t, 3)
	p := controlplane.WithEtcd(t, c)
	for _, n := range c.Nodes {
		n.CopyIn(standIn, "/usr/local/bin/standin")
		n.WriteUnit(unit, "[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=notify\nExecStart=standin\nRestart=on-failure\n")
	}
	c.Boot()
	c.Must("systemctl", "start", controlplane.Etcd)

	failedStarts := func() (failed []node.Result) {
		for range rounds {
			c.Nodes[0].Eventually(controlplane.Etcdctl("del", "/registry/ranges/serviceips")...)
			for _, start := range c.Start("systemctl", "start", unit) {
				if r := start.Wait(); r.Code != 0 {
					failed = append(failed, r)
				}
			}
			c.Must("systemctl", "stop", unit)
		}
		return failed
	}

	failed := failedStarts()
	t.Logf("without readygate, %d of %d starts failed", len(failed), 3*rounds)
	var journals string
	for _, n := range c.Nodes {
		journals += n.Journal("-t", "standin")
	}
	if len(failed) == 0 || lacks(journals, "another master has just created it") != nil {
		t.Fatalf("the race did not show; the stand-ins said:\n%s", journals)
	}

	for _, n := range c.Nodes {
		hold(n, fmt.Sprintf(`
gates:
  etcd:
    checks:
      - %s
    holds: [standin.service]
    one_at_a_time: {until: serving}
  serving:
    checks: [http: "http://127.0.0.1:8080/readyz"]
`, p.EtcdCheck()))
	}
	if failed := failedStarts(); len(failed) > 0 {
		t.Fatalf("with readygate, %d of %d starts failed: %v", len(failed), 3*rounds, failed)
	}
	for _, n := range c.Nodes {
		awaitSamples(t, n, `readygate_fallbacks_total{reason="no_turn"} 0`, `readygate_turn_expirations_total{gate="etcd"} 0`)
	}
}

func TestThreeAPIServersAtOnce(t *testing.T) {
	t.Parallel()
	c := node.NewCluster(t, 3)
	p := controlplane.Complete(t, c)
	observeAll := func() (observers []*observer) {
		for _, n := range c.Nodes {
			observers = append(observers, observe(t, p, n))
		}
		return observers
	}

	t.Log("without readygate, the starts overlap")
	c.Boot()
	c.Must("systemctl", "start", controlplane.Etcd)
	observers := observeAll()
	c.Must("systemctl", "start", controlplane.APIServer)
	if overlap(t, c, observers) == nil {
		t.Fatal("three starts at once did not overlap")
	}

	t.Log("with the example config, on a new etcd whose keys come late, they do not")
	for _, n := range c.Nodes {
		n.PowerOff()
		n.Chroot("sh", "-c", "rm -r /var/lib/etcd/default /pki/etcd*")
		n.Enable(controlplane.Etcd, controlplane.APIServer, controlplane.Scheduler)
		hold(n, example(t, "config.yaml"))
	}
	c.Boot()
	observers = observeAll()
	starts := c.Start("systemctl", "start", controlplane.APIServer)
	for _, n := range c.Nodes {
		awaitHeld(t, n, controlplane.Etcd, "/pki/etcd.crt")
	}
	time.Sleep(4 * time.Second) // the other provisioner is slow
	for _, n := range c.Nodes {
		n.WriteFile("/pki/etcd-peer.key", "", 0o600) // created, and not written yet
		p.WriteCert(n, "etcd")
		awaitHeld(t, n, controlplane.Etcd, "/pki/etcd-peer.")
		p.WriteCert(n, "etcd-peer")
	}
	for _, n := range c.Nodes {
		n.AwaitActive(controlplane.Etcd)
	}
	for _, start := range starts {
		start.Must()
	}
	fixture.Must(t, overlap(t, c, observers))
	for _, n := range c.Nodes {
		n.AwaitActive(controlplane.Scheduler)
		wantProperty(t, n, controlplane.APIServer, "NRestarts", "0")
		saveHistory(t, n, "three-masters")
	}

	t.Log("when the holder's node dies in mid-turn, the others finish")
	c.Must("systemctl", "stop", controlplane.Scheduler, controlplane.APIServer)
	holder, others := c.Nodes[0], c.Nodes[1:]
	// This start never finishes, so the turn is sure to last until the power goes.
	holder.WriteUnit(controlplane.APIServer+".d/hang.conf", "[Service]\nExecStart=\nExecStart=sleep infinity\n")
	holder.Must("systemctl", "start", "--no-block", controlplane.APIServer)
	holder.AwaitProperty(controlplane.APIServer, "SubState", "start")
	starts = nil
	for _, n := range others {
		starts = append(starts, n.Start("systemctl", "start", controlplane.APIServer))
	}
	for _, n := range others {
		awaitHeld(t, n, controlplane.APIServer, holder.Name, "turn")
	}
	holder.PowerOff()
	for i, n := range others {
		starts[i].Must()
		n.Eventually(controlplane.Readyz()...)
		awaitSamples(t, n, `readygate_fallbacks_total{reason="no_turn"} 0`)
	}
}

// overlap waits for every apiserver, and reports one that began while another was starting.
func overlap(t *testing.T, c *node.Cluster, observers []*observer) error {
	t.Helper()
	type start struct {
		node     string
		from, to time.Duration
	}
	var starts []start
	for i, n := range c.Nodes {
		to := observers[i].unreadyAt()
		starts = append(starts, start{n.Name, began(t, n, controlplane.APIServer), to})
	}
	slices.SortFunc(starts, func(a, b start) int { return cmp.Compare(a.from, b.from) })
	for i, next := range starts[1:] {
		if previous := starts[i]; next.from < previous.to {
			return fmt.Errorf("%s began at least %v before %s was ready", next.node, previous.to-next.from, previous.node)
		}
	}
	return nil
}
