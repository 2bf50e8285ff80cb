package pod

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/gate"
	"readygate/test/fixture"
)

func waiting(id, name string) container {
	return container{ContainerStatus: &api.ContainerStatus{Id: id, Metadata: &api.ContainerMetadata{Name: name}}}
}

func upFor(id, name string, age time.Duration) container {
	c := waiting(id, name)
	c.State, c.StartedAt = running, time.Now().Add(-age).UnixNano()
	return c
}

func ended(id, name string, code int32, after time.Duration) container {
	c := upFor(id, name, after)
	c.State, c.FinishedAt, c.ExitCode, c.lastError = exited, time.Now().UnixNano(), code, "error "+id
	return c
}

func refused(id, name string) container {
	c := ended(id, name, 128, 0)
	c.StartedAt = 0
	return c
}

func TestPhases(t *testing.T) {
	for name, c := range map[string]struct {
		containers []container
		want       gate.RunPhase
	}{
		"between two attempts":     {[]container{refused("1", "a")}, gate.Starting},
		"held after a crash":       {[]container{ended("1", "a", 1, 0), waiting("2", "a")}, gate.Starting},
		"backing off":              {[]container{ended("1", "a", 1, 0)}, gate.Failed},
		"back after a crash":       {[]container{ended("1", "a", 1, 0), upFor("2", "a", 0)}, gate.Running},
		"after its init container": {[]container{ended("1", "init", 0, 0), upFor("2", "a", 0)}, gate.Running},
		"with a dead sidecar":      {[]container{upFor("1", "a", 0), ended("2", "b", 1, 0)}, gate.Failed},
	} {
		if got := (sight{ready: true, containers: c.containers}).state(func() bool { return true }); got.Phase != c.want {
			t.Errorf("%s: got phase %d, want %d", name, got.Phase, c.want)
		}
	}
}

func TestFailuresOutlastTheirContainersUntilARunStaysUp(t *testing.T) {
	var r Runtime
	crash := func(id string) container { return ended(id, "a", 1, time.Second) }
	for i, step := range []struct {
		containers []container
		want       int
	}{
		{[]container{refused("0", "a")}, 0},
		{[]container{crash("1")}, 1},
		{[]container{crash("1"), upFor("2", "a", 0)}, 1},
		{[]container{crash("2")}, 2},
		{[]container{crash("3"), upFor("4", "a", time.Second)}, 3},
		{[]container{crash("3"), upFor("4", "a", gate.StayedUp)}, 0},
		{[]container{crash("3"), ended("4", "a", 1, time.Hour)}, 1},
	} {
		if got := r.remember(etcd, sight{containers: step.containers}); got.failures != step.want || (got.lastError == "") != (step.want == 0) {
			t.Errorf("step %d: got %d failures and the error %q, want %d", i, got.failures, got.lastError, step.want)
		}
	}
}

func TestALookThatWasOvertakenCountsNothingAgain(t *testing.T) {
	var r Runtime
	crashed, next, now := ended("1", "a", 1, time.Second), waiting("2", "a"), time.Now()
	r.remember(etcd, sight{listedAt: now, containers: []container{crashed}})
	r.remember(etcd, sight{listedAt: now.Add(2 * time.Second), containers: []container{next}})
	if got := r.remember(etcd, sight{listedAt: now.Add(time.Second), containers: []container{crashed, next}}); got.failures != 1 {
		t.Errorf("got %d failures, want 1", got.failures)
	}
}

func TestOnlyRunsThatWouldCauseABackOffAreRemoved(t *testing.T) {
	for name, c := range map[string]struct {
		attempt uint32
		age     time.Duration
		want    string
	}{
		"the first run":         {0, time.Minute, ""},
		"restarted a while ago": {3, time.Hour, ""},
		"just restarted":        {3, time.Minute, "2,3"},
	} {
		stopped := upFor("3", "a", c.age)
		stopped.Metadata.Attempt = c.attempt
		s := sight{containers: []container{ended("1", "init", 0, 0), ended("2", "a", 1, 0), stopped, upFor("4", "b", 0)}}
		if got := strings.Join(s.causesOfBackOff(stopped), ","); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALogIsReadInWholeLinesFromItsEnd(t *testing.T) {
	const at = "2026-01-02T03:04:05.000000006Z "
	log := strings.Repeat(at+"stdout F fine\n", logTail/10) + at + "stderr P Error: unknown \n" + at + "stderr F flag: --a b\n"
	lines := readLog(fixture.WriteFile(t, filepath.Join(t.TempDir(), "0.log"), log, 0o600))
	if n := len(lines); n < 2 || n > logTail/len(at) || lines[0] != "fine" || lines[n-1] != "Error: unknown flag: --a b" {
		t.Errorf("got %d lines, which end in %q", n, lines[max(n-2, 0):])
	}
}
