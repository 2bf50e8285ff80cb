package lock

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	guardEvery = time.Second
	// runningLow is less than a working session, which refreshes at every third of the lease, leaves.
	runningLow = leaseTTL/2 + time.Second
)

// take begins the turn of a ticket that is first in its queue. Its key may
// outlive its lease by a moment, so the lease is proved too.
func (t *Ticket) take(ctx context.Context, heldFor time.Duration) error {
	asked := time.Now()
	if err := t.refresh(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.heldSince.IsZero() {
		t.heldSince = time.Now().Add(-heldFor)
		t.expiry = time.AfterFunc(time.Until(asked.Add(leaseTTL)), func() {
			if t.alive.Err() == nil {
				t.lose()
			}
		})
		signal(t.taken)
	}
	return nil
}

func (t *Ticket) refresh(ctx context.Context) error {
	asked := time.Now()
	_, err := ask(ctx, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return t.client.KeepAliveOnce(ctx, t.lease)
	})
	if err == nil {
		t.safeUntil(asked.Add(leaseTTL))
	}
	return err
}

func (t *Ticket) safeUntil(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry != nil {
		t.expiry.Reset(time.Until(deadline))
	}
}

// guardLease notices a lost place, and refreshes the lease when the session
// does not: its stream stays with one member, even one that hangs.
func (t *Ticket) guardLease() {
	for sleep(t.alive, guardEvery) {
		if err := t.checkLease(); errors.Is(err, ErrExpired) && t.alive.Err() == nil {
			t.lose()
		}
	}
}

func (t *Ticket) checkLease() error {
	asked := time.Now()
	lease, err := ask(t.alive, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return t.client.TimeToLive(ctx, t.lease, clientv3.WithAttachedKeys())
	})
	if err != nil {
		return err
	}
	if len(lease.Keys) == 0 {
		// This answer is not linearizable: a new leader may not have applied the key yet.
		_, _, err := t.readQueue(t.alive)
		return err
	}
	left := time.Duration(min(lease.TTL, int64(leaseTTL/time.Second))) * time.Second
	if left < runningLow {
		return t.refresh(t.alive)
	}
	t.safeUntil(asked.Add(left))
	return nil
}

// stampWhileHeld tells those who wait how long the turn has lasted.
func (t *Ticket) stampWhileHeld() {
	select {
	case <-t.taken:
	case <-t.alive.Done():
		return
	}
	t.mu.Lock()
	since := t.heldSince
	t.mu.Unlock()
	for {
		_ = t.write(t.alive, ">", since) // a full etcd refuses it, and the turn holds all the same
		if !sleep(t.alive, stampEvery) {
			return
		}
	}
}
