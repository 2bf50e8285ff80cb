package record

import (
	"errors"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/gate/sys"
)

func TestWhatIsOwedOutlastsRotation(t *testing.T) {
	store := NewStore(t.TempDir(), t.TempDir())
	refuse := func(unit gate.Unit, dependents ...gate.Unit) {
		t.Helper()
		wait := &gate.WaitRecord{Invocation: string(gate.NewEventID()), Dependents: dependents}
		event := gate.Event{Type: gate.WaitTimedOut, Gates: []gate.Name{"g"}, Unit: unit, Message: strings.Repeat("x", streamSize/40), Wait: wait}
		if err := store.Append(sys.Stamp(event)); err != nil {
			t.Fatal(err)
		}
	}
	refuse("quiet.service", "dependent.service")
	refuse("quiet.service")
	stopped := sys.Stamp(gate.Event{Type: gate.WaitTimedOut, Gates: []gate.Name{"g"}, Unit: "stopped.service", Wait: &gate.WaitRecord{Invocation: "1"}})
	if err := errors.Join(store.Append(stopped), store.Append(sys.Stamp(gate.Event{Type: gate.UnitWithdrawn, Unit: stopped.Unit, Ref: stopped.ID}))); err != nil {
		t.Fatal(err)
	}
	for range 200 {
		refuse("noisy.service")
	}
	events, err := store.Reader().Read()
	ledger := NewLedger(events)
	if refusal := ledger.Refused["quiet.service"]; err != nil || len(events) > 100 || len(ledger.Unmet) != 3 || len(refusal.Dependents) != 1 {
		t.Errorf("%d events, %d unmet, the dependents %v, %v", len(events), len(ledger.Unmet), refusal.Dependents, err)
	}
	if _, revived := ledger.Refused[stopped.Unit]; revived {
		t.Error("a unit that was stopped would be started")
	}
}
