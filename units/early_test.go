package units

import (
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
	"readygate/gate/record"
	"readygate/units/systemd"
)

// A slowDisk shows its events only after a while.
type slowDisk struct{ events []gate.Event }

func (slowDisk) Append(gate.Event) error { return nil }

func (d slowDisk) Read() ([]gate.Event, error) {
	time.Sleep(10 * time.Second)
	return d.events, nil
}

func TestAStartWhoseWaitRanIsNoEarlyFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeout := func(invocation string, at time.Duration) gate.Event {
			return gate.Event{ID: gate.EventID(invocation), Type: gate.WaitTimedOut, Unit: "a.service", Uptime: at, Wait: &gate.WaitRecord{Invocation: invocation}}
		}
		disk := slowDisk{[]gate.Event{timeout("second", 20), timeout("first", 10)}}
		e := EarlyFailures{Recorder: record.NewRecorder(t.Context(), disk, record.Listeners{OnEvent: func(gate.Event, bool) {}})}
		for invocation, began := range map[string]time.Duration{"first": 5, "second": 15, "third": 25} {
			if news := e.isNews(t.Context(), systemd.FailedStart{Unit: "a.service", Invocation: invocation, Began: began}); news != (invocation == "third") {
				t.Errorf("the %s start: news is %t", invocation, news)
			}
		}
	})
}
