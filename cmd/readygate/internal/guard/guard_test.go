package guard

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"readygate/gate"
)

func TestAllAtOnceGoOneAfterAnother(t *testing.T) {
	for name, restart := range map[string]func(m *master){
		"the command waits":       func(m *master) { m.restart(time.Second, 20*time.Second) },
		"it returns at once":      func(m *master) { go m.restart(2*time.Second, 20*time.Second) },
		"it outlasts the timeout": func(m *master) { m.restart(3*time.Minute, time.Second) },
		"it only queues the job": func(m *master) {
			m.set(&m.stopping, true)
			go func() { m.restart(time.Minute, time.Second); m.set(&m.stopping, false) }()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world, _, _, _ *master) {
				var all sync.WaitGroup
				for _, m := range w.masters {
					all.Go(func() {
						var result Result
						for result.Outcome = Refused; result.Outcome == Refused; {
							result = m.guard(w.t.Context(), Request{Timeout: 100 * time.Second, Command: does(func() { restart(m) })})
						}
						w.want(result, Back, "")
					})
				}
				all.Wait()
				if w.wantHolder(""); w.mostDown != 1 {
					t.Errorf("%d members were down at once", w.mostDown)
				}
			})
		})
	}
}

func TestTheLeaderGoesLastAndNoOneDawdles(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		w.leader = 1
		var last *master
		var all sync.WaitGroup
		for _, m := range w.masters {
			all.Go(func() {
				m.guard(w.t.Context(), Request{Command: does(func() {
					m.restart(0, 300*time.Millisecond)
					m.mu.Lock()
					defer m.mu.Unlock()
					last = m
				})})
			})
		}
		all.Wait()
		if last != a || w.elapsed() > time.Second+leaderYields {
			t.Errorf("%s was the last, after %v", last.name, w.elapsed())
		}
	})
}

func TestRefusal(t *testing.T) {
	inWorld(t, func(w *world, a, b, c *master) {
		a.set(&a.badCert, true)
		w.want(a.guard(w.t.Context(), Request{AllowOutage: true, Command: a.mustNotRun()}), Refused, "it would not start again: bad certificate")
		if w.elapsed().Round(time.Second) != 5*time.Minute {
			t.Errorf("it gave up after %v", w.elapsed())
		}
		a.wantEvents(gate.GuardRefused)

		c.set(&c.down, true)
		w.want(b.guard(w.t.Context(), Request{Once: true}), Refused, "m2 is down")
		b.wantEvents()
		w.want(b.guard(w.t.Context(), Request{Command: b.mustNotRun()}), Refused, "m2 is down")
		w.wantHolder("")
	})
}

func TestItLooksAgainWithTheTurn(t *testing.T) {
	inWorld(t, func(w *world, a, _, c *master) {
		w.onWrite = func() { c.down = true }
		w.want(a.guard(w.t.Context(), Request{Once: true, Command: a.mustNotRun()}), Refused, "m2 is down")
		w.wantHolder("")

		c.set(&c.down, false)
		w.onWrite = func() { clear(w.turns) }
		w.want(a.guard(w.t.Context(), Request{Once: true, Command: a.mustNotRun()}), Refused, "the turn is lost")
	})
}

func TestWhatIsDownNeedsNoTurn(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		a.set(&a.down, true)
		b.set(&b.down, true)
		w.want(a.guard(w.t.Context(), Request{Once: true, Command: does(func() { a.set(&a.down, false) })}), Back, "")
		a.wantEvents(gate.GuardStarted, gate.GuardEnded)

		b.set(&b.badCert, true)
		w.want(b.guard(w.t.Context(), Request{Once: true, Command: b.mustNotRun()}), Refused, "bad certificate")
	})
}

func TestWhatIsDownWaitsForNoOneButKeepsOthersOut(t *testing.T) {
	inWorldOf(t, 5, func(w *world, a, b, c *master) {
		b.set(&b.down, true)
		defer killedGuard(a).Close()
		w.want(b.guard(w.t.Context(), Request{Once: true, Command: does(func() {
			w.wantHolder("m0 m1")
			b.restart(0, time.Second)
		})}), Back, "")
		w.want(c.guard(w.t.Context(), Request{Once: true}), Refused, "m0 has had the turn")
	})
}

