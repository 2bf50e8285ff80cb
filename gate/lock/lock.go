// Package lock lets masters take turns through a leased queue in etcd.
//
// The queue is laid out as the Mutex of etcd's concurrency package lays it out,
// so `etcdctl lock /readygate/locks/NAME` takes a turn in it too. Each place is a key
//
//	/readygate/locks/NAME/LEASE
//
// with the etcd check's prefix in place of /readygate/ if it has one,
// where LEASE is its lease's id in hexadecimal, and the key that was created
// first has the turn. Deleting a key, or revoking its lease, ends that turn.
// The value only informs those who wait, who accept any value. Version 1 is
//
//	{"version":1,"node":"master-0","unit":"kube-apiserver.service","since":"2026-01-02T03:04:05Z","held_ms":5000}
//
// The last two fields appear once the turn is held: when it began by the
// holder's clock, and how long ago that was when the value was last written.
//
// A concurrency.Session refreshes the lease, but Mutex.Lock is not called: it
// outlasts its deadline when etcd dies, gives up its place at any error, does
// not notice that its lease is gone, and cannot say who is ahead.
package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"readygate/gate"
)

const (
	leaseTTL       = 15 * time.Second
	releaseTimeout = 3 * time.Second
	savedVersion   = 1
)

var (
	// ErrExpired says that a ticket's lease or key is gone.
	ErrExpired = errors.New("the place in the queue is lost: its lease ended or its key was deleted")
	// ErrFull says that etcd has raised NOSPACE.
	ErrFull = errors.New("etcd is full (NOSPACE) and refuses the lock")
)

// A Queue is where the places of one lock are.
type Queue struct {
	Prefix string // the etcd check's, such as /readygate/
	Name   string
}

func (q Queue) String() string { return q.Prefix + "locks/" + q.Name }

// A Holder says who has a turn or wants one.
type Holder struct {
	Node string
	Unit gate.Unit
}

// Saved is what Resume needs. It can be marshalled as JSON.
type Saved struct {
	Version int   `json:"version"`
	Lease   int64 `json:"lease,string"`
}

// Ahead describes the queue before a ticket.
type Ahead struct {
	Holder  Holder
	HeldFor time.Duration // off by a few seconds at most, whatever the nodes' clocks say
	Waiting int           // places between the holder and this ticket
}

// A Ticket is a place in a queue and, once first, the turn. End it with
// Release or Detach.
type Ticket struct {
	client *clientv3.Client
	prefix string
	who    Holder
	lease  clientv3.LeaseID

	alive context.Context // ends when the ticket is lost, released or detached
	end   context.CancelFunc
	lost  chan struct{}
	lose  func()
	taken chan struct{} // asks for a stamp at once
	tasks sync.WaitGroup
	ended sync.Once

	mu        sync.Mutex  // guards the fields below
	heldSince time.Time   // zero while it waits
	expiry    *time.Timer // loses a held turn when its lease may have run out
}

// Join takes a place at the back of the queue. It owns client from now on,
// and closes it if it fails.
func Join(ctx context.Context, client *clientv3.Client, queue Queue, who Holder) (*Ticket, error) {
	lease, err := ask(ctx, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return client.Grant(ctx, int64(leaseTTL/time.Second))
	})
	if err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("cannot join the queue %s: %w", queue, err)
	}
	t := newTicket(client, queue, who, lease.ID)
	if err = t.write(ctx, "=", time.Time{}); err == nil {
		err = t.keep()
	}
	if err != nil {
		// The key may have been written all the same, and would block others for a whole lease.
		_ = t.release(hedgeAfter)
		return nil, fmt.Errorf("cannot join the queue %s: %w", queue, err)
	}
	return t, nil
}

// Resume takes up the place or turn of a detached ticket. It owns client from
// now on, and closes it if it fails.
func Resume(ctx context.Context, client *clientv3.Client, queue Queue, who Holder, saved Saved) (*Ticket, error) {
	t := newTicket(client, queue, who, clientv3.LeaseID(saved.Lease))
	if err := t.resume(ctx, saved); err != nil {
		t.finish(func() {})
		return nil, fmt.Errorf("cannot resume in the queue %s: %w", queue, err)
	}
	return t, nil
}

func (t *Ticket) resume(ctx context.Context, saved Saved) error {
	if saved.Version != savedVersion {
		return fmt.Errorf("%w (it was saved in format %d, want %d)", ErrExpired, saved.Version, savedVersion)
	}
	before, own, err := t.readQueue(ctx)
	if err != nil {
		return err
	}
	if len(before) == 0 {
		err = t.take(ctx, decode(own.Value).heldFor(0))
	} else {
		_, err = t.refresh(ctx)
	}
	if err != nil {
		return err
	}
	return t.keep()
}

func newTicket(client *clientv3.Client, queue Queue, who Holder, lease clientv3.LeaseID) *Ticket {
	t := &Ticket{
		client: client, prefix: queue.String() + "/", who: who, lease: lease,
		lost: make(chan struct{}), taken: make(chan struct{}, 1),
	}
	t.alive, t.end = context.WithCancel(context.Background())
	t.lose = sync.OnceFunc(func() {
		close(t.lost)
		t.end()
	})
	return t
}

// keep starts the work that lasts as long as the ticket.
func (t *Ticket) keep() error {
	session, err := concurrency.NewSession(t.client, concurrency.WithLease(t.lease), concurrency.WithContext(t.alive))
	if err != nil {
		return err
	}
	t.tasks.Go(func() { <-session.Done() })
	t.tasks.Go(t.guardLease)
	t.tasks.Go(t.stampWhileHeld)
	return nil
}

func (t *Ticket) key() string { return fmt.Sprintf("%s%x", t.prefix, t.lease) }

// Saved returns what Resume needs. It does not change during the ticket's life.
func (t *Ticket) Saved() Saved { return Saved{Version: savedVersion, Lease: int64(t.lease)} }

// Lost is closed when etcd says that the place is gone and, for a held turn,
// when etcd has been silent for so long that another may have it. A ticket
// that only waits keeps its place through an outage. Release and Detach do not
// close it.
func (t *Ticket) Lost() <-chan struct{} { return t.lost }

// Release gives up the place or the turn and closes the client. If it fails,
// the lease runs out by itself.
func (t *Ticket) Release() error { return t.release(releaseTimeout) }

func (t *Ticket) release(timeout time.Duration) (err error) {
	t.finish(func() {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		_, err = ask(ctx, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
			return t.client.Revoke(ctx, t.lease)
		})
	})
	if err != nil && !errors.Is(err, ErrExpired) {
		return fmt.Errorf("cannot release %s, which ends by itself with its %v lease: %w", t.key(), leaseTTL, err)
	}
	return nil
}

// Detach closes the client and leaves the place for Resume, until its lease runs out.
func (t *Ticket) Detach() {
	t.finish(func() {
		// The next daemon gets a whole lease to start in.
		ctx, cancel := context.WithTimeout(context.Background(), hedgeAfter)
		defer cancel()
		_, _ = t.client.KeepAliveOnce(ctx, t.lease)
	})
}

func (t *Ticket) finish(lastRequest func()) {
	t.ended.Do(func() {
		t.end()
		lastRequest()
		_ = t.client.Close()
		t.tasks.Wait()
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.expiry != nil {
			t.expiry.Stop()
		}
	})
}
