package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/socket"
)

const (
	// wantedPlugins is two, so that pods are held while one is dead or frozen.
	wantedPlugins = 2
	// A plugin listens here, in Holds.Dir, while containerd has it. It exits when it is dropped.
	pluginSocket = "plugin-%d.sock"
	// pluginPatience is containerd's own.
	pluginPatience = 2 * time.Second
	pluginPoll     = 20 * time.Millisecond
)

// pluginUnits leave room for two new plugins beside two old ones.
var pluginUnits = []string{"readygate-plugin", "readygate-plugin-2", "readygate-plugin-3", "readygate-plugin-4"}

// ErrNoRuntime means that containerd is not running. It starts the plugins when it does.
var ErrNoRuntime = errors.New("the runtime is not running")

// ErrNoNewPlugins means that containerd has disable_connections, or got NRI after it had started.
var ErrNoNewPlugins = errors.New("takes no new plugins")

// A health is how a plugin answers.
type health byte

const (
	current  health = 'c'
	replaced health = 'r' // it works, but its binary is not the one that is installed
	silent   health = 's'
)

// dialPlugins connects to each plugin, and clears away the sockets of dead ones.
func (h Holds) dialPlugins() (conns []*net.UnixConn) {
	entries, _ := os.ReadDir(h.Dir) // with none, no plugin can be seen
	for _, entry := range entries {
		if _, err := fmt.Sscanf(entry.Name(), pluginSocket, new(int)); err != nil {
			continue
		}
		path := filepath.Join(h.Dir, entry.Name())
		if conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path}); err == nil {
			conns = append(conns, conn)
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.Remove(path) // or the next look does
		}
	}
	return conns
}

// findPlugins returns the plugins' process ids. It also makes each take up a new HoldsFile.
func (h Holds) findPlugins(patience time.Duration) map[health][]int {
	found := map[health][]int{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, conn := range h.dialPlugins() {
		asking.Go(func() {
			defer conn.Close()
			if answer, alive := readHealth(conn, patience); alive {
				mu.Lock()
				defer mu.Unlock()
				peer, _ := socket.PeerOf(conn) // if that fails, its PID is 0
				found[answer] = append(found[answer], peer.PID)
			}
		})
	}
	asking.Wait()
	if pid := h.lockHolder(); pid != 0 {
		found[replaced] = append(found[replaced], pid)
	}
	return found
}

func readHealth(conn *net.UnixConn, patience time.Duration) (_ health, alive bool) {
	answer := []byte{byte(silent)}
	_ = conn.SetDeadline(time.Now().Add(patience)) // it is open
	_, err := conn.Read(answer)
	late := errors.Is(err, os.ErrDeadlineExceeded)
	// It may be this process that was frozen, with the answer waiting. A silent plugin gets killed.
	if raw, err := conn.SyscallConn(); late && err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.Read(int(fd), answer) }) // which does not block
	}
	return health(answer[0]), err == nil || late
}

// lockHolder returns the plugin of a release that had only one, or 0. It has a lock in place of a socket.
func (h Holds) lockHolder() int {
	file, err := os.Open(filepath.Join(h.Dir, "plugin.lock"))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) // with no holder, Pid stays 0
	return int(lock.Pid)
}

// awaitLostPlugin returns when a plugin ends, or ctx does.
func (h Holds) awaitLostPlugin(ctx context.Context) {
	ctx, lost := context.WithCancel(ctx)
	defer lost()
	for _, conn := range h.dialPlugins() {
		defer conn.Close()
		go func() {
			_, _ = io.Copy(io.Discard, conn) // however it ends
			lost()
		}()
	}
	<-ctx.Done()
}

