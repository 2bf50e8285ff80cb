package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"readygate/gate"
)

const (
	watchInterval = 5 * time.Second
	// watchTimeout leaves a plugin time to start on a busy node.
	watchTimeout = 30 * time.Second
)

// Dir returns the Holds.Dir that goes with a runtime directory.
func Dir(runtimeDir string) string { return filepath.Join(runtimeDir, "pods") }

// A Watcher is the daemon's part: it replaces a dead plugin, and finds the pods that started without one.
type Watcher struct {
	Runtime    *Runtime
	RuntimeDir string
	// Gates returns the config's gates, and a channel that is closed when they may have changed.
	Gates  func() ([]gate.Gate, <-chan struct{})
	Record func(gate.Event)
	Warn   func(string)

	seen    map[string]bool // containers that need no second look
	synced  time.Time       // when HoldsFile was written, as of the last look
	trouble string          // the last, which is told once
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for {
		w.awaitPods(ctx)
		err := w.look(ctx)
		switch {
		case err == nil:
			w.trouble = ""
		case err.Error() != w.trouble && !errors.Is(err, ErrNoRuntime) && ctx.Err() == nil:
			w.trouble = err.Error()
			w.Warn("pod holds: " + w.trouble)
		}
		if !gate.Sleep(ctx, watchInterval) {
			return
		}
	}
}

// awaitPods sleeps while no pod is held or about to be. A sync reloads the daemon.
func (w *Watcher) awaitPods(ctx context.Context) {
	gates, changed := w.Gates()
	holdsPod := func(g gate.Gate) bool { return slices.ContainsFunc(g.Holds, gate.Unit.IsPod) }
	if h, err := ReadHolds(""); err == nil && len(h.Pods) == 0 && !slices.ContainsFunc(gates, holdsPod) {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (w *Watcher) look(ctx context.Context) error {
	h, err := ReadHolds("")
	if err != nil || h.Dir != Dir(w.RuntimeDir) { // there are none, or they are another daemon's
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	unseen := w.findUnheld(ctx, h)
	started, err := h.StartPlugin(ctx)
	if started {
		w.Warn("containerd had no plugin to hold pods, so one was started")
	}
	if err != nil {
		return err
	}
	return unseen
}

func (w *Watcher) findUnheld(ctx context.Context, h Holds) error {
	synced, err := os.Stat(HoldsFile)
	if err != nil {
		return err
	}
	sights, err := w.Runtime.look(ctx, h, h.Pods...)
	if err != nil {
		return err
	}
	w.judge(h, synced.ModTime(), sights)
	return nil
}

// judge records the containers that ran with no hook, but for those from before the last sync.
func (w *Watcher) judge(h Holds, synced time.Time, sights map[gate.Unit]sight) {
	// What turns up after the first look is younger than the sync, even if the clock has been set back.
	first, seen := !synced.Equal(w.synced), map[string]bool{}
	for pod, s := range sights {
		for _, c := range s.containers {
			settled := w.seen[c.ID] || first && c.Created.Before(synced)
			if seen[c.ID] = settled || c.ran(); !settled && c.ran() && lacksHook(c.status.Info) && h.firstToTell(c.ID) {
				w.Record(gate.Event{Type: gate.StartedUnheld, Unit: pod, Message: fmt.Sprintf(
					"its container %s started at %s without waiting for its gates: containerd had no working plugin",
					c.Name, c.status.Started.Format(time.TimeOnly))})
			}
		}
	}
	w.synced, w.seen = synced, seen
}

// lacksHook reads the spec in containerd's account of a container.
func lacksHook(info string) bool {
	type hook struct{ Args []string }
	var container struct {
		RuntimeSpec *struct {
			Hooks struct{ CreateRuntime []hook }
		}
	}
	if json.Unmarshal([]byte(info), &container) != nil || container.RuntimeSpec == nil {
		return false
	}
	return !slices.ContainsFunc(container.RuntimeSpec.Hooks.CreateRuntime, func(h hook) bool { return isHook(h.Args) })
}

// firstToTell leaves a mark, so that the next daemon does not tell of the container again.
func (h Holds) firstToTell(container string) bool {
	path, err := h.path("unheld-" + filepath.Base(container))
	if err == nil {
		err = os.Mkdir(path, 0o700)
	}
	return !errors.Is(err, os.ErrExist)
}
