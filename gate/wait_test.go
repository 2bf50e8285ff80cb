package gate_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

func TestTimeoutComesAtTheDeadlineAndNamesTheDeepestCause(t *testing.T) {
	inBubble(t, func(r *rig) {
		top := gateOf("apiserver", failing("healthz"))
		top.Needs = []gate.Name{"etcd"}
		r.load(top, gateOf("etcd", passing("cert"), failing("write")))
		w := r.wait(minute, "apiserver")
		pass(minute - 1)
		w.stillWaiting()
		result := w.ends(gate.TimedOut, minute, "write is wrong")
		if result.Cause.Gate != "etcd" || len(result.Spent) != 1 || result.Spent[0].Took != minute {
			t.Errorf("cause %+v, spent %+v", result.Cause, result.Spent)
		}
	})
}

func TestADeepCheckThatIsSlowToFailAgainIsStillTheCause(t *testing.T) {
	inBubble(t, func(r *rig) {
		write := failing("write")
		top := gateOf("apiserver", failing("healthz"))
		top.Needs = []gate.Name{"etcd"}
		r.load(top, gateOf("etcd", write))
		write.slow(4 * second)
		r.wait(2*second, "apiserver").ends(gate.TimedOut, 2*second, "no answer for 2s; before that: write is wrong")
	})
}

func TestAnOpenGateIsCheckedAgainForEachWait(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := passing("key")
		r.load(gateOf("g", key))
		r.wait(second, "g").ends(gate.Passed, 0, "")
		key.fail() // with no event, so the gate still stands open
		r.wait(second, "g").ends(gate.TimedOut, second, "key is wrong")
	})
}

func TestARunBegunBeforeTheWaitDoesNotCount(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := passing("key")
		key.slow(second)
		r.load(gateOf("g", key))
		key.fail() // the run in flight has already seen it pass
		r.wait(3*second, "g").ends(gate.TimedOut, 3*second, "key is wrong")
	})
}

func TestChecksMustPassTogether(t *testing.T) {
	inBubble(t, func(r *rig) {
		a, b := passing("a"), failing("b")
		r.load(gate.Gate{Name: "g", Checks: []gate.Check{a.check(), b.hintedCheck()}})
		w := r.wait(5*second, "g")
		pass(100 * ms)
		a.fail() // between two of its polls
		b.set(nil)
		r.hint(b)
		w.ends(gate.TimedOut, 5*second, "a is wrong")
	})
}

func TestAnEventReleasesAtOnceAndAPollBacksItUp(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := failing("key")
		r.load(gate.Gate{Name: "g", Checks: []gate.Check{key.hintedCheck()}})
		w := r.wait(minute, "g")
		pass(300 * ms)
		key.set(nil)
		r.hint(key)
		w.ends(gate.Passed, 300*ms, "")

		key.fail()
		w = r.wait(minute, "g")
		key.set(nil)
		w.ends(gate.Passed, second, "")
	})
}

func TestAWaitLooksOnceMoreBeforeItsDeadline(t *testing.T) {
	inBubble(t, func(r *rig) {
		key := failing("key")
		g := gateOf("g", key)
		g.Checks[0].Interval = time.Hour
		r.load(g)
		w := r.wait(minute, "g")
		key.set(nil)
		w.ends(gate.Passed, minute-250*ms, "")
	})
}

func TestAHungCheckFailsAtItsOwnTimeoutAndDelaysNothingElse(t *testing.T) {
	inBubble(t, func(r *rig) {
		nfs := passing("nfs")
		nfs.block()
		r.load(gateOf("stuck", nfs), gateOf("fine", passing("key")))
		early, late := r.wait(2*second, "stuck"), r.wait(minute, "stuck")
		r.wait(minute, "fine").ends(gate.Passed, 0, "")
		early.ends(gate.TimedOut, 2*second, "nfs has given no answer for 2s, while reading nfs")
		pass(4 * second)
		r.begin(gate.Request{Gates: []gate.Name{"stuck"}, Timeout: minute, Once: true}).
			ends(gate.NotOpen, 0, "nfs gave no answer within its timeout of 5s, while reading nfs")
		if err := r.Stalled(0); err != nil {
			t.Errorf("a hung probe counts as a stall: %v", err)
		}
		nfs.fail() // what the hung run saw, long ago, must not pass anything
		nfs.unblock()
		late.ends(gate.TimedOut, minute, "nfs is wrong")
		if nfs.overlaps != 0 {
			t.Errorf("%d runs began beside the hung one", nfs.overlaps)
		}
	})
}

