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
		change  func(*scene)
		verdict verdict
		reason  string
	}{
		"still failed":            {func(*scene) {}, releasable, ""},
		"an earlier main process": {func(s *scene) { s.mainBegan, s.mainEnded, s.mainStatus = began-2, began-1, 1 }, releasable, ""},
		"wait still running":      {func(s *scene) { s.active = activating }, undecided, ""},
		"restart queued":          {func(s *scene) { s.active, s.hasJob = inactive, true }, undecided, ""},
		"stopped":                 {func(s *scene) { s.stopped = true }, abandoned, reasonStopped},
		"masked":                  {func(s *scene) { s.load = "masked" }, abandoned, reasonMasked},
		"removed":                 {func(s *scene) { s.load = "not-found" }, abandoned, "systemd cannot load it: not-found"},
		"reset":                   {func(s *scene) { s.active = inactive }, abandoned, reasonNotFailed},
		"killed":                  {func(s *scene) { s.Signalled = true }, abandoned, reasonInterrupt},
		"start timeout":           {func(s *scene) { s.Signalled, s.result = true, "timeout" }, releasable, ""},
		"swallowed":               {func(s *scene) { s.mainBegan = at + 1 }, abandoned, reasonCarriedOn},
		"exec":                    {asMain, releasable, ""},
		"script went on":          {func(s *scene) { asMain(s); s.mainStatus = 1 }, abandoned, reasonCarriedOn},
		"exec about to exit":      {func(s *scene) { asMain(s); s.active, s.mainPID = active, 7 }, undecided, ""},
		"script still running":    {func(s *scene) { asMain(s); s.active, s.mainPID, s.now = active, 7, 2*at }, abandoned, reasonCarriedOn},
		"later start running":     {func(s *scene) { s.invocation, s.active = "b", active }, overtaken, reasonStarted},
		"later start failed":      {func(s *scene) { s.invocation = "b" }, abandoned, reasonFailedAnew},
		"the same, with dependents": {func(s *scene) {
			s.invocation, s.Dependents = "b", append(s.Dependents, "d.service")
		}, undecided, ""},
		"later oneshot done": {func(s *scene) {
			s.invocation, s.active, s.result, s.oneshot, s.mainBegan, s.stopped = "b", inactive, "success", true, at+1, true
		}, overtaken, reasonStarted},
	} {
		s := scene{
			Refusal: Refusal{Invocation: "a", At: at}, now: at,
			state: state{load: "loaded", active: failed, result: "exit-code", invocation: "a", began: began},
		}
		c.change(&s)
		if verdict, reason := s.judge(s.state, s.stopped, s.now); verdict != c.verdict || reason != c.reason {
			t.Errorf("%s: got %v, %q; want %v, %q", name, verdict, reason, c.verdict, c.reason)
		}
	}
}
