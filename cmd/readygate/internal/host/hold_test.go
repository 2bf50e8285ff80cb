package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

// An edit replaces the config, at a time that counts from the wait's start.
type edit struct {
	at     time.Duration
	config string
}

// holdThrough runs a hold under a command's host, which finds each edit by itself.
func holdThrough(t *testing.T, edits []edit) (result gate.Result, gates []gate.Name) {
	t.Helper()
	dir := t.TempDir()
	h := New(Options{Paths: Paths{Config: filepath.Join(dir, "config.yaml"), RuntimeDir: dir, StateDir: dir}})
	defer h.Close()
	_ = h.hub.Close() // kernel events would keep the fake clock from running
	for _, e := range edits {
		time.AfterFunc(e.at, func() {
			text := strings.NewReplacer("OPEN", "checks: [file: "+dir+"]", "CLOSED", "checks: [file: "+dir+"/never]").Replace(e.config)
			if err := os.WriteFile(h.opts.Paths.Config, []byte(text), 0o600); err != nil {
				t.Error(err)
			}
		})
	}
	synctest.Wait()
	req := socket.WaitRequest{Hold: true, Unit: "pod/etcd"}
	err := h.Wait(t.Context(), req, func(message socket.WaitMessage) {
		if req.Adopt(message); message.Result != nil {
			result = *message.Result
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return result, req.Gates
}

func TestAHoldFollowsEdits(t *testing.T) {
	const (
		first = "gates: {a: {CLOSED, timeout: 1m, holds: [pod/etcd]}}"
		then  = 20*time.Second + time.Millisecond
	)
	for name, c := range map[string]struct {
		before, after string
		want          gate.Outcome
		gates         []gate.Name
		ends          time.Duration
	}{
		"a rename keeps the deadline": {first, "gates: {b: {CLOSED, timeout: 1h, holds: [pod/etcd]}}", gate.TimedOut, []gate.Name{"b"}, time.Minute},
		"the hold is removed":         {first, "gates: {a: {CLOSED}}", gate.Passed, nil, then},
		"it is only observed":         {first, "gates: {a: {CLOSED, enforce: false, holds: [pod/etcd]}}", gate.Passed, nil, then},
		"a gate comes as the first opens": {
			first, "gates: {a: {OPEN, holds: [pod/etcd]}, b: {CLOSED, holds: [pod/etcd]}}", gate.TimedOut, []gate.Name{"a", "b"}, time.Minute,
		},
		"the config breaks":                         {first, "gates: [", gate.TimedOut, []gate.Name{"a"}, time.Minute},
		"a config comes":                            {"", "gates: {a: {OPEN, holds: [pod/etcd]}}", gate.Passed, []gate.Name{"a"}, then},
		"its gates get their own time from then on": {"", first, gate.TimedOut, []gate.Name{"a"}, then + time.Minute},
		"even if that is more than the default": {
			"", "gates: {a: {CLOSED, timeout: 1h, holds: [pod/etcd]}}", gate.TimedOut, []gate.Name{"a"}, then + time.Hour,
		},
		"no good one comes": {"", "gates: [", gate.TimedOut, nil, gate.DefaultTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				result, gates := holdThrough(t, []edit{{0, c.before}, {then, c.after}})
				if late := time.Since(began) - c.ends; result.Outcome != c.want || !slices.Equal(gates, c.gates) || late < 0 || late > 5*time.Second {
					t.Errorf("%s on %v after %s: %s", result.Outcome, gates, time.Since(began), result.Cause.Cause)
				}
			})
		})
	}
}

func TestAHoldThatBeganWithNoConfigSeesALastMinuteEdit(t *testing.T) {
	const (
		open    = "gates: {a: {OPEN, holds: [pod/etcd]}}"
		closed  = "gates: {a: {CLOSED, timeout: 63s, holds: [pod/etcd]}}"
		inTime  = 1500 * time.Millisecond
		arrives = 22 * time.Second
	)
	for name, edits := range map[string][]edit{
		"before the default timeout": {{0, ""}, {gate.DefaultTimeout - inTime, open}},
		"before its gate's":          {{0, ""}, {arrives, closed}, {arrives + 63*time.Second - inTime, open}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if result, _ := holdThrough(t, edits); result.Outcome != gate.Passed {
					t.Errorf("%s: %s", result.Outcome, result.Cause.Cause)
				}
			})
		})
	}
}

func TestAHoldThatIsTakenOverWithNoTimeoutYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		h := New(Options{Paths: Paths{Config: filepath.Join(dir, "config.yaml"), RuntimeDir: dir, StateDir: dir}})
		defer h.Close()
		_ = h.hub.Close()
		fixture.WriteFile(t, h.opts.Paths.Config, "gates: {a: {checks: [file: "+dir+"/never], timeout: 1m, holds: [pod/etcd]}}", 0o600)
		const blind = 5 * time.Minute
		req := socket.WaitRequest{Hold: true, Unit: "pod/etcd", Elapsed: blind, Spent: []gate.Span{{Gate: gate.NoConfig, Took: blind}}}
		began := time.Now()
		var told time.Duration
		fixture.Must(t, h.Wait(t.Context(), req, func(message socket.WaitMessage) { told += message.Timeout }))
		if took := time.Since(began); took != time.Minute || told != blind+time.Minute {
			t.Errorf("it went on for %s, with a timeout of %s", took, told)
		}
	})
}

func TestAGateThatGoesAsItsWaitBeginsIsAnError(t *testing.T) {
	dir := t.TempDir()
	config := fixture.WriteFile(t, dir+"/config.yaml", "gates: {a: {checks: [file: "+dir+"]}}", 0o600)
	h := New(Options{Paths: Paths{Config: config, RuntimeDir: dir, StateDir: dir}})
	defer h.Close()
	err := h.Wait(t.Context(), socket.WaitRequest{Gates: []gate.Name{"a"}}, func(socket.WaitMessage) { h.Engine.Load(nil) })
	if _, ok := errors.AsType[*gate.UnknownGateError](err); !ok {
		t.Errorf("got %v, want an unknown gate", err)
	}
}

func TestAFaultThatPassesUnannounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(Options{Paths: Paths{Config: filepath.Join(t.TempDir(), "config.yaml")}})
		defer h.Close()
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		_, err := h.awaitOpen(ctx, gate.Request{}, func() scope {
			if time.Since(began) < time.Minute {
				return scope{fault: "too many open files"}
			}
			return scope{}
		})
		if err != nil || time.Since(began) < time.Minute {
			t.Errorf("%v after %s", err, time.Since(began))
		}
	})
}
