package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	nri "github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	registerTimeout = time.Minute
	// diskPatience keeps a slow disk from making a plugin seem frozen.
	diskPatience = 300 * time.Millisecond
)

// hookScript runs the hook. One that cannot run would fail every start, so
// then it lets the container go, and leaves a mark for the daemon.
const hookScript = `test -x "$1" && exec "$@"; mkdir -p "$0"; exit 0`

// hookEnv keeps containerd's own environment, such as its INVOCATION_ID, from the hook.
var hookEnv = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}

// A plugin answers containerd from memory. containerd gives it two seconds,
// and then goes on without it, for that container and for good.
type plugin struct {
	holds     atomic.Pointer[Holds]
	readHolds func() (Holds, error)
	outdated  func() bool // its binary has been replaced
	accepted  func()
	serves    Kind // known once it is accepted
}

// RunPlugin serves containerd until containerd drops it, or ctx ends.
func RunPlugin(ctx context.Context, say func(string)) error {
	// To get the CPU on a busy node. Without the right to it, a process that mostly sleeps is still favoured.
	highest := -20
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, uintptr(highest))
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
	connects := os.Getenv(nri.PluginIdxEnvVar) == "" // or the runtime has started it
	if connects {
		index, name, _ := nri.ParsePluginName(PluginName)
		options = append(options, stub.WithPluginIdx(index), stub.WithPluginName(name))
	}
	accepted, accept := context.WithCancel(context.Background())
	defer accept()
	p := &plugin{accepted: accept, readHolds: func() (Holds, error) { return ReadHolds("") }, outdated: watchFile(os.Args[0])}
	p.holds.Store(&h)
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
	case <-accepted.Done():
	case err := <-failed:
		return fmt.Errorf("cannot become a plugin of %s: %w", h.Kind, err)
	case <-time.After(registerTimeout):
		return fmt.Errorf("%s did not accept the plugin within %s", h.Kind, registerTimeout)
	case <-ctx.Done():
		return nil
	}
	if connects && p.serves != h.Kind { // the one that started last has the socket
		return fmt.Errorf("kubelet uses %s, but %s has taken %s; run: systemctl restart %[1]s", h.Kind, p.serves, h.PluginSocket)
	}
	if !connects && p.serves == CRIO { // systemd signals all of crio.service at once, and CRI-O still makes the containers that it has begun
		signal.Ignore(unix.SIGTERM)
	}
	go p.stayReachable(ctx, say)
	if err := p.stayInMemory(ctx, h.Pods[0]); err != nil {
		say("a plugin that holds pods cannot lock itself in memory, so a slow disk may delay it: " + err.Error())
	}
	<-ctx.Done()
	return nil
}

// watchFile returns a function that reports whether another file has taken the place of the one at path.
func watchFile(path string) (isReplaced func() bool) {
	before, _ := os.Stat(path) // nil is the same as no file
	return func() bool {
		now, err := os.Stat(path)
		return err == nil && !os.SameFile(before, now)
	}
}

// stayInMemory rehearses an answer, and keeps the kernel from paging out any code or data that has been used.
func (p *plugin) stayInMemory(ctx context.Context, pod gate.Unit) error {
	request := &nri.CreateContainerRequest{
		Pod:       &nri.PodSandbox{Name: nameOf(pod) + "-node", Annotations: map[string]string{sourceKey: "file"}, Linux: &nri.LinuxPodSandbox{}},
		Container: &nri.Container{Mounts: []*nri.Mount{{}}, Hooks: &nri.Hooks{}, Linux: &nri.LinuxContainer{}},
	}
	adjustment, _, _ := p.CreateContainer(ctx, request.GetPod(), request.GetContainer()) // which never fails
	for _, message := range []proto.Message{request, &nri.CreateContainerResponse{Adjust: adjustment}} {
		text, err := proto.Marshal(message)
		if err = cmp.Or(err, proto.Unmarshal(text, message)); err != nil {
			return err
		}
	}
	debug.FreeOSMemory()
	return unix.Mlockall(unix.MCL_CURRENT | unix.MCL_ONFAULT)
}

// Configure learns whose plugin this is. On a node with both runtimes, each starts two.
func (p *plugin) Configure(_ context.Context, _, runtime, _ string) (nri.EventMask, error) {
	if runtime == "cri-o" {
		p.serves = CRIO
	}
	return 0, nil // all that it has a method for
}

// Synchronize is containerd's last step before it asks about containers.
func (p *plugin) Synchronize(context.Context, []*nri.PodSandbox, []*nri.Container) ([]*nri.ContainerUpdate, error) {
	p.accepted()
	return nil, nil
}

