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
)

const etcdTimeout = 5 * time.Second

// What a Write may be given in place of a revision.
const (
	anyRevision = 0  // it writes in any case
	ifItStands  = -1 // it does not bring back a reservation that has just ended
)

var errOvertaken = errors.New("another guard was quicker")

// outageLasts is how long a report of an outage stands if it is not repeated.
const outageLasts = time.Minute

// Stored is what etcd had at one revision.
type Stored struct {
	Reservations Reservations
	Outages      Outages
	Revision     int64
}

// A Store is what the masters' guards share. Each call goes to a member that a report shows to be up.
type Store interface {
	Read(ctx context.Context, via cluster.Report) (Stored, error)
	// Write starts the reservation's time anew. It returns errOvertaken if any has been written since that revision.
	Write(ctx context.Context, via cluster.Report, res Reservation, revision int64) error
	Delete(ctx context.Context, via cluster.Report, id gate.EventID) error
	// AwaitEnd returns nil as soon as that reservation is gone.
	AwaitEnd(ctx context.Context, via cluster.Report, id gate.EventID) error
	SetOutage(ctx context.Context, via cluster.Report, program gate.Name, isOut bool) error
	// StepDown makes another member the leader, if this node's is.
	StepDown(ctx context.Context, via cluster.Report) error
}

// etcdStore has these keys:
//
//	PREFIX/guard/ID                a reservation, with no lease
//	PREFIX/guard/ID/timer          has a lease, and is gone once the reservation is overdue
//	PREFIX/guard-outage/GATE/NODE  an outage, with a lease
type etcdStore struct{ *thisNode }

const timerSuffix = "/timer"

func (e etcdStore) key(id gate.EventID) string { return e.cluster.Prefix() + "guard/" + string(id) }
func (e etcdStore) outages() string            { return e.cluster.Prefix() + "guard-outage/" }

// with runs requests on a client of their own. Members come and go during a guard, and a kept client would wait for those that went.
func (e etcdStore) with(ctx context.Context, via cluster.Report, what string, requests func(context.Context, *clientv3.Client) error) error {
	// This node's member is preferred: a watch on the one that another guard is stopping would delay that stop.
	var url string
	for _, m := range via.Members {
		if m.State == cluster.Up && !m.Learner && (url == "" || m.Own) {
			url = m.URL
		}
	}
	if url == "" {
		return fmt.Errorf("cannot %s: %s", what, cmp.Or(via.Trouble, "no etcd member is up"))
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), etcdTimeout)
	defer cancel()
	client, err := e.cluster.Connect(ctx, url)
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
	return fmt.Errorf("cannot %s: %w", what, err)
}

// Read implements Store.
func (e etcdStore) Read(ctx context.Context, via cluster.Report) (stored Stored, err error) {
	err = e.with(ctx, via, "read the turn under "+e.key(""), func(ctx context.Context, client *clientv3.Client) error {
		answer, err := client.Get(ctx, e.cluster.Prefix()+"guard", clientv3.WithPrefix())
		if err != nil {
			return err
		}
		stored.Revision, stored.Outages = answer.Header.Revision, Outages{}
		for _, kv := range answer.Kvs {
			key := string(kv.Key)
			if rest, ok := strings.CutPrefix(key, e.outages()); ok {
				name, node, _ := strings.Cut(rest, "/")
				stored.Outages[gate.Name(name)] = append(stored.Outages[gate.Name(name)], node)
			} else if id, ok := strings.CutPrefix(key, e.key("")); ok && !strings.HasSuffix(key, timerSuffix) {
				res := Reservation{ID: gate.EventID(id)}
				_ = json.Unmarshal(kv.Value, &res) // it takes what it understands of a later version's
				res.Overdue = !slices.ContainsFunc(answer.Kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == key+timerSuffix })
				stored.Reservations = append(stored.Reservations, res)
			}
		}
		return nil
	})
	return stored, err
}

// Write implements Store. It leaves the lease of an earlier write to run out, with no key.
func (e etcdStore) Write(ctx context.Context, via cluster.Report, res Reservation, revision int64) error {
	var conditions []clientv3.Cmp
	if revision == ifItStands {
		conditions = append(conditions, clientv3.Compare(clientv3.CreateRevision(e.key(res.ID)), ">", 0))
	} else if revision != anyRevision {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(e.key("")), "<", revision+1).WithPrefix())
	}
	value, err := json.Marshal(res)
	if err != nil {
		return err
	}
	return e.with(ctx, via, "take the turn under "+e.key(""), func(ctx context.Context, client *clientv3.Client) error {
		lease, err := client.Grant(ctx, int64(res.lease()/time.Second))
		if err != nil {
			return err
		}
		written, err := client.Txn(ctx).If(conditions...).Then(
			clientv3.OpPut(e.key(res.ID), string(value)),
			clientv3.OpPut(e.key(res.ID)+timerSuffix, "", clientv3.WithLease(lease.ID)),
		).Commit()
		if err == nil && !written.Succeeded {
			return errOvertaken
		}
		return err
	})
}

// lease allows for the time between the last renewal and the end of the command.
func (r Reservation) lease() time.Duration { return r.Timeout + r.StableFor + renewEvery }

// Delete implements Store.
func (e etcdStore) Delete(ctx context.Context, via cluster.Report, id gate.EventID) error {
	return e.with(ctx, via, "end the turn under "+e.key(""), func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Txn(ctx).Then(clientv3.OpDelete(e.key(id)), clientv3.OpDelete(e.key(id)+timerSuffix)).Commit()
		return err
	})
}

// AwaitEnd implements Store.
func (e etcdStore) AwaitEnd(ctx context.Context, via cluster.Report, id gate.EventID) error {
	return e.with(ctx, via, "watch the turn", func(ctx context.Context, client *clientv3.Client) error {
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

// SetOutage implements Store.
func (e etcdStore) SetOutage(ctx context.Context, via cluster.Report, program gate.Name, isOut bool) error {
	key := e.outages() + string(program) + "/" + e.hostname
	return e.with(ctx, via, "report an outage", func(ctx context.Context, client *clientv3.Client) error {
		if !isOut {
			_, err := client.Delete(ctx, key)
			return err
		}
		lease, err := client.Grant(ctx, int64(outageLasts/time.Second))
		if err == nil {
			_, err = client.Put(ctx, key, "", clientv3.WithLease(lease.ID))
		}
		return err
	})
}

// StepDown implements Store.
func (e etcdStore) StepDown(ctx context.Context, via cluster.Report) error {
	own, _ := via.OwnMember()
	peers := via.Peers()
	if !own.Leader || own.State != cluster.Up || len(peers) == 0 {
		return nil
	}
	return e.with(ctx, via, "hand over the lead", func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.MoveLeader(ctx, uint64(peers[0]))
		return err
	})
}
