package lock

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
)

const (
	guardEvery = time.Second
	// runningLow is less than a working session, which refreshes at every third of the lease, leaves.
	runningLow = leaseTTL/2 + time.Second
)

// take begins the turn of a ticket that is first in its queue. Its key may
// outlive its lease by a moment, so the lease is proved too.
func (t *Ticket) take(ctx context.Context, heldFor time.Duration) error {
	safe, err := t.refresh(ctx)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.heldSince.IsZero() {
		t.heldSince = time.Now().Add(-heldFor)
		t.expiry = time.AfterFunc(time.Until(safe), func() {
			if t.alive.Err() == nil {
				t.lose()
			}
		})
		signal(t.taken)
	}
	return nil
}

// refresh renews the lease, and returns the earliest that it can now end. It
// asks for that, since a proxy may confirm a renewal that etcd has refused.
func (t *Ticket) refresh(ctx context.Context) (time.Time, error) {
	return ask(ctx, func(ctx context.Context) (time.Time, error) {
		if _, err := t.client.KeepAliveOnce(ctx, t.lease); err != nil {
			return time.Time{}, err
		}
		asked := time.Now()
		lease, err := t.client.TimeToLive(ctx, t.lease)
		if err != nil {
			return time.Time{}, err
		}
		if lease.TTL < 0 {
			return time.Time{}, rpctypes.ErrLeaseNotFound
		}
		return endOf(lease, asked), nil
	})
}

func endOf(lease *clientv3.LeaseTimeToLiveResponse, asked time.Time) time.Time {
	return asked.Add(time.Duration(min(lease.TTL, int64(leaseTTL/time.Second))) * time.Second)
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
	for gate.Sleep(t.alive, guardEvery) {
		if err := t.checkLease(); errors.Is(err, ErrExpired) && t.alive.Err() == nil {
			t.lose()
		}
	}
}

func (t *Ticket) checkLease() error {
	safe, err := ask(t.alive, t.leaseEnd)
	if err == nil && safe.IsZero() {
		// That answer is not linearizable: a new leader may not have applied the key yet.
		_, _, err = t.readQueue(t.alive)
	}
	if err == nil && time.Until(safe) < runningLow {
		safe, err = t.refresh(t.alive)
	}
	if err == nil {
		t.safeUntil(safe)
	}
	return err
}

// leaseEnd returns the earliest that the lease can end, or zero if it has no key.
func (t *Ticket) leaseEnd(ctx context.Context) (time.Time, error) {
	asked := time.Now()
	lease, err := t.client.TimeToLive(ctx, t.lease, clientv3.WithAttachedKeys())
	if err != nil || len(lease.Keys) == 0 {
		return time.Time{}, err
	}
	return endOf(lease, asked), nil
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
		if !gate.Sleep(t.alive, stampEvery) {
			return
		}
	}
}
