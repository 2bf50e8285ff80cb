package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

const scheduler gate.Unit = "pod/kube-scheduler"

const schedulerManifest = "/etc/kubernetes/manifests/kube-scheduler.yaml"

// A testNode declares its programs under root. What their flags name is in files, where the checks look.
type testNode struct {
	t           *testing.T
	root, files string
	paths       Paths
}

func newTestNode(t *testing.T, config string) *testNode {
	dir := t.TempDir()
	n := &testNode{t, t.TempDir(), t.TempDir(), Paths{Config: fixture.WriteFile(t, dir+"/config.yaml", config, 0o644), RuntimeDir: dir, StateDir: dir}}
	fixture.WriteFile(t, n.files+"/there.yaml", "a: b\n", 0o644)
	return n
}

func (n *testNode) write(path, text string) {
	fixture.Must(n.t, os.MkdirAll(filepath.Dir(n.root+path), 0o755))
	fixture.Must(n.t, os.Rename(fixture.WriteFile(n.t, n.root+"/new", text, 0o644), n.root+path))
}

func (n *testNode) manifest(flags string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: kube-scheduler}
spec:
  hostNetwork: true
  containers: [{name: a, image: a, command: [kube-scheduler, --secure-port=0, %s], volumeMounts: [{name: files, mountPath: /files}]}]
  volumes: [{name: files, hostPath: {path: %s}}]
