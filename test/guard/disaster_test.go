//go:build node && slow

package guard

import (
	"testing"

	"readygate/test/guard/scenario"
	"readygate/test/node"
)

func TestDisasters(t *testing.T) {
	t.Parallel()
	c := node.NewCluster(t, 3)
	bootEtcd(t, c)
	first, recipes := c.Nodes[0], scenario.Scripts(t, "disaster.md", 3)
	for _, n := range c.Nodes {
		install(n)
		// Filling the default of 2 GB would take too long.
		n.Sh("echo ETCD_QUOTA_BACKEND_BYTES=4000000 >>/etc/default/etcd; readygate guard etcd --restart")
	}
	wantWell := func(voters string) {
		t.Helper()
		first.Eventually("sh", "-c", "readygate status --cluster | grep '^"+voters+" of "+voters+" voters'")
		first.Must("readygate", "wait", "etcd", "--timeout=2m")
		if got := first.Sh(etcdctl + "etcdctl get mark --print-value-only"); got != "saved" {
			t.Fatalf("the mark is %q", got)
		}
	}
	first.Sh(etcdctl + "etcdctl put mark saved")

	t.Log("etcd is full")
	first.Sh(etcdctl + "while head -c 500000 /dev/zero | etcdctl put filler; do sleep 0.1; done")
	first.Eventually("sh", "-c", "readygate status --cluster | grep '3 of 3 voters are up.*NOSPACE'")
	wantExit(t, first.Run("readygate", "guard", "etcd", "--once"), 1, "NOSPACE", "--allow-outage")
	first.Sh(etcdctl + recipes[0])
	wantWell("3")

	t.Log("a snapshot that was saved under a guard is restored")
	first.Sh(etcdctl + "readygate guard etcd -- etcdctl snapshot save /root/snapshot.db; etcdctl put mark later")
	for _, n := range c.Nodes[1:] {
		n.WriteFile("/root/snapshot.db", first.ReadFile("/root/snapshot.db"), 0o600)
	}
	c.Must("systemctl", "stop", "etcd")
	c.Must("sh", "-ec", recipes[1])
	wantWell("3")
	c.Nodes[1].Must("readygate", "guard", "etcd", "--timeout=1m", "--restart")

	t.Log("two members are lost")
	c.Nodes[1].PowerOff()
	c.Nodes[2].PowerOff()
	scenario.WantRefusal(t, first, "etcd", "etcd has no quorum")
	first.Sh(recipes[2])
	wantWell("1")
	first.Must("readygate", "guard", "etcd", "--allow-outage", "--restart")
	wantWell("1")
}
