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
	"readygate/gate/boot"
	"readygate/units/cri"
)

const (
	watchInterval = 5 * time.Second
	// watchTimeout leaves a plugin time to start on a busy node.
	watchTimeout = 30 * time.Second
)

// Dir returns the Holds.Dir that goes with a runtime directory.
func Dir(runtimeDir string) string { return filepath.Join(runtimeDir, "pods") }

// InForce returns the pods whose next start would be held, now and after a reboot.
func InForce() []gate.Unit {
	h, err := ReadHolds("")
	if err != nil || h.plugin() == 0 {
		return nil
	}
	if _, err := os.Stat(h.Link); err != nil {
		return nil
	}
	return h.Pods
}

// A Watcher is the daemon's part: it replaces a dead plugin, and finds the pods that started without one.
type Watcher struct {
	RuntimeDir string
	Record     func(gate.Event)
	Warn       func(string)

	seen    map[string]bool // containers that need no second look
	trouble string          // the last, which is told once
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for {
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
	pods, err := h.containers(ctx, h.Pods)
	if err != nil {
		return err
	}
	// An older container needed no hook, or is of another boot.
	since := slices.MaxFunc([]time.Time{synced.ModTime(), time.Now().Add(-boot.Uptime())}, time.Time.Compare)
	seen := map[string]bool{}
	for pod, containers := range pods {
		for _, c := range containers {
			if c.State == cri.Created || c.Created.Before(since) {
				continue
			}
			if !w.seen[c.ID] {
				status, err := h.Runtime.Status(ctx, c.ID)
				if err != nil {
					continue // it has been removed, or the next look sees it
				}
				if !status.Started.IsZero() && lacksHook(status.Info) && h.firstToTell(c.ID) {
					w.Record(gate.Event{Type: gate.StartedUnheld, Unit: pod, Message: fmt.Sprintf(
						"its container %s started at %s without waiting for its gates: containerd had no working plugin",
						c.Name, status.Started.Format(time.TimeOnly))})
				}
			}
			seen[c.ID] = true
		}
	}
	w.seen = seen
	return nil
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
