//go:build node

package replay

import (
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// The commands are those of the docs.
func TestObserveThenEnforce(t *testing.T) {
	t.Parallel()
	const etcd, key = controlplane.Etcd, "/pki/etcd.key"
	n := node.New(t)
	controlplane.WithEtcd(t, n.Cluster())
	n.Enable(etcd)
	n.InstallReadygate()
	n.Boot()
	n.AwaitActive(etcd)
	observe, look, enforce := fixture.Recipe(t, "init --observe > /etc"), fixture.Recipe(t, "nothing would have"), fixture.Recipe(t, "/enforce: false/d")

	n.Sh(observe)
	observing := n.ReadFile(configPath)
	n.Must("systemctl", "restart", etcd)
	wantText(t, n.Eventually("sh", "-c", look), "nothing would have been held")

	t.Log("a bad key is on the record, holds nothing, and keeps the master from enforcing")
	n.Must("chown", "root", key)
	n.Run("systemctl", "restart", etcd)
	n.AwaitJournal("permission denied", "-u", etcd)
	wantText(t, n.Run("sh", "-c", look).Stdout, "would have held etcd.service", key)
	wantExit(t, n.Run("sh", "-c", enforce), 1)
	wantText(t, n.ReadFile(configPath), "enforce: false")

	t.Log("once that is mended, enforcing restarts nothing, and the same key holds etcd")
	n.Must("chown", "etcd", key)
	n.Eventually("systemctl", "restart", etcd)
	invocation := n.Property(etcd, "InvocationID")
	n.Eventually("sh", "-c", enforce)
	wantProperty(t, n, etcd, "InvocationID", invocation)
	n.Must("chown", "root", key)
	n.Must("systemctl", "restart", "--no-block", etcd)
	awaitHeld(t, n, etcd, key)

	t.Log("going back lets it start")
	n.WriteFile(configPath, observing, 0o644)
	n.Must("readygate", "units", "sync")
	n.Eventually("sh", "-c", `journalctl -b _SYSTEMD_INVOCATION_ID="$0" | grep -q 'permission denied'`, n.Property(etcd, "InvocationID"))
}
