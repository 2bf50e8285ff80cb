//go:build node

package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/test/fixture"
	"readygate/test/node"
)

// TestManager copies this test program to a node and runs there, since a
// Manager talks only to its own host's systemd. What can be seen through the
// readygate command is tested in test/systemd.
func TestManager(t *testing.T) {
	const self, where = "/usr/local/bin/units.test", "READYGATE_TEST_NODE_USER"
	switch os.Getenv(where) {
	case "root":
		t.Run("start", testFollowsAStart)
		t.Run("queue", testQueuedBehind)
		t.Run("failed", testFailedStartsKeepTheirDependents)
		t.Run("unloaded", testWatchesAnUnloadedUnit)
		t.Run("reset", testTellsItsOwnResetFromAnOperators)
		t.Run("loaded", testLoadedDiffersFromTheFiles)
		t.Run("close", testCloseAndCancel)
	case "nobody":
		testOverTheBus(t)
	default:
		n := node.Boot(t)
		program, err := os.Executable()
		fixture.Must(t, err)
		n.CopyIn(program, self)
		n.Must("env", where+"=root", self, "-test.run=^TestManager$")
		n.WriteUnit("seen.service", "[Service]\nExecStart=sleep infinity")
		n.Must("systemctl", "start", "seen")
		watcher := n.Start("setpriv", "--reuid=nobody", "env", where+"=nobody", self, "-test.run=^TestManager$")
		fixture.Eventually(t, func() error {
			if !watcher.Running() || strings.Contains(watcher.Stdout(), "watching") {
				return nil
			}
			return errors.New("not watching yet")
		})
		n.Sh("systemctl restart dbus.service; systemctl stop seen")
		watcher.Must()
	}
}

func systemctl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command("systemctl", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("systemctl %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func show(t *testing.T, unit gate.Unit, property string) string {
	t.Helper()
	return systemctl(t, "show", "--value", "-p", property, string(unit))
}

func awaitShow(t *testing.T, unit gate.Unit, property, want string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		if got := show(t, unit, property); got != want {
			return fmt.Errorf("%s has %s=%s, want %s", unit, property, got, want)
		}
		return nil
	})
}

func install(t *testing.T, files map[gate.Unit]string) (context.Context, *Manager) {
	t.Helper()
	for name, text := range files {
		fixture.WriteFile(t, "/etc/systemd/system/"+string(name), text, 0o644)
	}
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	t.Cleanup(cancel)
	m := NewManager()
	t.Cleanup(m.Close)
	fixture.Must(t, m.Reload(ctx))
	return ctx, m
}

// held is a service whose ExecStartPre= exits with the code that finish gives it.
const held = `[Service]
ExecStartPre=sh -c 'until [ -s /run/%n ]; do sleep 0.02; done; code=$$(cat /run/%n); rm /run/%n; exit $$code'
ExecStart=sleep infinity
`

func begin(t *testing.T, unit gate.Unit) (invocation string) {
	t.Helper()
	systemctl(t, "start", "--no-block", string(unit))
	awaitShow(t, unit, "SubState", "start-pre")
	return show(t, unit, "InvocationID")
}

func finish(t *testing.T, unit gate.Unit, code int) {
	t.Helper()
	fixture.WriteFile(t, "/run/code", strconv.Itoa(code), 0o644)
	fixture.Must(t, os.Rename("/run/code", "/run/"+string(unit)))
}

// blocked runs f in the background and checks that it does not return at once.
func blocked(t *testing.T, f func() error) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- f() }()
	select {
	case err := <-result:
		t.Fatalf("returned too early, with %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	return result
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("error = %v, want %v", got, want)
	}
}

