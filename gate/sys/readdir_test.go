package sys

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

// At each daemon-reload, systemd removes its generators' directories and makes them again.
func TestADirectoryThatGoesWhileItIsListedIsEmpty(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "generator")
	var done atomic.Bool
	var reloading sync.WaitGroup
	defer reloading.Wait()
	defer done.Store(true)
	reloading.Go(func() {
		for !done.Load() {
			_, _ = os.Mkdir(dir, 0o755), os.Remove(dir)
		}
	})
	for range 20_000 {
		if entries, err := ReadDir("", dir); err != nil || len(entries) > 0 {
			t.Fatalf("got %v, %v; want it empty", entries, err)
		}
	}
}
