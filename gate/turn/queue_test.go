//go:build !quick

package turn

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

// A daemon is one master's Turns, whose gate "until" opens when ready is closed.
type daemon struct {
	*Turns
	t      *testing.T
	stop   func()
	ready  chan struct{}
	events chan gate.Event
}

func startDaemon(t *testing.T, etcd *fixture.Etcd, dir string) *daemon {
	ctx, cancel := context.WithCancel(t.Context())
	d := &daemon{t: t, ready: make(chan struct{}), events: make(chan gate.Event, 10)}
	d.Turns = New(ctx, Node{
		Dir: dir, Record: func(e gate.Event) { d.events <- e }, Warn: func(text string) { t.Error(text) },
		Connect: func(context.Context, socket.HeldTurn) (*clientv3.Client, string, error) {
			return etcd.Client(), "/readygate/", nil
		},
		AwaitUntil: func(ctx context.Context, held socket.HeldTurn, _ gate.Request) gate.Name {
			select {
			case <-d.ready:
			case <-ctx.Done():
			}
			return held.Until
		},
	})
	d.stop = func() {
		cancel()
		d.working.Wait()
	}
	t.Cleanup(d.stop)
	d.Resume()
	return d
}

func (d *daemon) join(wait gate.EventID) gate.Place {
	gates := []gate.Gate{{Name: "etcd", Turn: &gate.Turn{Lock: "l", Until: "until", MaxTurn: time.Hour}}}
	return d.Queue(gates, socket.WaitRequest{ID: wait}, 0, func(string) {}).Join(nil, func() {})
}

func (d *daemon) records(want gate.EventType) {
	d.t.Helper()
	select {
	case e := <-d.events:
		if e.Type != want {
			d.t.Fatalf("it recorded %v, want %s", e, want)
		}
	case <-patient(d.t).Done():
		d.t.Fatalf("it has not recorded %s", want)
	}
}

// stands waits until the place is held or, if cause is given, has that cause.
func stands(t *testing.T, place gate.Place, cause string) gate.Place {
	t.Helper()
	fixture.Eventually(t, func() error {
		if held, span := place.Standing(); held != (cause == "") || !strings.Contains(span.Cause, cause) {
			return fmt.Errorf("held is %v: %s", held, span.Cause)
		}
		return nil
	})
	return place
}

func TestFromTheQueueToTheEndOfATurn(t *testing.T) {
	t.Parallel()
	const queued = "has had the turn"
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{})
	dirA, dirB := t.TempDir(), t.TempDir()
	a, b, c := startDaemon(t, etcd, dirA), startDaemon(t, etcd, dirB), startDaemon(t, etcd, t.TempDir())

	stands(t, c.join("C"), "").Leave()
	if !stands(t, a.join("A"), "").Keep() {
		t.Fatal("the turn is not kept")
	}
	a.records(gate.TurnTaken)
	stands(t, b.join("B"), queued)
	last := stands(t, c.join("C2"), "1 more ahead")

	// Restarts keep the turn and the place.
	a.stop()
	b.stop()
	a, b = startDaemon(t, etcd, dirA), startDaemon(t, etcd, dirB)
	next := stands(t, b.join("B"), queued)
	close(a.ready)
	a.records(gate.TurnEnded)
	stands(t, next, "").Keep()
	b.records(gate.TurnTaken)
	if last.Keep() {
		t.Fatal("two masters have the turn")
	}

	// A turn that is lost expires, and a place that is lost is taken anew.
	last = stands(t, c.join("C3"), queued)
	_, err := etcd.Client().Delete(patient(t), "/readygate/locks/", clientv3.WithPrefix())
	fixture.Must(t, err)
	b.records(gate.TurnExpired)
	stands(t, last, "").Leave()
	for _, d := range []*daemon{a, b, c} {
		d.working.Wait()
		if left, _ := os.ReadDir(d.node.Dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}

	etcd.SetNoSpace(true)
	stands(t, c.join("C4"), "").Keep()
	c.records(gate.FallbackTaken)
}
