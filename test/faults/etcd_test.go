//go:build !quick

package faults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/test/fixture"
)

func TestEtcd(t *testing.T) {
	t.Parallel()
	fixture.EachEtcd(t, map[string]func(*testing.T, fixture.EtcdVersion){
		"TLS":            testTLS,
		"one member":     testOneMember,
		"authentication": testAuthentication,
		"quorum":         testQuorum,
		"split":          testSplit,
		"cold start":     testColdStart,
	})
}

func etcdCheck(options string, endpoints ...string) check {
	return newCheck("etcd", "{endpoints: %q, %s}", strings.Join(endpoints, ","), options)
}

func showing(cert *fixture.Cert) string {
	return fmt.Sprintf(", cert: %s, key: %s", cert.CertFile, cert.KeyFile)
}

func testTLS(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, TLS: true})
	address, other := etcd.Members[0].Address, fixture.NewCA(t, "other-ca")
	trust, client := "ca: "+etcd.CA.CertFile, showing(etcd.ClientCert)
	etcdCheck(trust+client, address).opens(t)
	etcdCheck("insecure_skip_verify: true"+client, address).opens(t)
	expired := etcd.CA.Issue(t, fixture.CertSpec{NotAfter: time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC)})
	mismatched := &fixture.Cert{CertFile: etcd.ClientCert.CertFile, KeyFile: other.KeyFile}
	for _, c := range []struct{ options, cause string }{
		{"ca: " + other.CertFile + client, `signed by an unknown authority, "etcd-ca", want one in ` + other.CertFile},
		{trust + client + ", server_name: master-9", "its certificate is for localhost, 127.0.0.1, ::1, want master-9"},
		{trust, "wants a client certificate, and none is given"},
		{trust + showing(other.Issue(t, fixture.CertSpec{})), `is signed by "other-ca", which the server does not trust`},
		{trust + showing(expired), "rejected the client certificate: " + expired.CertFile + " expired at 2020-01-02T00:00:00Z"},
		{trust + showing(mismatched), "is another certificate's key"},
		{"", "if it speaks TLS, use https://"},
	} {
		etcdCheck(c.options, address).fails(t, address, c.cause)
	}

	// A certificate's name is its user.
	etcd.EnableAuth()
	etcdCheck(trust+client, address).opens(t)
	etcdCheck(trust+showing(etcd.CA.Issue(t, fixture.CertSpec{CommonName: "stranger"})), address).
		fails(t, `permission denied: user "stranger", of the client certificate, may not read /readygate/probe`)

	etcd.Stop()
	etcd.ServerCert = expired
	etcd.Members[0].Start()
	etcdCheck(trust+client, address).fails(t, "its certificate expired at 2020-01-02T00:00:00Z")
}

func testOneMember(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
	member := etcd.Members[0]
	etcdCheck("max_latency: 1m", member.URL).opens(t)
	etcdCheck("max_latency: 1us", member.URL).fails(t, "is too slow: a write took over", "want at most 1µs")
	etcdCheck("max_latency: 1us, write: false", member.URL).fails(t, "is too slow: a linearizable read took over")
	etcdCheck("", "https://"+member.Address).fails(t, "does not speak TLS", "use http://")

	stranger := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
	etcdCheck("require: all", member.URL, stranger.Members[0].URL).fails(t, "members of different clusters")
	stranger.Stop()

	learner := etcd.AddLearner()
	etcdCheck("", learner.URL).fails(t, learner.URL+": is a learner")
	etcdCheck("", learner.URL, member.URL).opens(t)

	etcd.SetNoSpace(true)
	etcdCheck("", member.URL).fails(t, "its database is full (alarm NOSPACE)")
	etcdCheck("write: false", member.URL).opens(t)
	etcd.SetNoSpace(false)
	etcdCheck("", member.URL).opens(t)

	etcd.SetAlarm(pb.AlarmType_CORRUPT, true)
	etcdCheck("", member.URL).fails(t, "(alarm CORRUPT)")
	etcdCheck("write: false", member.URL).fails(t, "(alarm CORRUPT)")
	etcd.SetAlarm(pb.AlarmType_CORRUPT, false)
	etcdCheck("write: false", member.URL).opens(t)
}