func TestAllowOutageStillTakesTheTurn(t *testing.T) {
	inWorld(t, func(w *world, a, b, c *master) {
		c.set(&c.down, true)
		w.want(a.guard(w.t.Context(), Request{AllowOutage: true, Command: does(func() {
			w.want(b.guard(w.t.Context(), Request{AllowOutage: true, Command: b.mustNotRun()}), Refused, "m0 has had the turn")
			go a.restart(time.Second, time.Minute) // which costs the quorum, and is no reason for the next to go
			w.want(b.guard(w.t.Context(), Request{AllowOutage: true, Timeout: 30 * time.Second, Command: b.mustNotRun()}), Refused, "etcd does not answer")
		})}), Back, "")

		b.set(&b.down, true) // and now there is none to take
		w.want(a.guard(w.t.Context(), Request{AllowOutage: true, Command: does(func() { b.set(&b.down, false) })}), Back, "")
	})
}

func TestARestartThatIsSeenEndsTheTurnAtOnce(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Command: does(func() { a.restart(0, time.Second) })}), Back, "")
		if w.elapsed().Round(100*time.Millisecond) != time.Second {
			t.Errorf("it took %v", w.elapsed())
		}
	})
}

func TestKubeletIsGivenTimeToReadAManifest(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Target: "pod/etcd", Command: does(func() { go a.restart(20*time.Second, time.Minute) })}), Back, "")
		if w.elapsed() < 80*time.Second {
			t.Errorf("it was back after %v", w.elapsed())
		}
	})
}

func TestNotBackInTime(t *testing.T) {
	inWorldOf(t, 5, func(w *world, a, b, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Timeout: time.Minute, Command: does(func() { a.set(&a.down, true) })}), NotBack, "etcd.service is not running")
		if w.elapsed().Truncate(2*time.Second) != time.Minute {
			t.Errorf("it gave up after %v", w.elapsed())
		}
		a.wantEvents(gate.GuardStarted, gate.GuardExpired)

		// The cluster could spare another, but the roll-out stops here.
		w.want(b.guard(w.t.Context(), Request{Timeout: time.Hour, Command: b.mustNotRun()}), Refused, "it has not come back (etcd.service is not running)")
		w.want(a.guard(w.t.Context(), Request{Once: true, Command: does(func() { a.restart(0, time.Second) })}), Back, "")
		w.wantHolder("")
	})
}

func TestStableFor(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		go a.restart(50*time.Second, 2*time.Second) // a break
		w.want(a.guard(w.t.Context(), Request{StableFor: time.Minute, Command: does(func() { a.restart(0, time.Second) })}), Back, "")
		if w.elapsed().Truncate(4*time.Second) != 112*time.Second {
			t.Errorf("it was back after %v", w.elapsed())
		}

		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, StableFor: time.Hour, Command: does(func() {})}), Rebooting, "")
		a.reboot()
		a.set(&a.down, false)
		time.Sleep(time.Hour)
		w.wantHolder("m0")
		time.Sleep(5 * time.Second)
		w.wantHolder("")
	})
}

func TestAMemberThatWasSeenDownMustFirstBeSteady(t *testing.T) {
	inWorld(t, func(w *world, a, _, c *master) {
		c.set(&c.down, true)
		go func() {
			for range 6 {
				c.restart(0, 6*time.Second)
				time.Sleep(4 * time.Second)
			}
		}()
		w.want(a.guard(w.t.Context(), Request{Command: does(func() {
			if w.elapsed() < 65*time.Second || w.elapsed() > 68*time.Second {
				t.Errorf("it went after %v, and the member stayed up from 56 s on", w.elapsed())
			}
		})}), Back, "")
	})
}

// crashing is a master whose target no gate vouches for, and is started anew every two seconds.
type crashing struct{ *master }

func (crashing) Plan(gate.Unit) (Plan, error) { return Plan{}, nil }

