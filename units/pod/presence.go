package pod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

const (
	// Each plugin that containerd has accepted holds a shared lock on this file.
	presenceFile = "plugin.lock"
	pluginUnit   = "readygate-plugin.service"
	presencePoll = 20 * time.Millisecond
)

// ErrNoRuntime means that containerd is not running. It starts the plugin when it does.
var ErrNoRuntime = errors.New("containerd is not running")

// stayPresent holds the lock until ctx ends, also if its directory was full, is wiped or moves.
func (p *plugin) stayPresent(ctx context.Context) {
	var locked *os.File
	defer func() { locked.Close() }()
	for told := false; ctx.Err() == nil; gate.Sleep(ctx, watchInterval) {
		h, err := p.holds()
		if err != nil || len(h.Pods) == 0 || h.isPresence(locked) {
			continue
		}
		locked.Close()
		if locked, err = h.showPresence(); err != nil && !told {
			p.say("pods are held, but the daemon cannot see that: " + err.Error())
		}
		told = err != nil
	}
}

// isPresence opens nothing, since to close any descriptor of a file drops its lock.
func (h Holds) isPresence(file *os.File) bool {
	ours, _ := file.Stat() // nil is the same as no file
	named, _ := os.Stat(filepath.Join(h.Dir, presenceFile))
	return os.SameFile(ours, named)
}

func (h Holds) showPresence() (*os.File, error) {
	path, err := h.path(presenceFile)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// plugin returns the process id of a plugin, or 0.
func (h Holds) plugin() int {
	file, err := os.Open(filepath.Join(h.Dir, presenceFile))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

// StartPlugin returns once a plugin runs, and reports whether it had to start
// one. containerd starts its plugins only when it starts itself.
func (h Holds) StartPlugin(ctx context.Context) (started bool, err error) {
	if h.plugin() != 0 {
		return false, nil
	}
	// A containerd that is still starting may be about to start the plugin.
	for {
		err := h.Runtime.Ready(ctx)
		if _, down := errors.AsType[*net.OpError](err); down {
			return false, ErrNoRuntime
		}
		if !gate.Sleep(ctx, 10*presencePoll) {
			return false, fmt.Errorf("containerd is not ready for the plugin: %w", errors.Join(err, ctx.Err()))
		}
		if h.plugin() != 0 {
			return false, nil
		}
		if err == nil {
			break
		}
	}
	if _, err := os.Stat(h.PluginSocket); err != nil {
		return false, errors.New("the running containerd takes no new plugins; pods are held after: systemctl restart containerd")
	}
	// A unit of its own, so that it outlives the daemon and the caller's session.
	out, err := exec.CommandContext(ctx, "systemd-run", "--quiet", "--no-block", "--collect", "--unit="+pluginUnit,
		"--description=readygate's plugin for containerd", "--property=OOMScoreAdjust=-999", "--", h.Link).CombinedOutput()
	// After a failure too, since another caller may have been first.
	for h.plugin() == 0 {
		if gate.Sleep(ctx, presencePoll) {
			continue
		}
		if err != nil {
			return false, fmt.Errorf("cannot start the plugin: systemd-run: %w: %s", err, strings.TrimSpace(string(out)))
		}
		return false, errors.New("the plugin did not start; see: journalctl -t readygate")
	}
	return err == nil, nil
}

// StopPlugin ends the plugin. containerd carries on without it.
func (h Holds) StopPlugin(ctx context.Context) error {
	for pid := h.plugin(); pid > 1; pid = h.plugin() {
		if err := unix.Kill(pid, unix.SIGTERM); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("cannot stop the plugin: %w", err)
		}
		if !gate.Sleep(ctx, presencePoll) {
			return fmt.Errorf("the plugin, process %d, does not stop", pid)
		}
	}
	return nil
}
