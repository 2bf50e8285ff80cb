package lock

import (
	"testing"
	"time"
)

func TestHeldForIgnoresSkewedClocks(t *testing.T) {
	for _, skew := range []time.Duration{-24 * time.Hour, -time.Minute, time.Minute, 24 * time.Hour} {
		r := record{Since: time.Now().Add(-30*time.Second + skew), HeldMS: 30_000}
		if got := r.heldFor(2 * time.Second); got != 32*time.Second {
			t.Errorf("skew %v: held for %v, want 32s", skew, got)
		}
	}
}

func TestAnyValueIsSafeToShow(t *testing.T) {
	for value, want := range map[string]Holder{
		``:                                      {Node: "an unnamed etcd client"},
		`{"version":2,"node":"m0","new":[1]}`:   {Node: "m0"},
		`{"node":"a\nb\u001b[2J","unit":"u\r"}`: {Node: `a\nb\x1b[2J`, Unit: `u\r`},
		`{"node":"m0","held_ms":-5}`:            {Node: "m0"},
	} {
		r := decode([]byte(value))
		if r.holder() != want || r.heldFor(0) != 0 {
			t.Errorf("%s: %+v for %v, want %+v for 0s", value, r.holder(), r.heldFor(0), want)
		}
	}
}
