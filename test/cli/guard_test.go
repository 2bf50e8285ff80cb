//go:build system

package cli

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

// guardedHost returns the master of a member. It knows only that member's endpoint, as under kubeadm.
func guardedHost(t *testing.T, etcd *fixture.Etcd, i int) *host {
	tls := ""
	if etcd.CA != nil {
		tls = fmt.Sprintf(", ca: %s, cert: %s, key: %s", etcd.CA.CertFile, etcd.ClientCert.CertFile, etcd.ClientCert.KeyFile)
	}
	h := newHost(t, fmt.Sprintf(`cluster: {etcd: etcd}
gates:
  keys: {checks: [file: DIR/key, {file: DIR/never, start_only: true}], holds: [etcd]}
  etcd: {checks: [etcd: {endpoints: %q%s}], provided_by: etcd}
  app: {checks: [file: {path: DIR/app-down, absent: true}], provided_by: app}
  app-keys: {needs: [etcd], holds: [app]}
`, etcd.Members[i].URL, tls)).named(etcd.Members[i].Name)
	h.touch("key")
	return h
}

// pausing is a command that runs until the file "go" exists.
var pausing = []string{"--", "sh", "-c", "echo running >&2; until [ -e go ]; do sleep 0.1; done"}

// eventually repeats a command until it exits so, and says all that.
func (h *host) eventually(code int, text string, args ...string) (r result) {
	h.t.Helper()
	fixture.Eventually(h.t, func() error {
		if r = h.run(args...); r.Code != code || !strings.Contains(r.Stdout+r.Stderr, text) {
			return fmt.Errorf("want exit %d and %q from %q, got %v", code, text, args, r.Result)
		}
		return nil
	})
	return r
}

type clusterStatus struct {
	Members []struct {
		Name, State          string
		Own, Leader, Learner bool
		Alarms               []string
	}
	Voters    int
	Spare     int  `json:"spare_members"`
	HasQuorum bool `json:"has_quorum"`
}

func TestTheClusterAsRealEtcdShowsIt(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for _, version := range fixture.EtcdVersions() {
		cases[string(version)] = func(t *testing.T) {
			etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Members: 3, TLS: true})
			h := guardedHost(t, etcd, 0)
			once := []string{"guard", "etcd", "--once"}
			h.eventually(0, "3 of 3 voters are up", "status", "--cluster").prints("m0 (this node)", "leader", "1 more may fail")
			h.eventually(0, "", once...)

			etcd.SetNoSpace(true)
			h.eventually(1, "cause: etcd has the alarm NOSPACE", once...)
			etcd.SetNoSpace(false)

			etcd.AddLearner()
			status := decode[clusterStatus](h.eventually(0, `"learner":true`, "status", "--cluster", "--json"))
			equal(t, "members, voters and spare", []int{len(status.Members), status.Voters, status.Spare}, []int{4, 3, 1})

			etcd.Members[2].Pause()
			h.eventually(1, "without m0 only 1 of 3 members is left, want 2", once...).endsSaying("m2 is down (accepts connections but does not answer")
			h.eventually(0, "", "guard", "app", "--once")
			etcd.Members[2].Stop()
			etcd.Members[1].Stop()
			h.eventually(1, "cause: etcd has no quorum: m0 is unhealthy (has no leader", "status", "--cluster").prints("m1  ", "m2  ")
			h.run(once...).exits(1).endsSaying("etcd has no quorum")

			// With its only endpoint gone, it goes by the members that it remembers.
			etcd.Members[0].Stop()
			etcd.Members[1].Start()
			etcd.Members[2].Start()
			h.eventually(1, "2 of 3 voters are up", "status", "--cluster")
			restart := h.start(append([]string{"guard", "etcd"}, pausing...)...).awaitSaying("running")
			h.touch("go")
			restart.awaitSaying("waiting for etcd.service to be back")
			etcd.Members[0].Start()
			restart.end().exits(0).says("it is already down")
		}
	}
	together(t, cases)
}

