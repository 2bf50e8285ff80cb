package cli

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"readygate/test/fixture"
)

func TestWhatOnlySharesAGatesName(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"another-config": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.touch("key")
			h.write("other/config.yaml", "gates: {keys: {checks: [file: DIR/other-key]}}")
			h.run("wait", "keys", "--config=DIR/other/config.yaml", short).exits(124).because("DIR/other-key does not exist")
			h.run("wait", "keys").exits(0)
			h.run("status", "--unmet").exits(1).prints("DIR/other-key")
			h.touch("other-key")
			h.run("wait", "keys", "--config=DIR/other/config.yaml").exits(0)
			h.run("status", "--unmet").exits(0)
		},
		"a-one-off": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			h.run("wait", "--name=keys", "--file=DIR/other", short).exits(124)
			h.exposes(`gate_timed_out{gate="keys"} 0`, `gate_timed_out{gate="adhoc"} 1`)
		},
	})
}

func TestAFullStderrDoesNotHoldAWait(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	fixture.Must(t, err)
	defer reader.Close()
	defer writer.Close()
	fixture.Must(t, writer.SetWriteDeadline(time.Now().Add(time.Second)))
	if _, err := writer.Write(make([]byte, 16<<20)); !os.IsTimeout(err) {
		t.Fatalf("the pipe did not fill: %v", err)
	}
	h := newHost(t, keyGate).with(func(cmd *exec.Cmd) { cmd.Stderr = writer })
	cmd := h.command("wait", "keys", short)
	fixture.Must(t, cmd.Start())
	defer time.AfterFunc(fixture.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // the code is asserted
	equal(t, "the exit code", cmd.ProcessState.ExitCode(), 124)
	equal(t, "the cause on the record", h.with(nil).only("timeout").Message, keyMissing)
}

func TestNothingPassesForMoreThanItIs(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"unit-is-no-check": func(t *testing.T) {
			newHost(t, "").run("wait", "--file=/", "--unit=etcd").exits(0).says("use --unit-active etcd.service")
		},
		"a-one-off-does-not-repair": func(t *testing.T) {
			h := newHost(t, "")
			h.touch("key")
			h.run("wait", "--once", "--file={path: DIR/key, mode: 600, repair: true}").exits(1).endsSaying("only the daemon repairs")
		},
		"a-hold-that-a-later-drop-in-undoes": func(t *testing.T) {
			h := newHost(t, keyGate+"    holds: [app]\n")
			h.write("image/etc/systemd/system/app.service", "[Service]\nExecStart=/bin/true\n")
			h.run("units", "sync", "--root=DIR/image", "--dry-run").exits(0).says("DIR/config.yaml is outside")
			h.write("image/etc/systemd/system/app.service.d/zzz.conf", "[Service]\nExecStartPre=\n")
			h.run("validate", "--root=DIR/image").exits(2).endsSaying("cannot hold app.service", "zzz.conf")
			h.run("units", "sync", "--root=DIR/image").exits(2).endsSaying("cannot hold app.service")
		},
	})
}
