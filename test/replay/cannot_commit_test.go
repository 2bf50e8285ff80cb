//go:build node

package replay

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// openshift/origin, issue 6066: etcd listens but cannot commit, the apiserver is
// started against it, and /healthz waits time out with no hint why.

func TestEtcdCannotCommit(t *testing.T) {
	t.Parallel()
	const apiserver, stableFor = controlplane.APIServer, 10 * time.Second
	c := node.NewCluster(t, 3)
	p := controlplane.WithEtcd(t, c)
	n, peer := c.Nodes[0], c.Nodes[1]
	p.AddAPIServer(n)
	admin := p.CA.Issue(t, fixture.CertSpec{CommonName: "admin", Groups: []string{"system:masters"}})
	n.WriteFile("/pki/admin.pem", string(admin.CertPEM)+string(admin.KeyPEM), 0o600)
	for _, member := range c.Nodes {
		member.WriteUnit("etcd.service.d/small.conf", "[Service]\nEnvironment=ETCD_QUOTA_BACKEND_BYTES=8000000\n")
	}
	c.Boot()
	c.Must("systemctl", "start", controlplane.Etcd)
	// With two members left, cutting the link between them ends the quorum.
	c.Nodes[2].Must("systemctl", "stop", controlplane.Etcd)
	loseQuorum := func() {
		c.Partition(peer)
		fixture.Eventually(t, func() error { return lacks(n.Run(controlplane.Etcdctl("endpoint", "status")...).Stdout, "no leader") })
	}
	regainQuorum := func() {
		c.Heal()
		n.Eventually(controlplane.Etcdctl("--command-timeout=1s", "put", "quorum", "yes")...)
	}

	t.Log("without readygate, a wait for etcd's port lets the apiserver start with no quorum")
	n.WriteUnit(apiserver+".d/port.conf", "[Service]\nExecStartPre=bash -c 'until : </dev/tcp/127.0.0.1/2379; do sleep 1; done'\n")
	loseQuorum()
	n.Must("systemctl", "start", "--no-block", apiserver)
	fixture.Eventually(t, func() error {
		return lacks(n.Run("curl", "-s", "--max-time", "10", "--cacert", "/pki/ca.crt", "--cert", "/pki/admin.pem",
			"https://127.0.0.1:6443/healthz").Stdout, "[-]etcd failed: reason withheld")
	})

	t.Log("a wait for that apiserver names the failing sub-check, or etcd where its gate needs etcd")
	n.WriteFile(configPath, fmt.Sprintf(`
gates:
  etcd:
    stable_for: %v
    checks:
      - %s
    holds: [kube-apiserver.service]
  apiserver:
    needs: [etcd]
    checks:
      - %s
`, stableFor, p.EtcdCheck(), controlplane.APIServerCheck), 0o644)
	n.InstallReadygate()
	needing := n.Start("readygate", "wait", "apiserver", "--timeout", "8s")
	fixture.Eventually(t, func() error { // this apiserver exits and is restarted now and then
		alone := n.Run("readygate", "wait", "--apiserver", "{kubeconfig: "+controlplane.AdminConfig+", paths: /healthz}", "--timeout", "6s")
		return lacks(lastLine(wantExit(t, alone, 124).Stderr), "/healthz answers 500, failing: etcd")
	})
	wantText(t, lastLine(wantExit(t, needing.Wait(), 124).Stderr), "master-0:2379", "quorum")
	n.Must("systemctl", "stop", apiserver)

	t.Log("under NOSPACE the apiserver is held")
	n.Must("readygate", "units", "sync")
	regainQuorum()
	fillEtcd(t, n)
	n.Must(controlplane.Etcdctl("get", "quorum")...) // a read would have passed
	n.Must("systemctl", "start", "--no-block", apiserver)
	awaitHeld(t, n, apiserver, "NOSPACE")
	n.Must("systemctl", "stop", apiserver)
	emptyEtcd(t, n, peer)

	t.Log("with the quorum lost it is held")
	loseQuorum()
	start := n.Start("systemctl", "start", apiserver)
	awaitHeld(t, n, apiserver, "quorum")

	t.Log("with a flapping leader it is held, although writes commit now and then")
	awaitCheck := func(want gate.CheckState) {
		fixture.Eventually(t, func() error {
			return lacks(string(status(t, n, "etcd").Checks[0].State), string(want))
		})
	}
	for range 2 {
		term := memberStatus(t, n).RaftTerm
		regainQuorum()
		awaitCheck(gate.Passing)
		awaitHeld(t, n, apiserver, "without a break")
		loseQuorum()
		awaitCheck(gate.Failing)
		wantHeld(t, n, apiserver)
		if now := memberStatus(t, n).RaftTerm; now <= term {
			t.Fatalf("the raft term went from %d to %d, so no leader was elected", term, now)
		}
	}

	t.Log("it is released once writes have held for stable_for")
	healed := monotonic()
	regainQuorum()
	start.Must()
	if held := began(t, n, apiserver) - healed; held < stableFor {
		t.Fatalf("the apiserver began %v after the link was back, want at least %v", held, stableFor)
	}
	n.Eventually(controlplane.Readyz()...)
	saveHistory(t, n, "etcd-cannot-commit")
}

type etcdStatus struct {
	Header   struct{ Revision int }
	RaftTerm int
}

func memberStatus(t *testing.T, n *node.Node) etcdStatus {
	t.Helper()
	var members []struct{ Status etcdStatus }
	out := n.Eventually(controlplane.Etcdctl("endpoint", "status", "--write-out=json")...)
	if err := json.Unmarshal([]byte(out), &members); err != nil || len(members) != 1 {
		t.Fatalf("want one member's status, got %s (%v)", out, err)
	}
	return members[0].Status
}

func fillEtcd(t *testing.T, n *node.Node) {
	t.Helper()
	put := append([]string{"sh", "-c", `head -c 1000000 /dev/zero | tr '\0' x | "$@"`, "sh"}, controlplane.Etcdctl("put", "filler")...)
	fixture.Eventually(t, func() error { return lacks(n.Run(put...).Stderr, "database space exceeded") })
}

// emptyEtcd is the usual recovery from NOSPACE.
func emptyEtcd(t *testing.T, members ...*node.Node) {
	t.Helper()
	n := members[0]
	n.Eventually(controlplane.Etcdctl("del", "filler")...)
	n.Must(controlplane.Etcdctl("--command-timeout=1m", "compact", "--physical", strconv.Itoa(memberStatus(t, n).Header.Revision))...)
	for _, member := range members {
		member.Eventually(controlplane.Etcdctl("defrag")...)
	}
	n.Eventually(controlplane.Etcdctl("alarm", "disarm")...)
}
