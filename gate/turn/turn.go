// Package turn lets masters start a unit one after another, through a queue in etcd. A wait
// queues (queue.go) with a ticket (ticket.go), and its turn is kept until the unit is ready (keep.go).
package turn

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
)

const (
	claimVersion = 1
	// retry is the first pause before etcd or systemd is asked again.
	retry        = 250 * time.Millisecond
	longestRetry = 2 * time.Second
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
	Lease      savedLease    `json:"lease"`
	// Taken is the event of the start's going ahead, and TakenAt its uptime.
	Taken   gate.EventID  `json:"taken,omitempty"`
	TakenAt time.Duration `json:"taken_uptime_ns,omitempty"`

	ticket *ticket // nil until etcd has given one
}

type savedLease struct {
	Version int              `json:"version"`
	ID      clientv3.LeaseID `json:"lease,string"`
}

// isStart reports whether the turn is for a start that its runtime can tell of. A pod's has no id.
func (c *claim) isStart() bool { return c.Invocation != "" || c.Unit.IsPod() }

func (c *claim) turn() socket.HeldTurn {
	return socket.HeldTurn{Gate: c.Gate, Unit: c.Unit, Until: c.Until, Since: time.Now().Add(c.TakenAt - sys.Uptime())}
}

// A Node is what turns need of the daemon.
type Node struct {
	Dir string // where claims are kept for the next daemon
	// Connect returns a new client of the etcd in which a turn is kept, and the prefix of its keys.
	Connect    func(context.Context, socket.HeldTurn) (client *clientv3.Client, prefix string, err error)
	RuntimeOf  func(gate.Unit) Runtime
	AwaitUntil func(context.Context, socket.HeldTurn, gate.Request) gate.Name
	Record     func(gate.Event)
	Warn       func(string)
}

// A Runtime follows one start of a unit or pod. After an error it is asked again.
type Runtime interface {
	// AwaitStarted returns nil once a start that has passed its wait runs.
	AwaitStarted(ctx context.Context, unit gate.Unit, invocation string) error
	// AwaitEnded returns nil once that start has failed, stopped or been replaced.
	AwaitEnded(ctx context.Context, unit gate.Unit, invocation string) error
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
func (t *Turns) Held() []socket.HeldTurn {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []socket.HeldTurn
	for c := range t.held {
		list = append(list, c.turn())
	}
	slices.SortFunc(list, func(a, b socket.HeldTurn) int { return a.Since.Compare(b.Since) })
	return list
}

// letGo gives up the place or the turn.
func (c *claim) letGo() {
	if c.ticket != nil {
		c.ticket.end(nil)
	}
}

func (t *Turns) path(c *claim) string {
	return filepath.Join(t.node.Dir, fmt.Sprintf("%s.%s.json", c.Wait, c.Gate))
}

func (t *Turns) save(c *claim) {
	if err := sys.WriteJSON(t.path(c), c, 0o600); err != nil {
		t.node.Warn("a restart of the daemon would lose this turn: " + err.Error())
	}
}

// Resume takes over the turns of the previous daemon. Its places in queues are
// taken over when their waits come back, or else run out with their leases.
func (t *Turns) Resume() {
	entries, _ := os.ReadDir(t.node.Dir) // no directory, no turns
	for _, entry := range entries {
		path := filepath.Join(t.node.Dir, entry.Name())
		switch c, err := sys.ReadJSON[claim](path); {
		case err != nil || c.Version != claimVersion || c.Boot != sys.BootID():
			_ = os.Remove(path)
		case c.Taken != "":
			t.keep(&c)
		}
	}
}

// AwaitDetached lets the turns close their connections, once the daemon is stopping.
func (t *Turns) AwaitDetached(limit time.Duration) {
	_ = sys.DoWithin(limit, "etcd", func() error { // their leases stand either way
		t.working.Wait()
		return nil
	})
}
