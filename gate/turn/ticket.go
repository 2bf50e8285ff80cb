package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	"readygate/gate"
)

const (
	leaseSeconds = 15
	leastLease   = 5 * time.Second // with less left, a turn would be lost as soon as it began
	beatEvery    = time.Second
	stampEvery   = 5 * time.Second
	askAgain     = 500 * time.Millisecond
	askTimeout   = 5 * time.Second
)

var errLost = errors.New("the place in the queue is lost: its lease ended or its key was deleted")

// A value is what a place's key holds. It only informs those who wait, who accept any.
type value struct {
	Version int       `json:"version"`
	Node    string    `json:"node"`
	Unit    gate.Unit `json:"unit,omitempty"`
	Since   time.Time `json:"since,omitzero"`    // when the turn began, by the holder's clock
	HeldMS  int64     `json:"held_ms,omitempty"` // how long ago that was, when this was written
}

// A ticket is a place in a queue in etcd and, once first, the turn. It is the leased key
// QUEUE/LEASE, as that of `etcdctl lock` is. etcd's own Mutex is not used: it outlasts
// its deadline when etcd dies, misses the loss of its lease, and cannot say who is ahead.
type ticket struct {
	client *clientv3.Client
	queue  string // ends in a slash
	lease  clientv3.LeaseID
	who    value
	ahead  func(text string) // is told who is ahead, at every beat until the turn comes

	first chan struct{}           // closed when the turn comes
	alive context.Context         // ends when the place is lost or let go
	end   context.CancelCauseFunc // lets it go
}

func (t *ticket) key() string { return fmt.Sprintf("%s%x", t.queue, t.lease) }

// take gives c a ticket: for the place that its lease names, or else for a new one.
func (t *Turns) take(ctx context.Context, c *claim, ahead func(string)) error {
	connecting, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	client, prefix, err := t.node.Connect(connecting, c.turn())
	if err != nil {
		return err
	}
	k := &ticket{client: client, queue: prefix + "locks/" + c.Lock + "/", lease: c.Lease.ID, ahead: ahead, first: make(chan struct{})}
	k.alive, k.end = context.WithCancelCause(context.Background())
	hostname, _ := os.Hostname() // it only labels the holder
	k.who = value{Version: 1, Node: hostname, Unit: c.Unit}
	if c.Taken != "" {
		k.who.Since = c.turn().Since
	}
	if err := k.join(ctx); err != nil {
		t.retire(c, k) // the key may have been written all the same
		return fmt.Errorf("cannot join the queue %s: %w", k.queue, err)
	}
	c.ticket, c.Lease = k, savedLease{Version: 1, ID: k.lease}
	t.save(c)
	t.working.Go(func() {
		k.end(k.beat())
		t.retire(c, k)
	})
	return nil
}

// retire frees the place of a ticket that has ended. A daemon that is stopping leaves it standing for the next.
func (t *Turns) retire(c *claim, k *ticket) {
	defer k.client.Close()
	if t.ctx.Err() != nil || k.lease == clientv3.NoLease {
		return
	}
	_ = os.Remove(t.path(c)) // a file that stays names a dead lease, which does no harm
	if _, err := ask(context.Background(), k.client.Revoke, k.lease); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		t.node.Warn(fmt.Sprintf("lock %q is freed only when its lease ends: %v", c.Lock, err))
	}
}

// join goes to the end of the queue, unless the ticket has a place already.
func (t *ticket) join(ctx context.Context) error {
	if t.lease != clientv3.NoLease {
		return nil
	}
	lease, err := ask(ctx, t.client.Grant, leaseSeconds)
	if err != nil {
		return err
	}
	t.lease = lease.ID
	return t.write(ctx, "=")
}

// beat renews the lease and looks at the queue, until the place is lost or let go. A ticket that
// waits keeps its place through an outage. One with the turn is lost once another may have it.
func (t *ticket) beat() error {
	left := t.departures()
	var held bool
	var revision int64 // of the holder's value, which was first seen at seen
	var safeUntil, stamped, seen time.Time
	for {
		ctx, cancel := t.alive, func() {}
		if held {
			ctx, cancel = context.WithDeadline(ctx, safeUntil)
		}
		before, err := t.look(ctx, &safeUntil)
		switch {
		case errors.Is(err, errLost) || !held && isFinal(err):
			t.end(err)
		case err != nil:
		case len(before) > 0:
			if before[0].ModRevision != revision {
				revision, seen = before[0].ModRevision, time.Now()
			}
			t.ahead(describeQueue(before, time.Since(seen)))
		case !held && time.Until(safeUntil) > leastLease:
			held, t.who.Since = true, cmp.Or(t.who.Since, time.Now())
			close(t.first)
			continue
		case held && time.Since(stamped) >= stampEvery:
			stamped = time.Now()
			_ = t.write(ctx, ">") // a full etcd refuses it, and the turn holds all the same
		}
		select {
		case <-left:
		case <-time.After(beatEvery):
		case <-ctx.Done():
		}
		if cancel(); t.alive.Err() != nil || held && !time.Now().Before(safeUntil) {
			return errLost
		}
	}
}