func testFollowsAStart(t *testing.T) {
	const unit = "a-b.service"
	fixture.Must(t, os.Symlink(unit, "/etc/systemd/system/alias.service"))
	ctx, m := install(t, map[gate.Unit]string{unit: held + "Restart=on-failure\n"})
	first := begin(t, unit)
	pid, _ := strconv.Atoi(show(t, unit, "ControlPID"))
	for _, c := range []struct {
		invocation string
		pid        int
		want       bool
	}{{first, pid, true}, {first, os.Getpid(), false}, {first, 0, false}, {"", pid, false}} {
		if got, err := m.IsStarting(ctx, unit, c.invocation, c.pid); got != c.want || err != nil {
			t.Errorf("IsStarting(%q, %d) = %v, %v", c.invocation, c.pid, got, err)
		}
	}
	started := blocked(t, func() error { return m.AwaitStarted(ctx, "alias.service", first) })
	ended := blocked(t, func() error { return m.AwaitEnded(ctx, unit, first) })
	systemctl(t, "daemon-reexec")
	finish(t, unit, 0)
	wantErr(t, <-started, nil)
	if len(ended) > 0 {
		t.Fatalf("AwaitEnded returned %v for a running unit", <-ended)
	}
	systemctl(t, "kill", "--signal=KILL", unit)
	wantErr(t, <-ended, nil)

	awaitShow(t, unit, "SubState", "start-pre") // with the first main process still on record
	second := show(t, unit, "InvocationID")
	turn, endTurn := context.WithCancel(ctx)
	defer endTurn()
	started = blocked(t, func() error { return m.AwaitStarted(turn, unit, second) })
	finish(t, unit, 1)
	wantErr(t, m.AwaitEnded(ctx, unit, second), nil)
	endTurn()
	wantErr(t, <-started, context.Canceled)
}

func testQueuedBehind(t *testing.T) {
	const run = "\n[Service]\nExecStart=sleep infinity"
	ctx, m := install(t, map[gate.Unit]string{
		"base.service":     held,
		"requires.service": "[Unit]\nRequires=base.service\nAfter=base.service" + run,
		"binds.service":    "[Unit]\nBindsTo=requires.service\nAfter=requires.service" + run,
		"wants.service":    "[Unit]\nWants=base.service\nAfter=base.service" + run,
		"unasked.service":  "[Unit]\nRequires=base.service\nAfter=base.service" + run,
		"all.target":       "[Unit]\nRequires=base.service\nWants=binds.service wants.service\nAfter=base.service unasked.service",
	})
	begin(t, "base.service")
	systemctl(t, "start", "--no-block", "all.target")
	got, err := m.QueuedBehind(ctx, "base.service")
	if want := []gate.Unit{"all.target", "requires.service", "binds.service"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("QueuedBehind = %v, %v; want %v", got, err, want)
	}
}

// Each unit fails while the one before it is being dealt with: during the first look, and across a change of what is held.
func testFailedStartsKeepTheirDependents(t *testing.T) {
	files, units := map[gate.Unit]string{}, []gate.Unit{"early-a.service", "early-b.service", "early-c.service"}
	for _, unit := range units {
		files[unit] = "[Service]\nExecStartPre=false\nExecStart=true"
		files["after-"+unit] = fmt.Sprintf("[Unit]\nRequires=%s\nAfter=%[1]s\n[Service]\nExecStart=true", unit)
	}
	ctx, m := install(t, files)
	fail := func(unit gate.Unit) { _ = exec.Command("systemctl", "start", string(unit)).Run() }
	fail(units[0]) // so that the first look lists both
	fail(units[1])

	held, changed := units[:2], make(chan struct{})
	var (
		seen int
		want gate.Unit
	)
	err := m.FailedStarts(ctx, func() ([]gate.Unit, <-chan struct{}) { return held, changed }, func(start FailedStart) {
		if seen > 0 && start.Unit != want {
			return
		} else if seen > 0 && !slices.Equal(start.Dependents, []gate.Unit{"after-" + want}) {
			t.Errorf("%s failed with %v", start.Unit, start.Dependents)
		}
		switch seen++; seen {
		case 1:
			want = units[1-slices.Index(units, start.Unit)]
		case 2:
			want, held = units[2], units
		default:
			held = nil
		}
		fail("after-" + want)
		close(changed)
		changed = make(chan struct{})
	})
	if err != nil || seen < len(units) {
		t.Errorf("found %d failures, and then %v", seen, err)
	}
}

// systemd forgets a unit that is inactive and that no loaded unit names.
func testWatchesAnUnloadedUnit(t *testing.T) {
	const unit = "forgotten.service"
	ctx, m := install(t, map[gate.Unit]string{
		"fails.service": held,
		unit:            "[Unit]\nRequires=fails.service\nAfter=fails.service\n[Service]\nExecStart=true",
	})
	w := m.watch(unit, "fails.service")
	defer w.close()
	read := func() {
		_, err := m.state(ctx, unit)
		fixture.Must(t, err)
	}
	read()
	finish(t, "fails.service", 124)
	_ = exec.Command("systemctl", "start", unit).Run() // fails with the other
	fixture.Eventually(t, func() error {
		read()
		select {
		case <-w.changed:
			return errors.New("reading the unit wakes its watch, which would spin")
		case <-time.After(200 * time.Millisecond):
			return nil
		}
	})
}