func TestFiveMembersOfWhichOneIsReplaced(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 5})
	h, client, once := guardedHost(t, etcd, 0), etcd.Client(etcd.Members[0]), []string{"guard", "etcd", "--once"}
	h.eventually(0, "2 more may fail", "status", "--cluster")
	old := etcd.Members[4].Status().Header.MemberId
	etcd.Members[4].Stop()
	h.eventually(1, "1 more may fail", "status", "--cluster")
	h.eventually(0, "", once...)

	// etcd refuses a change for some seconds after its start.
	fixture.Eventually(t, func() error {
		_, err := client.MemberRemove(t.Context(), old)
		return err
	})
	h.eventually(0, "4 of 4 voters are up, and a quorum is 3", "status", "--cluster")
	peer := "http://" + fixture.FreeAddress(t)
	fixture.Eventually(t, func() error {
		_, err := client.MemberAdd(t.Context(), []string{peer})
		return err
	})
	h.eventually(1, "4 of 5 voters are up", "status", "--cluster")
	etcd.Members[3].Stop()
	h.eventually(1, "without m0 only 2 of 5 members are left, want 3", once...).endsSaying("it has been added, but has not started", "m3 is down")
}

// starve puts proxies before the members' peer ports. Once the result is
// called, the last member hears the leader's heartbeats, but gets no entries.
func starve(t *testing.T, etcd *fixture.Etcd) (begin func()) {
	client, victim := etcd.Client(), etcd.Members[len(etcd.Members)-1]
	entries := fmt.Sprintf("/raft/stream/msgapp/%x", victim.Status().Header.MemberId)
	list, err := client.MemberList(t.Context())
	fixture.Must(t, err)
	var starving atomic.Bool
	var proxies []*httptest.Server
	for _, member := range list.Members {
		peer, err := url.Parse(member.PeerURLs[0])
		fixture.Must(t, err)
		proxy := httputil.NewSingleHostReverseProxy(peer)
		proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
		proxy.ModifyResponse = func(r *http.Response) error {
			if starving.Load() && r.Request.URL.Path == entries {
				r.Body = emptied{r.Body}
			}
			return nil
		}
		server := httptest.NewServer(proxy)
		t.Cleanup(func() { _ = server.Config.Close() }) // Close would wait for the streams
		proxies = append(proxies, server)
		_, err = client.MemberUpdate(t.Context(), member.ID, []string{server.URL})
		fixture.Must(t, err)
	}
	// The victim dials the proxies only when its streams break. Restarted itself,
	// it would replay its log and might dial the old URLs first.
	victim.AwaitReady()
	for _, other := range etcd.Members[:len(etcd.Members)-1] {
		other.Stop()
		etcd.Start()
	}
	return func() {
		starving.Store(true)
		for _, server := range proxies {
			server.CloseClientConnections()
		}
	}
}

// emptied turns all that is read into a zero byte, which on that stream only keeps it alive.
type emptied struct{ io.ReadCloser }

func (e emptied) Read(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p)
	clear(p)
	return min(n, 1), err
}

func TestAMemberThatLags(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	h, begin := guardedHost(t, etcd, 0), starve(t, etcd)
	h.eventually(0, "", "guard", "etcd", "--once")
	client := etcd.Client(etcd.Members[0])
	fixture.Eventually(t, func() error {
		if etcd.Leader() == etcd.Members[2] {
			etcd.MoveLeader()
		}
		begin()
		var writers sync.WaitGroup
		for range 50 {
			writers.Go(func() {
				for range 40 {
					_, _ = client.Put(t.Context(), "load", "") // what counts is the lag
				}
			})
		}
		writers.Wait()
		if r := h.run("guard", "etcd", "--once"); r.Code != 1 || !strings.Contains(r.Stderr, "m2 is unhealthy (it lags more than 1000 entries behind), so without m0") {
			return fmt.Errorf("want a refusal that names the lag, got %v", r.Result)
		}
		return nil
	})
}

func TestTwoClustersCanSpareNothing(t *testing.T) {
	t.Parallel()
	one, other := fixture.StartEtcd(t, fixture.EtcdOptions{}), fixture.StartEtcd(t, fixture.EtcdOptions{Flags: []string{"--initial-cluster-token=other"}})
	h := newHost(t, fmt.Sprintf("cluster: {etcd: etcd}\ngates: {etcd: {checks: [etcd: '%s,%s']}}", one.Members[0].URL, other.Members[0].URL))
	h.eventually(1, "cause: there are two clusters", "guard", "node", "--once")
	h.serve().exposes("cluster_split 1", "cluster_spare_members 0")
}

func TestAMemberThatIsForcedIntoAClusterOfItsOwn(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	h, lone := guardedHost(t, etcd, 0), etcd.Members[2]
	h.eventually(0, "3 of 3 voters are up", "status", "--cluster")
	lone.Stop()
	lone.Start("--force-new-cluster", "--listen-peer-urls", "http://"+fixture.FreeAddress(t))
	h.eventually(1, "cause: there are two clusters with one id", "guard", "etcd", "--once")
}

