//go:build !quick

package probes_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"readygate/gate"
	etcdcheck "readygate/probes/etcd"
	"readygate/test/fixture"
)

// Each fault's cause and exit code are in test/faults. These are what takes more than one run to show.
func TestEtcd(t *testing.T) {
	fixture.EachEtcd(t, map[string]func(*testing.T, fixture.EtcdVersion){
		"three members": testEtcdCluster,
		"prefix":        testEtcdPrefix,
		"credentials":   testEtcdCredentials,
	})
}

func testEtcdCluster(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.NewEtcd(t, fixture.EtcdOptions{Version: version, Members: 3})
	endpoints := strings.Join(etcd.Endpoints(), ",")
	some, all := newNetProbe(t, "etcd", "%s", endpoints), newNetProbe(t, "etcd", "{endpoints: %q, require: all}", endpoints)
	reader := newNetProbe(t, "etcd", "{endpoints: %q, write: false}", endpoints)
	if !some.fails(strings.Join(etcd.Endpoints(), ", ") + ": connection refused") {
		t.Error("a refusal is not marked cheap")
	}
	etcd.Start()
	for probe, writes := range map[netProbe]uint64{some: 10, all: 10, reader: 0} {
		// An election, or the cluster's own set-up, adds entries too.
		fixture.Eventually(t, func() error { return countEtcdWrites(etcd, probe, 10, writes) })
	}

	fixture.Eventually(t, func() error {
		before := time.Now()
		if err := some.run(); err != nil {
			return err
		}
		etcd.MoveLeader()
		err := some.run()
		if err == nil && time.Since(before) < 2*time.Second {
			t.Fatal("passes right after a change of leader")
		} else if err == nil || !strings.Contains(err.Error(), "its leader has just changed") {
			return fmt.Errorf("no change of leader between two close runs: %w", err)
		}
		return nil
	})

	// Whichever member it prefers, one of these rounds hangs that one.
	for _, member := range etcd.Members {
		fixture.Eventually(t, some.run)
		member.Pause()
		fixture.Eventually(t, func() error { return some.within(5 * time.Second) })
		all.timesOut(member.URL + ": accepts connections but does not answer")
		client, err := some.Probe.(*etcdcheck.Probe).Connect(t.Context())
		fixture.Must(t, err)
		_ = client.Close()
		member.Resume()
	}

	fixture.Eventually(t, all.run)
	etcd.Stop()
	all.fails("connection refused")
	etcd.Start()
	some.passesOrElects()
	fixture.Must(t, some.Probe.(*etcdcheck.Probe).Close())
	some.passesOrElects()
}

// passesOrElects allows for the election that follows a restart.
func (p netProbe) passesOrElects() {
	p.t.Helper()
	if err := p.run(); err != nil && !strings.Contains(err.Error(), "leader") {
		p.t.Errorf("fails with %q, want a pass", err)
	}
}

func countEtcdWrites(etcd *fixture.Etcd, probe netProbe, runs int, want uint64) error {
	leader := etcd.Leader()
	before := leader.Status()
	for range runs {
		if err := probe.run(); err != nil {
			return err
		}
	}
	after := leader.Status()
	if after.Header.Revision != 1 || after.DbSize != before.DbSize {
		return fmt.Errorf("the database grew from %v to %v", before, after)
	}
	if got := after.RaftIndex - before.RaftIndex; got != want {
		return fmt.Errorf("%d runs made %d raft entries, want %d", runs, got, want)
	}
	return nil
}

