package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
)

// pollEvery backs up the watch, which may sit on a member that hangs.
const pollEvery = time.Second

// Await returns nil once the ticket has the turn and a freshly renewed lease.
// Until then it calls report, about once a second and at each change. When
// ctx ends, the error wraps ctx's and the ticket keeps its place.
func (t *Ticket) Await(ctx context.Context, report func(Ahead)) error {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.alive, cancel)()
	err := t.await(waiting, report)
	if errors.Is(err, ErrExpired) {
		t.lose()
	}
	if t.alive.Err() != nil {
		return ErrExpired
	}
	if err != nil {
		return fmt.Errorf("waiting in the queue %s: %w", t.prefix, err)
	}
	return nil
}

func (t *Ticket) await(ctx context.Context, report func(Ahead)) error {
	left := make(chan struct{}, 1)
	go t.watchDeletes(ctx, left)
	var seenRevision int64 // of the holder's value
	var seenAt time.Time
	for {
		before, _, err := t.readQueue(ctx)
		if err != nil {
			return err
		}
		if len(before) == 0 {
			return t.take(ctx, 0)
		}
		if before[0].ModRevision != seenRevision {
			seenRevision, seenAt = before[0].ModRevision, time.Now()
		}
		holder := decode(before[0].Value)
		report(Ahead{Holder: holder.holder(), HeldFor: holder.heldFor(time.Since(seenAt)), Waiting: len(before) - 1})
		select {
		case <-left:
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watchDeletes signals whenever someone leaves the queue, and whenever the
// watch begins, since someone may have left just before.
func (t *Ticket) watchDeletes(ctx context.Context, left chan<- struct{}) {
	for {
		for range t.client.Watch(clientv3.WithRequireLeader(ctx), t.prefix,
			clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithCreatedNotify()) {
			signal(left)
		}
		if !gate.Sleep(ctx, pollEvery) {
			return
		}
	}
}

// readQueue returns, from a linearizable read, the places before the ticket's and its own.
func (t *Ticket) readQueue(ctx context.Context) (before []*mvccpb.KeyValue, own *mvccpb.KeyValue, err error) {
	queue, err := ask(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return t.client.Get(ctx, t.prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	})
	if err != nil {
		return nil, nil, err
	}
	place := slices.IndexFunc(queue.Kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == t.key() })
	if place < 0 {
		return nil, nil, ErrExpired
	}
	return queue.Kvs[:place], queue.Kvs[place], nil
}

// write puts the ticket's value if its key's create revision compares so with
// 0: "=" only creates the key, and ">" only updates it.
func (t *Ticket) write(ctx context.Context, comparison string, heldSince time.Time) error {
	_, err := ask(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return t.client.Txn(ctx).
			If(clientv3.Compare(clientv3.CreateRevision(t.key()), comparison, 0)).
			Then(clientv3.OpPut(t.key(), encode(t.who, heldSince), clientv3.WithLease(t.lease))).
			Commit()
	})
	return err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