func (c crashing) State(context.Context, gate.Unit) (gate.RunState, error) {
	return gate.RunState{Run: c.elapsed().Truncate(2 * time.Second).String()}, nil
}

func TestAliveBetweenTwoCrashesIsNotBack(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		m := a.asMaster()
		m.Node = crashing{a}
		result, _ := m.Guard(w.t.Context(), Request{Target: "sched.service", Timeout: time.Minute, Command: does(func() {}), Say: func(string) {}, Progress: func(_, _ string) {}})
		w.want(result, NotBack, "has just restarted")
	})
}

func TestAStopThatOutlastsTheTimeoutKeepsTheTurn(t *testing.T) {
	for _, target := range []gate.Unit{etcdUnit, WholeNode} {
		inWorld(t, func(w *world, a, b, _ *master) {
			a.serve()
			a.guard(w.t.Context(), Request{Target: target, Timeout: time.Second, Command: does(func() { a.set(&a.stopping, true) })})
			w.want(b.guard(w.t.Context(), Request{Timeout: time.Hour, Command: b.mustNotRun()}), Refused, "m0 has had the turn")
			a.wantEvents(gate.GuardStarted, gate.GuardExpired)
			b.wantEvents(gate.GuardExpired, gate.GuardRefused)
		})
	}
}

func TestACommandThatDoesNotStart(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Command: func(Claim) (Exit, error) { return Exit{}, errors.New("no such file") }}), "", "no such file")
		w.wantHolder("")
	})
}

// killedGuard ends a guard while its command runs, and returns the command's hold on the claim.
func killedGuard(m *master) (inherited *os.File) {
	var id gate.EventID
	var guarding sync.WaitGroup
	guarding.Go(func() {
		m.guard(m.t.Context(), Request{Timeout: time.Minute, Command: func(claim Claim) (Exit, error) {
			id = claim.ID
			runtime.Goexit()
			return Exit{}, nil
		}})
	})
	guarding.Wait()
	inherited, err := m.claims.lock(id) // unlike a kill, Goexit lets the guard unlock it
	if err != nil {
		m.t.Fatal(err)
	}
	return inherited
}

func TestAKilledGuardKeepsTheOthersOut(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		a.serve()
		command := killedGuard(a)
		w.want(b.guard(w.t.Context(), Request{Timeout: 10 * time.Minute, Command: b.mustNotRun()}), Refused, "m0 has had the turn")
		go a.restart(2*time.Second, 30*time.Second)
		_ = command.Close()
		time.Sleep(31 * time.Second)
		w.wantHolder("m0")
		time.Sleep(5 * time.Second)
		w.wantHolder("")
		a.wantEvents(gate.GuardStarted, gate.GuardEnded)
	})
}

func TestWithNoDaemonOnlyTheNextGuardThereEndsTheTurn(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		command := killedGuard(a)
		w.want(b.guard(w.t.Context(), Request{Timeout: time.Hour, Command: b.mustNotRun()}), Refused, "it is overdue, but only readygate on m0 can tell")
		w.want(a.guard(w.t.Context(), Request{Command: a.mustNotRun()}), Refused, "m0 has had the turn")
		_ = command.Close()
		w.want(a.guard(w.t.Context(), Request{}), Safe, "")
		w.wantHolder("")
	})
}

func TestATurnWhoseClaimIsGoneDoesNotLastForGood(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		command := killedGuard(a)
		_ = command.Close()
		a.claims = Claims(t.TempDir())
		a.serve()
		time.Sleep(time.Minute) // its guard may have another runtime directory
		w.wantHolder("m0")
		time.Sleep(time.Minute)
		w.wantHolder("")
	})
}

func TestAGuardThatIsCutOffKeepsItsTurn(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		b.serve()
		defer killedGuard(a).Close() // so it does not even renew the turn once it can
		a.set(&a.cutOff, true)
		w.want(b.guard(w.t.Context(), Request{Timeout: time.Hour, Command: b.mustNotRun()}), Refused, "m0 cannot be asked")
		a.set(&a.cutOff, false)
		w.want(b.guard(w.t.Context(), Request{Command: b.mustNotRun()}), Refused, "m0 has had the turn")
	})
}

