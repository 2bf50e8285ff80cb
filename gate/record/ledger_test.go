package record

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
)

func with(event gate.Event, change func(*gate.Event)) gate.Event {
	change(&event)
	return event
}

func passed(uid uint32, names ...gate.Name) gate.Event {
	return with(timeout(uid, names...), func(e *gate.Event) { e.Type = gate.WaitPassed })
}

func oneOff(event gate.Event, checks string) gate.Event {
	return with(event, func(e *gate.Event) { e.Wait.OneOff, e.Wait.Checks = e.Gates[0], checks })
}

func TestWhatMeetsATimeout(t *testing.T) {
	queued := with(timeout(0, "a"), func(e *gate.Event) { e.Unit, e.Wait.Queued = "api.service", true })
	command := with(timeout(0, "a"), func(e *gate.Event) { e.Wait.AskedTurn, e.Wait.Queued = true, true })
	for name, c := range map[string]struct {
		timeout, pass gate.Event
		met           bool
	}{
		"the same gates":           {timeout(0, "a"), passed(0, "a"), true},
		"more gates":               {timeout(0, "a"), passed(0, "a", "b"), true},
		"fewer gates":              {timeout(0, "a", "b"), passed(0, "a"), false},
		"root's pass":              {timeout(stranger, "a"), passed(0, "a"), true},
		"another user's word":      {timeout(0, "a"), passed(stranger, "a"), false},
		"the same one-off":         {oneOff(timeout(0, "x"), "1"), oneOff(passed(0, "x"), "1"), true},
		"other checks":             {oneOff(timeout(0, "x"), "1"), oneOff(passed(0, "x"), "2"), false},
		"another name":             {oneOff(timeout(0, "x"), "1"), oneOff(passed(0, "y"), "1"), false},
		"a one-off named the same": {timeout(0, "a"), oneOff(passed(0, "a"), "1"), false},
		"another config's gate":    {with(timeout(0, "a"), func(e *gate.Event) { e.Wait.OtherConfig = "/b.yaml" }), passed(0, "a"), false},
		"a pass with no turn":      {queued, passed(0, "a"), false},
		"a command that asks none": {command, passed(0, "a"), false},
		"a command with its turn":  {command, with(passed(0, "a"), func(e *gate.Event) { e.Wait.AskedTurn = true }), true},
		"the queued unit's pass":   {queued, with(passed(0, "a"), func(e *gate.Event) { e.Unit = "api.service" }), true},
	} {
		ledger := NewLedger([]gate.Event{c.timeout})
		met := ledger.Apply(c.pass)
		// The "met" event alone must do, once the pass has aged out.
		replayed := NewLedger(append([]gate.Event{c.timeout}, met...))
		if (len(ledger.Unmet) == 0) != c.met || (len(replayed.Unmet) == 0) != c.met {
			t.Errorf("%s: %d unmet, %d on replay; want met = %t", name, len(ledger.Unmet), len(replayed.Unmet), c.met)
		}
	}
}

func TestAUsersUnmetTimeoutsAreBoundedAndDisplaceNoOthers(t *testing.T) {
	ledger := NewLedger([]gate.Event{timeout(0, "etcd")})
	for i := range 1000 {
		ledger.Apply(timeout(stranger, gate.Name(fmt.Sprint(i))))
	}
	if len(ledger.Unmet) != 1+maxUnmetPerUser || ledger.Unmet[0].UID != 0 {
		t.Errorf("%d unmet, the first of uid %d", len(ledger.Unmet), ledger.Unmet[0].UID)
	}
}

func TestARefusalKeepsTheDependentsOfTheOneBefore(t *testing.T) {
	refusal := func(invocation string, dependents ...gate.Unit) gate.Event {
		return with(timeout(0, "g"), func(e *gate.Event) {
			e.Unit, e.Wait.Invocation, e.Wait.Dependents = "etcd.service", invocation, dependents
		})
	}
	first, second := refusal("1", "a.service", "b.service"), refusal("2")
	ledger := NewLedger([]gate.Event{first, second,
		{Type: gate.UnitWithdrawn, Unit: "a.service", Ref: second.ID}, {Type: gate.UnitWithdrawn, Unit: "etcd.service", Ref: first.ID}})
	if got := ledger.Refused["etcd.service"]; got.Event.ID != second.ID || !slices.Equal(got.Dependents, []gate.Unit{"b.service"}) {
		t.Errorf("refusal = %+v", got)
	}
	if ledger.Apply(gate.Event{Type: gate.UnitReleased, Unit: "etcd.service", Ref: second.ID}); len(ledger.Refused) != 0 {
		t.Errorf("still refused: %v", ledger.Refused)
	}
}

