package pod

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
	"readygate/units/cri"
)

const (
	statePoll = 250 * time.Millisecond
	// defaultManifests is kubeadm's, for a node that names a pod but holds none.
	defaultManifests = "/etc/kubernetes/manifests"
)

// A Runtime says how static pods are doing. It is a units.Runtime for the holds that come to the gates of Config.
type Runtime struct {
	Config        string
	DefaultConfig string // that of holds that name none

	// kubelet keeps only a pod's last dead container, and counts refused ones as restarts.
	mu       sync.Mutex
	known    map[gate.Unit]map[string]container
	failures map[gate.Unit]int
}

// A container has its status once it has left Created.
type container struct {
	cri.Container

	status cri.Status
}

func (c container) ran() bool { return !c.status.Started.IsZero() }

// A sight is what the runtime has of one pod.
type sight struct {
	ready      bool        // it has a sandbox that runs
	containers []container // the oldest first
	failures   int
}

// look asks about pods. Of each container it asks once for each state.
func (r *Runtime) look(ctx context.Context, h Holds, pods ...gate.Unit) (map[gate.Unit]sight, error) {
	sandboxes, err := h.Runtime.Sandboxes(ctx)
	if err != nil {
		return nil, err
	}
	all, err := h.Runtime.Containers(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b cri.Container) int { return a.Created.Compare(b.Created) })
	booted, sights := time.Now().Add(-boot.Uptime()), map[gate.Unit]sight{}
	for _, pod := range pods {
		var s sight
		own := map[string]bool{}
		for _, sandbox := range sandboxes {
			if sandbox.Static && h.owns(pod, sandbox.Name) {
				own[sandbox.ID], s.ready = true, s.ready || sandbox.Ready
			}
		}
		for _, listed := range all {
			if !own[listed.Sandbox] || listed.State == cri.Exited && listed.Created.Before(booted) {
				continue
			}
			c, err := r.withStatus(ctx, h, pod, listed)
			if err == nil {
				s.containers = append(s.containers, c)
			} else if !errors.Is(err, cri.ErrNotFound) {
				return nil, err
			}
		}
		s.failures = r.remember(pod, s.containers)
		sights[pod] = s
	}
	return sights, nil
}

func (r *Runtime) withStatus(ctx context.Context, h Holds, pod gate.Unit, listed cri.Container) (c container, err error) {
	r.mu.Lock()
	c, known := r.known[pod][listed.ID]
	r.mu.Unlock()
	if c.Container = listed; listed.State != cri.Created && (!known || c.status.State != listed.State) {
		c.status, err = h.Runtime.Status(ctx, listed.ID)
		c.State = c.status.State
	}
	return c, err
}

// remember returns the number of runs that have failed since one last stayed up.
func (r *Runtime) remember(pod gate.Unit, containers []container) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known, r.failures = map[gate.Unit]map[string]container{}, map[gate.Unit]int{}
	}
	now := map[string]container{}
	for _, c := range containers {
		if before := r.known[pod][c.ID]; before.State == cri.Exited { // a look that overtook this one has counted it
			c = before
		} else if c.State == cri.Exited && c.ran() {
			if c.status.Finished.Sub(c.status.Started) >= gate.StayedUp {
				r.failures[pod] = 0
			}
			if c.status.ExitCode != 0 {
				r.failures[pod]++
			}
		}
		now[c.ID] = c
	}
	r.known[pod] = now
	if last := len(containers) - 1; last >= 0 && containers[last].State == cri.Running && time.Since(containers[last].status.Started) >= gate.StayedUp {
		r.failures[pod] = 0
	}
	return r.failures[pod]
}

// State implements units.Runtime.
func (r *Runtime) State(ctx context.Context, pod gate.Unit) (gate.RunState, error) {
	h, _ := ReadHolds("") // a provider need not be held
	if len(h.Pods) == 0 {
		h = Holds{Runtime: cri.DefaultSocket, Manifests: defaultManifests}
	}
	sights, err := r.look(ctx, h, pod)
	if err != nil {
		return gate.RunState{}, fmt.Errorf("cannot ask containerd about %s: %w", pod, err)
	}
	return sights[pod].state(func() bool { return slices.Contains(manifestNames(h.Manifests), nameOf(pod)) }), nil
}

func (s sight) state(hasManifest func() bool) gate.RunState {
	newest := map[string]container{}
	for _, c := range s.containers {
		if c.State != cri.Exited || c.ran() { // one that a hook refused is no run
			newest[c.Name] = c
		}
	}
	var starting, failed bool
	var running []string
	for _, c := range newest {
		if starting = starting || c.State == cri.Created; c.State == cri.Running {
			running = append(running, c.ID)
		}
		failed = failed || c.State == cri.Exited && c.status.ExitCode != 0 // an init container ends with 0
	}
	state := gate.RunState{Phase: gate.Stopped, Failures: s.failures}
	switch {
	case starting:
		state.Phase = gate.Starting
	case len(running) > 0 && !failed:
		slices.Sort(running)
		state.Phase, state.Run = gate.Running, strings.Join(running, ",")
	case len(running) == 0 && !hasManifest():
		state = gate.RunState{Phase: gate.NotInstalled}
	case failed:
		state.Phase = gate.Failed
	case s.ready:
		state.Phase = gate.Starting
	}
	return state
}

// InForce implements units.Runtime.
func (r *Runtime) InForce(ctx context.Context, pod gate.Unit) error {
	h, err := ReadHolds("")
	if err != nil {
		return err
	}
	config := r.DefaultConfig
	if i := slices.Index(h.Command, "--config"); i >= 0 && i+1 < len(h.Command) {
		config = h.Command[i+1]
	}
	if _, err := os.Stat(h.Link); !slices.Contains(h.Pods, pod) || errors.Is(err, fs.ErrNotExist) {
		return errors.New("containerd has no plugin for it; run: readygate units sync")
	} else if config != r.Config {
		return fmt.Errorf("its plugin is for the config %s; run: readygate units sync", config)
	}
	if h.plugin() != 0 {
		return nil
	}
	// A containerd that is down starts the plugin when it comes up. A user without root can see neither.
	if _, down := errors.AsType[*net.OpError](h.Runtime.Ready(ctx)); down || h.plugin() != 0 {
		return nil
	}
	return errors.New("containerd's plugin is not running; run: readygate units sync")
}

// AwaitStarted implements units.Runtime. kubelet never gives a start up.
func (r *Runtime) AwaitStarted(ctx context.Context, pod gate.Unit, _ string) error {
	return r.await(ctx, pod, func(state gate.RunState) bool { return state.Phase == gate.Running })
}

// AwaitEnded implements units.Runtime.
func (r *Runtime) AwaitEnded(ctx context.Context, pod gate.Unit, _ string) error {
	before := -1
	return r.await(ctx, pod, func(state gate.RunState) bool {
		failed := before >= 0 && state.Failures > before
		before = state.Failures
		return failed || state.Phase == gate.NotInstalled
	})
}

func (r *Runtime) await(ctx context.Context, pod gate.Unit, done func(gate.RunState) bool) error {
	for {
		// containerd may be restarting, which ends no pod.
		if state, err := r.State(ctx, pod); err == nil && done(state) {
			return nil
		}
		if !gate.Sleep(ctx, statePoll) {
			return ctx.Err()
		}
	}
}
