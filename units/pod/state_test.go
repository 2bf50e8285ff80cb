package pod

import (
	"testing"
	"time"

	"readygate/gate"
	"readygate/units/cri"
)

func waiting(id, name string) container {
	return container{Container: cri.Container{ID: id, Name: name}}
}

func running(id, name string, age time.Duration) container {
	c := waiting(id, name)
	c.State, c.status.Started = cri.Running, time.Now().Add(-age)
	return c
}

func exited(id, name string, code int, after time.Duration) container {
	c := running(id, name, after)
	c.State, c.status.Finished, c.status.ExitCode = cri.Exited, time.Now(), code
	return c
}

func refused(id, name string) container {
	c := exited(id, name, 128, 0)
	c.status.Started = time.Time{}
	return c
}

func TestPhases(t *testing.T) {
	for name, c := range map[string]struct {
		containers []container
		want       gate.RunPhase
	}{
		"between two attempts":     {[]container{refused("1", "a")}, gate.Starting},
		"held after a crash":       {[]container{exited("1", "a", 1, 0), waiting("2", "a")}, gate.Starting},
		"backing off":              {[]container{exited("1", "a", 1, 0)}, gate.Failed},
		"back after a crash":       {[]container{exited("1", "a", 1, 0), running("2", "a", 0)}, gate.Running},
		"after its init container": {[]container{exited("1", "init", 0, 0), running("2", "a", 0)}, gate.Running},
		"with a dead sidecar":      {[]container{running("1", "a", 0), exited("2", "b", 1, 0)}, gate.Failed},
	} {
		if got := (sight{ready: true, containers: c.containers}).state(func() bool { return true }); got.Phase != c.want {
			t.Errorf("%s: got phase %d, want %d", name, got.Phase, c.want)
		}
	}
}

func TestFailuresOutlastTheirContainersUntilARunStaysUp(t *testing.T) {
	var r Runtime
	crash := func(id string) container { return exited(id, "a", 1, time.Second) }
	for i, step := range []struct {
		containers []container
		want       int
	}{
		{[]container{refused("0", "a")}, 0},
		{[]container{crash("1")}, 1},
		{[]container{crash("1"), running("2", "a", 0)}, 1},
		{[]container{crash("2")}, 2},
		{[]container{crash("3"), running("4", "a", time.Second)}, 3},
		{[]container{crash("3"), running("4", "a", gate.StayedUp)}, 0},
		{[]container{crash("3"), exited("4", "a", 1, time.Hour)}, 1},
	} {
		if got := r.remember(etcd, step.containers); got != step.want {
			t.Errorf("step %d: got %d failures, want %d", i, got, step.want)
		}
	}
}
