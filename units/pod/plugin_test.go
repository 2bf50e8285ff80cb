package pod

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	nri "github.com/containerd/nri/pkg/api"

	"readygate/gate"
	"readygate/test/fixture"
)

func hooksFor(t *testing.T, h Holds, sandbox, source string, earlier *nri.Hooks) *nri.Hooks {
	t.Helper()
	var p plugin
	p.holds.Store(&h)
	adjustment, _, err := p.CreateContainer(t.Context(),
		&nri.PodSandbox{Name: sandbox, Annotations: map[string]string{"kubernetes.io/config.source": source}}, &nri.Container{Id: "id", Hooks: earlier})
	fixture.Must(t, err)
	return adjustment.GetHooks()
}

func TestOnlyHeldStaticPodsGetOneHook(t *testing.T) {
	h := Holds{Pods: []gate.Unit{etcd, "pod/etcd-events"}, Command: []string{"/bin/echo", "--config", "/a $b"}, Dir: t.TempDir()}
	for _, c := range []struct{ sandbox, source, want string }{
		{"etcd-ip-10-0-0-1.ec2.internal", "file", "pod hook pod/etcd --config /a $b\n"},
		{"etcd-events-a", "file", "pod hook pod/etcd-events --config /a $b\n"},
		{"etcdctl-a", "file", ""},
		{"etcd-0", "api", ""},
	} {
		hooks, got := hooksFor(t, h, c.sandbox, c.source, nil), ""
		for _, hook := range slices.Concat(hooks.GetCreateRuntime(), hooksFor(t, h, c.sandbox, c.source, hooks).GetCreateRuntime()) {
			out, err := (&exec.Cmd{Path: hook.GetPath(), Args: hook.GetArgs(), Env: hook.GetEnv()}).Output()
			fixture.Must(t, err)
			got += string(out)
		}
		if got != c.want {
			t.Errorf("%s: two plugins' hooks ran %q, want %q", c.sandbox, got, c.want)
		}
	}
}

// The real kubelet deletes the log only if it happens to look while a held container is there.
func TestThePreviousLogOutlastsKubeletsDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p plugin
		p.holds.Store(&Holds{Pods: []gate.Unit{etcd}, Command: []string{"readygate"}})
		logs := t.TempDir()
		fixture.Must(t, os.Mkdir(logs+"/main", 0o755))
		sandbox := &nri.PodSandbox{Name: "etcd-a", Annotations: map[string]string{sourceKey: "file", "io.kubernetes.cri.sandbox-log-directory": logs}}
		for i, run := range []struct{ log, kept string }{
			{"the first crash", "the first crash"},
			{"the second crash", "the second crash"},
			{"", "the second crash"}, // a refused container
		} {
			log := fixture.WriteFile(t, fmt.Sprintf("%s/main/%d.log", logs, i), run.log, 0o600)
			next := &nri.Container{Name: "main", Annotations: map[string]string{"io.kubernetes.container.restartCount": fmt.Sprint(i + 1)}}
			for range 2 {
				_, _, err := p.CreateContainer(t.Context(), sandbox, next)
				synctest.Wait()
				fixture.Must(t, errors.Join(err, os.RemoveAll(log)))
			}
			if kept, err := os.ReadFile(logs + "/main/previous"); string(kept) != run.kept {
				t.Fatalf("got %q (%v), want %q", kept, err, run.kept)
			}
		}
	})
}

func TestAHookThatCannotRunLetsItsContainerGoAndLeavesAMark(t *testing.T) {
	h := Holds{Pods: []gate.Unit{etcd}, Command: []string{fixture.WriteFile(t, filepath.Join(t.TempDir(), "readygate"), "", 0o644)}, Dir: t.TempDir()}
	hook := hooksFor(t, h, "etcd-a", "file", nil).GetCreateRuntime()[0]
	fixture.Must(t, (&exec.Cmd{Path: hook.GetPath(), Args: hook.GetArgs(), Env: hook.GetEnv()}).Run())
	if why := h.whyUnheld(waiting("id", "main")); why != h.Command[0]+" could not be run" {
		t.Errorf("got %q", why)
	}
}

func TestASandboxIsNotThePodsIfALongerNameHasAManifest(t *testing.T) {
	h := Holds{Pods: []gate.Unit{etcd}, Manifests: t.TempDir()}
	fixture.WriteFile(t, filepath.Join(h.Manifests, "b.bak"), `{"metadata": {"name": "etcd-backup"}}`, 0o600)
	if !h.owns(etcd, "etcd-a") || h.owns(etcd, "etcd-backup-a") {
		t.Error("want etcd-a to be etcd's, and etcd-backup-a not")
	}
}

func TestAPluginIsFoundAsItIs(t *testing.T) {
	h := Holds{Pods: []gate.Unit{etcd}, Dir: Dir(t.TempDir())}
	want := func(state health, patience time.Duration) {
		t.Helper()
		if found := h.findPlugins(patience); len(found) != 1 || !slices.Equal(found[state], []int{os.Getpid()}) {
			t.Fatalf("found %v, want this process as %c", found, state)
		}
	}
	listener, err := h.listen("plugin-7.sock")
	fixture.Must(t, err)
	if want(silent, time.Millisecond); h.Asked() {
		t.Error("a frozen plugin counts")
	}

	var outdated atomic.Bool
	p := &plugin{outdated: outdated.Load, readHolds: func() (Holds, error) { return Holds{}, errors.New("damaged") }}
	p.holds.Store(&h)
	go p.greet(listener)
	want(current, time.Minute)
	outdated.Store(true)
	if want(replaced, time.Minute); len(p.holds.Load().Pods) != 1 {
		t.Error("a damaged file has lifted the holds")
	}

	listener.SetUnlinkOnClose(false)
	fixture.Must(t, listener.Close())
	found := h.findPlugins(time.Minute)
	if left, _ := os.ReadDir(h.Dir); len(found)+len(left) > 0 {
		t.Errorf("of a dead plugin, found %v and the files %v", found, left)
	}
}

func TestAPluginIsNotSilentBecauseItsCallerWasFrozen(t *testing.T) {
	h := Holds{Dir: Dir(t.TempDir())}
	listener, err := h.listen("plugin-7.sock")
	fixture.Must(t, err)
	defer listener.Close()
	caller := h.dialPlugins()[0]
	defer caller.Close()
	plugin, err := listener.Accept()
	fixture.Must(t, err)
	defer plugin.Close()
	_, err = plugin.Write([]byte{byte(current)})
	fixture.Must(t, err)
	if got, alive := readHealth(caller, -time.Second); got != current || !alive {
		t.Errorf("read after the deadline, it is %c, and alive: %v", got, alive)
	}
}
