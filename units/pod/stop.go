package pod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/gate"
	"readygate/units/cri"
)

const (
	// defaultGrace is a pod's terminationGracePeriodSeconds.
	defaultGrace = 30
	// backOffMemory is how long a container must run before kubelet forgets that it has restarted it.
	backOffMemory = 10 * time.Minute
)

// Stop stops a pod's containers with the pod's grace period, and returns once they have exited. kubelet starts them again.
func (r *Runtime) Stop(ctx context.Context, pod gate.Unit) error {
	h, s, err := r.lookAt(ctx, pod)
	runtime := h.Runtime.Client()
	for _, c := range slices.Backward(s.containers) { // sidecars last
		if c.GetState() != running {
			continue
		}
		grace, unset := strconv.ParseInt(c.GetAnnotations()["io.kubernetes.pod.terminationGracePeriod"], 10, 64)
		if unset != nil {
			grace = defaultGrace
		}
		if _, err := runtime.StopContainer(ctx, &api.StopContainerRequest{ContainerId: c.GetId(), Timeout: grace}); err != nil && !errors.Is(err, cri.ErrNotFound) {
			return fmt.Errorf("cannot stop the container %s of %s: %w", c.GetMetadata().GetName(), pod, err)
		}
		for _, id := range s.causesOfBackOff(c) {
			_, _ = runtime.RemoveContainer(ctx, &api.RemoveContainerRequest{ContainerId: id}) // then it only starts later
		}
	}
	return err
}

// causesOfBackOff returns the runs for which kubelet would take a stop of c for one more
// crash, and keep it down for up to 5 minutes. Their logs stay in /var/log/pods.
func (s sight) causesOfBackOff(c container) (ids []string) {
	if c.GetMetadata().GetAttempt() == 0 || time.Since(time.Unix(0, c.GetStartedAt())) > backOffMemory {
		return nil
	}
	for _, run := range s.containers {
		if run.GetMetadata().GetName() == c.GetMetadata().GetName() {
			ids = append(ids, run.GetId())
		}
	}
	return ids
}
