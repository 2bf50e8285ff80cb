//go:build system

package probes

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/probes/etcd"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

// A master has one real member, and checks it as a node with no daemon does.
type master struct {
	*testing.T
	*fixture.Member
	cluster *fixture.Etcd
	dir     string
	peerURL string
	options string // of its etcd_data check
}

func newMaster(t *testing.T, version fixture.EtcdVersion, dir string) *master {
	cluster := fixture.NewEtcd(t, fixture.EtcdOptions{Version: version, Flags: []string{"--heartbeat-interval=20", "--election-timeout=100"}})
	return &master{T: t, Member: cluster.Members[0], cluster: cluster, dir: dir, options: "path: @/data"}
}

func (m *master) sh(script string) { m.Helper(); probetest.Sh(m.T, m.dir, script) }

func (m *master) run(dataDir string, flags ...string) {
	m.Start(append(flags, "--data-dir", m.dir+"/"+dataDir)...)
	m.AwaitReady()
}

// write gives keys values with a new uid, as an apiserver would, and has them reach the database.
func (m *master) write(keys, size int) {
	client := m.cluster.Client()
	for i := range keys {
		_, err := client.Put(m.Context(), fmt.Sprint("/registry/", i), rand.Text()+strings.Repeat("x", size))
		fixture.Must(m, err)
	}
	m.commit(client)
}

func (m *master) commit(client *clientv3.Client) {
	_, err := client.Defragment(m.Context(), m.URL)
	fixture.Must(m, err)
}

func (m *master) compact() {
	client := m.cluster.Client()
	_, err := client.Compact(m.Context(), m.Status().Header.Revision, clientv3.WithCompactPhysical())
	fixture.Must(m, err)
	m.commit(client)
}

func (m *master) restore(dataDir string) {
	m.sh(fmt.Sprintf("%s snapshot restore snapshot --data-dir %s --name m0 --initial-cluster m0=%s --initial-advertise-peer-urls %[3]s",
		fixture.Tool(m, "etcdctl"), dataDir, m.peerURL))
}

func (m *master) snapshot() {
	list, err := m.cluster.Client().MemberList(m.Context())
	fixture.Must(m, err)
	m.peerURL = list.Members[0].PeerURLs[0]
	m.sh(fixture.Tool(m, "etcdctl") + " --endpoints " + m.URL + " snapshot save snapshot")
}

// wants checks the data and, while the member runs, that the etcd check says the same. It returns the cause.
func (m *master) wants(cause string) string {
	m.Helper()
	probes := linked(m.T, m.dir, fmt.Sprintf("disk: {checks: [etcd_data: {%s}]}, etcd: {checks: [etcd: %q]}", m.options, m.URL))
	cause = strings.ReplaceAll(cause, "@", m.dir)
	if m.Process != nil && !m.Process.Exited() {
		want := cause
		if want != probetest.Passes {
			want = "etcd " + m.URL + ": " + cause
		}
		probetest.Want(m.T, probes["etcd"].Check(m.Context()), want)
	}
	err := probes["disk"].Check(m.Context())
	probetest.Want(m.T, err, cause)
	return fmt.Sprint(err)
}

// accept runs the command that the cause gives.
func (m *master) accept(cause string) {
	m.Helper()
	_, command, _ := strings.Cut(cause, "run: ")
	m.sh(command)
	m.wants(probetest.Passes)
}

func TestEtcdIdentity(t *testing.T) {
	fixture.EachEtcd(t, map[string]func(*testing.T, fixture.EtcdVersion){
		"a new cluster":   testNewCluster,
		"what is meant":   testIntendedChanges,
		"all keys change": testNoCommonRevision,
		"a log apart":     testLogApart,
	})
}