func TestABareDeadlineIsNeverTheCause(t *testing.T) {
	inBubble(t, func(r *rig) {
		server := passing("server")
		server.slow(time.Hour)
		r.load(gateOf("g", server))
		r.wait(minute, "g").ends(gate.TimedOut, minute, "server gave no answer within its timeout of 5s")
	})
}

func TestStableForStartsAgainAfterABreak(t *testing.T) {
	inBubble(t, func(r *rig) {
		write := passing("write")
		g := gateOf("etcd", write)
		g.StableFor = 3 * second
		r.load(g)
		pass(minute)
		r.wait(minute, "etcd").ends(gate.Passed, 3*second, "")

		w, short := r.wait(minute, "etcd"), r.wait(4*second, "etcd")
		pass(2 * second)
		write.fail()
		pass(200 * ms) // it is sampled at 2.1s, and retried at 2.35s
		write.set(nil)
		short.ends(gate.TimedOut, 4*second, "not yet for 3s without a break; the last break: write is wrong")
		w.ends(gate.Passed, 5350*ms, "")
	})
}

func TestStableForNeedsCloseSamples(t *testing.T) {
	inBubble(t, func(r *rig) {
		slow, rare := passing("slow"), passing("rare")
		slow.slow(1500 * ms)
		seldom := gateOf("seldom", rare)
		seldom.Checks[0].Interval = time.Hour
		r.load(gateOf("sluggish", slow), seldom)
		r.begin(gate.Request{Gates: []gate.Name{"sluggish"}, Timeout: 20 * second, StableFor: 2 * second}).
			ends(gate.TimedOut, 20*second, "slow is too slow: its samples came 1.5s apart, want at most 1s")
		r.begin(gate.Request{Gates: []gate.Name{"seldom"}, Timeout: minute, StableFor: 2 * second}).ends(gate.Passed, 2*second, "")
		if rare.count() < 7 {
			t.Errorf("2s of stability rested on %d samples", rare.count())
		}
	})
}

func TestAdvisoryAndStartOnlyChecks(t *testing.T) {
	inBubble(t, func(r *rig) {
		expiry := failing("expiry")
		expiry.block()
		defer expiry.unblock()
		base := gateOf("base", passing("key"), expiry, failing("port"))
		base.Checks[1].Advisory, base.Checks[2].StartOnly = true, true
		r.load(base, gate.Gate{Name: "top", Needs: []gate.Name{"base"}})
		r.wait(second, "top").ends(gate.Passed, 0, "")
		result := r.wait(second, "base").ends(gate.TimedOut, second, "port is wrong")
		if result.Gates[0].State != gate.Closed || r.state("base").State != gate.Open {
			t.Errorf("the wait saw %s and status %s, want closed and open", result.Gates[0].State, r.state("base").State)
		}
		r.begin(gate.Request{Gates: []gate.Name{"base"}, Timeout: second, Started: true}).ends(gate.Passed, 0, "")
	})
}

func TestAFailureMarkerEndsTheWaitEvenBehindAnotherFailure(t *testing.T) {
	inBubble(t, func(r *rig) {
		done := failing("done")
		r.load(gate.Gate{Name: "g", Checks: []gate.Check{failing("other").check(), done.hintedCheck()}})
		w := r.wait(minute, "g")
		pass(500 * ms)
		done.set(gate.Final(errors.New("the marker exists")))
		r.hint(done)
		w.ends(gate.Aborted, 500*ms, "the marker exists")
	})
}

func TestOnceHearsEveryCheckBeforeItNamesTheCause(t *testing.T) {
	inBubble(t, func(r *rig) {
		deep := failing("deep")
		top := gateOf("top", failing("shallow"))
		top.Needs = []gate.Name{"base"}
		r.load(top, gateOf("base", deep))
		deep.slow(second)
		r.begin(gate.Request{Gates: []gate.Name{"top"}, Timeout: minute, Once: true}).ends(gate.NotOpen, second, "deep is wrong")
	})
}

