//go:build !quick

package lock_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"readygate/gate/lock"
	"readygate/test/fixture"
)

const leaseTTL = 15 * time.Second

func TestLock(t *testing.T) {
	fixture.EachEtcd(t, map[string]func(*testing.T, fixture.EtcdVersion){
		"a healthy etcd": func(t *testing.T, version fixture.EtcdVersion) {
			etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
			on := func(test func(*testing.T, *fixture.Etcd)) func(*testing.T) {
				return func(t *testing.T) { test(t, etcd) }
			}
			fixture.Together(t, map[string]func(*testing.T){
				"turns go in order":          on(testOrder),
				"a dead holder frees it":     on(testHolderDies),
				"a turn outlives its lease":  on(testLongTurn),
				"resume":                     on(testResume),
				"a lost place is noticed":    on(testLostPlace),
				"it shares with etcd's lock": on(testMutex),
			})
		},
		"etcd dies":      testEtcdDies,
		"etcd is full":   testFull,
		"a member hangs": testHungMember,
	})
}

func queue(name string) lock.Queue { return lock.Queue{Prefix: "/readygate/", Name: name} }

func holder(node string) lock.Holder { return lock.Holder{Node: node, Unit: "kube-apiserver.service"} }

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	t.Cleanup(cancel)
	return ctx
}

func join(t *testing.T, etcd *fixture.Etcd, name, node string) *lock.Ticket {
	t.Helper()
	ticket, err := lock.Join(patient(t), etcd.Client(), queue(name), holder(node))
	fixture.Must(t, err)
	t.Cleanup(ticket.Detach)
	return ticket
}

func hold(t *testing.T, ticket *lock.Ticket) *lock.Ticket {
	t.Helper()
	fixture.Must(t, ticket.Await(patient(t), func(lock.Ahead) {}))
	return ticket
}

