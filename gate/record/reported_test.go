package record

import (
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

func TestReportedEventKeepsOnlyARecentTime(t *testing.T) {
	var got gate.Event
	r := NewRecorder(t.Context(), NewStore(t.TempDir(), t.TempDir()).Disk(""), Listeners{OnEvent: func(e gate.Event, _ bool) { got = e }})
	for age, kept := range map[time.Duration]bool{time.Second: true, 2 * maxReportAge: false, -time.Hour: false} {
		event := sys.Stamp(gate.Event{Type: gate.FallbackTaken})
		event.Uptime -= age
		if err := <-r.Record(event); err != nil || (got.Uptime == event.Uptime) != kept {
			t.Errorf("an event %v old: uptime %v became %v (%v)", age, event.Uptime, got.Uptime, err)
		}
	}
}

func TestRefusalReadLateDoesNotReplaceALaterOne(t *testing.T) {
	refusal := func(id gate.EventID, at time.Duration) gate.Event {
		return gate.Event{ID: id, Type: gate.WaitTimedOut, Uptime: at, Unit: "a.service", Wait: &gate.WaitRecord{Invocation: string(id)}}
	}
	ledger := NewLedger([]gate.Event{refusal("later", 2), refusal("earlier", 1)})
	if got := ledger.Refused["a.service"].Event.ID; got != "later" {
		t.Errorf("the unit's refusal is the %s one", got)
	}
}
