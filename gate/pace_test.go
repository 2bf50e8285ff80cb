package gate_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
)

func runsDuring(s *stub, d time.Duration) int {
	before := s.count()
	pass(d)
	return s.count() - before
}

func TestChecksRunQuicklyOnlyWhileSomeoneWaits(t *testing.T) {
	inBubble(t, func(r *rig) {
		port := failing("port")
		port.pace = gate.Pace{CheapRetry: 40 * ms}
		r.load(gateOf("g", port))
		want := func(when string, runs int) {
			t.Helper()
			if got := runsDuring(port, minute); got < runs-1 || got > runs+1 {
				t.Errorf("%s: %d runs a minute, want %d", when, got, runs)
			}
		}
		want("idle", 6)
		r.begin(gate.Request{Gates: []gate.Name{"g"}, Timeout: gate.Never, Idle: true})
		want("a patient wait", 6)
		waits := []*pending{r.wait(gate.Never, "g"), r.wait(gate.Never, "g"), r.wait(gate.Never, "g")}
		want("three waits", 240)
		port.set(gate.Cheap(errors.New("refused")))
		pass(second)
		want("cheap failures", 1500)
		for _, w := range waits {
			w.cancel()
		}
		pass(second)
		want("idle again", 6)
	})
}

func TestAKnockStandsInForCheapRetries(t *testing.T) {
	inBubble(t, func(r *rig) {
		port, opened := failing("port"), make(chan struct{})
		port.set(gate.Cheap(errors.New("refused")))
		var knocking atomic.Int32
		port.pace = gate.Pace{CheapRetry: 40 * ms, Knock: func(ctx context.Context, _ time.Duration) {
			knocking.Add(1)
			defer knocking.Add(-1)
			select {
			case <-opened:
			case <-ctx.Done():
			}
		}}
		r.load(gateOf("g", port))
		if pass(second); knocking.Load() != 0 {
			t.Error("it knocks while no one waits")
		}
		r.wait(gate.Never, "g")
		if runs := runsDuring(port, minute+500*ms); runs > 25 || knocking.Load() != 1 {
			t.Errorf("%d runs in a minute and %d knocking, want only the backstop and one", runs, knocking.Load())
		}
		before := port.count()
		port.set(nil)
		close(opened)
		if pass(ms); port.count() != before+1 {
			t.Errorf("%d runs when the knock returned, want 1", port.count()-before)
		}
	})
}

func TestThePollBehindEventsSlowsDownUntilOneComes(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := failing("key")
		r.load(gate.Gate{Name: "g", Checks: []gate.Check{key.hintedCheck()}})
		r.wait(gate.Never, "g")
		first := runsDuring(key, 3*second)
		pass(minute)
		later := runsDuring(key, minute)
		r.hint(key)
		if again := runsDuring(key, 3*second); first != 3 || later != 15 || again != 3 {
			t.Errorf("%d runs in the first 3s, %d a minute later on, %d in the 3s after an event", first, later, again)
		}
	})
}

func TestTheFloorHoldsHoweverManyWait(t *testing.T) {
	inBubble(t, func(r *rig) {
		write := passing("write")
		write.pace = gate.Pace{Floor: 200 * ms}
		r.load(gateOf("a", write), gateOf("b", write)) // the same check twice runs once
		var waits []*pending
		for range 1000 {
			waits = append(waits, r.wait(minute, "a"), r.wait(minute, "b"))
			pass(10 * ms)
		}
		if got := write.count(); got > 10*5+2 {
			t.Errorf("%d runs in 10s, want at most 5 a second", got)
		}
		for _, w := range waits {
			if <-w.done; w.result.Outcome != gate.Passed || w.took > 200*ms {
				t.Fatalf("a wait ended %s after %s", w.result.Outcome, w.took)
			}
		}
	})
}

func TestALoneWaitRunsOnlyItsOwnChecksAndWatchesOnlyIfItMust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, wakes: map[string]func(){}}
		r.Engine = gate.New(gate.Options{Watcher: r})
		defer r.Close()
		there, late, other := passing("there"), failing("late"), passing("other")
		r.load(gate.Gate{Name: "there", Checks: []gate.Check{there.hintedCheck()}},
			gate.Gate{Name: "late", Checks: []gate.Check{late.hintedCheck()}}, gateOf("other", other))
		r.wait(minute, "there").ends(gate.Passed, 0, "")
		if there.count() != 1 || other.count() != 0 || len(r.wakes) != 0 {
			t.Errorf("%d runs, %d of another gate, %d watches; want 1, 0, 0", there.count(), other.count(), len(r.wakes))
		}
		w := r.wait(minute, "late")
		late.set(nil)
		r.hint(late)
		w.ends(gate.Passed, 0, "")
	})
}

// A lookCounter counts a wait's looks at its checks, since each asks once whether the context has ended.
type lookCounter struct {
	context.Context
	looks atomic.Int32
}

func (c *lookCounter) Err() error {
	c.looks.Add(1)
	return c.Context.Err()
}

func TestAWaitDoesNotLookAtAllItsChecksForEachResult(t *testing.T) {
	inBubble(t, func(r *rig) {
		const checks = 200
		g := gate.Gate{Name: "g", StableFor: 5 * second}
		var stubs []*stub
		for i := range checks {
			stubs = append(stubs, failing(fmt.Sprint(i)))
			g.Checks = append(g.Checks, stubs[i].hintedCheck())
		}
		r.load(g)
		ctx, done := &lookCounter{Context: r.t.Context()}, make(chan gate.Result)
		go func() {
			result, _ := r.Wait(ctx, gate.Request{Gates: []gate.Name{"g"}, Timeout: minute})
			done <- result
		}()
		pass(second / 2)
		ctx.looks.Store(0)
		for _, s := range slices.Backward(stubs) {
			s.set(nil)
			r.hint(s)
			pass(time.Millisecond)
		}
		if looks := ctx.looks.Load(); looks > checks/2 {
			t.Errorf("%d looks while the checks recovered", looks)
		}
		pass(second)
		ctx.looks.Store(0)
		pass(3 * second)
		if looks := ctx.looks.Load(); looks > 20 {
			t.Errorf("%d looks in 3s of a stable_for", looks)
		}
		if result := <-done; result.Outcome != gate.Passed {
			t.Errorf("the wait ended %s: %s", result.Outcome, result.Cause.Cause)
		}
	})
}
