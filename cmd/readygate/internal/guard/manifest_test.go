package guard

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/test/fixture"
)

// etcdPod is a master whose etcd works only with the manifest "old". With another, it has the state that next gives.
type etcdPod struct {
	*master
	place string
	next  func(explained bool) gate.RunState
	// explained says that the guard has given up looking, and has asked why the pod is down.
	explained *bool
}

func (p etcdPod) manifest() string {
	text, _ := os.ReadFile(p.place)
	return string(text)
}

func (p etcdPod) State(ctx context.Context, unit gate.Unit) (gate.RunState, error) {
	if p.manifest() != "old" {
		return p.next(*p.explained), nil
	}
	p.set(&p.down, false)
	return p.master.State(ctx, unit)
}

func (p etcdPod) CanStart(context.Context, gate.Unit, []gate.Name, time.Duration) error {
	*p.explained = p.manifest() != "old"
	return nil
}

func TestWhenEtcdsOldManifestIsPutBack(t *testing.T) {
	etcdWith := func(image, dataDir, walDir string) []*node.Service {
		return []*node.Service{{
			Role: node.Etcd, Unit: "pod/etcd", Image: image, Binds: []node.Bind{{Inside: "/var", Host: "/var"}},
			Flags: node.Flags{"data-dir": {dataDir}, "wal-dir": {walDir}},
		}}
	}
	old := etcdWith("etcd:3.5", "/var/a", "/var/wal")
	for edit, e := range map[string]struct {
		services []*node.Service
		oneWay   string
	}{
		"another flag":     {old, ""},
		"another image":    {etcdWith("etcd:3.6", "/var/a", "/var/wal"), "another image"},
		"another data-dir": {etcdWith("etcd:3.5", "/var/b", "/var/wal"), "another data directory"},
		"another wal-dir":  {etcdWith("etcd:3.5", "/var/a", "/var/log"), "another data directory"},
	} {
		for fate, next := range map[string]func(explained bool) gate.RunState{
			"never starts":   func(bool) gate.RunState { return gate.RunState{} },
			"does not serve": func(bool) gate.RunState { return gate.RunState{Run: "new"} },
			"crashes":        func(bool) gate.RunState { return gate.RunState{Failures: 1, LastError: "panic"} },
			"starts after the last look": func(explained bool) gate.RunState {
				return map[bool]gate.RunState{true: {Run: "new"}}[explained]
			},
		} {
			t.Run(edit+", and it "+fate, func(t *testing.T) {
				inWorld(t, func(w *world, a, _, _ *master) {
					pod := etcdPod{a, fixture.WriteFile(w.t, w.t.TempDir()+"/etcd.yaml", "old", 0o600), next, new(bool)}
					manifest := &Manifest{place: pod.place, oldText: []byte("old"), oneWay: findOneWay(old, e.services)}
					m, said := a.asMaster(), ""
					m.Node = pod
					result, err := m.Guard(w.t.Context(), Request{
						Target: "pod/etcd", Timeout: time.Minute, Undo: manifest.Undo,
						Say: func(line string) { said += line }, Progress: func(_, _ string) {},
						Command: does(func() {
							fixture.WriteFile(w.t, pod.place, "new", 0o600)
							a.set(&a.down, true)
						}),
					})
					fixture.Must(w.t, err)
					w.want(result, NotBack, "")
					file, holder, words := "old", "", "its old manifest has been put back"
					if e.oneWay != "" && fate != "never starts" {
						file, holder, words = "new", "m0", "the old manifest is not put back: etcd has run with "+e.oneWay
					}
					if w.wantHolder(holder); pod.manifest() != file || result.Undone != (file == "old") || !strings.Contains(said, words) {
						w.t.Errorf("the manifest is the %s one, undone is %t, and it said %q; want the %s one and %q", pod.manifest(), result.Undone, said, file, words)
					}
				})
			})
		}
	}
}