// look renews the lease, notes the earliest that it can now end, and returns the places before this one.
func (t *ticket) look(ctx context.Context, safeUntil *time.Time) ([]*mvccpb.KeyValue, error) {
	// The renewal's answer is no proof: a proxy may confirm one that etcd has refused, and takes seconds to.
	go ask(t.alive, t.client.KeepAliveOnce, t.lease) //nolint:errcheck // the time to live tells
	asked := time.Now()
	lease, err := ask(ctx, func(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseTimeToLiveResponse, error) {
		return t.client.TimeToLive(ctx, id)
	}, t.lease)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) || err == nil && lease.TTL < 0 {
		return nil, errLost
	} else if err != nil {
		return nil, err
	}
	*safeUntil = asked.Add(time.Duration(min(lease.TTL, leaseSeconds)) * time.Second)
	answer, err := ask(ctx, t.client.Do, clientv3.OpGet(t.queue, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend)))
	if err != nil {
		return nil, err
	}
	place := slices.IndexFunc(answer.Get().Kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == t.key() })
	if place < 0 {
		return nil, errLost
	}
	return answer.Get().Kvs[:place], nil
}

// departures hastens the next beat when someone leaves the queue, and when the watch begins, since someone may just have.
func (t *ticket) departures() <-chan struct{} {
	left := gate.NewSignal()
	go func() {
		for range t.client.Watch(t.alive, t.queue, clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithCreatedNotify()) {
			left.Raise()
		}
	}()
	return left
}

// describeQueue says who is ahead. It adds only durations that each side measured by itself, as their clocks may differ.
func describeQueue(before []*mvccpb.KeyValue, sinceWritten time.Duration) string {
	var holder value
	_ = json.Unmarshal(before[0].Value, &holder) // it may be a later version's, or etcdctl's empty one
	heldFor := max(time.Duration(holder.HeldMS)*time.Millisecond, 0) + sinceWritten
	text := fmt.Sprintf("%.255s has had the turn for %s and is still starting", cmp.Or(holder.Node, "an unnamed etcd client"), heldFor.Round(time.Second))
	if holder.Unit != "" {
		text += fmt.Sprintf(" %.255s", holder.Unit)
	}
	if len(before) > 1 {
		text += fmt.Sprintf("; %d more ahead of this node", len(before)-1)
	}
	return gate.OneLine(text)
}

// write puts the ticket's value if its key's create revision compares so with 0: "=" only creates the key, and ">" only updates it.
func (t *ticket) write(ctx context.Context, comparison string) error {
	who := t.who
	if !who.Since.IsZero() {
		who.HeldMS, who.Since = time.Since(who.Since).Milliseconds(), who.Since.UTC()
	}
	text, _ := json.Marshal(who) // fails only past the year 9999, and any value will do
	condition := []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(t.key()), comparison, 0)}
	put := []clientv3.Op{clientv3.OpPut(t.key(), string(text), clientv3.WithLease(t.lease))}
	_, err := ask(ctx, t.client.Do, clientv3.OpTxn(condition, put, nil))
	return err
}

// ask repeats a request, which must be safe to repeat, until etcd's answer is final. The client
// takes the members in rotation, so a second attempt beside a slow one gets past a member that hangs.
func ask[Q, A any](ctx context.Context, call func(context.Context, Q) (A, error), request Q) (none A, _ error) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), askTimeout)
	defer cancel()
	type answer struct {
		value A
		err   error
	}
	answers, next := make(chan answer, askTimeout/askAgain+1), time.After(0)
	trouble := errors.New("etcd does not answer")
	for pause := askAgain; ; {
		select {
		case <-next:
			next, pause = time.After(pause), pause+askAgain
			go func() {
				value, err := call(ctx, request)
				answers <- answer{value, err}
			}()
		case a := <-answers:
			if a.err == nil || isFinal(a.err) {
				return a.value, a.err
			} else if said, ok := errors.AsType[rpctypes.EtcdError](a.err); ok {
				trouble = said
			}
		case <-ctx.Done():
			return none, trouble
		}
	}
}

// isFinal reports whether asking again would give the same error.
func isFinal(err error) bool {
	said, ok := errors.AsType[rpctypes.EtcdError](err)
	return ok && (errors.Is(err, rpctypes.ErrNoSpace) || slices.Contains([]codes.Code{codes.NotFound, codes.PermissionDenied, codes.InvalidArgument, codes.DataLoss}, said.Code()))
}