func testEtcdCredentials(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, TLS: true, Flags: []string{"--bcrypt-cost=4"}})
	dir := fixture.Dir(t)
	install := func(c *fixture.Cert) {
		fixture.WriteFile(t, dir+"/client.pem", string(c.CertPEM)+string(c.KeyPEM), 0o600)
	}
	probe := newNetProbe(t, "etcd", `{endpoints: [%q, %q], ca: %s, cert: %s/client.pem, server_name: localhost, username: gate, password_file: %[4]s/password}`,
		fixture.FreeAddress(t), etcd.Members[0].Address, etcd.CA.CertFile, dir)
	probe.fails("client.pem does not exist")
	install(etcd.CA.Issue(t, fixture.CertSpec{}))
	probe.fails("password does not exist")
	fixture.WriteFile(t, dir+"/password", "SECRET\n", 0o600)
	probe.passes()

	// The connection that is open must not vouch for credentials that have gone bad.
	install(fixture.NewCA(t, "other").Issue(t, fixture.CertSpec{}))
	probe.fails("rejected the client certificate")
	install(etcd.CA.Issue(t, fixture.CertSpec{NotAfter: time.Now().Add(3 * time.Second)}))
	_ = probe.run() // connects, unless the machine is very slow
	time.Sleep(3 * time.Second)
	probe.fails("client.pem expired at")
	install(etcd.CA.Issue(t, fixture.CertSpec{}))
	probe.passes()

	etcd.AddUser("gate", "SECRET", "/readygate/")
	etcd.EnableAuth()
	probe.passes()
	fixture.WriteFile(t, dir+"/password", "SECRET-wrong", 0o600)
	probe.fails("the password is wrong")
	connect := probe.Probe.(*etcdcheck.Probe).Connect
	if _, err := connect(t.Context()); err == nil || !strings.Contains(err.Error(), "the password is wrong") {
		t.Errorf("Connect = %v, want the password named", err)
	}
	fixture.WriteFile(t, dir+"/password", "SECRET", 0o600)
	probe.passes()
	etcd.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := connect(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Connect = %v, want it to end with its context", err)
	}
	etcd.Start()
	probe.passesOrElects()

	ctx, cancel = context.WithTimeout(t.Context(), fixture.Patience)
	client, err := connect(ctx)
	cancel()
	fixture.Must(t, err)
	defer client.Close()
	_, err = client.Put(t.Context(), "/readygate/locks/test", "")
	fixture.Must(t, err)
}

func testEtcdPrefix(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Flags: []string{"--bcrypt-cost=4"}})
	etcd.AddUser("apiserver", "SECRET", "/registry/")
	etcd.EnableAuth()
	probe := newNetProbe(t, "etcd", "{endpoints: %q, username: apiserver, password_file: %s, prefix: /registry/readygate}",
		etcd.Members[0].URL, fixture.WriteFile(t, fixture.Dir(t)+"/password", "SECRET", 0o600)).Probe.(*etcdcheck.Probe)
	client, err := probe.Connect(t.Context())
	fixture.Must(t, err)
	defer client.Close()
	_, err = client.Put(t.Context(), probe.Prefix+"locks/l/1", "")
	fixture.Must(t, err)
	all, err := etcd.Client().Get(t.Context(), "/", clientv3.WithPrefix())
	fixture.Must(t, err)
	if len(all.Kvs) != 1 || !strings.HasPrefix(string(all.Kvs[0].Key), "/registry/readygate/locks/l/") {
		t.Errorf("etcd holds %v, want one place under the prefix", all.Kvs)
	}
}

// A standIn has etcd's reads and none of its raft.
type standIn struct {
	pb.UnimplementedKVServer
	pb.UnimplementedMaintenanceServer
}

func (*standIn) Range(context.Context, *pb.RangeRequest) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{}, nil
}

func (*standIn) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{}, nil
}

func TestAStoreThatNamesNoLeaderCanBeRead(t *testing.T) {
	for _, hasStatus := range []bool{true, false} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		fixture.Must(t, err)
		server := grpc.NewServer()
		t.Cleanup(server.Stop)
		if pb.RegisterKVServer(server, &standIn{}); hasStatus {
			pb.RegisterMaintenanceServer(server, &standIn{})
		}
		go func() { _ = server.Serve(listener) }()
		newNetProbe(t, "etcd", "{endpoints: %q, write: false}", listener.Addr()).passes()
	}
}

// A slowLogin is a member on a busy machine. Each login costs it a bcrypt, whether or not the client waits.
type slowLogin struct {
	pb.UnimplementedAuthServer
	logins atomic.Int32
}

func (s *slowLogin) Authenticate(ctx context.Context, _ *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	if s.logins.Add(1) > 1 {
		return nil, rpctypes.ErrGRPCAuthFailed // so that the test need not wait
	}
	gate.Sleep(ctx, 4*time.Second)
	return &pb.AuthenticateResponse{Token: "token"}, nil
}

func TestASlowLoginIsNotBegunAgain(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	server, member := grpc.NewServer(), &slowLogin{}
	t.Cleanup(server.Stop)
	pb.RegisterAuthServer(server, member)
	go func() { _ = server.Serve(listener) }()
	probe := newNetProbe(t, "etcd", "{endpoints: %q, username: gate, password_file: %s}",
		listener.Addr(), fixture.WriteFile(t, fixture.Dir(t)+"/password", "SECRET", 0o600)).Probe.(*etcdcheck.Probe)

	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	client, err := probe.Connect(ctx)
	if err != nil {
		t.Fatalf("after %d logins: %v; want the first one to be waited for", member.logins.Load(), err)
	}
	_ = client.Close()
}
