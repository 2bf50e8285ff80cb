package pod

import (
	"context"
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

// A Watcher is the daemon's part: it replaces a plugin that is dead, frozen or outdated, and finds the pods that started without one.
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
		h, err := ReadHolds("")
		if err == nil && h.Dir == Dir(w.RuntimeDir) { // or there are none, or they are another daemon's
			err = w.look(ctx, h)
		}
		switch {
		case err == nil:
			w.trouble = ""
		case err.Error() != w.trouble && !isDown(err) && ctx.Err() == nil:
			w.trouble = err.Error()
			w.Warn("pod holds: " + w.trouble)
		}
		pause, cancel := context.WithTimeout(ctx, watchInterval)
		h.awaitLostPlugin(pause)
		if cancel(); !gate.Sleep(ctx, pluginPoll) {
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

func (w *Watcher) look(ctx context.Context, h Holds) error {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	started, err := h.KeepPlugins(ctx)
	if started {
		w.Warn(h.Kind.String() + " lacked one of the two plugins that hold pods, so another was started")
	}
	if errors.Is(err, ErrNoRuntime) {
		return nil
	}
	return errors.Join(err, w.findUnheld(ctx, h))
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
			settled := w.seen[c.GetId()] || first && c.GetCreatedAt() < synced.UnixNano()
			if seen[c.GetId()] = settled || c.ran(); settled || !c.ran() {
				continue
			}
			if why := h.whyUnheld(c); why != "" && h.firstToTell(c.GetId()) {
				w.Record(gate.Event{Type: gate.StartedUnheld, Unit: pod, Message: fmt.Sprintf(
					"its container %s started at %s without waiting for its gates: %s",
					c.GetMetadata().GetName(), time.Unix(0, c.GetStartedAt()).Format(time.TimeOnly), why)})
			}
		}
	}
	w.synced, w.seen = synced, seen
}

// whyUnheld returns "" of a container that has been through its hook.
func (h Holds) whyUnheld(c container) string {
	if c.lacksHook {
		return h.Kind.String() + " had no working plugin"
	}
	if _, err := os.Stat(h.missedMark(c.GetId())); err == nil {
		return h.Command[0] + " could not be run"
	}
	return ""
}

// firstToTell leaves a mark, so that the next daemon does not tell of the container again.
func (h Holds) firstToTell(container string) bool {
	path, err := h.path("unheld-" + filepath.Base(container))
	if err == nil {
		err = os.Mkdir(path, 0o700)
	}
	return !errors.Is(err, os.ErrExist)
}