// blocked waits until the ticket reports a queue that satisfies want, and fails if it gets the turn.
func blocked(t *testing.T, ticket *lock.Ticket, want func(lock.Ahead) bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	var last lock.Ahead
	err := ticket.Await(ctx, func(ahead lock.Ahead) {
		if last = ahead; want(ahead) {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("Await = %v after seeing %+v, want it still waiting", err, last)
	}
}

func behind(node string, waiting int) func(lock.Ahead) bool {
	return func(ahead lock.Ahead) bool { return ahead.Holder == holder(node) && ahead.Waiting == waiting }
}

func awaitLost(t *testing.T, ticket *lock.Ticket) {
	t.Helper()
	select {
	case <-ticket.Lost():
	case <-patient(t).Done():
		t.Fatal("the ticket is not lost")
	}
}

func notLost(t *testing.T, ticket *lock.Ticket) {
	t.Helper()
	select {
	case <-ticket.Lost():
		t.Fatal("the ticket is lost")
	default:
	}
}

func testOrder(t *testing.T, etcd *fixture.Etcd) {
	var tickets []*lock.Ticket
	for i := range 4 {
		tickets = append(tickets, join(t, etcd, "order", fmt.Sprint("m", i)))
	}
	hold(t, join(t, etcd, "order2", "a lock whose name begins the same"))
	for i, ticket := range tickets {
		hold(t, ticket)
		for waiting, later := range tickets[i+1:] {
			blocked(t, later, behind(fmt.Sprint("m", i), waiting))
		}
		fixture.Must(t, ticket.Release())
		notLost(t, ticket)
	}
	left, err := etcd.Client().Get(patient(t), "/readygate/locks/order/", clientv3.WithPrefix())
	if err != nil || left.Count != 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func testHolderDies(t *testing.T, etcd *fixture.Etcd) {
	first := hold(t, join(t, etcd, "dies", "m0"))
	second := join(t, etcd, "dies", "m1")
	first.Detach()
	blocked(t, second, behind("m0", 0))
	hold(t, second)
	if _, err := lock.Resume(patient(t), etcd.Client(), queue("dies"), holder("m0"), first.Saved()); !errors.Is(err, lock.ErrExpired) {
		t.Errorf("Resume = %v, want ErrExpired", err)
	}
}

func testLongTurn(t *testing.T, etcd *fixture.Etcd) {
	first := hold(t, join(t, etcd, "long", "m0"))
	blocked(t, join(t, etcd, "long", "m1"), func(a lock.Ahead) bool { return a.HeldFor > leaseTTL+2*time.Second })
	blocked(t, join(t, etcd, "long", "m2"), func(a lock.Ahead) bool {
		if a.HeldFor < 5*time.Second {
			t.Errorf("a newcomer sees the turn held for %v, want the time before it came too", a.HeldFor)
		}
		return true
	})
	notLost(t, first)
}

func testResume(t *testing.T, etcd *fixture.Etcd) {
	restart := func(ticket *lock.Ticket, node string) *lock.Ticket {
		text, err := json.Marshal(ticket.Saved())
		fixture.Must(t, err)
		ticket.Detach()
		var saved lock.Saved
		fixture.Must(t, json.Unmarshal(text, &saved))
		ticket, err = lock.Resume(patient(t), etcd.Client(), queue("resume"), holder(node), saved)
		fixture.Must(t, err)
		t.Cleanup(ticket.Detach)
		return ticket
	}
	first, second, third := hold(t, join(t, etcd, "resume", "m0")), join(t, etcd, "resume", "m1"), join(t, etcd, "resume", "m2")
	first, second = restart(first, "m0"), restart(second, "m1")
	blocked(t, third, func(a lock.Ahead) bool { return behind("m0", 1)(a) && a.HeldFor > leaseTTL+2*time.Second })
	fixture.Must(t, hold(t, first).Release())
	hold(t, second)
	blocked(t, third, behind("m1", 0))
}

func testLostPlace(t *testing.T, etcd *fixture.Etcd) {
	first, second := hold(t, join(t, etcd, "lost", "m0")), join(t, etcd, "lost", "m1")
	admin := etcd.Client()
	err := second.Await(patient(t), func(lock.Ahead) { _, _ = admin.Revoke(patient(t), clientv3.LeaseID(second.Saved().Lease)) })
	if !errors.Is(err, lock.ErrExpired) {
		t.Errorf("Await = %v, want ErrExpired", err)
	}
	awaitLost(t, second)
	fixture.Must(t, second.Release())
	notLost(t, first)
	_, err = admin.Delete(patient(t), "/readygate/locks/lost/", clientv3.WithPrefix())
	fixture.Must(t, err)
	awaitLost(t, first)
}

func testMutex(t *testing.T, etcd *fixture.Etcd) {
	session, err := concurrency.NewSession(etcd.Client())
	fixture.Must(t, err)
	mutex := concurrency.NewMutex(session, "/readygate/locks/mutex")
	fixture.Must(t, mutex.Lock(patient(t)))
	ticket := join(t, etcd, "mutex", "m0")
	blocked(t, ticket, func(a lock.Ahead) bool { return a.Holder.Node == "an unnamed etcd client" })
	fixture.Must(t, mutex.Unlock(patient(t)))
	hold(t, ticket)
	if err := mutex.TryLock(patient(t)); !errors.Is(err, concurrency.ErrLocked) {
		t.Errorf("TryLock = %v, want ErrLocked", err)
	}
}

func testEtcdDies(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
	first, second, third := hold(t, join(t, etcd, "l", "m0")), join(t, etcd, "l", "m1"), join(t, etcd, "l", "m2")
	ctx, cancel := context.WithCancel(patient(t))
	err := second.Await(ctx, func(lock.Ahead) {
		etcd.Stop()
		time.AfterFunc(3*time.Second, cancel)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Await = %v, want it to end with its context", err)
	}
	if err := third.Release(); err == nil || !strings.Contains(err.Error(), "etcd does not answer") {
		t.Errorf("Release = %v, want it to say that etcd does not answer", err)
	}
	awaitLost(t, first)
	notLost(t, second)
	etcd.Start()
	fixture.Must(t, first.Release())
	hold(t, second)
	blocked(t, join(t, etcd, "l", "m3"), func(a lock.Ahead) bool { return a.HeldFor > 2*time.Second })
	notLost(t, second)
}

func testFull(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
	first, second := hold(t, join(t, etcd, "l", "m0")), join(t, etcd, "l", "m1")
	etcd.SetNoSpace(true)
	client := etcd.Client()
	if _, err := lock.Join(patient(t), client, queue("l"), holder("m2")); !errors.Is(err, lock.ErrFull) {
		t.Errorf("Join = %v, want ErrFull", err)
	}
	if client.Ctx().Err() == nil {
		t.Error("Join left the client open")
	}
	fixture.Must(t, first.Release())
	hold(t, second)
}

func testHungMember(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Members: 3})
	victim := etcd.Members[0]
	if victim == etcd.Leader() {
		victim = etcd.Members[1]
	}
	// The holder's session must be on the member that hangs.
	client := etcd.Client(victim)
	first, err := lock.Join(patient(t), client, queue("l"), holder("m0"))
	fixture.Must(t, err)
	t.Cleanup(first.Detach)
	hold(t, first)
	client.SetEndpoints(etcd.Endpoints()...)
	second := join(t, etcd, "l", "m1")
	victim.Pause()
	blocked(t, second, func(a lock.Ahead) bool { return a.HeldFor > leaseTTL+3*time.Second })
	notLost(t, first)
	fixture.Must(t, first.Release())
	hold(t, second)
}

// With authentication on, etcd refuses the renewals that its gRPC proxy passes on.
func TestATurnBehindTheProxyNeverOutlivesItsLease(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Flags: []string{"--bcrypt-cost=4"}})
	etcd.EnableAuth()
	ticket, err := lock.Join(patient(t), etcd.Client(etcd.StartProxy()), queue("l"), holder("m0"))
	fixture.Must(t, err)
	defer ticket.Detach()
	hold(t, ticket)
	hold(t, join(t, etcd, "l", "m1"))
	select {
	case <-ticket.Lost():
	default:
		t.Error("two tickets have the turn")
	}
}
