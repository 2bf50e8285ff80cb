package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/gate"
	"readygate/units/cri"
)

const (
	// relistPeriod is how often kubelet lists the containers, with a margin.
	relistPeriod = 1100 * time.Millisecond
	// markerName is that of the container that marks a pod as held. It is never started.
	markerName    = "readygate-held"
	markerProgram = "/" + markerName
	// The marker must name a log, though it writes none. When kubelet removes a container, it
	// deletes all that matches the log's path and "*": with no path, all the links and files in /.
	markerLogDir, markerLog = "/var/log/pods", markerName + ".log"
	// runtimePatience bounds what is asked of a containerd that may be busy or restarting.
	runtimePatience = 10 * time.Second
	removalPoll     = 20 * time.Millisecond
)

// A kubelet is steered through its containers, since it takes no orders.
//
// After a failed start it tries again in 10 s, or after minutes while a dead container
// of that name is left. But it does so at once when any container of the pod vanishes.
// So a held pod gets a marker, and kubelet is woken by removing the dead and then the marker.
type kubelet struct {
	runtime api.RuntimeServiceClient
	kind    Kind
	say     func(string)
	said    sync.Once

	// Only tend and removeMarker use these.
	began, markedAt, wokenAt time.Time
	marker                   string
	unsafe                   bool // the runtime has dropped a marker's log, so no more are made
}

// complain tells of the first trouble but a containerd that is down.
func (k *kubelet) complain(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !isDown(err) {
		k.said.Do(func() { k.say(fmt.Sprintf("a held pod may start up to 5 minutes after its gates open: %v", err)) })
	}
}

// removeRefused removes a container whose hook has failed, or kubelet would back off, and drop the last one that crashed.
func (k *kubelet) removeRefused(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, runtimePatience)
	defer cancel()
	for pause := removalPoll; gate.Sleep(ctx, pause); pause += removalPoll / 2 {
		status, err := k.status(ctx, id)
		switch {
		case errors.Is(err, cri.ErrNotFound), status.GetStartedAt() > 0:
			return
		case status.GetState() == exited && k.remove(ctx, id) == nil:
			if log, err := os.Stat(status.GetLogPath()); err == nil && log.Size() == 0 {
				_ = os.Remove(status.GetLogPath()) // kubelet would count it as a restart
			}
			return
		}
	}
}

func (k *kubelet) status(ctx context.Context, id string) (*api.ContainerStatus, error) {
	answer, err := k.runtime.ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: id})
	return answer.GetStatus(), err
}

func (k *kubelet) remove(ctx context.Context, id string) error {
	_, err := k.runtime.RemoveContainer(ctx, &api.RemoveContainerRequest{ContainerId: id})
	return err
}

// tend keeps the pod marked, or wakes kubelet. It returns false once the pod is gone, or has started with no hook.
func (k *kubelet) tend(waiting context.Context, first attempt, refused []string, wake bool) (wanted bool) {
	// A call that is cut short could leave a marker that no one knows of.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(waiting), runtimePatience)
	defer cancel()
	k.began = cmp.Or(k.began, time.Now())
	sandboxes, err := k.runtime.ListPodSandbox(ctx, &api.ListPodSandboxRequest{Filter: &api.PodSandboxFilter{Id: first.Sandbox}})
	if k.complain(waiting, err); err != nil {
		return true
	}
	if len(sandboxes.GetItems()) == 0 || sandboxes.GetItems()[0].GetState() != api.PodSandboxState_SANDBOX_READY {
		return false
	}
	sandbox := sandboxes.GetItems()[0]
	// By the pod's id, since the dead of its earlier sandboxes make kubelet back off too.
	ofPod := &api.ContainerFilter{LabelSelector: map[string]string{"io.kubernetes.pod.uid": sandbox.GetMetadata().GetUid()}}
	containers, err := k.runtime.ListContainers(ctx, &api.ListContainersRequest{Filter: ofPod})
	if k.complain(waiting, err); err != nil {
		return true
	}
	k.marker = ""
	for _, c := range containers.GetContainers() {
		switch name := c.GetMetadata().GetName(); {
		case name == markerName:
			k.marker = c.GetId()
		case !slices.Contains(refused, name):
		case k.hasRunSince(ctx, c):
			return false
		case wake && c.GetState() == exited:
			k.complain(waiting, k.remove(ctx, c.GetId()))
		}
	}
	switch {
	case k.marker == "" && !k.unsafe && time.Since(k.wokenAt) > 2*relistPeriod: // by when kubelet should have come
		k.complain(waiting, k.mark(ctx, sandbox, first.Image))
	case k.marker != "" && wake && time.Since(k.markedAt) > relistPeriod: // kubelet misses only what it has seen
		k.removeMarker(waiting)
	}
	return true
}

// hasRunSince reports whether a container was made after the wait began, and was started.
func (k *kubelet) hasRunSince(ctx context.Context, c *api.Container) bool {
	if c.GetCreatedAt() < k.began.UnixNano() {
		return false
	}
	status, _ := k.status(ctx, c.GetId()) // the next look asks again
	return status.GetStartedAt() > 0
}

func (k *kubelet) mark(ctx context.Context, sandbox *api.PodSandbox, image string) error {
	labels := map[string]string{"io.kubernetes.container.name": markerName}
	maps.Copy(labels, sandbox.GetLabels()) // by which kubelet knows the pod
	config := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: markerName}, Labels: labels, LogPath: markerLog,
		Image: &api.ImageSpec{Image: image}, Command: []string{markerProgram},
	}
	if k.kind == CRIO {
		// CRI-O makes the process at once, so its program must exist. As the first of a PID namespace, it would ignore SIGTERM.
		config.Mounts = []*api.Mount{{ContainerPath: markerProgram, HostPath: "/bin/true", Readonly: true}}
		config.Linux = &api.LinuxContainerConfig{SecurityContext: &api.LinuxContainerSecurityContext{
			NamespaceOptions: &api.NamespaceOption{Pid: api.NamespaceMode_NODE},
		}}
	}
	made, err := k.runtime.CreateContainer(ctx, &api.CreateContainerRequest{
		PodSandboxId: sandbox.GetId(), SandboxConfig: &api.PodSandboxConfig{Metadata: sandbox.GetMetadata(), LogDirectory: markerLogDir},
		Config: config,
	})
	if k.marker, k.markedAt = made.GetContainerId(), time.Now(); err != nil {
		return err
	}
	if status, err := k.status(ctx, k.marker); err == nil && status.GetLogPath() != path.Join(markerLogDir, markerLog) {
		k.unsafe = true
		k.removeMarker(ctx)
		return fmt.Errorf("%s gives %s the log %q, so it is not safe to leave it to kubelet", k.kind, markerName, status.GetLogPath())
	}
	return nil
}

// removeMarker does so also when the wait is over.
func (k *kubelet) removeMarker(waiting context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(waiting), runtimePatience)
	defer cancel()
	if k.marker != "" {
		k.complain(waiting, k.remove(ctx, k.marker))
		k.marker, k.wokenAt = "", time.Now()
	}
}
