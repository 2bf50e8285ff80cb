package pod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"readygate/units/cri"
)

const (
	registerTimeout = time.Minute
	idleAfter       = 10 * time.Second
)

// hookEnv keeps containerd's own environment, such as its INVOCATION_ID, from the hook.
var hookEnv = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}

// RunPlugin serves containerd until containerd or ctx ends. It calls
// idle when it has started, and again when held pods have stopped starting.
func RunPlugin(ctx context.Context, say func(string), idle func()) error {
	h, err := ReadHolds("")
	if err != nil {
		return err
	}
	if len(h.Pods) == 0 {
		return errors.New("no pod is held; readygate units sync says which are")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	options := []stub.Option{stub.WithSocketPath(h.PluginSocket), stub.WithOnClose(stop)}
	if os.Getenv(api.PluginIdxEnvVar) == "" {
		index, name, _ := api.ParsePluginName(PluginName)
		options = append(options, stub.WithPluginIdx(index), stub.WithPluginName(name))
	}
	p := &plugin{holds: func() (Holds, error) { return ReadHolds("") }, say: say, registered: make(chan struct{}, 1), hooked: make(chan struct{}, 1)}
	connection, err := stub.New(p, options...)
	if err != nil {
		return err
	}
	// Start never returns if containerd dies halfway.
	failed := make(chan error, 1)
	go func() {
		if err := connection.Start(ctx); err != nil {
			failed <- err
		}
	}()
	select {
	case <-p.registered:
	case err := <-failed:
		return fmt.Errorf("cannot become a plugin of containerd: %w", err)
	case <-time.After(registerTimeout):
		return fmt.Errorf("containerd did not accept the plugin within %s", registerTimeout)
	case <-ctx.Done():
		return nil
	}
	go p.stayPresent(ctx)
	for rest := time.NewTimer(0); ; {
		select {
		case <-p.hooked:
			rest.Reset(idleAfter)
		case <-rest.C:
			idle()
		case <-ctx.Done():
			return nil
		}
	}
}

type plugin struct {
	holds              func() (Holds, error)
	say                func(string)
	registered, hooked chan struct{}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Synchronize is containerd's last step before it asks about containers.
func (p *plugin) Synchronize(context.Context, []*api.PodSandbox, []*api.Container) ([]*api.ContainerUpdate, error) {
	signal(p.registered)
	return nil, nil
}

// CreateContainer is asked about every container of the node. It never waits,
// and never returns an error, which would fail the container.
func (p *plugin) CreateContainer(_ context.Context, sandbox *api.PodSandbox, container *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	if !cri.IsStatic(func(key string) string { return sandbox.GetAnnotations()[key] }) {
		return nil, nil, nil
	}
	h, err := p.holds()
	if err != nil {
		p.say(fmt.Sprintf("the static pod %s starts unheld: %v", sandbox.GetName(), err))
		return nil, nil, nil
	}
	pod, held := h.which(sandbox.GetName(), h.Pods)
	// A second plugin, started by the daemon as containerd started the first, sees the first one's hook.
	if !held || slices.ContainsFunc(container.GetHooks().GetCreateRuntime(), func(hook *api.Hook) bool { return isHook(hook.GetArgs()) }) {
		return nil, nil, nil
	}
	if _, err := exec.LookPath(h.Command[0]); err != nil { // a hook that cannot run would fail every start
		p.say(fmt.Sprintf("%s starts unheld: %v", pod, err))
		return nil, nil, nil
	}
	var volumes []string
	for _, mount := range container.GetMounts() {
		if filepath.IsAbs(mount.GetSource()) {
			volumes = append(volumes, mount.GetSource())
		}
	}
	args := h.argv(append([]string{"hook", string(pod), container.GetId(), fingerprint(volumes)}, volumes...)...)
	adjustment := &api.ContainerAdjustment{}
	adjustment.AddHooks(&api.Hooks{CreateRuntime: []*api.Hook{{Path: h.Command[0], Args: args, Env: hookEnv}}})
	signal(p.hooked)
	return adjustment, nil, nil
}

func isHook(args []string) bool { return len(args) > 2 && args[1] == Command && args[2] == "hook" }