func testNewCluster(t *testing.T, version fixture.EtcdVersion) {
	m := newMaster(t, version, fixture.Dir(t))
	m.wants(probetest.Passes)
	m.run("data")
	m.wants(probetest.Passes)
	m.write(50, 3000)
	m.wants(probetest.Passes)
	id := m.Status().Header.ClusterId
	m.Stop()
	m.sh("mv data disk")
	m.wants("@/data has lost its data: mount…")

	m.run("data")
	if m.Status().Header.ClusterId != id {
		t.Fatal("the new cluster has another id, so this proves too little")
	}
	m.wants("@/data holds a new, empty cluster in place of this member's data: mount its disk or restore a snapshot; to start empty on purpose, run: rm @/state/…")
	m.write(60, 10)
	const another = "@/data holds another cluster's data than this member had: mount its disk or restore a snapshot; to accept this data, run: rm @/state/…"
	m.wants(another)
	m.Stop()
	m.sh("mv data new; mv disk data")
	m.wants(probetest.Passes)

	m.options = "path: @/typo"
	m.wants("@/typo has lost its data, which was in @/data: mount…")
	m.run("typo")
	m.accept(m.wants("@/typo holds a new, empty cluster in place of this member's data, which was in @/data: mount…"))
	m.Stop()

	m.options = "path: @/data"
	m.sh("cp -r new/member/snap data/member")
	m.accept(m.wants(another))
	m.sh("head -c 20000 /dev/urandom >data/member/snap/db")
	m.accept(m.wants("cannot tell whose data is in @/data: @/data/member/snap/db is damaged; restore a snapshot or…"))
}

func testIntendedChanges(t *testing.T, version fixture.EtcdVersion) {
	m := newMaster(t, version, fixture.Dir(t))
	m.run("data")
	m.write(50, 100)
	m.snapshot()
	m.sh("mkdir backup; cp -r data/member backup")
	m.write(20, 100)
	m.compact()
	m.wants(probetest.Passes)

	restart := func(script, dataDir string, flags ...string) {
		t.Helper()
		m.Stop()
		if m.sh(script); strings.HasSuffix(script, "# restore") {
			m.restore(dataDir)
		}
		m.options = "path: @/" + dataDir
		m.wants(probetest.Passes)
		m.run(dataDir, flags...)
		m.write(5, 100)
		m.wants(probetest.Passes)
	}
	restart("true", "data", "--force-new-cluster")
	restart("cp -r backup/member data # as kubeadm rolls an upgrade back", "data")
	restart("cp -a data copy; rm -r data", "copy")
	restart("rm -r copy # restore", "copy")
	restart("rm -r copy # restore", "restored")
	m.Stop()
	m.sh("rm -r restored")
	m.wants("@/restored has lost its data: mount…")
}

func testNoCommonRevision(t *testing.T, version fixture.EtcdVersion) {
	m := newMaster(t, version, fixture.Dir(t))
	m.run("data")
	m.write(3, 10)
	m.wants(probetest.Passes)
	m.snapshot()
	m.write(3, 10)
	m.compact()
	m.wants(probetest.Passes)
	m.Stop()
	m.sh("rm -r data")
	m.restore("data")
	m.accept(m.wants("@/data holds data that has no revision in common with what this member had, so it may be another cluster's…"))
}

func testLogApart(t *testing.T, version fixture.EtcdVersion) {
	m := newMaster(t, version, fixture.Dir(t))
	m.options = "path: @/data, wal_dir: @/log"
	m.run("data", "--wal-dir", m.dir+"/log")
	m.write(3, 10)
	m.wants(probetest.Passes)
	m.Stop()
	m.sh("rm -r log")
	m.wants("@/data has lost member/wal: mount…")
	m.sh("rm -r data")
	m.run("data", "--wal-dir", m.dir+"/log")
	m.wants("@/data holds a new, empty cluster…")
}

func TestEtcdDataIsReadWhileEtcdRewritesIt(t *testing.T) {
	m := newMaster(t, fixture.Etcd37, fixture.Dir(t))
	m.run("data", "--backend-batch-interval=1ms")
	m.write(40, 2000)
	probe := linked(t, m.dir, "disk: {checks: [etcd_data: @/data]}")["disk"]
	ctx, stop := context.WithCancel(t.Context())
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stop()
	checking.Go(func() {
		for ctx.Err() == nil {
			probetest.Want(t, probe.Check(t.Context()), probetest.Passes)
		}
	})
	for round := range 10 {
		m.write(10+4*round, 2000)
		m.compact()
	}
}