// KeepPlugins returns once containerd has just two working plugins of the installed
// binary, and reports whether it had to start one. containerd starts plugins only
// when it starts itself. The new ones come before the old ones go, so pods stay held.
func (h Holds) KeepPlugins(ctx context.Context) (started bool, err error) {
	found := h.findPlugins(pluginPatience)
	if len(found) == 1 && len(found[current]) == wantedPlugins {
		return false, nil
	}
	unlock, err := h.lockPlugins(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	if err := h.awaitRuntime(ctx); err != nil {
		return false, err
	}
	found = h.findPlugins(pluginPatience)
	if _, err := os.Stat(h.PluginSocket); err != nil && len(found[current]) < wantedPlugins {
		return false, fmt.Errorf("the running %s %w; it starts both with: systemctl restart %[1]s", h.Kind, ErrNoNewPlugins)
	}
	for have := len(found[current]); have < wantedPlugins && err == nil; have++ {
		err = h.startPlugin(ctx, have+1)
		started = started || err == nil
	}
	found = h.findPlugins(pluginPatience) // one that was only slow has answered by now
	kill(found[silent], unix.SIGKILL)
	// There is one to spare if a daemon ended while its plugin was starting. The oldest go first.
	if spare := len(found[current]) - wantedPlugins; spare >= 0 {
		slices.Sort(found[current])
		kill(slices.Concat(found[replaced], found[current][:spare]), unix.SIGKILL)
	}
	return started, err
}

func kill(pids []int, signal unix.Signal) {
	for _, pid := range pids {
		if pid > 1 {
			_ = unix.Kill(pid, signal) // one that lives on is found again
		}
	}
}

// lockPlugins keeps the daemon and "units sync" from both starting plugins.
func (h Holds) lockPlugins(ctx context.Context) (unlock func(), err error) {
	path, err := h.path("starting.lock")
	if err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		if !gate.Sleep(ctx, pluginPoll) {
			return nil, errors.Join(fmt.Errorf("another readygate is starting the plugins, and keeps %s", path), lock.Close())
		}
	}
	return func() { lock.Close() }, nil
}

// awaitRuntime sees a containerd through its start, in which it starts the plugins.
func (h Holds) awaitRuntime(ctx context.Context) error {
	for {
		err := h.Runtime.Ready(ctx)
		if isDown(err) {
			return ErrNoRuntime
		}
		// Also once it is ready, since a plugin listens a moment after it was accepted.
		if !gate.Sleep(ctx, 5*pluginPoll) {
			return fmt.Errorf("%s is not ready for the plugins: %w", h.Kind, errors.Join(err, ctx.Err()))
		}
		if err == nil {
			return nil
		}
	}
}

func isDown(err error) bool {
	_, down := errors.AsType[*net.OpError](err)
	return down
}

// startPlugin starts one in the first unit that is free, so that it outlives the
// daemon and the caller's session. It returns once there are that many.
func (h Holds) startPlugin(ctx context.Context, many int) (err error) {
	var out []byte
	if !slices.ContainsFunc(pluginUnits, func(unit string) bool {
		run := exec.CommandContext(ctx, "systemd-run", "--quiet", "--no-block", "--collect", "--unit="+unit,
			"--description=readygate's plugin for "+h.Kind.String(), "--property=OOMScoreAdjust=-999", "--property=CPUWeight=10000",
			"--property=Before=kubelet.service", "--", h.Link) // so that it stops after kubelet
		run.Env = append(os.Environ(), "NOTIFY_SOCKET=") // which is the daemon's
		out, err = run.CombinedOutput()
		return err == nil
	}) {
		return fmt.Errorf("cannot start a plugin: systemd-run: %w: %s", err, strings.TrimSpace(string(out)))
	}
	for len(h.findPlugins(2 * diskPatience)[current]) < many {
		if !gate.Sleep(ctx, pluginPoll) {
			return errors.New("a plugin did not start; see: journalctl -u 'readygate-plugin*'")
		}
	}
	return nil
}

// StopPlugins ends the plugins. containerd carries on without them.
func (h Holds) StopPlugins(ctx context.Context) error {
	for found := h.findPlugins(pluginPatience); len(found) > 0; found = h.findPlugins(pluginPatience) {
		kill(slices.Concat(found[current], found[replaced]), unix.SIGINT) // CRI-O's ignore SIGTERM
		kill(found[silent], unix.SIGKILL)
		if !gate.Sleep(ctx, pluginPoll) {
			return errors.New("a plugin does not stop")
		}
	}
	return nil
}

// Asked reports whether containerd asks a plugin about each new container.
func (h Holds) Asked() bool {
	found := h.findPlugins(2 * diskPatience)
	return len(found[current])+len(found[replaced]) > 0
}
