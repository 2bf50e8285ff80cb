package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/gate"
	"readygate/units/cri"
)

const (
	statePoll = 250 * time.Millisecond
	// defaultManifests is kubeadm's, for a node that names a pod but holds none.
	defaultManifests = "/etc/kubernetes/manifests"

	created = api.ContainerState_CONTAINER_CREATED // also while its hook runs
	running = api.ContainerState_CONTAINER_RUNNING
	exited  = api.ContainerState_CONTAINER_EXITED
)

// A Runtime says how static pods are doing. It is a units.Runtime for the holds that come to the gates of Config.
type Runtime struct {
	Config        string
	DefaultConfig string // that of holds that name none

	mu     sync.Mutex // guards memory
	memory map[gate.Unit]sight
}

// A sight is what the runtime has of one pod.
type sight struct {
	listedAt   time.Time
	ready      bool        // it has a sandbox that runs
	containers []container // the oldest first
	// These outlast their containers, of which kubelet keeps only the last dead one.
	failures  int // since a run last stayed up
	lastError string
}

// look asks about pods. Of each container it asks once for each state.
func (r *Runtime) look(ctx context.Context, h Holds, pods ...gate.Unit) (map[gate.Unit]sight, error) {
	runtime := h.Runtime.Client()
	// A sandbox that has stopped is of an earlier boot or manifest, and its containers did not fail by themselves.
	ready := &api.PodSandboxFilter{State: &api.PodSandboxStateValue{State: api.PodSandboxState_SANDBOX_READY}}
	sandboxes, err := runtime.ListPodSandbox(ctx, &api.ListPodSandboxRequest{Filter: ready})
	if err != nil {
		return nil, err
	}
	listedAt := time.Now()
	all, err := runtime.ListContainers(ctx, &api.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all.GetContainers(), func(a, b *api.Container) int { return cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt()) })
	sights := map[gate.Unit]sight{}
	for _, pod := range pods {
		own := map[string]bool{}
		for _, sandbox := range sandboxes.GetItems() {
			if isStatic(sandbox.GetAnnotations()) && h.owns(pod, sandbox.GetMetadata().GetName()) {
				own[sandbox.GetId()] = true
			}
		}
		s, before := sight{listedAt: listedAt, ready: len(own) > 0}, r.recall(pod)
		for _, listed := range all.GetContainers() {
			if !own[listed.GetPodSandboxId()] || listed.GetMetadata().GetName() == markerName {
				continue
			}
			c, known := before.find(listed.GetId())
			if !known || c.GetState() != listed.GetState() {
				if c, err = describe(ctx, runtime, listed.GetId()); errors.Is(err, cri.ErrNotFound) {
					continue
				} else if err != nil {
					return nil, err
				}
			}
			s.containers = append(s.containers, c)
		}
		sights[pod] = r.remember(pod, s)
	}
	return sights, nil
}

func (s sight) find(id string) (container, bool) {
	if i := slices.IndexFunc(s.containers, func(c container) bool { return c.GetId() == id }); i >= 0 {
		return s.containers[i], true
	}
	return container{}, false
}

func (r *Runtime) recall(pod gate.Unit) sight {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.memory[pod]
}

// remember returns s with the failures so far, and those that are new in it.
func (r *Runtime) remember(pod gate.Unit, s sight) sight {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.memory[pod]
	if s.listedAt.Before(before.listedAt) { // a look that was overtaken may show a failure that is counted and gone
		return before
	}
	s.failures, s.lastError = before.failures, before.lastError
	for i, c := range s.containers {
		if counted, _ := before.find(c.GetId()); counted.GetState() == exited {
			s.containers[i] = counted
			continue
		}
		newest := i == len(s.containers)-1
		lasted := time.Duration(cmp.Or(c.GetFinishedAt(), time.Now().UnixNano()) - c.GetStartedAt())
		if c.ran() && (c.GetState() == exited || newest) && lasted >= gate.StayedUp {
			s.failures, s.lastError = 0, ""
		}
		if c.failed() {
			s.failures, s.lastError = s.failures+1, c.lastError
		}
	}
	if r.memory == nil {
		r.memory = map[gate.Unit]sight{}
	}
	r.memory[pod] = s
	return s
}

// CountFailures is for each start of a pod. kubelet may drop the run before it within seconds, between two other looks.
func (r *Runtime) CountFailures(ctx context.Context, pod gate.Unit) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runtimePatience)
	defer cancel()
	_, _, _ = r.lookAt(ctx, pod) // a later look may still see it
}

// lookAt asks about one pod, which need not be held.
func (r *Runtime) lookAt(ctx context.Context, pod gate.Unit) (Holds, sight, error) {
	h, _ := holdsOrUsual() // without them, the usual places will do
	sights, err := r.look(ctx, h, pod)
	if err != nil {
		err = fmt.Errorf("cannot ask %s about %s: %w", h.Kind, pod, err)
	}
	return h, sights[pod], err
}

// holdsOrUsual gives a node that holds no pod containerd's places, unless only CRI-O runs.
func holdsOrUsual() (Holds, error) {
	h, err := ReadHolds("")
	if len(h.Pods) == 0 {
		h = Holds{Runtime: cri.DefaultSocket, Manifests: defaultManifests}
		if statUnder("", cri.DefaultSocket) == nil && statUnder("", cri.CRIOSocket) != nil {
			h.Kind, h.Runtime = CRIO, cri.CRIOSocket
		}
	}
	return h, err
}

// State implements units.Runtime.
func (r *Runtime) State(ctx context.Context, pod gate.Unit) (gate.RunState, error) {
	h, s, err := r.lookAt(ctx, pod)
	if err != nil {
		return gate.RunState{}, err
	}
	return s.state(func() bool { return slices.Contains(manifestNames(h.Manifests), nameOf(pod)) }), nil
}

func (s sight) state(hasManifest func() bool) gate.RunState {
	newest := map[string]container{}
	for _, c := range s.containers {
		if c.GetState() != exited || c.ran() { // one that a hook refused is no run
			newest[c.GetMetadata().GetName()] = c
		}
	}
	var starting, failed bool
	var runs []string
	var starts []int64
	for _, c := range newest {
		starting, failed = starting || c.GetState() == created, failed || c.failed()
		if c.GetState() == running {
			runs, starts = append(runs, c.GetId()), append(starts, c.GetStartedAt())
		}
	}
	state := gate.RunState{Phase: gate.Stopped, Failures: s.failures, LastError: s.lastError}
	switch {
	case starting:
		state.Phase = gate.Starting
	case len(runs) > 0 && !failed:
		slices.Sort(runs)
		state.Phase, state.Run, state.Started = gate.Running, strings.Join(runs, ","), time.Unix(0, slices.Min(starts))
	case len(runs) == 0 && !hasManifest():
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
	h, err := holdsOrUsual()
	if err != nil {
		return err
	}
	config := flag(h.Command, r.DefaultConfig, "config", "c")
	if _, err := os.Stat(h.Link); !slices.Contains(h.Pods, pod) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no plugin for it; run: readygate units sync", h.Kind)
	} else if config != r.Config {
		return fmt.Errorf("its plugin is for the config %s; run: readygate units sync", config)
	}
	// A containerd that is down starts the plugins when it comes up. A user without root can see neither.
	if h.Asked() || isDown(h.Runtime.Ready(ctx)) && ctx.Err() == nil {
		return nil
	}
	return fmt.Errorf("no plugin answers %s; run: readygate units sync", h.Kind)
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
