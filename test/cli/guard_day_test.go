//go:build system

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func TestNothingRunsAfterTheTimeout(t *testing.T) {
	t.Parallel()
	h := guardedHost(t, fixture.StartEtcd(t, fixture.EtcdOptions{}), 0)
	h.write("conf.d/slow.yaml", "gates: {slow: {stable_for: 12s, checks: [file: DIR/key], holds: [etcd]}}")
	h.run("guard", "etcd", "--allow-outage", "--timeout=2s", "--", "touch", "ran").exits(124)
	equal(t, "the command ran", h.exists("ran"), false)
}

func TestEveryEtcdWithAMemberHereCounts(t *testing.T) {
	t.Parallel()
	main := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	events := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3, Flags: []string{"--initial-cluster-token=events"}})
	h := guardedHost(t, main, 0)
	h.write("conf.d/events.yaml", fmt.Sprintf("gates: {events: {checks: [etcd: %q], provided_by: etcd-events}}", events.Members[0].URL))
	h.eventually(0, "", "guard", "node", "--once")
	events.Members[2].Stop()
	for _, target := range []string{"node", "etcd-events", "containerd"} {
		h.eventually(1, `in the etcd of gate "events", m2 is down`, "guard", target, "--once")
	}
	h.eventually(0, "", "guard", "etcd", "--once")
}

func TestARollOutStopsAtTheFirstMasterThatItBreaks(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	a, b := guardedHost(t, etcd, 0), guardedHost(t, etcd, 1).serve()
	breaks := []string{"guard", "app", "--timeout=5s", "--", "touch", "app-down"}
	a.eventually(3, "the other masters' guards refuse", breaks...)
	b.eventually(124, "and it has not come back (gate \"app\": ", breaks...)
	equal(t, "the second master is broken", b.exists("app-down"), false)
	b.asUser().eventually(1, "cause: app.service on m0 is not back from its guard", "status", "--cluster").prints("m0 has had the turn for app.service")

	t.Log("root clears the turn")
	b.asUser().run("guard", "--clear", "--reason=mine").exits(125).endsSaying("only root")
	b.run("guard", "--clear").exits(2).endsSaying("--reason")
	b.run("guard", "--clear", "--reason=m0 is being rebuilt").exits(0).says("ended the turn of m0 for app.service")
	equal(t, "the record", b.only("guard-ended").Message, "the turn of m0 was cleared: m0 is being rebuilt")
	b.eventually(3, "", breaks...)

	t.Log("the broken master may mend itself under a guard, and then the others go on")
	b.run("guard", "app", "--", "rm", "app-down").exits(0)
	a.eventually(0, "", "guard", "app", "--once")
}

func TestTheTurnLastsWhileAnyProcessOfTheCommandDoes(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	a, b := guardedHost(t, etcd, 0).serve(), guardedHost(t, etcd, 1)
	// The child has closed the claim, as those of sudo and Python do.
	script := a.start("guard", "etcd", "--", "sh", "-c", "(exec 3<&-; echo running >&2; until [ -e go ]; do sleep 0.1; done) & wait").awaitSaying("running")
	script.Signal(syscall.SIGTERM)
	script.awaitSaying("a process that it started still runs")
	b.eventually(124, "m0 has had the turn", "guard", "etcd", "--timeout=6s")
	a.touch("go")
	script.end().exits(143)
	b.run("guard", "etcd").exits(0)

	t.Log("a guard within a guard goes on")
	a.run("guard", "etcd", "--", fixture.Binary(t), "guard", "app", "--timeout=1m", "--", "touch", "ran").exits(0).says("app.service is back")
	equal(t, "the inner command ran", a.exists("ran"), true)
}

// forceNewCluster restarts a member as the only one of its cluster.
func forceNewCluster(m *fixture.Member) {
	m.Stop()
	m.Start("--force-new-cluster")
	m.AwaitReady()
}

func TestAMemberThatThrowsItsPeersOutIsNotBack(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	h := guardedHost(t, etcd, 0)
	guard := h.start(append([]string{"guard", "etcd"}, pausing...)...).awaitSaying("running")
	forceNewCluster(etcd.Members[0])
	h.touch("go")
	guard.end().exits(3).endsSaying("etcd no longer has the same members", "the voters are down to 1")
}

