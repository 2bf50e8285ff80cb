package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/probes"
)

const etcdTimeout = 5 * time.Second

// anyRevision makes a write unconditional.
const anyRevision = 0

var errOvertaken = errors.New("another guard was quicker")

// A Store keeps the cluster's turns. Each call goes to a member that a report shows to be up.
type Store interface {
	Read(ctx context.Context, via cluster.Report) (Turns, error)
	// Write starts the turn's time anew. It returns errOvertaken if any turn has been written since that revision.
	Write(ctx context.Context, via cluster.Report, turn Turn, revision int64) error
	// Renew is Write for a turn that may just have ended, and does not bring that back.
	Renew(ctx context.Context, via cluster.Report, turn Turn) error
	Delete(ctx context.Context, via cluster.Report, id gate.EventID) error
	// AwaitEnd returns nil as soon as that turn is gone.
	AwaitEnd(ctx context.Context, via cluster.Report, id gate.EventID) error
}

// etcdStore keeps a turn in two keys:
//
//	PREFIX/guard/ID        the turn, with no lease
//	PREFIX/guard/ID/timer  has a lease, and is gone once the turn is overdue
type etcdStore struct{ *probes.Cluster }

const timerSuffix = "/timer"

func (e etcdStore) key(id gate.EventID) string { return e.Prefix() + "guard/" + string(id) }

// with runs requests on a client of their own. Members come and go during a guard, and a kept client would wait for those that went.
func (e etcdStore) with(ctx context.Context, via cluster.Report, verb string, requests func(context.Context, *clientv3.Client) error) error {
	// This node's member is preferred: a watch on the one that another guard is stopping would delay that stop.
	var url string
	for _, m := range via.Members {
		if m.State == cluster.Up && !m.Learner && (url == "" || m.Own) {
			url = m.URL
		}
	}
	if url == "" {
		return fmt.Errorf("cannot %s the turn: %s", verb, cmp.Or(via.Trouble, "no etcd member is up"))
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), etcdTimeout)
	defer cancel()
	client, err := e.Connect(ctx, url)
	if err == nil {
		defer client.Close()
		err = requests(ctx, client)
	}
	switch {
	case err == nil || errors.Is(err, errOvertaken):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("etcd %s does not answer within %s", url, etcdTimeout)
	}
	return fmt.Errorf("cannot %s the turn under %s: %w", verb, e.key(""), err)
}

// Read implements Store.
func (e etcdStore) Read(ctx context.Context, via cluster.Report) (turns Turns, err error) {
	err = e.with(ctx, via, "read", func(ctx context.Context, client *clientv3.Client) error {
		answer, err := client.Get(ctx, e.key(""), clientv3.WithPrefix())
		if err != nil {
			return err
		}
		turns.Revision = answer.Header.Revision
		for _, kv := range answer.Kvs {
			if key := string(kv.Key); !strings.HasSuffix(key, timerSuffix) {
				turn := Turn{ID: gate.EventID(strings.TrimPrefix(key, e.key("")))}
				_ = json.Unmarshal(kv.Value, &turn) // it takes what it understands of a later version's
				turn.Overdue = !slices.ContainsFunc(answer.Kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == key+timerSuffix })
				turns.List = append(turns.List, turn)
			}
		}
		return nil
	})
	return turns, err
}

// Write implements Store.
func (e etcdStore) Write(ctx context.Context, via cluster.Report, turn Turn, revision int64) error {
	if revision == anyRevision {
		return e.put(ctx, via, turn)
	}
	return e.put(ctx, via, turn, clientv3.Compare(clientv3.ModRevision(e.key("")), "<", revision+1).WithPrefix())
}

// Renew implements Store.
func (e etcdStore) Renew(ctx context.Context, via cluster.Report, turn Turn) error {
	return e.put(ctx, via, turn, clientv3.Compare(clientv3.CreateRevision(e.key(turn.ID)), ">", 0))
}

// put leaves the lease of an earlier write to run out, with no key.
func (e etcdStore) put(ctx context.Context, via cluster.Report, turn Turn, conditions ...clientv3.Cmp) error {
	value, err := json.Marshal(turn)
	if err != nil {
		return err
	}
	return e.with(ctx, via, "take", func(ctx context.Context, client *clientv3.Client) error {
		lease, err := client.Grant(ctx, int64(turn.lease()/time.Second))
		if err != nil {
			return err
		}
		written, err := client.Txn(ctx).If(conditions...).Then(
			clientv3.OpPut(e.key(turn.ID), string(value)),
			clientv3.OpPut(e.key(turn.ID)+timerSuffix, "", clientv3.WithLease(lease.ID)),
		).Commit()
		if err == nil && !written.Succeeded {
			return errOvertaken
		}
		return err
	})
}

// lease allows for the time between the last renewal and the end of the command.
func (t Turn) lease() time.Duration { return t.Timeout + renewEvery }

// Delete implements Store.
func (e etcdStore) Delete(ctx context.Context, via cluster.Report, id gate.EventID) error {
	return e.with(ctx, via, "end", func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Txn(ctx).Then(clientv3.OpDelete(e.key(id)), clientv3.OpDelete(e.key(id)+timerSuffix)).Commit()
		return err
	})
}

// AwaitEnd implements Store.
func (e etcdStore) AwaitEnd(ctx context.Context, via cluster.Report, id gate.EventID) error {
	return e.with(ctx, via, "watch", func(ctx context.Context, client *clientv3.Client) error {
		deletes := client.Watch(ctx, e.key(id), clientv3.WithFilterPut())
		if now, err := client.Get(ctx, e.key(id), clientv3.WithCountOnly()); err != nil || now.Count == 0 {
			return err
		}
		if news := <-deletes; len(news.Events) == 0 {
			return cmp.Or(news.Err(), errors.New("the watch has ended"))
		}
		return nil
	})
}
