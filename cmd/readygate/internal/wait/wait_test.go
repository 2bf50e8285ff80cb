package wait

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
)

const gateTimeout = time.Minute

// A fakeChecker is a daemon or a host whose gate opens at a set time. Times count from the wait's start.
type fakeChecker struct {
	opens time.Duration
	// fault says what it does instead of working at that time: nil, an error, or ErrSilent for nothing.
	fault       func(now time.Duration) error
	skipsTurn   bool
	lastRequest socket.WaitRequest
}

func healthy(time.Duration) error { return nil }

func between(from, to time.Duration, err error) func(time.Duration) error {
	return func(now time.Duration) error {
		if from <= now && now < to {
			return err
		}
		return nil
	}
}

// epoch is when every synctest bubble begins.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (c *fakeChecker) Unmet(context.Context) ([]gate.Event, error) {
	return nil, c.fault(time.Since(epoch))
}

func (c *fakeChecker) Timeout(socket.WaitRequest) (time.Duration, error) {
	if err := c.fault(time.Since(epoch)); err != nil {
		return 0, err
	}
	return gateTimeout, nil
}

func (c *fakeChecker) Wait(ctx context.Context, req socket.WaitRequest, hear func(socket.WaitMessage)) error {
	c.lastRequest = req
	cause := gate.Span{Phase: gate.PhaseCheck, Gate: "g", Cause: "no key"}
	for connected := false; ; connected = true {
		now := time.Since(epoch)
		message := socket.WaitMessage{Timeout: gateTimeout, Next: time.Second, Uptime: sys.Uptime(), Progress: &cause}
		switch err := c.fault(now); {
		case errors.Is(err, ErrSilent):
			<-ctx.Done()
			return ctx.Err()
		case err != nil && connected:
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case now >= c.opens:
			message.Result, message.SkippedTurn = &gate.Result{Outcome: gate.Passed}, c.skipsTurn
		case now >= gateTimeout:
			message.Result = &gate.Result{Outcome: gate.TimedOut, Cause: cause}
		}
		if hear(message); message.Result != nil {
			return nil
		}
		if !gate.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}

var forG = Options{Request: socket.WaitRequest{Gates: []gate.Name{"g"}}, Say: func(string) {}, Show: func([]gate.Name, string, time.Duration) {}}

func TestFailover(t *testing.T) {
	const s, never = time.Second, gate.Never
	noConfig := socket.Errorf(socket.BadConfig, "no config")
	for name, c := range map[string]struct {
		daemon, host func(time.Duration) error
		opens, stop  time.Duration
		turn         bool

		outcome    gate.Outcome
		took       time.Duration
		fallbacks  []gate.Fallback
		byDaemon   bool
		inTheCause string
	}{
		"the daemon passes":        {daemon: healthy, host: healthy, opens: 5 * s, outcome: gate.Passed, took: 5 * s, byDaemon: true},
		"a restart is no fallback": {daemon: between(2*s, 4*s, socket.ErrNoDaemon), host: healthy, opens: 9 * s, outcome: gate.Passed, took: 9 * s, byDaemon: true},
		"no daemon": {daemon: between(0, never, socket.ErrNoDaemon), host: healthy, opens: s,
			outcome: gate.Passed, took: s, fallbacks: []gate.Fallback{gate.NoDaemon}},
		"a daemon that stays away is left after 3 s": {daemon: between(2*s, never, socket.ErrNoDaemon), host: healthy, opens: 3 * s,
			outcome: gate.Passed, took: 5 * s, fallbacks: []gate.Fallback{gate.NoDaemon}},
		"so is a silent one": {daemon: between(2*s, never, ErrSilent), host: healthy, opens: 3 * s,
			outcome: gate.Passed, took: 4900 * time.Millisecond, fallbacks: []gate.Fallback{gate.DaemonSilent}},
		"silence does not put off the deadline": {daemon: between(58*s, never, ErrSilent), host: healthy, opens: never,
			outcome: gate.TimedOut, took: gateTimeout, fallbacks: []gate.Fallback{gate.DaemonSilent}, inTheCause: "no key"},
		"with no daemon and no config it still times out": {daemon: between(2*s, never, socket.ErrNoDaemon), host: between(0, never, noConfig), opens: 3 * s,
			outcome: gate.TimedOut, took: gateTimeout, fallbacks: []gate.Fallback{gate.NoDaemon}, inTheCause: "this process cannot (no config); last seen: no key"},
		"or finds the daemon again": {daemon: between(2*s, 20*s, socket.ErrNoDaemon), host: between(0, never, noConfig), opens: 3 * s,
			outcome: gate.Passed, took: 20 * s, fallbacks: []gate.Fallback{gate.NoDaemon}, byDaemon: true},
		"or the config": {daemon: between(2*s, never, socket.ErrNoDaemon), host: between(0, 20*s, noConfig), opens: 3 * s,
			outcome: gate.Passed, took: 20 * s, fallbacks: []gate.Fallback{gate.NoDaemon}},
		"it goes back for its turn": {daemon: between(0, 5*s, socket.ErrNoDaemon), host: healthy, opens: 9 * s, turn: true,
			outcome: gate.Passed, took: 9 * s, fallbacks: []gate.Fallback{gate.NoDaemon}, byDaemon: true},
		"or says that it has none": {daemon: between(0, never, socket.ErrNoDaemon), host: healthy, opens: 9 * s, turn: true,
			outcome: gate.Passed, took: 9 * s, fallbacks: []gate.Fallback{gate.NoDaemon, gate.NoTurn}},
		"a signal keeps the last cause": {daemon: healthy, host: healthy, opens: never, stop: 7 * s, outcome: gate.Cancelled, took: 7 * s, inTheCause: "no key"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var fallbacks []gate.Fallback
				w := &Wait{
					Options:  forG,
					daemon:   &fakeChecker{opens: c.opens, fault: c.daemon},
					here:     &fakeChecker{opens: c.opens, fault: c.host, skipsTurn: c.turn},
					announce: func(event gate.Event) { fallbacks = append(fallbacks, event.Fallback) },
				}
				ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(c.stop, time.Hour))
				defer cancel()
				err := w.run(ctx)
				result := w.Result
				if err != nil || result.Outcome != c.outcome || !strings.Contains(result.Cause.Cause, c.inTheCause) {
					t.Errorf("got %+v, %v; want %s with %q", result, err, c.outcome, c.inTheCause)
				}
				if late := w.Took - c.took; late < 0 || late > 100*time.Millisecond {
					t.Errorf("took %s, want %s", w.Took, c.took)
				}
				if !slices.Equal(fallbacks, c.fallbacks) || (w.receipt != nil) != c.byDaemon {
					t.Errorf("fallbacks %v, ended by the daemon %t; want %v, %t", fallbacks, w.receipt != nil, c.fallbacks, c.byDaemon)
				}
			})
		})
	}
}