func TestATurnEndsWhenItsHolderIsNoLongerAMember(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	a, dead := guardedHost(t, etcd, 0), guardedHost(t, etcd, 1)
	for etcd.Leader() != etcd.Members[1] {
		etcd.MoveLeader()
	}
	dead.run("guard", "node", "--", "true").exits(0)
	if etcd.Leader() == etcd.Members[1] {
		t.Error("the leader did not step down before its reboot")
	}
	a.eventually(0, "m1 has had the turn for node", "status", "--cluster")
	etcd.Members[1].Stop()
	etcd.Members[2].Stop()
	a.eventually(124, "if the command is to mend that, add --allow-outage", "guard", "etcd", "--timeout=3s", "--", "true").endsSaying("etcd has no quorum")
	forceNewCluster(etcd.Members[0])
	a.run("guard", "etcd", "--allow-outage", "--once", "--", "true").exits(0).says("it has the turn")
	a.eventually(0, "m1 is no longer a member", "history")
}

func TestASnapshotThatWasSavedUnderGuardBringsNoTurnBack(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: fixture.Etcd34})
	h, m, etcdctl := guardedHost(t, etcd, 0), etcd.Members[0], fixture.Tool(t, "etcdctl")
	list, err := etcd.Client().MemberList(t.Context())
	fixture.Must(t, err)
	peer := list.Members[0].PeerURLs[0]
	h.run("guard", "etcd", "--allow-outage", "--", etcdctl, "--endpoints", m.URL, "snapshot", "save", "DIR/snapshot").exits(0)
	m.Stop()
	fixture.Must(t, os.RemoveAll(m.DataDir()))
	fixture.Must(t, exec.Command(etcdctl, "snapshot", "restore", h.path("snapshot"), "--data-dir", m.DataDir(),
		"--name", m.Name, "--initial-cluster", m.Name+"="+peer, "--initial-advertise-peer-urls", peer).Run())
	etcd.Start()
	h.eventually(0, "m0 has had the turn for etcd.service", "status", "--cluster")
	h.run("guard", "etcd", "--allow-outage", "--once", "--", "true").exits(0).says("it has the turn")
}

func TestAFullEtcdAndARemovedMemberAreCalledSo(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	h := guardedHost(t, etcd, 2)
	h.eventually(0, "3 of 3 voters are up", "status", "--cluster")
	etcd.SetNoSpace(true)
	h.eventually(1, "3 of 3 voters are up, and a quorum is 2: but etcd is full (NOSPACE)", "status", "--cluster").prints("cause: etcd has the alarm NOSPACE")
	h.eventually(1, "readygate bypass app.service", "guard", "app", "--once").says("add --allow-outage")
	etcd.SetNoSpace(false)

	id, client := etcd.Members[2].Status().Header.MemberId, etcd.Client(etcd.Members[0])
	fixture.Eventually(t, func() error { // etcd refuses a change for some seconds after its start
		_, err := client.MemberRemove(t.Context(), id)
		return err
	})
	h.eventually(1, "cause: this node's etcd member has been removed from the cluster", "status", "--cluster")
}

func TestTheLastSchedulerThatWorksIsNotSpared(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	var masters []*host
	for i := range etcd.Members {
		h := guardedHost(t, etcd, i)
		h.write("conf.d/scheduler.yaml", "gates: {scheduler: {checks: [file: DIR/healthy], provided_by: kube-scheduler}}")
		masters = append(masters, h)
	}
	a, once := masters[0], []string{"guard", "kube-scheduler", "--once"}
	a.touch("healthy")
	masters[1].serve()
	masters[2].serve()
	a.eventually(1, "no other scheduler is healthy: it does not work on m1 or m2", once...)
	masters[1].eventually(0, "", once...)
	masters[2].touch("healthy")
	a.eventually(0, "", once...)
}

func TestAnEtcdThatRunsUnderALaterMountIsNotRestarted(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{})
	h, dir := guardedHost(t, etcd, 0), etcd.Members[0].DataDir()
	h.write("conf.d/disk.yaml", fmt.Sprintf("gates: {disk: {checks: [etcd_data: %q], holds: [etcd]}}", dir))
	h.eventually(0, "", "guard", "etcd", "--allow-outage", "--once")
	// The disk has an older copy of the same member's data, so only the running process gives it away.
	mounted := h.with(through(t, "unshare", "--mount", "sh", "-ec", `[ -e disk ] || cp -a "$0" disk; mount --bind disk "$0"; exec "$@"`, dir))
	for _, target := range []string{"etcd", "node"} {
		mounted.run("guard", target, "--allow-outage", short, "--", "touch", "ran").exits(124).endsSaying("is not on the disk that is mounted at " + dir)
	}
	equal(t, "the command ran", h.exists("ran"), false)
}
