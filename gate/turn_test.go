package gate_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"readygate/gate"
)

// A manualQueue gives the turn when the test says so.
type manualQueue struct {
	mu      sync.Mutex
	held    bool
	slips   bool // the turn is lost in the instant of keeping it
	changed func()
	log     []string
}

func (q *manualQueue) Join(bypassed []gate.Name, changed func()) gate.Place {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed, q.held, q.log = changed, len(bypassed) > 0, append(q.log, "join")
	changed()
	return q
}

func (q *manualQueue) Standing() (bool, gate.Span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held, gate.Span{Phase: gate.PhaseTurn, Gate: "g", Cause: "master-2 has the turn"}
}

func (q *manualQueue) Keep() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	kept := !q.slips
	q.slips, q.log = false, append(q.log, "keep")
	return kept
}

func (q *manualQueue) Leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.log = append(q.log, "leave")
}

func (q *manualQueue) grant() {
	q.mu.Lock()
	q.held = true
	q.changed()
	q.mu.Unlock()
	synctest.Wait()
}

func (q *manualQueue) want(t *testing.T, log ...string) {
	t.Helper()
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Equal(q.log, log) {
		t.Fatalf("the queue saw %v, want %v", q.log, log)
	}
}

func queued(r *rig, check *stub) (*manualQueue, *pending) {
	g := gateOf("g", check)
	g.StableFor = 2 * second
	r.load(g)
	q := &manualQueue{}
	return q, r.begin(gate.Request{Gates: []gate.Name{"g"}, Timeout: minute, Queue: q})
}

func TestTheTurnIsTakenAfterTheGateOpensAndCostsNoSecondStableFor(t *testing.T) {
	inBubble(t, func(r *rig) {
		q, w := queued(r, passing("write"))
		pass(2*second - 1)
		q.want(t)
		pass(8*second + 1)
		q.grant()
		result := w.ends(gate.Passed, 10*second, "")
		q.want(t, "join", "keep")
		if last := result.Spent[len(result.Spent)-1]; last.Phase != gate.PhaseTurn || last.Took != 8*second {
			t.Errorf("spent = %+v", result.Spent)
		}
	})
}

func TestTheGateIsCheckedAgainOnceTheTurnIsHeld(t *testing.T) {
	inBubble(t, func(r *rig) {
		write := passing("write")
		q, w := queued(r, write)
		pass(10 * second)
		write.fail()
		q.grant()
		q.want(t, "join", "leave")
		w.ends(gate.TimedOut, minute, "write is wrong")
	})
}

func TestAFailureFromBeforeTheTurnDoesNotCostIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		write, q := passing("write"), &manualQueue{}
		r.load(gateOf("g", write))
		w := r.begin(gate.Request{Gates: []gate.Name{"g"}, Timeout: minute, Queue: q})
		write.fail()
		pass(10 * second)
		write.set(nil)
		q.grant()
		q.want(t, "join", "keep")
		w.ends(gate.Passed, 10*second, "")
	})
}

func TestTimeInTheQueueCountsAgainstTheTimeout(t *testing.T) {
	inBubble(t, func(r *rig) {
		q, w := queued(r, passing("write"))
		result := w.ends(gate.TimedOut, minute, "master-2 has the turn")
		q.want(t, "join", "leave")
		if !result.Event(gate.Request{}, minute).Wait.Queued {
			t.Error("the record does not say that the wait was queued")
		}
	})
}

func TestATurnLostAtTheLastInstantIsQueuedForAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		q, w := queued(r, passing("write"))
		pass(10 * second)
		q.mu.Lock()
		q.slips = true
		q.mu.Unlock()
		q.grant()
		w.stillWaiting()
		q.want(t, "join", "keep", "join")
	})
}

func TestABypassLetsAQueuedWaitSkipItsTurn(t *testing.T) {
	inBubble(t, func(r *rig) {
		q, w := queued(r, passing("write"))
		pass(10 * second)
		r.SetBypassed([]gate.Name{"g"})
		w.ends(gate.Passed, 10*second, "")
		q.want(t, "join", "leave", "join", "keep")
	})
}