func TestAMasterThatNeverReturnsKeepsTheOthersOutUntilItIsRemovedOrCleared(t *testing.T) {
	inWorldOf(t, 5, func(w *world, a, b, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Timeout: time.Minute, Command: does(func() { a.set(&a.down, true) })}), Rebooting, "")
		w.want(b.guard(w.t.Context(), Request{Timeout: time.Hour, Command: b.mustNotRun()}), Refused, ClearCommand)
		if cleared, err := b.asMaster().Clear(w.t.Context(), "rebuilt"); len(cleared) != 1 || err != nil {
			t.Errorf("it cleared %v, %v", cleared, err)
		}
		b.wantEvents(gate.GuardExpired, gate.GuardRefused, gate.GuardEnded)

		w.turns["gone"] = storedTurn{Reservation{ID: "gone", Node: "replaced", Member: 99}, time.Now().Add(time.Hour)}
		w.want(b.guard(w.t.Context(), Request{Once: true, Command: does(func() { w.wantHolder("m1") })}), Back, "")
	})
}

func TestAClearedReservationIsNotRenewed(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Command: does(func() {
			_, _ = b.asMaster().Clear(w.t.Context(), "a test")
			time.Sleep(time.Minute)
			w.wantHolder("")
		})}), Back, "")
	})
}

func TestASignal(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		ctx, interrupt := context.WithCancel(w.t.Context())
		w.onWrite = interrupt
		w.want(a.guard(ctx, Request{Command: a.mustNotRun()}), Interrupted, "")
		w.wantHolder("")

		w.onWrite = nil
		ctx, interrupt = context.WithCancel(w.t.Context())
		w.want(a.guard(ctx, Request{Command: does(interrupt)}), Interrupted, "")
		w.wantHolder("m0")
		a.serve()
		time.Sleep(2 * settleTime(etcdUnit))
		w.wantHolder("")
	})
}

func TestTheTurnOfANodeOutlastsItsReboot(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		a.serve()
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Command: does(func() {})}), Rebooting, "")
		b.serve()
		time.Sleep(3 * time.Minute) // all still works, for the reboot is slow to come
		w.wantHolder("m0")
		a.reboot()
		time.Sleep(time.Minute)
		w.wantHolder("m0")
		a.set(&a.down, false)
		time.Sleep(2 * time.Second)
		w.wantHolder("")
		a.wantEvents(gate.GuardStarted, gate.GuardEnded)
	})
}

func TestARebootThatNeverComesEndsTheTurnLoudly(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		a.serve()
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Command: does(func() {})}), Rebooting, "")
		time.Sleep(5 * time.Minute)
		w.wantHolder("m0")
		time.Sleep(time.Minute)
		w.wantHolder("")
		a.wantEvents(gate.GuardStarted, gate.GuardExpired)
	})
}

func TestANodeThatIsNotBackIsReportedHereAndElsewhere(t *testing.T) {
	inWorld(t, func(w *world, a, b, _ *master) {
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Command: does(func() { a.set(&a.down, true) })}), Rebooting, "")
		b.serve()
		time.Sleep(5 * time.Minute)
		b.wantEvents()
		time.Sleep(time.Minute)
		b.wantEvents(gate.GuardExpired)
		a.reboot()
		time.Sleep(2 * time.Second)
		a.wantEvents(gate.GuardStarted, gate.GuardExpired)
		w.wantHolder("m0")
		a.set(&a.down, false)
		time.Sleep(2 * time.Second)
		w.wantHolder("")
	})
}

func TestARebootThatFailsEndsTheTurn(t *testing.T) {
	inWorld(t, func(w *world, a, _, _ *master) {
		exits := func(exit Exit) command { return func(Claim) (Exit, error) { return exit, nil } }
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Command: exits(Exit{Code: 1})}), Back, "")
		w.wantHolder("")
		w.want(a.guard(w.t.Context(), Request{Target: WholeNode, Command: exits(Exit{Code: 143, Killed: true})}), Rebooting, "")
		w.wantHolder("m0")
	})
}