func TestTheNextCheckerTakesOverTheTimeSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		here := &fakeChecker{fault: healthy}
		w := &Wait{
			Options: forG, announce: func(gate.Event) {},
			daemon: &fakeChecker{opens: gate.Never, fault: between(10*time.Second, gate.Never, ErrSilent)}, here: here,
		}
		err := w.run(t.Context())
		if req := here.lastRequest; err != nil || req.Timeout != gateTimeout || req.Elapsed != w.Took || len(req.Spent) != 1 || req.Spent[0].Took != w.Took {
			t.Errorf("after %s the host got %+v, %v", w.Took, req, err)
		}
	})
}

// A dying daemon never gets to the end of a stable_for.
type dying struct{ fakeChecker }

func (*dying) Wait(ctx context.Context, _ socket.WaitRequest, hear func(socket.WaitMessage)) error {
	hear(socket.WaitMessage{Timeout: gateTimeout, Next: time.Second, Progress: &gate.Span{Phase: gate.PhaseSettle, Gate: "g", Cause: "not yet for 3s"}})
	gate.Sleep(ctx, 2500*time.Millisecond)
	return io.ErrUnexpectedEOF
}

func TestADaemonThatKeepsDyingIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said string
		w := &Wait{
			Options: forG, daemon: &dying{}, here: &fakeChecker{fault: healthy},
			announce: func(event gate.Event) { said = event.Message },
		}
		if err := w.run(t.Context()); err != nil || w.Result.Outcome != gate.Passed || w.Took > 8*time.Second || !strings.Contains(said, "it keeps restarting") {
			t.Errorf("%+v, %v after %s, saying %q", w.Result, err, w.Took, said)
		}
	})
}
