// Package turns claims, queues for, keeps and resumes the turns in which masters start a unit.
package turns

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
	"readygate/gate/disk"
	"readygate/gate/lock"
	"readygate/units"
)

const (
	claimVersion = 1
	// claimRetry is the pause before etcd is asked for a place again.
	claimRetry   = 250 * time.Millisecond
	longestRetry = 2 * time.Second
	// claimTimeout bounds one attempt to connect and take a place.
	claimTimeout = 5 * time.Second
	// orphanAge is when the lease of a place that no wait came back for is surely gone.
	orphanAge = time.Minute
)

// A claim is one start's place in one lock's queue, and later its turn. It is
// kept in the runtime directory, from where the next daemon takes it over.
type claim struct {
	Version    int           `json:"version"`
	Boot       gate.BootID   `json:"boot"`
	Wait       gate.EventID  `json:"wait"`
	Gate       gate.Name     `json:"gate"`
	Lock       string        `json:"lock"`
	Until      gate.Name     `json:"until"`
	MaxTurn    time.Duration `json:"max_turn_ns"`
	Unit       gate.Unit     `json:"unit,omitempty"`
	Invocation string        `json:"invocation,omitempty"`
	Command    Process       `json:"command,omitzero"` // of exec --turn
	Lease      lock.Saved    `json:"lease"`
	// Taken is the event of the start's going ahead, and TakenAt its uptime.
	Taken   gate.EventID  `json:"taken,omitempty"`
	TakenAt time.Duration `json:"taken_uptime_ns,omitempty"`

	ticket *lock.Ticket
}

// isStart reports whether the turn is for a start that its runtime can tell of. A pod's has no id.
func (c *claim) isStart() bool { return c.Invocation != "" || c.Unit.IsPod() }

func (c *claim) turn() api.HeldTurn {
	return api.HeldTurn{Gate: c.Gate, Unit: c.Unit, Until: c.Until, Since: time.Now().Add(c.TakenAt - boot.Uptime())}
}

// A Node is what turns need of the daemon.
type Node struct {
	Dir        string // where claims are kept for the next daemon
	Etcd       func(api.HeldTurn) (Etcd, error)
	Runtimes   units.Runtimes
	AwaitUntil func(context.Context, api.HeldTurn, gate.Request) gate.Name
	Record     func(gate.Event)
	Warn       func(string)
}

// Etcd is a gate's way to the cluster in which its turns are kept.
type Etcd interface {
	Connect(context.Context) (*clientv3.Client, error)
	Queue(name string) lock.Queue
}

// Turns gives starts their turns, and watches those that this node holds.
type Turns struct {
	ctx     context.Context // ends when the daemon stops
	node    Node
	working sync.WaitGroup

	mu   sync.Mutex // guards held
	held map[*claim]bool
}

// New returns turns that work until ctx ends, and are then left standing for the next daemon.
func New(ctx context.Context, node Node) *Turns {
	return &Turns{ctx: ctx, node: node, held: map[*claim]bool{}}
}

// Queue returns the queue for the turns of gates, for the wait of process pid.
func (t *Turns) Queue(gates []gate.Gate, req api.WaitRequest, pid int, notice func(string)) gate.Queue {
	q := &queue{turns: t, notice: notice}
	for _, g := range gates {
		c := claim{
			Version: claimVersion, Boot: boot.ID(), Wait: req.ID, Gate: g.Name, Unit: req.Unit, Invocation: req.Invocation,
			Lock: g.Turn.Lock, Until: g.Turn.Until, MaxTurn: g.Turn.MaxTurn,
		}
		if req.Turn {
			c.Command = FindProcess(pid)
		}
		q.claims = append(q.claims, c)
	}
	// Every master takes several locks in the same order, or two could block each other.
	slices.SortStableFunc(q.claims, func(a, b claim) int { return cmp.Compare(a.Lock, b.Lock) })
	return q
}

// alreadyHas reports whether this very start holds the turn, which it must not queue behind.
func (t *Turns) alreadyHas(c claim) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for h := range t.held {
		// A command's turn ends with that command, so it covers no other wait of its unit.
		// All of a pod's containers are one start.
		sameStart := c.isStart() && h.Invocation == c.Invocation && (!c.Unit.IsPod() || h.Unit == c.Unit) && h.Command.PID == 0
		if h.Lock == c.Lock && (h.Wait == c.Wait || sameStart) {
			return true
		}
	}
	return false
}

// Held lists the turns that this node has, oldest first.
func (t *Turns) Held() []api.HeldTurn {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []api.HeldTurn
	for c := range t.held {
		list = append(list, c.turn())
	}
	slices.SortFunc(list, func(a, b api.HeldTurn) int { return a.Since.Compare(b.Since) })
	return list
}

// connect takes a place in etcd, or with resume takes back the one that c names.
func (t *Turns) connect(ctx context.Context, c *claim, resume bool) (*lock.Ticket, error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	etcd, err := t.node.Etcd(c.turn())
	if err != nil {
		return nil, err
	}
	client, err := etcd.Connect(ctx)
	if err != nil {
		return nil, err
	}
	node, _ := os.Hostname() // it only labels the holder
	who := lock.Holder{Node: node, Unit: c.Unit}
	if resume {
		return lock.Resume(ctx, client, etcd.Queue(c.Lock), who, c.Lease)
	}
	return lock.Join(ctx, client, etcd.Queue(c.Lock), who)
}

func (t *Turns) path(c *claim) string {
	return filepath.Join(t.node.Dir, fmt.Sprintf("%s.%s.json", c.Wait, c.Gate))
}

func (t *Turns) save(c *claim) {
	if err := disk.WriteJSON(t.path(c), c, 0o600); err != nil {
		t.node.Warn("a restart of the daemon would lose this turn: " + err.Error())
	}
}

// letGo gives up a place or turn. A daemon that is stopping leaves it standing for the next.
func (t *Turns) letGo(c *claim) {
	if c.ticket == nil {
		return
	}
	ticket := c.ticket
	c.ticket = nil
	if t.ctx.Err() != nil {
		ticket.Detach()
		return
	}
	_ = os.Remove(t.path(c)) // a file that stays names a dead lease, which does no harm
	if err := ticket.Release(); err != nil {
		t.node.Warn(fmt.Sprintf("lock %q is freed only when its lease ends: %v", c.Lock, err))
	}
}

// Resume takes over the turns of the previous daemon. Its places in queues are
// taken over when their waits come back.
func (t *Turns) Resume() {
	entries, _ := os.ReadDir(t.node.Dir) // no directory, no turns
	for _, entry := range entries {
		path := filepath.Join(t.node.Dir, entry.Name())
		switch c, err := disk.ReadJSON[claim](path); {
		case err != nil || c.Version != claimVersion || c.Boot != boot.ID():
			_ = os.Remove(path)
		case c.Taken != "":
			t.keep(&c)
		default:
			time.AfterFunc(orphanAge, func() { removeIfOlder(path, orphanAge) })
		}
	}
}

func removeIfOlder(path string, age time.Duration) {
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) >= age {
		_ = os.Remove(path)
	}
}

// AwaitDetached lets the turns close their connections, once the daemon is stopping.
func (t *Turns) AwaitDetached(limit time.Duration) {
	_ = disk.DoWithin(limit, "etcd", func() error { // their leases stand either way
		t.working.Wait()
		return nil
	})
}