func TestAClusterWithAuthentication(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for _, version := range fixture.EtcdVersions() {
		cases[string(version)] = func(t *testing.T) {
			etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
			etcd.AddUser("gate", "secret", "/mine/")
			etcd.EnableAuth()
			h := newHost(t, fmt.Sprintf("cluster: {etcd: etcd}\ngates: {etcd: {checks: [etcd: {endpoints: %q, username: gate, password_file: DIR/password, prefix: /mine/}]}}", etcd.Members[0].URL))
			h.write("password", "secret")
			h.eventually(0, "1 of 1 voters are up", "status", "--cluster")
			h.eventually(1, "needs --allow-outage", "guard", "etcd", "--once")
			h.run("guard", "etcd", "--allow-outage", "--", "true").exits(0).says("it has the turn, and --allow-outage overrides")
		}
	}
	together(t, cases)
}

func TestGuardsTakeTurns(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Members: 3})
	a, b := guardedHost(t, etcd, 0).serve(), guardedHost(t, etcd, 1)
	a.exposes("cluster_spare_members 1", "cluster_has_quorum 1", "cluster_own_member_up 1", "cluster_split 0")
	a.asUser().eventually(0, "", "guard", "etcd", "--once")
	a.asUser().eventually(0, "3 of 3 voters", "status", "--cluster")
	a.asUser().run("guard", "etcd", "--", "true").exits(125).endsSaying("only root")
	refused(t, socket.Forbidden, report(a, gate.Event{Type: gate.GuardEnded, Unit: "node"}))

	// A closed gate refuses before anything is run.
	a.remove("key")
	a.run("guard", "etcd", "--timeout=1s", "--", "touch", "ran").exits(124).
		says("it is not safe to restart etcd.service; gave up after").because(`it would not start again: gate "keys": ` + keyMissing)
	a.asUser().run("guard", "etcd", "--once").exits(1).endsSaying(keyMissing)
	equal(t, "the command ran", a.exists("ran"), false)
	a.only("guard-refused")
	a.run("bypass", "etcd.service", "--for=1h", "--reason=test").exits(0)
	a.eventually(0, "", "guard", "etcd", "--once")
	a.run("guard", "node", "--once").exits(1).endsSaying(keyMissing)
	a.touch("key")

	// A killed guard's turn lasts until its command is gone and its target is back.
	killed := a.start(append([]string{"guard", "app"}, pausing...)...).awaitSaying("running")
	a.exposes(`guard_active{target="app.service"} 1`)
	killed.Signal(syscall.SIGKILL)
	next := b.start("guard", "etcd", "--json", "--", "sh", "-c", "echo noise; exit 7").awaitSaying("m0 has had the turn for app.service since")
	a.touch("app-down")
	a.touch("go")
	b.eventually(124, "cause: m0 has had the turn", "guard", "node", "--timeout=5s")
	next.stillRuns()
	a.remove("app-down")
	ended := decode[struct {
		Outcome     string
		CommandExit int `json:"command_exit"`
	}](next.end().exits(7).says("noise").endsSaying("the command exited 7"))
	equal(t, "the result", fmt.Sprint(ended), "{back 7}")
	a.only("guard-ended")
	a.exposes(`guard_active{target="app.service"} 0`)

	b.run("guard", "app", "--timeout=5s", "--", "touch", "app-down").exits(3).endsSaying("DIR/app-down")
	b.only("guard-expired")
	b.remove("app-down")
	b.run("guard", "app").exits(0) // which ends that turn, since b has no daemon

	// A signal reaches the command.
	stopped := a.start("guard", "etcd", "--", "sh", "-c", "trap 'echo trapped >&2; exit 1' TERM; echo running >&2; while sleep 0.1; do :; done").awaitSaying("running")
	stopped.Signal(syscall.SIGTERM)
	stopped.end().exits(143).says("trapped")
	a.recorded(2, "guard-ended")

	// With no daemon, the turn of a killed guard outlasts its lease, until someone deletes it.
	killed = b.start(append([]string{"guard", "etcd"}, pausing...)...).awaitSaying("running")
	killed.Signal(syscall.SIGKILL)
	client := etcd.Client()
	keys, err := client.Get(t.Context(), "/readygate/guard/", clientv3.WithPrefix())
	fixture.Must(t, err)
	equal(t, "keys in etcd", len(keys.Kvs), 2)
	_, err = client.Revoke(t.Context(), clientv3.LeaseID(keys.Kvs[1].Lease))
	fixture.Must(t, err)
	next = a.start("guard", "etcd").awaitSaying("it is overdue, but only readygate on m1 can tell")
	a.only("guard-expired")
	b.touch("go")
	_, err = client.Delete(t.Context(), "/readygate/guard/", clientv3.WithPrefix())
	fixture.Must(t, err)
	next.end().exits(0)
}

