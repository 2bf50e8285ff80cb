package pod

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"readygate/units/cri"
)

// A lateRuntime is down for a second, has its container as Created for another, and then as it ends.
type lateRuntime struct {
	began   time.Time
	end     cri.Status
	err     error
	removed int
}

func (r *lateRuntime) Status(context.Context, string) (cri.Status, error) {
	switch age := time.Since(r.began); {
	case age < time.Second:
		return cri.Status{}, errors.New("connection refused")
	case age < 2*time.Second:
		return cri.Status{State: cri.Created}, nil
	}
	return r.end, r.err
}

func (r *lateRuntime) Remove(context.Context, string) error {
	r.removed++
	return nil
}

func TestOnlyAContainerThatEndedAndNeverRanIsRemoved(t *testing.T) {
	for name, c := range map[string]struct {
		end  cri.Status
		err  error
		want int
	}{
		"refused":       {end: cri.Status{State: cri.Exited}, want: 1},
		"crashed":       {end: cri.Status{State: cri.Exited, Started: time.Now()}},
		"running":       {end: cri.Status{State: cri.Running}},
		"still created": {end: cri.Status{State: cri.Created}},
		"unknown":       {end: cri.Status{State: cri.Unknown}},
		"gone":          {err: cri.ErrNotFound},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &lateRuntime{began: time.Now(), end: c.end, err: c.err}
			if err := removeRefused(t.Context(), r, "id"); err != nil || r.removed != c.want {
				t.Errorf("%s: removed %d times, with the error %v; want %d", name, r.removed, err, c.want)
			}
		})
	}
}