func TestAReloadKeepsWaitsAndTheirDeadlines(t *testing.T) {
	inBubble(t, func(r *rig) {
		old := failing("old")
		r.load(gateOf("mended", old), gateOf("dropped", failing("x")), gateOf("changed", failing("y")))
		mended, dropped, changed := r.wait(minute, "mended"), r.wait(minute, "dropped"), r.wait(minute, "changed")
		pass(40 * second)
		r.load(gateOf("mended", passing("new")), gateOf("changed", failing("z")))
		mended.ends(gate.Passed, 40*second, "")
		dropped.ends(gate.TimedOut, minute, `gate "dropped" is no longer in the config`)
		changed.ends(gate.TimedOut, minute, "z is wrong")
		if old.closed != 1 {
			t.Errorf("the dropped probe was closed %d times", old.closed)
		}
	})
}

func TestABypassOpensAGateWhateverItNeeds(t *testing.T) {
	inBubble(t, func(r *rig) {
		middle, top := gateOf("middle", failing("m")), gateOf("top", passing("t"))
		middle.Needs, top.Needs = []gate.Name{"base"}, []gate.Name{"middle"}
		r.load(gateOf("base", failing("b")), middle, top)
		w := r.wait(minute, "top")
		strict := r.begin(gate.Request{Gates: []gate.Name{"top"}, Timeout: minute, IgnoreBypass: true})
		pass(5 * second)
		r.SetBypassed([]gate.Name{"middle", "lost"})
		if result := w.ends(gate.Passed, 5*second, ""); len(result.Bypassed) != 1 || result.Bypassed[0] != "middle" {
			t.Errorf("bypassed = %v", result.Bypassed)
		}
		r.wait(second, "lost").ends(gate.Passed, 0, "")
		strict.ends(gate.TimedOut, minute, "b is wrong")
		r.SetBypassed(nil)
		r.wait(second, "top").ends(gate.TimedOut, second, "b is wrong")
	})
}

func TestACancelledWaitStillNamesItsCause(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.load(gateOf("g", failing("key")))
		w := r.wait(gate.Never, "g")
		pass(24 * time.Hour)
		w.cancel()
		w.ends(gate.Cancelled, 24*time.Hour, "key is wrong")
	})
}

func TestAWaitNeedsKnownGates(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.load(gateOf("etcd", passing("key")))
		_, err := r.Wait(t.Context(), gate.Request{Gates: []gate.Name{"etcd", "ectd"}, Timeout: second})
		if unknown, ok := errors.AsType[*gate.UnknownGateError](err); !ok || unknown.Name != "ectd" {
			t.Errorf("err = %v", err)
		}
		if _, err := r.Wait(t.Context(), gate.Request{Timeout: second}); err == nil {
			t.Error("a wait for nothing passed")
		}
	})
}

func TestTheTimeoutIsTheLongestOfTheNamedGates(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.load(gate.Gate{Name: "short", Timeout: second}, gate.Gate{Name: "long", Timeout: time.Hour}, gate.Gate{Name: "plain", Needs: []gate.Name{"long"}})
		for want, names := range map[time.Duration][]gate.Name{time.Hour: {"short", "long"}, second: {"short"}, 10 * minute: {"short", "plain"}} {
			if got := r.Timeout(names); got != want {
				t.Errorf("Timeout(%v) = %s, want %s", names, got, want)
			}
		}
	})
}

func TestAPassOnOutdatedGatesIsJudgedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var engine *gate.Engine
		engine = gate.New(gate.Options{Renew: sync.OnceFunc(func() { engine.Load([]gate.Gate{gateOf("g", failing("new"))}) })})
		defer engine.Close()
		engine.Load([]gate.Gate{gateOf("g", passing("old"))})
		result, err := engine.Wait(t.Context(), gate.Request{Gates: []gate.Name{"g"}, Timeout: minute})
		if err != nil || result.Outcome != gate.TimedOut || result.Cause.Cause != "new is wrong" {
			t.Errorf("got %+v, %v; want a timeout on the new check", result, err)
		}
	})
}