`, flags, n.files)
}

func (n *testNode) launch(file string) *gate.Launch {
	return &gate.Launch{Args: []string{"kube-scheduler", "--secure-port=0", "--config=/files/" + file}, Mounts: map[string]string{"/files": n.files}}
}

func (n *testNode) host(daemon bool) *Host {
	h := New(Options{Paths: n.paths, Daemon: daemon, Warn: func(text string) { n.t.Error(text) }})
	n.t.Cleanup(func() {
		h.Close()
		h.updateMu.Lock() // for good, so that no derivation writes while the directories are removed
		_ = h.hub.Close()
	})
	if h.node.Root = n.root; daemon {
		h.Start(n.paths.readOrLastGood())
	}
	return h
}

// A running wait gives its causes, its notices and at last its result.
type running struct {
	t      *testing.T
	said   chan string
	result chan gate.Result
}

func begin(t *testing.T, h *Host, req socket.WaitRequest) running {
	w := running{t, make(chan string, 1000), make(chan gate.Result, 1)}
	req.Timeout = 9 * time.Second // so that only the kernel's events can be in time, not the backstop
	go func() {
		err := h.WaitInTurn(t.Context(), req, nil, func(message socket.WaitMessage) {
			if w.said <- message.Notice; message.Progress != nil {
				w.said <- message.Progress.Cause
			} else if message.Result != nil {
				w.result <- *message.Result
			}
		})
		if err != nil {
			w.result <- gate.Result{Cause: gate.Span{Cause: err.Error()}}
		}
	}()
	return w
}

func (w running) says(part string) running {
	w.t.Helper()
	for all := ""; !strings.Contains(all, part); {
		select {
		case text := <-w.said:
			all += text + "\n"
		case result := <-w.result:
			if w.result <- result; len(w.said) == 0 {
				w.t.Fatalf("want %q, got %+v after:\n%s", part, result.Cause, all)
			}
		}
	}
	return w
}

func (w running) passes() {
	w.t.Helper()
	if result := <-w.result; result.Outcome != gate.Passed {
		w.t.Fatalf("got %s: %s", result.Outcome, result.Cause.Cause)
	}
}

func hold(launch *gate.Launch) socket.WaitRequest {
	return socket.WaitRequest{Hold: true, Unit: scheduler, Launch: launch}
}

func withAndWithoutDaemon(t *testing.T, config string, test func(t *testing.T, n *testNode, newHost func() *Host)) {
	for _, daemon := range []bool{true, false} {
		t.Run(fmt.Sprint("daemon=", daemon), func(t *testing.T) {
			n := newTestNode(t, config)
			test(t, n, func() *Host { return n.host(daemon) })
		})
	}
}

func TestAHoldFollowsItsManifest(t *testing.T) {
	withAndWithoutDaemon(t, "control_plane: all", func(t *testing.T, n *testNode, newHost func() *Host) {
		h := newHost()
		n.write(schedulerManifest, n.manifest("--config=/files/missing.yaml"))
		w := begin(t, h, hold(nil)).says("--config")
		n.write(schedulerManifest, n.manifest("--config=/outside.yaml"))
		w.says("/outside.yaml")
		n.write(schedulerManifest, n.manifest("--config=/files/there.yaml"))
		w.passes()
	})
}

func TestWhatIsAboutToRunWins(t *testing.T) {
	withAndWithoutDaemon(t, "control_plane: all", func(t *testing.T, n *testNode, newHost func() *Host) {
		n.write(schedulerManifest, n.manifest("--config=/files/there.yaml"))
		h := newHost()
		older := begin(t, h, hold(n.launch("late.yaml"))).says("late.yaml")
		n.write(schedulerManifest, n.manifest("--config=/files/missing.yaml"))
		newer := begin(t, h, hold(n.launch("later.yaml"))).says("later.yaml")
		older.says("a newer start")
		fixture.WriteFile(t, n.files+"/later.yaml", "a: b\n", 0o644)
		newer.passes()
		older.says("late.yaml")
		fixture.WriteFile(t, n.files+"/late.yaml", "a: b\n", 0o644)
		older.passes()
	})
}

func TestTheLastGatesOutliveTheManifestAndTheProcess(t *testing.T) {
	withAndWithoutDaemon(t, "control_plane: all", func(t *testing.T, n *testNode, newHost func() *Host) {
		n.write(n.files+"/a.crt", "")
		whole := n.manifest("--config=/files/missing.yaml, --tls-cert-file=/files/a.crt, --tls-private-key-file=/files/a.key")
		n.write(schedulerManifest, whole)
		look := func() (gate.State, []gate.Note) {
			status, err := newHost().Status(context.Background(), socket.StatusRequest{Gates: []gate.Name{"scheduler-files"}})
			fixture.Must(t, err)
			return status.Gates[0].State, status.Notes
		}
		look()
		for name, damage := range map[string]func(){
			"cut":      func() { n.write(schedulerManifest, whole[:len(whole)/2]) },
			"empty":    func() { n.write(schedulerManifest, "") },
			"not YAML": func() { n.write(schedulerManifest, "\x00\xff{{") },
			"huge":     func() { n.write(schedulerManifest, strings.Repeat("# padding\n", 2<<20)) },
			"away":     func() { _ = os.Remove(n.root + schedulerManifest) },
		} {
			damage()
			if state, notes := look(); state != gate.Closed || !slices.ContainsFunc(notes, func(n gate.Note) bool { return n.Kind == gate.Stale }) {
				t.Errorf("%s: got %s and %v", name, state, notes)
			}
		}
		if info, err := os.Stat(filepath.Join(n.paths.StateDir, memoryFile)); err != nil || info.Mode() != 0o600 {
			t.Errorf("got %v, %v", info, err)
		}
		_ = os.Remove(n.root + schedulerManifest)
		fixture.Must(t, os.Remove(n.root+n.files+"/a.crt"))
		if state, notes := look(); state != gate.Absent {
			t.Errorf("after a reset, got %s and %v", state, notes)
		}
	})
}

func TestAWaitOnABareNodeWaitsForItsProgram(t *testing.T) {
	withAndWithoutDaemon(t, "control_plane: all", func(t *testing.T, n *testNode, newHost func() *Host) {
		h := newHost()
		begin(t, h, hold(nil)).passes()
		w := begin(t, h, socket.WaitRequest{Gates: []gate.Name{"scheduler-files"}}).says("no kube-scheduler is configured")
		n.write(schedulerManifest, n.manifest("--config=/files/there.yaml"))
		w.passes()
	})
}

func TestNothingPassesWhileTheNodeCannotBeRead(t *testing.T) {
	withAndWithoutDaemon(t, "control_plane: all", func(t *testing.T, n *testNode, newHost func() *Host) {
		fixture.Must(t, os.Remove(n.root))
		h := newHost()
		named := begin(t, h, socket.WaitRequest{Gates: []gate.Name{"scheduler-files"}}).says("cannot derive")
		held := begin(t, h, hold(nil)).says("readygate bypass pod/kube-scheduler")
		renamed := begin(t, h, socket.WaitRequest{Hold: true, Unit: "etcd-main.service"}).says("cannot derive")
		n.write(schedulerManifest, n.manifest("--config=/files/there.yaml"))
		renamed.passes()
		held.passes()
		named.passes()
	})
}

func TestAHoldThatCanNoLongerBeToldSaysSo(t *testing.T) {
	const unit = "/etc/systemd/system/kube-scheduler.service"
	n := newTestNode(t, "control_plane: all")
	n.write(unit, "[Service]\nExecStart=/bin/kube-scheduler --secure-port=0 --config="+n.files+"/missing.yaml\n")
	w := begin(t, n.host(true), socket.WaitRequest{Hold: true, Unit: "kube-scheduler.service"}).says("missing.yaml")
	n.write(unit, "[Service]\nExecStart=/usr/bin/ctr run image id kube-scheduler\n")
	w.says("kube-scheduler.service is not held: ").passes()
}

func TestUnchangedGatesAreNotLoadedAgain(t *testing.T) {
	n := newTestNode(t, "control_plane: all\ngates: {own: {needs: scheduler-files}}")
	n.write(schedulerManifest, n.manifest("--config=/files/there.yaml"))
	h := n.host(true)
	_, changed := h.Gates()
	n.write(schedulerManifest, n.manifest("--config=/files/there.yaml, --v=2"))
	h.Refresh()
	fixture.Must(t, h.Reload())
	if _, now := h.Gates(); now != changed {
		t.Error("an edit that changes no gate was announced")
	}
}

func TestAStandInLeavesNoTrace(t *testing.T) {
	n := newTestNode(t, "control_plane: all")
	n.write(schedulerManifest, n.manifest("--config=/files/there.yaml"))
	h, memory := n.host(true), filepath.Join(n.paths.StateDir, memoryFile)
	fixture.Must(t, h.StandIn(scheduler, fixture.WriteFile(t, n.files+"/new.yaml", n.manifest("--config=/files/missing.yaml"), 0o644)))
	w := begin(t, h, hold(nil)).says("missing.yaml")
	if kept, err := os.ReadFile(memory); err != nil || strings.Contains(string(kept), "missing") {
		t.Errorf("kept %s, %v", kept, err)
	}
	fixture.Must(t, h.StandIn(scheduler, ""))
	w.passes()
}

func TestADerivedHoldThatWouldDeadlockIsDropped(t *testing.T) {
	const (
		etcd      = "[Service]\nExecStart=/bin/etcd --listen-client-urls=http://127.0.0.1:2379\n[Unit]\n"
		apiserver = "[Service]\nExecStart=/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379\n[Unit]\n"
	)
	for name, c := range map[string]struct {
		etcd, apiserver string
		dropped         bool
	}{
		"the usual order": {"", "After=etcd.service", false},
		"After":           {"After=kube-apiserver.service", "", true},
		"Before":          {"", "Before=etcd.service", true},
		"through another": {"After=between.service", "", true},
	} {
		n := newTestNode(t, "control_plane: all")
		n.write("/etc/systemd/system/etcd.service", etcd+c.etcd)
		n.write("/etc/systemd/system/kube-apiserver.service", apiserver+c.apiserver)
		n.write("/etc/systemd/system/between.service", "[Unit]\nAfter=kube-apiserver.service\n[Service]\nExecStart=/bin/true\n")
		cfg, err := n.paths.LoadUnder(n.root, n.paths.Config)
		fixture.Must(t, err)
		g := cfg.Gates[slices.Index(gate.Names(cfg.Gates), "etcd")]
		named := slices.ContainsFunc(cfg.Notes, func(n gate.Note) bool { return n.Kind == gate.NotHeld && n.Unit == "kube-apiserver.service" })
		if (len(g.Holds) == 0) != c.dropped || named != c.dropped {
			t.Errorf("%s: got the holds %v and the notes %v", name, g.Holds, cfg.Notes)
		}
	}
}