func TestMastersBesideAnExternalEtcd(t *testing.T) {
	t.Parallel()
	// A real apiserver cannot be told to be unready.
	var status atomic.Int32
	status.Store(http.StatusOK)
	own := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
		_, _ = io.WriteString(w, "[-]shutdown failed\n")
	}))
	defer own.Close()
	defer other.Close()
	h := newHost(t, fmt.Sprintf(`cluster: {etcd: etcd, apiserver: api, masters: ["%s", "%s"]}
gates:
  etcd: {checks: [etcd: %q]}
  api: {checks: [apiserver: %q], provided_by: api}
`, own.Listener.Addr(), other.Listener.Addr(), fixture.StartEtcd(t, fixture.EtcdOptions{}).Members[0].URL, own.URL))
	h.eventually(0, other.URL, "status", "--cluster")
	h.eventually(0, "", "guard", "api", "--once")
	status.Store(http.StatusInternalServerError)
	h.eventually(1, "no other apiserver is ready: that of 127.0.0.1 is unhealthy (/healthz answers 500, failing: shutdown", "guard", "api", "--once")
}

func TestGuardUsage(t *testing.T) {
	t.Parallel()
	const gates = "gates: {keys: {checks: [file: /]}, db: {checks: [etcd: 'http://127.0.0.1:1']}}\n"
	h := newHost(t, gates)
	h.run("guard", "etcd", "--", "true").exits(2).says("has no cluster key", "cluster:", "etcd: db")
	h.run("status", "--cluster").exits(2).says("etcd: db")
	h.write("config.yaml", gates+"cluster: {etcd: keys}")
	h.run("guard", "etcd", "--once").exits(2).says(`config.yaml:2: cluster: gate "keys" has no etcd check`, "- etcd: {endpoints:")
	h.write("config.yaml", gates+"cluster: {etcd: db}")
	h.run("guard").exits(2).endsSaying("name one")
	h.run("guard", "etcd", "systemctl", "restart", "etcd").exits(2).endsSaying(`"--"`)
	h.run("guard", "etcd", "--").exits(2).endsSaying("command")
	h.run("guard", "pod/Etcd", "--once").exits(2).endsSaying("not a pod's name")
	h.run("guard", "etcd", "--", "DIR/none").exits(127)
	h.run("status", "--cluster", "keys").exits(2)
	h.run("guard", "etcd", "--restart", "--", "true").exits(2).endsSaying("--restart")
	h.run("guard", "etcd", "--manifest=DIR/config.yaml").exits(2).endsSaying("pod/NAME")
	h.run("guard", "pod/etcd", "--manifest=DIR/none").exits(2).endsSaying("DIR/none")
	h.run("guard", "pod/etcd", "--manifest=DIR/config.yaml").exits(2).endsSaying("DIR/config.yaml is no pod's manifest")
	h.write("other.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: other}, spec: {containers: [{name: main, image: pause}]}}")
	h.run("guard", "pod/etcd", "--manifest=DIR/other.yaml").exits(2).endsSaying("is the manifest of pod/other, want one of pod/etcd")
	h.run("guard", "etcd", "--clear", "--reason=x").exits(2).endsSaying("nothing else")
}

func TestTheDaemonPacesQuestionsAboutTheCluster(t *testing.T) {
	t.Parallel()
	h := newHost(t, "cluster: {etcd: db}\ngates: {db: {checks: [etcd: 'http://127.0.0.1:1']}}").serve()
	began := time.Now()
	for range 5 {
		_, err := h.client().Cluster(t.Context(), socket.ClusterRequest{})
		fixture.Must(t, err)
	}
	if took := time.Since(began); took < 990*time.Millisecond { // load can only add to it
		t.Errorf("five observations took %v, want four pauses of 250ms", took)
	}
}