func TestLateNewsOfADependentDoesNotSettleItsNextFailure(t *testing.T) {
	refusal := func(dependents ...gate.Unit) gate.Event {
		return with(timeout(0, "g"), func(e *gate.Event) { e.Unit, e.Wait.Invocation, e.Wait.Dependents = "etcd.service", "1", dependents })
	}
	first := refusal("again.service", "stopped.service")
	ledger := NewLedger([]gate.Event{first, refusal("again.service"),
		{Type: gate.UnitReleased, Unit: "again.service", Ref: first.ID}, {Type: gate.UnitWithdrawn, Unit: "stopped.service", Ref: first.ID}})
	if got := ledger.Refused["etcd.service"].Dependents; !slices.Equal(got, []gate.Unit{"again.service"}) {
		t.Errorf("the dependents are %v, want only the one that failed again", got)
	}
}

func TestTheRefusalIsThatOfTheLastStart(t *testing.T) {
	start := func(invocation string, began, ended time.Duration) gate.Event {
		return with(timeout(0, "a"), func(e *gate.Event) {
			e.Unit, e.Uptime, e.Wait.Invocation, e.Wait.Took, e.Wait.NeverRan = "a.service", ended, invocation, ended-began, began == ended
		})
	}
	last := start("last", 10, 12)
	for name, earlier := range map[string]gate.Event{
		"ended before":                     start("earlier", 1, 3),
		"dated by a frozen daemon":         start("earlier", 1, 20),
		"never ran, and noticed meanwhile": start("earlier", 11, 11),
	} {
		for _, events := range [][]gate.Event{{earlier, last}, {last, earlier}} {
			if got := NewLedger(events).Refused["a.service"].Event.Wait.Invocation; got != "last" {
				t.Errorf("%s, with %s read first: the refusal is the %s one's", name, events[0].Wait.Invocation, got)
			}
		}
	}
}

func TestLateStartsAreCountedUntilAWaitPasses(t *testing.T) {
	ofUnit := func(e *gate.Event) { e.Unit, e.Wait.Invocation = "etcd.service", string(e.ID) }
	ledger := NewLedger(nil)
	for range 4 {
		refusal := with(timeout(0, "g"), ofUnit)
		ledger.Apply(refusal)
		ledger.Apply(gate.Event{Type: gate.UnitReleased, Unit: "etcd.service", Ref: refusal.ID})
	}
	before := ledger.LateStarts["etcd.service"]
	if ledger.Apply(with(passed(0, "g"), ofUnit)); before != 4 || ledger.LateStarts["etcd.service"] != 0 {
		t.Errorf("%d late starts, then %d", before, ledger.LateStarts["etcd.service"])
	}
}

// deadDisk never answers, as no real disk here can be made to do.
type deadDisk struct{ until <-chan struct{} }

func (d deadDisk) Append(gate.Event) error     { <-d.until; return nil }
func (d deadDisk) Read() ([]gate.Event, error) { <-d.until; return nil, nil }

func TestADeadDiskBlocksNoOneAndLosesNoCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := NewRecorder(t.Context(), deadDisk{t.Context().Done()}, Listeners{OnEvent: func(gate.Event, bool) {}})
		for range 2 * backlog {
			recorder.Record(gate.Event{Type: gate.GateOpened})
		}
		select {
		case err := <-recorder.Record(timeout(0, "etcd")):
			t.Errorf("routine events took the timeout's place in the backlog: %v", err)
		default:
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if recorder.Sync(ctx) == nil || recorder.Ledger().Timeouts["etcd"].Count != 1 {
			t.Errorf("Sync passed, or the ledger is %+v", recorder.Ledger())
		}
	})
}
