package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

const etcdUnit gate.Unit = "etcd.service"

// A world is three masters and their etcd, in fake time.
type world struct {
	t       *testing.T
	masters []*master
	began   time.Time

	mu       sync.Mutex // guards the rest, and the masters' fields
	turns    map[gate.EventID]storedTurn
	revision int64
	deleted  chan struct{} // closed and replaced at each Delete
	leader   cluster.ID
	onWrite  func()
	mostDown int
}

type storedTurn struct {
	Reservation
	due time.Time
}

type master struct {
	*world
	name              string
	claims            Claims
	boot              gate.BootID
	starts            int // of its member
	down, cutOff      bool
	badCert, stopping bool
	events            []gate.Event
	stopDaemon        func()
}

func inWorld(t *testing.T, test func(w *world, a, b, c *master)) { inWorldOf(t, 3, test) }

func inWorldOf(t *testing.T, size int, test func(w *world, a, b, c *master)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, began: time.Now(), turns: map[gate.EventID]storedTurn{}, revision: 1, deleted: make(chan struct{})}
		for i := range size {
			name := fmt.Sprint("m", i)
			w.masters = append(w.masters, &master{world: w, name: name, claims: Claims(t.TempDir()), boot: gate.BootID(name), stopDaemon: func() {}})
		}
		test(w, w.masters[0], w.masters[1], w.masters[2])
	})
}

func (w *world) set(flag *bool, value bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*flag = value
	w.mostDown = max(w.mostDown, w.countDown())
}

func (w *world) countDown() (n int) {
	for _, m := range w.masters {
		if m.down {
			n++
		}
	}
	return n
}

func (w *world) elapsed() time.Duration { return time.Since(w.began) }

// holders returns the nodes that have a turn in etcd.
func (w *world) holders() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var nodes []string
	for _, turn := range w.turns {
		nodes = append(nodes, turn.Node)
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func (m *master) asMaster() Master {
	return Master{Node: m, Store: m, Claims: m.claims, Hostname: m.name, Boot: m.boot, Record: func(e gate.Event) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if !slices.ContainsFunc(m.events, func(seen gate.Event) bool { return seen.ID == e.ID && seen.Type == e.Type }) {
			m.events = append(m.events, e)
		}
	}}
}

func (m *master) guard(ctx context.Context, req Request) Result {
	req.Progress, req.Say = func(_, _ string) {}, func(string) {}
	if req.Target == "" {
		req.Target = etcdUnit
	}
	if req.Timeout == 0 {
		req.Timeout = 5 * time.Minute
	}
	result, err := m.asMaster().Guard(ctx, req)
	if err != nil {
		result.Cause = err.Error()
	}
	return result
}

// serve is the daemon, until the test ends or the master reboots.
func (m *master) serve() {
	var follower Follower
	master := m.asMaster()
	m.stopDaemon = gate.Go(m.t.Context(), func(ctx context.Context) {
		for gate.Sleep(ctx, time.Second) {
			report := m.Observe(ctx)
			if turns, err := m.Read(ctx, report); err == nil {
				follower.Look(ctx, master, report, turns)
			}
		}
	})
}

// reboot leaves the member down.
func (m *master) reboot() {
	m.stopDaemon()
	m.set(&m.down, true)
	m.set(&m.stopping, false)
	m.mu.Lock()
	m.boot, m.claims = m.boot+"'", Claims(m.t.TempDir())
	m.mu.Unlock()
	m.serve()
}

type command = func(Claim) (Exit, error)

func does(work func()) command {
	return func(Claim) (Exit, error) {
		work()
		return Exit{}, nil
	}
}

// restart takes the member down after a delay, and for a while.
func (m *master) restart(delay, outage time.Duration) {
	time.Sleep(delay)
	m.set(&m.down, true)
	time.Sleep(outage)
	m.mu.Lock()
	m.starts++
	m.mu.Unlock()
	m.set(&m.down, false)
}

func (m *master) mustNotRun() command {
	return does(func() { m.t.Errorf("the command ran on %s", m.name) })
}

func (m *master) wantEvents(want ...gate.EventType) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	var got []gate.EventType
	for _, e := range m.events {
		got = append(got, e.Type)
	}
	if !slices.Equal(got, want) {
		m.t.Errorf("%s recorded %v, want %v", m.name, m.events, want)
	}
}

func (w *world) want(got Result, outcome Outcome, cause string) {
	w.t.Helper()
	if got.Outcome != outcome || !strings.Contains(got.Cause, cause) {
		w.t.Errorf("after %v: %s (%s), want %s (%s)", w.elapsed(), got.Outcome, got.Cause, outcome, cause)
	}
}

