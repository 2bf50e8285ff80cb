//go:build node

package guard

import (
	"strings"
	"testing"

	"readygate/test/guard/scenario"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

const etcdctl = "export ETCDCTL_ENDPOINTS=https://127.0.0.1:2379 ETCDCTL_CACERT=/pki/ca.crt ETCDCTL_CERT=/pki/client.crt ETCDCTL_KEY=/pki/client.key\n"

// bootEtcd starts a member on each node, with no readygate yet.
func bootEtcd(t *testing.T, c *node.Cluster) *controlplane.ControlPlane {
	p := controlplane.WithEtcd(t, c)
	for _, n := range c.Nodes {
		n.Enable(controlplane.Etcd)
	}
	c.Boot()
	for _, n := range c.Nodes {
		n.AwaitActive(controlplane.Etcd)
	}
	return p
}

func wantExit(t *testing.T, r node.Result, code int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, part) {
			t.Errorf("want exit %d and %q, got %v", code, part, r)
		}
	}
}

// makeMistakes edits etcd's settings on one of three healthy masters, and leaves them as they were.
func makeMistakes(t *testing.T, n, other *node.Node) {
	const settings = "/etc/default/etcd"
	good, oneLine := n.ReadFile(settings), n.ReadFile("/etc/readygate/config.yaml")
	for _, config := range []string{n.Must("readygate", "init", "--explicit") + "\n", oneLine} {
		n.WriteFile("/etc/readygate/config.yaml", config, 0o644)
		n.WriteFile(settings, good+"ETCD_FORCE_NEW_CLUSTER=true\n", 0o644)
		scenario.WantRefusal(t, n, "etcd", "force-new-cluster")
		n.WriteFile(settings, good+"ETCD_CLIENT_CRL_FILE=/pki/none.crl\n", 0o644)
		scenario.WantRefusal(t, n, "node", "/pki/none.crl does not exist")
		n.WriteFile(settings, good, 0o644)
	}

	t.Log("etcd reads its CA only at its start")
	const needed = `curl -fsS http://127.0.0.1:10290/metrics | grep '^readygate_restart_needed.*etcd.service.* '"$0"'$'`
	n.Must("touch", "/pki/ca.crt")
	n.Eventually("sh", "-c", needed, "1")
	n.Must("readygate", "wait", "etcd", "etcd-member") // their stable_for began again with the earlier faults
	wantExit(t, n.Run("readygate", "status"), 0, "/pki/ca.crt", "readygate guard etcd.service --restart")

	t.Log("only etcd itself can find this one")
	n.WriteFile(settings, good+"ETCD_AUTO_COMPACTION_RETENTION=weekly\n", 0o644)
	wantExit(t, n.Run("readygate", "guard", "etcd", "--timeout=15s", "--restart"), 3, "cause: etcd.service has failed: ", "weekly")
	wantExit(t, other.Run("readygate", "status", "--cluster"), 1, "etcd.service on "+n.Name+" is not back")
	n.WriteFile(settings, good, 0o644)
	n.Must("readygate", "guard", "etcd", "--restart")
	other.Eventually("readygate", "status", "--cluster")
	n.Eventually("sh", "-c", needed, "0")
}
