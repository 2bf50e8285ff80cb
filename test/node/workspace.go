//go:build node

package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A workspace is the name under which a cluster keeps everything that it has
// on the host: a directory, a cgroup and network namespaces. Its owner holds a
// lock on the directory, so a workspace that can be locked is a leftover.
type workspace string

const (
	cacheDir        = "/var/cache/readygate-test"
	workspacesDir   = cacheDir + "/nodes"
	workspacePrefix = "readygate-test-"
)

func (w workspace) dir() string    { return filepath.Join(workspacesDir, string(w)) }
func (w workspace) cgroup() cgroup { return cgroup(w) }

// claimWorkspace removes dead runs' leftovers and makes a new workspace.
func claimWorkspace() (w workspace, release func() error, err error) {
	if err := os.MkdirAll(workspacesDir, 0o700); err != nil {
		return "", nil, err
	}
	// Without this lock, a directory just made could be swept before it is claimed.
	all, err := lock(workspacesDir, unix.LOCK_EX)
	if err != nil {
		return "", nil, err
	}
	defer all.Close()
	if err := sweep(); err != nil {
		return "", nil, fmt.Errorf("cannot remove an earlier run's nodes: %w", err)
	}

	dir, err := os.MkdirTemp(workspacesDir, workspacePrefix)
	if err != nil {
		return "", nil, err
	}
	w = workspace(filepath.Base(dir))
	claim, err := lock(dir, unix.LOCK_EX)
	if err != nil {
		return "", nil, err
	}
	dismiss, err := w.guard()
	if err != nil {
		return "", nil, errors.Join(err, claim.Close())
	}
	return w, func() error { return errors.Join(dismiss(), w.remove(), claim.Close()) }, nil
}

// guard makes the workspace's cgroup, and a process that kills everything in
// it when dismiss is called or this process dies.
func (w workspace) guard() (dismiss func() error, err error) {
	if err := w.cgroup().create(); err != nil {
		return nil, err
	}
	cmd := exec.Command("sh", "-c", `read -r _; echo 1 >"$0"`, w.cgroup().file("cgroup.kill"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // outlive a Ctrl-C
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(lifeline.Close(), cmd.Wait()) }, cmd.Start()
}

func sweep() error {
	for _, dir := range glob(filepath.Join(workspacesDir, workspacePrefix+"*")) {
		claim, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			continue // its owner is alive, or has just removed it
		}
		if err := errors.Join(workspace(filepath.Base(dir)).remove(), claim.Close()); err != nil {
			return err
		}
	}
	return nil
}

// remove takes the directory away last, so an interrupted removal is retried.
func (w workspace) remove() error {
	if err := w.cgroup().destroy(); err != nil {
		return err
	}
	for _, path := range glob(netnsPath(string(w) + "-*")) {
		if _, err := host("ip", "netns", "delete", filepath.Base(path)); err != nil {
			return err
		}
	}
	for _, disk := range glob(filepath.Join(w.dir(), "*", "disk")) {
		if err := unix.Unmount(disk, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("cannot unmount %s: %w", disk, err)
		}
	}
	// A killed systemd-nspawn leaves this behind.
	for _, dir := range glob("/run/systemd/nspawn/propagate/" + string(w) + "-*") {
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	return os.RemoveAll(w.dir())
}

func lock(path string, how int) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		f.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return f, nil
}

func glob(pattern string) []string {
	matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
	return matches
}