func TestRootMayUseTheReserveOfAFullDisk(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	const full = "the disk of @/disk is full: it has no space left for etcd"
	playLocal(t, probetest.Tmpfs(t), []localStep{
		{"truncate -s 16M image; mkfs.ext4 -q -m 20 image; mkdir disk; mount -o loop image disk; chmod 777 disk", "etcd_data: {path: @/disk, user: 54321}", ""},
		{"fallocate -l $(df -B1 --output=avail disk | tail -1) disk/a", "etcd_data: {path: @/disk, user: 54321}", full},
		{"", "etcd_data: @/disk", ""},
		{"i=0; while fallocate -l 16K disk/$i; do i=$((i+1)); done", "etcd_data: @/disk", full},
	})
}

// The other members serve, so the apiserver may start while this one is held, but not once it runs on the wrong data.
func TestAMemberThatLostItsDataClosesTheEtcdGateOnlyWhileItRuns(t *testing.T) {
	cluster := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	_, err := cluster.Client().Put(t.Context(), "key", rand.Text())
	fixture.Must(t, err)
	own, dir := cluster.Members[0], fixture.Dir(t)
	_, err = cluster.Client().Defragment(t.Context(), own.URL)
	fixture.Must(t, err)
	probes := linked(t, dir, fmt.Sprintf("disk: {checks: [etcd_data: %s]}, etcd: {checks: [etcd: %q]}", own.DataDir(), strings.Join(cluster.Endpoints(), ",")))
	passes := func() error { return probes["etcd"].Check(t.Context()) }
	fixture.Eventually(t, passes)
	own.Stop()
	probetest.Sh(t, dir, "mv "+own.DataDir()+" disk")
	probetest.Want(t, probes["disk"].Check(t.Context()), "…has lost its data…")
	fixture.Eventually(t, passes)

	own.Start("--initial-cluster", "m0=http://127.0.0.1:1", "--initial-advertise-peer-urls", "http://127.0.0.1:1")
	own.AwaitReady()
	fixture.Eventually(t, func() error {
		if err := passes(); err == nil {
			t.Fatal("passes beside a member that has begun a new cluster")
		} else if !strings.Contains(err.Error(), "holds a new, empty cluster") {
			return err
		}
		return nil
	})
}

func TestADiskThatIsMountedOverARunningEtcd(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.Sh(t, "/", "ip link set lo up")
	const hidden = "the running etcd (pid …) is not on the disk that is mounted at @/data/member/…, but on a directory that this mount hides; …"
	for _, version := range fixture.EtcdVersions() {
		m := newMaster(t, version, probetest.Tmpfs(t))
		m.run("data")
		m.write(3, 10)
		m.sh("cp -a data disk")
		m.wants(probetest.Passes)
		m.sh("mount --bind disk data")
		if cause := m.wants(hidden); !etcd.RunsElsewhere(cause) {
			t.Errorf("RunsElsewhere does not know %s", cause)
		}
		m.Stop()
		m.wants(probetest.Passes)
		m.run("data")
		m.wants(probetest.Passes)
		m.Stop()
	}

	// As in a pod, which knows the directory by another name. No run has seen it before.
	m := newMaster(t, fixture.Etcd35, probetest.Tmpfs(t))
	m.sh("mkdir data inside disk")
	m.Process = fixture.Start(t, exec.Command("unshare", "-m", "sh", "-ec", `cd "$0"; mount --bind data inside; exec "$@"`, m.dir,
		fixture.EtcdBinary(t, fixture.Etcd35), "--data-dir", "inside", "--listen-client-urls", m.URL, "--advertise-client-urls", m.URL))
	m.AwaitReady()
	m.sh("mount --bind disk data")
	m.wants(hidden)
}
