//go:build !quick

package turn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

const leaseTTL = 15 * time.Second

func TestTickets(t *testing.T) {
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

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	t.Cleanup(cancel)
	return ctx
}

// A testTicket is the one ticket of a daemon of its own. It keeps the last news of its queue.
type testTicket struct {
	*ticket
	news    atomic.Pointer[string]
	turns   *Turns
	stop    context.CancelFunc
	warning error
}

// release gives up the place, and returns the daemon's warning.
func (t *testTicket) release() error {
	t.end(nil)
	t.turns.working.Wait()
	return t.warning
}

// detach stops the daemon.
func (t *testTicket) detach() {
	t.stop()
	_ = t.release()
}

func start(t *testing.T, client *clientv3.Client, name, node string, lease clientv3.LeaseID) (*testTicket, error) {
	ctx, stop := context.WithCancel(t.Context())
	place := &testTicket{stop: stop}
	place.turns = New(ctx, Node{
		Dir: t.TempDir(),
		Connect: func(context.Context, socket.HeldTurn) (*clientv3.Client, string, error) {
			return client, "/readygate/", nil
		},
		Warn: func(text string) { place.warning = errors.New(text) },
	})
	c := &claim{Lock: name, Unit: gate.Unit(node)} // all have this one hostname
	c.Lease.ID = lease
	err := place.turns.take(patient(t), c, func(text string) { place.news.Store(&text) })
	if place.ticket = c.ticket; err == nil {
		t.Cleanup(place.detach)
	}
	return place, err
}

func join(t *testing.T, etcd *fixture.Etcd, name, node string) *testTicket {
	t.Helper()
	place, err := start(t, etcd.Client(), name, node, clientv3.NoLease)
	fixture.Must(t, err)
	return place
}

func hold(t *testing.T, place *testTicket) *testTicket {
	t.Helper()
	select {
	case <-place.first:
	case <-patient(t).Done():
		t.Fatalf("the turn does not come: %v", context.Cause(place.alive))
	}
	return place
}

// blocked waits for fresh news of the queue that satisfies want, and fails if the turn comes.
func blocked(t *testing.T, place *testTicket, want func(string) bool) {
	t.Helper()
	place.news.Store(nil)
	fixture.Eventually(t, func() error {
		select {
		case <-place.first:
			t.Fatal("it has the turn, want it still waiting")
		default:
		}
		if news := place.news.Load(); news == nil {
			return errors.New("no news")
		} else if !want(*news) {
			return errors.New(*news)
		}
		return nil
	})
}

func behind(node string, waiting int) func(string) bool {
	end := "starting " + node
	if waiting > 0 {
		end += fmt.Sprintf("; %d more ahead of this node", waiting)
	}
	return func(news string) bool {
		return strings.HasSuffix(news, end)
	}
}

func heldOver(least time.Duration) func(string) bool {
	return func(news string) bool {
		_, rest, _ := strings.Cut(news, "turn for ")
		held, _ := time.ParseDuration(strings.Fields(rest)[0])
		return held > least
	}
}

func awaitLost(t *testing.T, place *testTicket) {
	t.Helper()
	fixture.Eventually(t, func() error {
		if cause := context.Cause(place.alive); !errors.Is(cause, errLost) {
			return fmt.Errorf("it is not lost: %w", cause)
		}
		return nil
	})
}

func notLost(t *testing.T, place *testTicket) {
	t.Helper()
	if errors.Is(context.Cause(place.alive), errLost) {
		t.Fatal("the ticket is lost")
	}
}

