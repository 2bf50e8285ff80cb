package units

import (
	"testing"
	"time"
)

func TestLatePause(t *testing.T) {
	for earlier, want := range map[int]time.Duration{0: 0, 2: 0, 3: time.Second, 5: 4 * time.Second, 1000: 256 * time.Second} {
		if got := latePause(earlier); got != want {
			t.Errorf("after %d late starts: %s, want %s", earlier, got, want)
		}
	}
}