func testAuthentication(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Flags: []string{"--bcrypt-cost=4"}})
	url := etcd.Members[0].URL
	etcd.AddUser("gate", "SECRET", "/readygate/")
	etcd.AddUser("apiserver", "SECRET", "/registry/")
	etcd.AddUser("stranger", "SECRET", "")
	etcd.AddUser("reader", "SECRET", "")
	_, err := etcd.Client().RoleGrantPermission(t.Context(), "reader", "/readygate/probe", "", clientv3.PermissionType(clientv3.PermRead))
	fixture.Must(t, err)
	etcd.EnableAuth()
	as := func(user, password string) string {
		return fmt.Sprintf("username: %s, password_file: %s", user, fixture.WriteFile(t, fixture.Dir(t)+"/password", password, 0o600))
	}
	etcdCheck(as("gate", "SECRET\r\n"), url).opens(t)
	etcdCheck(as("reader", "SECRET")+", write: false", url).opens(t)
	etcdCheck("", url).fails(t, "has authentication on, and no username is given")
	etcdCheck(as("gate", "SECRET-wrong"), url).fails(t, `the password is wrong, or there is no user "gate"`)
	etcdCheck(as("stranger", "SECRET"), url).fails(t, `permission denied: user "stranger" may not read /readygate/probe`)
	etcdCheck(as("reader", "SECRET"), url).fails(t, `permission denied: user "reader" may not write /readygate/probe`)
	etcdCheck(as("apiserver", "SECRET"), url).fails(t, "may not read /readygate/probe", "set prefix", "such as /registry/readygate/")
	etcdCheck(as("apiserver", "SECRET")+", require: all, prefix: /registry/readygate/", url).opens(t)
	etcdCheck(as("gate", "SECRET")+", prefix: /registry/readygate", url).fails(t, "may not read /registry/readygate/probe")
}

func testQuorum(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Members: 3})
	some, all := etcdCheck("", etcd.Endpoints()...), etcdCheck("require: all", etcd.Endpoints()...)
	all.opens(t)

	first, second, third := etcd.Members[0], etcd.Members[1], etcd.Members[2]
	first.Pause()
	some.opens(t, "--stable-for", "2s")
	all.timesOut(t, first.URL+": accepts connections but does not answer")
	first.Stop()
	some.opens(t)
	all.fails(t, first.URL+": connection refused")

	second.Stop()
	some.fails(t, second.URL+": connection refused", third.URL+": has no leader: there is no quorum")
	etcdCheck("write: false", third.URL).fails(t, "has no leader")

	etcd.Start()
	flapping := fixture.Start(t, fixture.Readygate(t, fixture.Dir(t), append([]string{"wait", "--stable-for", "90s"}, some...)...))
	fixture.Eventually(t, func() error {
		etcd.MoveLeader()
		time.Sleep(500 * time.Millisecond)
		if log := flapping.Stderr(); !strings.Contains(log, "its leader has just changed") {
			return fmt.Errorf("a flapping leader is not named:\n%s", log)
		}
		return nil
	})
}

func testColdStart(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.NewEtcd(t, fixture.EtcdOptions{Version: version, Members: 3})
	first := etcd.Members[0]
	first.Start()
	newCheck("tcp", "%s", first.Address).opens(t)
	waiting := fixture.Start(t, fixture.Readygate(t, fixture.Dir(t), "wait", "--etcd", strings.Join(etcd.Endpoints(), ",")))
	etcdCheck("", etcd.Endpoints()...).fails(t, first.URL+": accepts connections but does not answer", "has no quorum yet")
	etcd.Members[1].Start()
	if result := waiting.Wait(t); result.Code != 0 {
		t.Errorf("want exit 0 once there is a quorum: %v", result)
	}
}

func testSplit(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Members: 3})
	all, lone := etcdCheck("require: all", etcd.Endpoints()...), etcd.Members[0]
	all.opens(t)
	lone.Stop()
	etcdCheck("require: all", etcd.Endpoints()[1:]...).opens(t)
	// On another peer port, or it would tell the others that they are no longer members.
	lone.Start("--force-new-cluster", "--listen-peer-urls", "http://"+fixture.FreeAddress(t))
	etcdCheck("", lone.URL).opens(t)
	all.fails(t, lone.URL+" and "+etcd.Members[1].URL+" have one cluster id but two leaders")
}