func testOrder(t *testing.T, etcd *fixture.Etcd) {
	var tickets []*testTicket
	for i := range 4 {
		tickets = append(tickets, join(t, etcd, "order", fmt.Sprint("m", i)))
	}
	hold(t, join(t, etcd, "order2", "a lock whose name begins the same"))
	for i, ticket := range tickets {
		hold(t, ticket)
		for waiting, later := range tickets[i+1:] {
			blocked(t, later, behind(fmt.Sprint("m", i), waiting))
		}
		fixture.Must(t, ticket.release())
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
	first.detach()
	blocked(t, second, behind("m0", 0))
	hold(t, second)
	late, err := start(t, etcd.Client(), "dies", "m0", first.lease)
	fixture.Must(t, err)
	awaitLost(t, late)
}

func testLongTurn(t *testing.T, etcd *fixture.Etcd) {
	first := hold(t, join(t, etcd, "long", "m0"))
	blocked(t, join(t, etcd, "long", "m1"), heldOver(leaseTTL+2*time.Second))
	blocked(t, join(t, etcd, "long", "m2"), func(news string) bool {
		if !heldOver(5 * time.Second)(news) {
			t.Errorf("a newcomer hears %q, want the time before it came too", news)
		}
		return true
	})
	notLost(t, first)
}

func testResume(t *testing.T, etcd *fixture.Etcd) {
	restart := func(ticket *testTicket, node string) *testTicket {
		ticket.detach()
		ticket, err := start(t, etcd.Client(), "resume", node, ticket.lease)
		fixture.Must(t, err)
		return ticket
	}
	first, second, third := hold(t, join(t, etcd, "resume", "m0")), join(t, etcd, "resume", "m1"), join(t, etcd, "resume", "m2")
	first, second = restart(first, "m0"), restart(second, "m1")
	blocked(t, third, func(news string) bool { return behind("m0", 1)(news) && heldOver(leaseTTL+2*time.Second)(news) })
	fixture.Must(t, hold(t, first).release())
	hold(t, second)
	blocked(t, third, behind("m1", 0))
}

func testLostPlace(t *testing.T, etcd *fixture.Etcd) {
	first, second := hold(t, join(t, etcd, "lost", "m0")), join(t, etcd, "lost", "m1")
	admin := etcd.Client()
	_, err := admin.Revoke(patient(t), second.lease)
	fixture.Must(t, err)
	awaitLost(t, second)
	fixture.Must(t, second.release())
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
	blocked(t, ticket, func(news string) bool { return strings.HasPrefix(news, "an unnamed etcd client has") })
	fixture.Must(t, mutex.Unlock(patient(t)))
	hold(t, ticket)
	if err := mutex.TryLock(patient(t)); !errors.Is(err, concurrency.ErrLocked) {
		t.Errorf("TryLock = %v, want ErrLocked", err)
	}
}

func testEtcdDies(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
	first, second, third := hold(t, join(t, etcd, "l", "m0")), join(t, etcd, "l", "m1"), join(t, etcd, "l", "m2")
	blocked(t, second, behind("m0", 0))
	etcd.Stop()
	if err := third.release(); err == nil || !strings.Contains(err.Error(), "etcd does not answer") {
		t.Errorf("Release = %v, want it to say that etcd does not answer", err)
	}
	awaitLost(t, first)
	notLost(t, second)
	etcd.Start()
	_ = first.release() // it tried as soon as it was lost, and else its lease runs out
	hold(t, second)
	blocked(t, join(t, etcd, "l", "m3"), heldOver(2*time.Second))
	notLost(t, second)
}

func testFull(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version})
	first, second := hold(t, join(t, etcd, "l", "m0")), join(t, etcd, "l", "m1")
	etcd.SetNoSpace(true)
	client := etcd.Client()
	if _, err := start(t, client, "l", "m2", clientv3.NoLease); !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Errorf("Join = %v, want NOSPACE", err)
	}
	if client.Ctx().Err() == nil {
		t.Error("Join left the client open")
	}
	fixture.Must(t, first.release())
	hold(t, second)
}

func testHungMember(t *testing.T, version fixture.EtcdVersion) {
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Version: version, Members: 3})
	victim := etcd.Members[0]
	if victim == etcd.Leader() {
		victim = etcd.Members[1]
	}
	// The holder's watch must be on the member that hangs.
	client := etcd.Client(victim)
	first, err := start(t, client, "l", "m0", clientv3.NoLease)
	fixture.Must(t, err)
	hold(t, first)
	client.SetEndpoints(etcd.Endpoints()...)
	second := join(t, etcd, "l", "m1")
	victim.Pause()
	blocked(t, second, heldOver(leaseTTL+3*time.Second))
	notLost(t, first)
	fixture.Must(t, first.release())
	hold(t, second)
}

// With authentication on, etcd refuses the renewals that its gRPC proxy passes on.
func TestATurnBehindTheProxyNeverOutlivesItsLease(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{Flags: []string{"--bcrypt-cost=4"}})
	etcd.EnableAuth()
	ticket, err := start(t, etcd.Client(etcd.StartProxy()), "l", "m0", clientv3.NoLease)
	fixture.Must(t, err)
	hold(t, ticket)
	hold(t, join(t, etcd, "l", "m1"))
	select {
	case <-ticket.alive.Done():
	default:
		t.Error("two tickets have the turn")
	}
}

func TestAnyValueIsSafeToShow(t *testing.T) {
	for text, want := range map[string]string{
		``:                                       "an unnamed etcd client has had the turn for 2s and is still starting",
		`{"version":2,"node":"m0","new":[1]}`:    "m0 has had the turn for 2s and is still starting",
		`{"node":"a\nb\u001b[2J","unit":"u\rv"}`: `a\nb\x1b[2J has had the turn for 2s and is still starting u\rv`,
		`{"node":"m0","held_ms":-5000}`:          "m0 has had the turn for 2s and is still starting",
		// What version 1 writes, from a clock that is years off.
		`{"version":1,"node":"m0","unit":"api.service","since":"2016-01-02T03:04:05Z","held_ms":30000}`: "m0 has had the turn for 32s and is still starting api.service",
	} {
		if got := describeQueue([]*mvccpb.KeyValue{{Value: []byte(text)}}, 2*time.Second); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