func (w *world) wantHolder(want string) {
	w.t.Helper()
	if got := w.holders(); got != want {
		w.t.Errorf("after %v the turn is with %q, want %q", w.elapsed(), got, want)
	}
}

func (m *master) Plan(gate.Unit) (Plan, error) {
	return Plan{Holding: []gate.Name{"certs", "etcd"}, HoldingIfDown: []gate.Name{"certs"}, Provided: []gate.Name{"member"}, Takes: cluster.Parts{Member: true}}, nil
}

func (m *master) Observe(context.Context) cluster.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := cluster.Observation{Hostname: m.name}
	for i, other := range m.masters {
		o.Remembered = append(o.Remembered, cluster.Listed{ID: cluster.ID(i + 1), Name: other.name, ClientURLs: []string{other.name}})
	}
	for i, other := range m.masters {
		a := cluster.Answer{URL: other.name, Self: &cluster.Self{Cluster: 1, ID: cluster.ID(i + 1), Leader: m.leader, Members: o.Remembered}}
		switch {
		case other != m && (m.cutOff || other.cutOff):
			a.Self, a.Fault = nil, "no answer"
		case other.down:
			a.Self, a.Fault, a.Dead = nil, "refused", true
		case m.lacksQuorum():
			a.Fault = "no leader"
		}
		o.Answers = append(o.Answers, a)
	}
	return cluster.Judge(o)
}

func (m *master) Running(context.Context) []Program { return nil }

func (m *master) CanSpareOtherClusters(context.Context, Plan, cluster.ID) error { return nil }

func (m *master) SetOutage(context.Context, cluster.Report, gate.Name, bool) error { return nil }

func (m *master) StepDown(context.Context, cluster.Report) error { return nil }

func (m *master) CanStart(ctx context.Context, _ gate.Unit, gates []gate.Name, _ time.Duration) error {
	return m.Open(ctx, gates)
}

func (m *master) Open(_ context.Context, gates []gate.Name) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.badCert && slices.Contains(gates, "certs") {
		return errors.New("bad certificate")
	}
	if m.down && slices.Contains(gates, "etcd") {
		return errors.New("etcd's gate is closed")
	}
	return nil
}

func (m *master) State(_ context.Context, target gate.Unit) (gate.RunState, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := gate.RunState{Stopping: m.stopping}
	if target == WholeNode {
		state.Run = string(m.boot)
	} else if !m.down {
		state.Run = fmt.Sprint(m.boot, m.starts)
	}
	return state, nil
}

func (m *master) lacksQuorum() bool { return m.cutOff || m.countDown() > len(m.masters)/2 }

// inEtcd makes a request of the fake etcd.
func (m *master) inEtcd(request func() error) error {
	time.Sleep(time.Millisecond) // in which other masters may act
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lacksQuorum() {
		return errors.New("etcd does not answer")
	}
	return request()
}

func (m *master) Read(context.Context, cluster.Report) (turns Stored, err error) {
	err = m.inEtcd(func() error {
		turns.Revision = m.revision
		for _, stored := range m.turns {
			stored.Overdue = !time.Now().Before(stored.due)
			turns.Reservations = append(turns.Reservations, stored.Reservation)
		}
		return nil
	})
	return turns, err
}

func (m *master) Write(_ context.Context, _ cluster.Report, turn Reservation, revision int64) error {
	return m.inEtcd(func() error {
		if _, stands := m.turns[turn.ID]; stands && revision == ifItStands {
			m.turns[turn.ID] = storedTurn{turn, time.Now().Add(turn.lease())}
			return nil
		} else if revision != anyRevision && revision != m.revision {
			return errOvertaken
		}
		m.revision++
		if m.turns[turn.ID] = (storedTurn{turn, time.Now().Add(turn.lease())}); m.onWrite != nil {
			m.onWrite()
		}
		return nil
	})
}

func (m *master) Delete(_ context.Context, _ cluster.Report, id gate.EventID) error {
	return m.inEtcd(func() error {
		delete(m.turns, id)
		close(m.deleted)
		m.deleted = make(chan struct{})
		return nil
	})
}

func (m *master) AwaitEnd(ctx context.Context, _ cluster.Report, id gate.EventID) error {
	m.mu.Lock()
	_, exists := m.turns[id]
	deleted := m.deleted
	m.mu.Unlock()
	if !exists {
		return nil
	}
	select {
	case <-deleted:
	case <-ctx.Done():
	}
	return ctx.Err()
}
