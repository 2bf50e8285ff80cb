//go:build system

package probes

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestCRI(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	kit := probetest.Sh(t, fixture.Root(t), "test/node/kubeadm/kit.sh")
	probetest.PrivateEtc(t)
	probetest.Sh(t, "/", "mount -t tmpfs none /run; mount -t tmpfs none /opt; ip link set lo up")
	dir := probetest.Tmpfs(t)
	probe := localProbe(t, "cri: unix:///run/containerd/containerd.sock")
	becomes := func(want string) {
		t.Helper()
		fixture.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if cause := fmt.Sprint(probe.Check(ctx)); !strings.Contains(cause, want) {
				return fmt.Errorf("got %s, want %s", cause, want)
			}
			return nil
		})
	}
	start := func(version, config string) *fixture.Process {
		return fixture.Start(t, exec.Command(kit+"/containerd-"+version+"/containerd",
			"--root", dir+"/"+version, "--config", fixture.WriteFile(t, dir+"/config.toml", "version = 2\n"+config, 0o644)))
	}
	becomes("/run/containerd/containerd.sock does not exist")
	for _, version := range []string{"1", "2"} {
		containerd := start(version, `disabled_plugins = ["io.containerd.grpc.v1.cri"]`)
		becomes("does not serve CRI")
		playLocal(t, dir, []localStep{{"", "unix: /run/containerd/containerd.sock", ""}})
		containerd.Kill()
		becomes("the socket file is there, but nothing listens on it")

		containerd = start(version, "")
		becomes("<nil>")
		playLocal(t, dir, []localStep{{"", "cri", ""}})
		containerd.Signal(syscall.SIGSTOP)
		becomes("accepts connections but does not answer")
		containerd.Kill()
	}
}
