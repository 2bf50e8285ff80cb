package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

// It does not run beside other tests, which it would starve.
func TestNothingLeaksAfterManyWaits(t *testing.T) {
	const workers, waits = 25, 10_000
	h := newHost(t, keyGate+"  open: {checks: [file: DIR/config.yaml]}\n").serve()
	h.run("wait", "open").exits(0)
	h.timeOut("first") // which makes the daemon open its socket to the journal
	h.daemon.awaitSaying("timed out")
	goroutines, descriptors := h.metric("go_goroutines"), h.metric("process_open_fds")

	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for i := range waits / workers {
				if err := waitSomehow(h.client(), i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	h.touch("key") // an unmet timeout is followed until its gate opens
	h.exposes(`gate_timed_out{gate="keys"} 0`, `waiters{gate="keys"} 0`, fmt.Sprint(`wait_duration_seconds_count{gate="open"} `, 1+waits*97/100))
	fixture.Eventually(t, func() error {
		if g, d := h.metric("go_goroutines"), h.metric("process_open_fds"); g > goroutines || d > descriptors {
			return fmt.Errorf("goroutines went from %v to %v, and descriptors from %v to %v", goroutines, g, descriptors, d)
		}
		return nil
	})
}

// waitSomehow makes 97 waits in 100 pass. The others time out, look once or hang up.
func waitSomehow(client socket.Client, i int) error {
	ctx, hangUp := context.WithTimeout(context.Background(), fixture.Patience)
	defer hangUp()
	request, want := socket.WaitRequest{Gates: []gate.Name{"keys"}}, gate.Cancelled
	switch i % 100 {
	case 0:
	case 1:
		request.Timeout, want = time.Millisecond, gate.TimedOut
	case 2:
		request.Once, want = true, gate.NotOpen
	default:
		request.Gates, want = []gate.Name{"open"}, gate.Passed
	}
	var got gate.Outcome
	err := client.Wait(ctx, request, func(message socket.WaitMessage) {
		if message.Result != nil {
			got = message.Result.Outcome
		} else if want == gate.Cancelled {
			hangUp()
		}
	})
	if errors.Is(err, context.Canceled) {
		got, err = gate.Cancelled, nil
	}
	if err == nil && got != want {
		err = fmt.Errorf("a wait ended as %q, want %q", got, want)
	}
	return err
}