// CreateContainer is asked about every container of the node. It never waits,
// and never returns an error, which would fail the container.
func (p *plugin) CreateContainer(_ context.Context, sandbox *nri.PodSandbox, container *nri.Container) (*nri.ContainerAdjustment, []*nri.ContainerUpdate, error) {
	h := p.holds.Load()
	pod, _ := likeliest(sandbox.GetName(), h.Pods) // the hook makes sure
	hooked := slices.ContainsFunc(container.GetHooks().GetCreateRuntime(), func(hook *nri.Hook) bool { return isHook(hook.GetArgs()) })
	isMarker := slices.Equal(container.GetArgs(), []string{markerProgram})      // CRI-O would run its hook, though it never starts
	if pod == "" || !isStatic(sandbox.GetAnnotations()) || isMarker || hooked { // by the other plugin
		return nil, nil, nil
	}
	go keepPreviousLog(sandbox, container)
	args := append([]string{"sh", "-c", hookScript, h.missedMark(container.GetId())}, h.argv("hook", pod)...)
	adjustment := &nri.ContainerAdjustment{}
	adjustment.AddHooks(&nri.Hooks{CreateRuntime: []*nri.Hook{{Path: "/bin/sh", Args: args, Env: hookEnv}}})
	return adjustment, nil, nil
}

// keepPreviousLog gives the log of the run before a new container a name that kubelet does not delete.
// kubelet keeps one container that is not running, so a held or refused one may displace the one that crashed.
func keepPreviousLog(sandbox *nri.PodSandbox, container *nri.Container) {
	logs := sandbox.GetAnnotations()["io.kubernetes.cri.sandbox-log-directory"] // containerd's
	restarts, _ := strconv.Atoi(container.GetAnnotations()["io.kubernetes.container.restartCount"])
	dir := filepath.Join(logs, container.GetName())
	log, kept := fmt.Sprintf("%s/%d.log", dir, restarts-1), dir+"/previous"
	// An empty log may be a refused container's.
	if info, err := os.Stat(log); logs != "" && err == nil && info.Size() > 0 && !os.SameFile(info, statUnder("", kept)) {
		_ = os.Remove(kept) // there may be none
		_ = os.Link(log, kept)
	}
}

func isHook(args []string) bool {
	i := slices.Index(args, "hook")
	return i > 0 && args[i-1] == Command
}

// missedMark is what hookScript leaves of a container that it let go.
func (h Holds) missedMark(container string) string {
	return filepath.Join(h.Dir, "missed-"+filepath.Base(container))
}

// refresh takes up a new HoldsFile. One that is damaged changes nothing.
func (p *plugin) refresh() {
	if h, err := p.readHolds(); err == nil {
		p.holds.Store(&h)
	}
}

// stayReachable listens for findPlugins until ctx ends, also if its directory was full, is wiped or moves.
func (p *plugin) stayReachable(ctx context.Context, say func(string)) {
	name := fmt.Sprintf(pluginSocket, os.Getpid())
	for told := false; ctx.Err() == nil; gate.Sleep(ctx, watchInterval) {
		p.refresh()
		h := p.holds.Load()
		if len(h.Pods) > 0 && p.serves != h.Kind { // it must not be counted, since it sees none of kubelet's pods
			_ = os.Remove(filepath.Join(h.Dir, name)) // there is one only if kubelet has changed its runtime
			continue
		}
		if _, err := os.Stat(filepath.Join(h.Dir, name)); len(h.Pods) == 0 || err == nil && told {
			continue
		}
		listener, err := h.listen(name)
		if err == nil {
			go p.greet(listener)
		} else if !told {
			say("pods are held, but the daemon cannot see that: " + err.Error())
		}
		told = true
	}
}

// listen makes a socket in Dir, in place of any that a dead process has left.
func (h Holds) listen(name string) (*net.UnixListener, error) {
	path, err := h.path(name)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil && !sys.Absent(err) {
		return nil, err
	}
	return net.ListenUnix("unix", &net.UnixAddr{Name: path})
}

// greet tells each caller how the plugin is, and then stays on the line, so that its end is heard at once.
func (p *plugin) greet(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			health := current
			if outdated, _ := sys.Within(diskPatience, HoldsFile, func() (bool, error) { p.refresh(); return p.outdated(), nil }); outdated {
				health = replaced
			}
			_, _ = conn.Write([]byte{byte(health)}) // the caller may have had enough
			_, _ = io.Copy(io.Discard, conn)
		}()
	}
}
