package watch

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"readygate/test/fixture"
)

// Random changes race with the hub as it follows them. Whatever each path leads
// to in the end must be watched.
func TestWatchesSurviveChurn(t *testing.T) {
	h, dir, random := newHub(t), fixture.Dir(t), rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "b", "a/a", "a/b", "b/a", "b/b", "a/a/f", "a/b/f", "b/a/f", "b/b/f"}
	pick := func() string { return filepath.Join(dir, names[random.IntN(len(names))]) }
	listeners := map[string]*listener{}
	for _, name := range names {
		listeners[filepath.Join(dir, name)] = listen(h, paths(filepath.Join(dir, name)))
	}
	changes := []func() error{ // many of them fail, which does not matter
		func() error { return os.MkdirAll(filepath.Dir(pick()), 0o755) },
		func() error { return os.WriteFile(pick(), nil, 0o700) },
		func() error { return os.Rename(pick(), pick()) },
		func() error { return os.Link(pick(), pick()) },
		func() error { return os.Symlink(pick(), pick()) },
		func() error { return os.RemoveAll(pick()) },
	}
	checked := 0
	for range 60 {
		for range 100 {
			_ = changes[random.IntN(len(changes))]()
		}
		for _, name := range names {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); err != nil {
				continue
			}
			settle(t, h)
			listeners[path].wakes.Store(0)
			fixture.Must(t, os.Chmod(path, 0o700))
			listeners[path].await(t, "chmod "+path)
			checked++
		}
	}
	if checked < 60 {
		t.Errorf("only %d paths were left to check", checked)
	}
}