func testTellsItsOwnResetFromAnOperators(t *testing.T) {
	const unit, marker = "reset.service", "/run/marker"
	ctx, m := install(t, map[gate.Unit]string{unit: held})
	refusal := Refusal{Unit: unit, Invocation: begin(t, unit), At: sys.Uptime(), Marker: marker}
	finish(t, unit, 124)
	awaitShow(t, unit, "ActiveState", "failed")
	systemctl(t, "reset-failed", unit)
	for _, own := range []bool{false, true} {
		if own { // as a daemon that is killed after the reset leaves it
			fixture.WriteFile(t, marker, "", 0o600)
		}
		var outcome Outcome
		fixture.Must(t, m.ReleaseLate(ctx, refusal, func(context.Context) error { return nil }, func(o Outcome) { outcome = o }))
		if outcome.Started != own {
			t.Errorf("own reset: %v, but the outcome is %+v", own, outcome)
		}
	}
	_, err := os.Lstat(marker)
	wantErr(t, err, os.ErrNotExist)

	// A daemon that is killed just after the start leaves the marker too. As an enabled unit does, this one stays loaded.
	install(t, map[gate.Unit]string{"keeper.service": "[Unit]\nAfter=" + unit + "\n[Service]\nExecStart=sleep infinity"})
	finish(t, unit, 0)
	systemctl(t, "start", "keeper")
	awaitShow(t, unit, "ActiveState", "active")
	systemctl(t, "stop", unit)
	fixture.WriteFile(t, marker, "", 0o600)
	fixture.Must(t, m.ReleaseLate(ctx, refusal, func(context.Context) error { return nil }, func(o Outcome) {
		if o.Started {
			t.Error("a unit was started again after an operator had stopped it")
		}
	}))
}

func testLoadedDiffersFromTheFiles(t *testing.T) {
	const unit = "edited.service"
	fixture.WriteFile(t, "/run/edited.env", "B=file\n", 0o644)
	ctx, m := install(t, map[gate.Unit]string{
		unit: "[Service]\nExecStart=/bin/sleep $A\nEnvironment=A=infinity B=unit\nEnvironmentFile=/run/edited.env\nUser=nobody\nWorkingDirectory=-/srv",
	})
	systemctl(t, "start", unit)
	if launch, err := m.Loaded(ctx, unit); launch != nil || err != nil {
		t.Errorf("before the edit: %+v, %v", launch, err)
	}
	fixture.WriteFile(t, "/etc/systemd/system/"+unit, "[Service]\nExecStart=/bin/true", 0o644)
	want := &gate.Launch{Args: []string{"/bin/sleep", "$A"}, Env: []string{"A=infinity", "B=file"}, Dir: "/srv", User: "nobody"}
	if launch, err := m.Loaded(ctx, unit); !reflect.DeepEqual(launch, want) || err != nil {
		t.Errorf("after it: %+v, %v", launch, err)
	}
}

func testCloseAndCancel(t *testing.T) {
	const unit = "refused.service"
	ctx, m := install(t, map[gate.Unit]string{unit: held})
	refusal := Refusal{Unit: unit, Invocation: begin(t, unit), At: sys.Uptime()}
	release := func(ctx context.Context, awaitOpen func(context.Context) error) func() error {
		return func() error {
			return m.ReleaseLate(ctx, refusal, awaitOpen, func(o Outcome) { t.Errorf("reported %+v", o) })
		}
	}
	broken := errors.New("no such gate")
	result := blocked(t, release(ctx, func(context.Context) error { return broken }))
	finish(t, unit, 124)
	wantErr(t, <-result, broken)

	never := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	brief, cancel := context.WithCancel(ctx)
	result = blocked(t, release(brief, never))
	cancel()
	wantErr(t, <-result, context.Canceled)
	if m.conn.Load() != nil {
		t.Error("still connected with no call in progress")
	}
	result = blocked(t, release(ctx, never))
	m.Close()
	wantErr(t, <-result, errClosed)
	awaitShow(t, unit, "ActiveState", "failed")
}

func testOverTheBus(t *testing.T) {
	const unit = "seen.service"
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	m := NewManager()
	defer m.Close()
	if err := m.Reload(ctx); err == nil || errors.Is(err, errUnreachable) {
		t.Errorf("Reload without root = %v, want systemd's refusal", err)
	}
	invocation := show(t, unit, "InvocationID")
	ended := blocked(t, func() error { return m.AwaitEnded(ctx, unit, invocation) })
	fmt.Println("watching")
	wantErr(t, <-ended, nil)
}
