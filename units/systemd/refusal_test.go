package systemd

import (
	"testing"
	"time"
)

func TestJudge(t *testing.T) {
	const began, at = time.Minute, time.Hour
	type scene struct {
		Refusal
		state
		stopped bool
		now     time.Duration
	}
	asMain := func(s *scene) { s.mainBegan, s.mainStatus = began-1, timeoutExitCode }
	for name, c := range map[string]struct {
		change func(*scene)
		reason string
	}{
		"still failed":            {func(*scene) {}, reasonOpen},
		"an earlier main process": {func(s *scene) { s.mainBegan, s.mainEnded, s.mainStatus = began-2, began-1, 1 }, reasonOpen},
		"wait still running":      {func(s *scene) { s.active = activating }, ""},
		"restart queued":          {func(s *scene) { s.active, s.hasJob = inactive, true }, ""},
		"stopped":                 {func(s *scene) { s.stopped = true }, reasonStopped},
		"masked":                  {func(s *scene) { s.load = "masked" }, reasonMasked},
		"removed":                 {func(s *scene) { s.load = "not-found" }, "systemd cannot load it: not-found"},
		"reset":                   {func(s *scene) { s.active = inactive }, reasonNotFailed},
		"killed":                  {func(s *scene) { s.Signalled = true }, reasonInterrupt},
		"start timeout":           {func(s *scene) { s.Signalled, s.result = true, "timeout" }, reasonOpen},
		"swallowed":               {func(s *scene) { s.mainBegan = at + 1 }, reasonCarriedOn},
		"exec":                    {asMain, reasonOpen},
		"script went on":          {func(s *scene) { asMain(s); s.mainStatus = 1 }, reasonCarriedOn},
		"exec about to exit":      {func(s *scene) { asMain(s); s.active, s.mainPID = active, 7 }, ""},
		"script still running":    {func(s *scene) { asMain(s); s.active, s.mainPID, s.now = active, 7, 2*at }, reasonCarriedOn},
		"later start running":     {func(s *scene) { s.invocation, s.active = "b", active }, reasonStarted},
		"later start failed":      {func(s *scene) { s.invocation = "b" }, reasonFailedAnew},
		"the same, with dependents": {func(s *scene) {
			s.invocation, s.Dependents = "b", append(s.Dependents, "d.service")
		}, ""},
		"later oneshot done": {func(s *scene) {
			s.invocation, s.active, s.result, s.oneshot, s.mainBegan = "b", inactive, "success", true, at+1
		}, reasonStarted},
	} {
		s := scene{
			Refusal: Refusal{Invocation: "a", At: at}, now: at,
			state: state{load: "loaded", active: failed, result: "exit-code", invocation: "a", began: began},
		}
		c.change(&s)
		if reason := s.judge(s.state, s.stopped, s.now); reason != c.reason {
			t.Errorf("%s: got %q, want %q", name, reason, c.reason)
		}
	}
}
