package pod

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"
	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/test/fixture"
)

func TestOnlyHeldStaticPodsGetOneHook(t *testing.T) {
	manifests := t.TempDir()
	fixture.WriteFile(t, filepath.Join(manifests, "a.yaml"), "metadata: {name: etcd}", 0o600)
	fixture.WriteFile(t, filepath.Join(manifests, "b.json"), `{"metadata": {"name": "etcd-backup"}}`, 0o600)
	holds := Holds{Pods: []gate.Unit{etcd, "pod/etcd-events"}, Command: []string{os.Args[0], "--config", "/c"}, Manifests: manifests}
	gone := holds
	gone.Command = []string{filepath.Join(manifests, "gone")}
	unusable := holds
	unusable.Command = []string{filepath.Join(manifests, "a.yaml")}

	for name, c := range map[string]struct {
		sandbox, source string
		holds           Holds
		broken, twice   bool
		want            string
	}{
		"a held pod":              {sandbox: "etcd-ip-10-0-0-1.ec2.internal", source: "file", holds: holds, want: "pod/etcd"},
		"the longer held name":    {sandbox: "etcd-events-a", source: "file", holds: holds, want: "pod/etcd-events"},
		"a longer unheld name":    {sandbox: "etcd-backup-a", source: "file", holds: holds},
		"another static pod":      {sandbox: "etcdctl-a", source: "file", holds: holds},
		"a pod of the apiserver":  {sandbox: "etcd-0", source: "api", holds: holds},
		"the binary is gone":      {sandbox: "etcd-a", source: "file", holds: gone},
		"the binary cannot run":   {sandbox: "etcd-a", source: "file", holds: unusable},
		"the holds are damaged":   {sandbox: "etcd-a", source: "file", broken: true},
		"another plugin was here": {sandbox: "etcd-a", source: "file", holds: holds, twice: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := &plugin{say: func(string) {}, holds: func() (Holds, error) {
				if c.broken {
					return Holds{}, errors.New("damaged")
				}
				return c.holds, nil
			}}
			sandbox := &api.PodSandbox{Name: c.sandbox, Annotations: map[string]string{"kubernetes.io/config.source": c.source}}
			container := &api.Container{Id: "id", Mounts: []*api.Mount{{Source: "proc"}, {Source: manifests}}}
			adjustment, _, err := p.CreateContainer(t.Context(), sandbox, container)
			if c.twice {
				container.Hooks = adjustment.GetHooks()
				adjustment, _, err = p.CreateContainer(t.Context(), sandbox, container)
			}
			fixture.Must(t, err)
			var got, want []string
			for _, hook := range adjustment.GetHooks().GetCreateRuntime() {
				got = append(got, hook.GetArgs()...)
			}
			if c.want != "" {
				want = []string{os.Args[0], "pod", "hook", c.want, "id", fingerprint([]string{manifests}), manifests, "--config", "/c"}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got the hook %q, want %q", got, want)
			}
		})
	}
}

func TestVolumesChangeWhenAFileIsReplacedAndNotWhenItIsWritten(t *testing.T) {
	path := fixture.WriteFile(t, filepath.Join(t.TempDir(), "a.conf"), "", 0o600)
	v := Volumes{Paths: []string{path}, Fingerprint: fingerprint([]string{path})}
	if fixture.WriteFile(t, path, "new", 0o600); v.changed() {
		t.Error("a write counts as a change")
	}
	if fixture.Must(t, os.Rename(fixture.WriteFile(t, path+".new", "new", 0o600), path)); !v.changed() {
		t.Error("a new file does not count as a change")
	}
}

func TestThePluginShowsItselfAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := fixture.WriteFile(t, filepath.Join(t.TempDir(), "run"), "in the way", 0o600)
		h, said := Holds{Pods: []gate.Unit{etcd}, Dir: Dir(run)}, make(chan string, 10)
		p := &plugin{holds: func() (Holds, error) { return h, nil }, say: func(text string) { said <- text }}
		go p.stayPresent(t.Context())
		time.Sleep(5 * watchInterval / 2)
		for _, after := range []string{"it could not be made", "it was wiped"} {
			fixture.Must(t, os.RemoveAll(run))
			time.Sleep(3 * watchInterval)
			file, err := os.Open(filepath.Join(h.Dir, presenceFile))
			fixture.Must(t, err)
			lock := unix.Flock_t{Type: unix.F_WRLCK} // only this kind of question sees a lock of the same process
			fixture.Must(t, errors.Join(unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock), file.Close()))
			if int(lock.Pid) != os.Getpid() {
				t.Errorf("no lock after %s", after)
			}
		}
		if len(said) != 1 {
			t.Errorf("it told of its trouble %d times", len(said))
		}
	})
}
