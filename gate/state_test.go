package gate_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/gate"
)

func TestGatesAnnounceEachOpeningAndClosingOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := failing("key")
		gates := []gate.Gate{{Name: "certs", Checks: []gate.Check{key.hintedCheck()}}, {Name: "etcd", Needs: []gate.Name{"certs"}, StableFor: 3 * second}}
		r.load(gates...)
		pass(minute)
		r.wantEvents(`gate "certs" closed: key is wrong`, `gate "etcd" closed: key is wrong`)
		key.set(nil)
		r.hint(key)
		pass(3*second - 1)
		r.wantEvents(`gate "certs" opened`)
		pass(1)
		r.wantEvents(`gate "etcd" opened`)
		r.load(gates...)
		if runs := runsDuring(key, minute); runs > 7 {
			t.Errorf("%d runs a minute after the gate settled", runs)
		}
		r.wantEvents()
		key.fail()
		r.hint(key)
		r.wantEvents(`gate "certs" closed: key is wrong`, `gate "etcd" closed: key is wrong`)
	})
}

func TestUnknownIsClosed(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := passing("key")
		key.slow(second)
		r.load(gateOf("g", key))
		if s := r.state("g"); s.State != gate.Closed || s.Checks[0].State != gate.Unknown {
			t.Errorf("before the first result: %+v", s)
		}
		r.wantEvents()
		pass(second)
		r.wantEvents(`gate "g" opened`)
	})
}

func TestRefreshGivesFreshResultsButDoesNotOutwaitItsContext(t *testing.T) {
	inBubble(t, func(r *rig) {
		key, nfs := passing("key"), passing("nfs")
		r.load(gateOf("a", nfs), gateOf("b", key))
		key.fail()
		nfs.block()
		defer nfs.unblock()
		ctx, cancel := context.WithTimeout(context.Background(), second)
		defer cancel()
		if err := r.Refresh(ctx, nil); err != nil || r.state("b").Cause != "key is wrong" {
			t.Errorf("err %v, state %+v", err, r.state("b"))
		}
	})
}

type crashing struct{}

func (crashing) Check(context.Context) error { panic("oops") }

func TestACrashingProbeFails(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.load(gate.Gate{Name: "g", Checks: []gate.Check{{ID: "bug", Probe: crashing{}}}})
		r.wait(second, "g").ends(gate.TimedOut, second, "bug: the check crashed: oops")
	})
}

func TestOneLine(t *testing.T) {
	for in, want := range map[string]string{
		"plain é":             "plain é",
		"a\nreadygate: fake":  `a\nreadygate: fake`,
		"\x1b[2J\u202e\xffok": `\x1b[2J\u202e` + "\ufffdok",
	} {
		if got := gate.OneLine(in); got != want || gate.OneLine(got) != got {
			t.Errorf("OneLine(%q) = %q, want %q", in, got, want)
		}
	}
	if got := gate.OneLine(strings.Repeat("é", 1e6)); len(got) > 1100 {
		t.Errorf("a long text came out as %d bytes", len(got))
	}
}

func TestATimesheetStaysBoundedAndLosesNoTime(t *testing.T) {
	var flaps []gate.Span
	for i := range 1000 {
		flaps = append(flaps, gate.Span{Check: gate.CheckID(rune('a' + i*i%23)), Cause: "wrong", Took: second})
	}
	spans := gate.JoinSpans(flaps[:500], flaps[500:])
	total := 0 * second
	for _, span := range spans {
		total += span.Took
	}
	if len(spans) > gate.MaxSpans || total != 1000*second || spans[len(spans)-1].Check != flaps[999].Check {
		t.Errorf("%d spans over %s, ending in %+v", len(spans), total, spans[len(spans)-1])
	}
}

func TestEachCauseHasItsOwnTime(t *testing.T) {
	inBubble(t, func(r *rig) {
		apiserver := failing("apiserver")
		apiserver.set(errors.New("connection refused"))
		r.load(gateOf("g", apiserver))
		wait := r.wait(40*second, "g")
		pass(30*second - time.Millisecond)
		for _, age := range []string{"900ms", "1.5s", "1m5s"} {
			apiserver.set(errors.New("answers 500, since " + age + " ago"))
			pass(2 * second)
		}
		want := []gate.Span{
			{Phase: gate.PhaseCheck, Gate: "g", Check: "apiserver", Cause: "connection refused", Took: 30 * second},
			{Phase: gate.PhaseCheck, Gate: "g", Check: "apiserver", Cause: "answers 500, since 1m5s ago", Took: 10 * second},
		}
		if got := wait.ends(gate.TimedOut, 40*second, "500").Spent; !slices.Equal(got, want) {
			t.Errorf("spent %+v, want %+v", got, want)
		}
	})
}

func TestAWindowCoversTheFarEndOfAChain(t *testing.T) {
	inBubble(t, func(r *rig) {
		var chain []gate.Gate
		deepest := passing("deepest")
		for i := range 10 {
			g := gateOf(gate.Name(fmt.Sprint(i)), deepest)
			if i > 0 {
				g = gateOf(g.Name, passing(fmt.Sprint(i)))
				g.Needs = []gate.Name{chain[i-1].Name}
			}
			g.StableFor = time.Duration(i+1) * second
			chain = append(chain, g)
		}
		r.load(chain...)
		wait := r.wait(12*second, "9")
		pass(6 * second)
		deepest.fail()
		pass(second / 2)
		deepest.set(nil)
		// The gates with a stable_for of up to 5s have had time since the break.
		for i, g := range wait.ends(gate.TimedOut, 12*second, `gate "5" pass, but not yet for 6s without a break; the last break: deepest is wrong`).Gates {
			if closed := i >= 5; g.Settling != closed || strings.Contains(g.Cause, `gate "5"`) != closed {
				t.Errorf("gate %d is %+v", i, g)
			}
		}
	})
}

func TestCloseEndsARunInFlightBeforeItReturns(t *testing.T) {
	inBubble(t, func(r *rig) {
		command := passing("command")
		command.slow(minute)
		r.load(gateOf("g", command))
		r.Close()
		command.change(func() {
			if command.inFlight != 0 || command.closed != 1 {
				t.Errorf("%d runs in flight, closed %d times", command.inFlight, command.closed)
			}
		})
	})
}

func TestAnAbsentGateIsNotClosedButNoWaitPassesIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.load(gate.Gate{Name: "g", Absent: "none is configured yet"})
		r.wait(second, "g").ends(gate.TimedOut, second, "none is configured yet")
		if s := r.state("g"); s.State != gate.Absent {
			t.Errorf("got %+v", s)
		}
		r.wantEvents()
		waiting, derived := r.wait(minute, "g"), gateOf("g", failing("key"))
		derived.Checks[0].From = "--key in etcd.yaml"
		r.load(derived)
		waiting.ends(gate.TimedOut, minute, "--key in etcd.yaml: key is wrong")
	})
}

// A flicker fails once, and has the next run begin at once.
type flicker struct {
	hinted
	wake func()
}

func (f flicker) Check(ctx context.Context) error {
	err := f.stub.Check(ctx)
	if err != nil {
		f.set(nil)
		f.wake()
	}
	return err
}

func TestTheShortestFailureClosesAGate(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := passing("key")
		g := gateOf("g", key)
		g.Checks[0].Probe = flicker{hinted{key}, func() { r.wakes["key"]() }}
		r.load(g)
		r.wantEvents(`gate "g" opened`)
		for range 20 {
			pass(second)
			key.fail()
			r.hint(key)
			r.wantEvents(`gate "g" closed: key is wrong`, `gate "g" opened`)
		}
	})
}
