package daemon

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
	"readygate/probes"
	"readygate/units/notify"
)

const (
	claimVersion = 1
	// claimRetry is the pause before etcd is asked for a place again.
	claimRetry = 250 * time.Millisecond
	// claimPatience bounds one attempt to connect and take a place.
	claimPatience = 5 * time.Second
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
	Command    process       `json:"command,omitzero"` // of exec --turn
	Lease      lock.Saved    `json:"lease"`
	// Taken is the event of the start's going ahead, and TakenAt its uptime.
	Taken   gate.EventID  `json:"taken,omitempty"`
	TakenAt time.Duration `json:"taken_uptime_ns,omitempty"`

	ticket *lock.Ticket
}

// turns gives starts their turns, and watches those that this node holds.
type turns struct {
	d       *daemon
	dir     string
	working sync.WaitGroup

	mu   sync.Mutex // guards held
	held map[*claim]bool
}

func newTurns(d *daemon) *turns {
	return &turns{d: d, dir: filepath.Join(d.opts.Paths.RuntimeDir, "turns"), held: map[*claim]bool{}}
}

// queueFor returns the queue that a wait must pass, or nil.
func (t *turns) queueFor(peer api.Peer, req api.WaitRequest, notice func(string)) (gate.Queue, error) {
	q := &queue{turns: t, notice: notice}
	wanted := false
	for _, name := range req.Gates {
		g, err := t.d.engine.Gate(name)
		if err != nil { // unknown, so bypassed
			wanted = true
			continue
		}
		if req.Once || !g.TakesTurn(req.Unit, req.Turn) {
			continue
		}
		wanted = true
		c := claim{
			Version: claimVersion, Boot: boot.ID(), Wait: req.ID, Gate: name, Unit: req.Unit, Invocation: req.Invocation,
			Lock: g.Turn.Lock, Until: g.Turn.Until, MaxTurn: g.Turn.MaxTurn,
		}
		if req.Turn {
			c.Command = findProcess(peer.PID)
		}
		q.claims = append(q.claims, c)
	}
	if req.Turn && !wanted {
		return nil, &api.RefusalError{Code: api.BadRequest, Message: gate.NoTurnToTake(req.Gates)}
	}
	if len(q.claims) == 0 {
		return nil, nil
	}
	// Every master takes several locks in the same order, or two could block each other.
	slices.SortStableFunc(q.claims, func(a, b claim) int { return cmp.Compare(a.Lock, b.Lock) })
	return q, nil
}

// alreadyHas reports whether this very start holds the turn, which it must not queue behind.
func (t *turns) alreadyHas(c claim) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for h := range t.held {
		// A command's turn ends with that command, so it covers no other wait of its unit.
		sameStart := c.Invocation != "" && h.Invocation == c.Invocation && h.Command.PID == 0
		if h.Lock == c.Lock && (h.Wait == c.Wait || sameStart) {
			return true
		}
	}
	return false
}

func (t *turns) list() []api.HeldTurn {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []api.HeldTurn
	for c := range t.held {
		list = append(list, api.HeldTurn{Gate: c.Gate, Unit: c.Unit, Until: c.Until, Since: time.Now().Add(c.TakenAt - boot.Uptime())})
	}
	slices.SortFunc(list, func(a, b api.HeldTurn) int { return a.Since.Compare(b.Since) })
	return list
}

// connect takes a place in etcd, or with resume takes back the one that c names.
func (t *turns) connect(ctx context.Context, c *claim, resume bool) (*lock.Ticket, error) {
	ctx, cancel := context.WithTimeout(ctx, claimPatience)
	defer cancel()
	client, err := t.etcdOf(ctx, c.Gate)
	if err != nil {
		return nil, err
	}
	node, _ := os.Hostname() // it only labels the holder
	who := lock.Holder{Node: node, Unit: c.Unit}
	if resume {
		return lock.Resume(ctx, client, c.Lock, who, c.Lease)
	}
	return lock.Join(ctx, client, c.Lock, who)
}

func (t *turns) etcdOf(ctx context.Context, name gate.Name) (*clientv3.Client, error) {
	g, err := t.d.engine.Gate(name)
	if err != nil {
		return nil, err
	}
	for _, check := range g.Checks {
		if etcd, ok := check.Probe.(*probes.Etcd); ok {
			return etcd.Connect(ctx)
		}
	}
	return nil, fmt.Errorf("gate %q no longer has an etcd check", name)
}

func (t *turns) path(c *claim) string {
	return filepath.Join(t.dir, fmt.Sprintf("%s.%s.json", c.Wait, c.Gate))
}

func (t *turns) save(c *claim) {
	if err := disk.WriteJSON(t.path(c), c, 0o600); err != nil {
		t.d.log.write(notify.Warning("a restart of the daemon would lose this turn: " + err.Error()))
	}
}

// letGo gives up a place or turn. A daemon that is stopping leaves it standing for the next.
func (t *turns) letGo(c *claim) {
	if c.ticket == nil {
		return
	}
	ticket := c.ticket
	c.ticket = nil
	if t.d.ctx.Err() != nil {
		ticket.Detach()
		return
	}
	_ = os.Remove(t.path(c)) // a file that stays names a dead lease, which does no harm
	if err := ticket.Release(); err != nil {
		t.d.log.write(notify.Warning(fmt.Sprintf("lock %q is freed only when its lease ends: %v", c.Lock, err)))
	}
}

// resume takes over the turns of the previous daemon. Its places in queues are
// taken over when their waits come back.
func (t *turns) resume() {
	entries, _ := os.ReadDir(t.dir) // no directory, no turns
	for _, entry := range entries {
		path := filepath.Join(t.dir, entry.Name())
		switch c, err := disk.ReadJSON[claim](path); {
		case err != nil || c.Version != claimVersion || c.Boot != boot.ID():
			_ = os.Remove(path)
		case c.Taken != "":
			t.hold(&c)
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

// awaitDetached lets the turns close their connections, once the daemon is stopping.
func (t *turns) awaitDetached(limit time.Duration) {
	_ = disk.DoWithin(limit, "etcd", func() error { // their leases stand either way
		t.working.Wait()
		return nil
	})
}
