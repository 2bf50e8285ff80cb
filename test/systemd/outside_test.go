//go:build node

package systemd

import (
	"fmt"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/node"
)

// failingMount is a mount unit that fails until its source is made.
func (h host) failingMount(unit, where, source string) {
	h.t.Helper()
	h.WriteUnit(unit, fmt.Sprintf("[Mount]\nWhat=%s\nWhere=%s\nType=ext4\nOptions=loop,nofail\n", source, where))
}

// mendMount turns it into one that works.
func (h host) mendMount(unit, where string) {
	h.t.Helper()
	h.WriteUnit(unit, fmt.Sprintf("[Mount]\nWhat=tmpfs\nWhere=%s\nType=tmpfs\n", where))
}

func TestAStartThatFailsBeforeItsWait(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("user", "5m", "[Service]\nUser=later")
	h.dependent("after-user", "user")
	h.hold("open", "5m", "[Service]\nUser=nobody-at-all")
	h.hold("swift", "5m", "[Service]\nExecStartPre=test -e /run/open/swift\nExecStopPost=touch /run/open/swift")
	h.hold("broken", "5m", "[Service]\nExecStartPre=false\nExecStopPost=touch /run/open/broken")
	h.hold("stopped", "5m", "[Service]\nUser=nobody-at-all")
	h.hold("marker", "5m", "[Service]\nUser=nobody-at-all")
	h.hold("mount", "5m", "[Unit]\nRequiresMountsFor=/data")
	h.hold("boot", "5m", "[Unit]\nRequiresMountsFor=/early\n[Install]\nWantedBy=multi-user.target")
	h.failingMount("data.mount", "/data", "/nowhere")
	h.failingMount("early.mount", "/early", "/nowhere")
	h.WriteUnit(daemon+".d/late.conf", "[Unit]\nAfter=early.mount")
	h.service("crashes", "[Service]\nType=oneshot\nExecStart=sh -c 'rm /run/open/crashes; exit 1'")
	h.gate("crashes", "5m", "holds: [crashes]")
	h.service("scripted", "[Service]\nUser=nobody-at-all"+forever)
	h.WriteFile(configPath, "gates: {slow: {checks: [command: {run: 'sleep 3; false', start_only: true, timeout: 1m}, file: /etc/passwd], holds: [scripted]}}", 0o644)
	h.Enable("boot.service")
	h.boot()

	t.Run("while the gate is open, or in the service itself, or once it is stopped, it is not readygate's", func(t *testing.T) {
		h := h.in(t)
		h.open("open")
		h.awaitMetric(`gate_open{gate="open"} 1`)
		h.refuse("open")
		h.open("crashes")
		h.refuse("crashes")
		h.Sh("systemctl start scripted || systemctl stop scripted")
		h.refuse("stopped") // the daemon takes them in order
		h.awaitFollowed("stopped")
		h.Sh("rm /run/open/open; systemctl daemon-reload; systemctl reload readygate") // it closes only afterwards
		h.refuse("marker")
		h.awaitFollowed("marker")
		for _, service := range []string{"open", "crashes", "scripted"} {
			if journal := h.Journal(eventFilter(gate.WaitTimedOut, service)...); journal != "" {
				t.Error(journal)
			}
		}
		h.Must("systemctl", "reset-failed", "stopped")
		h.wantWithdrawn("stopped", "no longer failed")
	})
	t.Run("a gate that opens before the daemon hears of the failure", func(t *testing.T) {
		h := h.in(t)
		h.refuse("swift")
		h.AwaitActive("swift")
		h.awaitEvent(gate.UnitReleased, "swift", "")

		h.refuse("broken") // which fails again with its gate open, and is then left alone
		h.awaitEvent(gate.UnitReleased, "broken", "")
		h.AwaitProperty("broken", "ActiveState", "failed")
		h.Must("systemctl", "restart", daemon)
		h.refuse("marker")
		h.AwaitJournal("marker", append(eventFilter(gate.WaitTimedOut, "marker"), "_PID="+h.Property(daemon, "MainPID"))...)
		if log := h.Journal("-u", "broken"); strings.Count(log, "Starting") != 2 {
			t.Errorf("want two starts:\n%s", log)
		}
	})
	t.Run("a user who is made later", func(t *testing.T) {
		h := h.in(t)
		h.refuse("after-user")
		h.awaitEvent(gate.WaitTimedOut, "user", "failed before its wait")
		h.awaitFollowed("user")
		h.Must("useradd", "later")
		h.wantReleased("user", "after-user")
	})
	t.Run("a mount that fails once, also before the daemon is up", func(t *testing.T) {
		h := h.in(t)
		h.refuse("mount")
		for service, mount := range map[string]string{"mount": "data", "boot": "early"} {
			h.awaitEvent(gate.WaitTimedOut, service, "a unit that it requires failed")
			h.mendMount(mount+".mount", "/"+mount)
			h.wantReleased(service)
		}
	})
}

func TestReloadsDoNotEndAWaitOlderThanItsStartTimeout(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("long", "5m", "[Service]\nTimeoutStartSec=3s")
	h.hold("young", "5m", "[Service]\nTimeoutStartSec=8s")
	h.boot()

	h.startWaiting("young")
	h.Must("systemctl", "daemon-reload") // before it has a cover
	h.Sh("sleep 8")
	h.want("young", "SubState", "start-pre")

	for range 2 { // the second start begins with the timeout that the first has raised
		h.startWaiting("long")
		invocation := h.Property("long", "InvocationID")
		h.Sh("sleep 4; systemctl daemon-reload; readygate units sync; systemctl daemon-reexec; sleep 1")
		h.want("long", "SubState", "start-pre")
		h.open("long")
		h.AwaitActive("long")
		h.want("long", "InvocationID", invocation)
		h.Sh("systemctl stop long; rm /run/open/long")
	}
	h.AwaitProperty("long", "TimeoutStartUSec", "3s")

	t.Log("the timeout is taken back after a kill -9 of the wait and the daemon too")
	const raised = "/run/systemd/system/long.service.d"
	h.startWaiting("long")
	h.Eventually("test", "-e", raised)
	h.Sh("systemctl daemon-reload; systemctl kill --signal=KILL readygate; systemctl kill --signal=KILL long")
	h.AwaitProperty("long", "TimeoutStartUSec", "3s")
	h.Must("test", "!", "-e", raised)
}

func TestAReloadDoesNotEndAWaitWhoseDaemonHasNotAnswered(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("unsure", "5m", "[Service]\nTimeoutStartSec=2500ms") // less than the daemon is given
	h.boot()

	h.Must("systemctl", "kill", "--signal=STOP", daemon)
	h.Sh("systemctl start --no-block unsure; sleep 1.7; systemctl daemon-reload; sleep 3")
	h.want("unsure", "SubState", "start-pre")
	invocation := h.Property("unsure", "InvocationID")
	h.open("unsure")
	h.AwaitActive("unsure")
	h.want("unsure", "InvocationID", invocation)
	h.Must("systemctl", "kill", "--signal=CONT", daemon)
	h.Must("systemctl", "daemon-reload")
	h.want("unsure", "TimeoutStartUSec", "2.500000s")
}

func TestAStopWithAnotherSignal(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("signal", "10m", "[Service]\nKillSignal=SIGUSR1\nTimeoutStopSec=10m\nTimeoutStartSec=3s")
	h.boot()
	h.startWaiting("signal")
	h.Eventually("test", "-e", "/run/systemd/system/signal.service.d") // by now it has asked for the signal
	h.Must("systemctl", "stop", "signal")
	h.waitLog("signal", "stopped by SIGUSR1")
	h.wantWithdrawn("signal", "")
}

func TestAFileOfVariablesThatComesLater(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("a", "5m", "")
	h.WriteFile(configPath, "env_files: [/etc/later.env]", 0o644)
	h.WriteFile("/etc/later.env", "", 0o644)
	h.Chroot("readygate", "units", "sync", "--root", "/")
	h.Chroot("rm", "/etc/later.env")
	h.Boot()
	h.AwaitActive(daemon)

	start := h.Start("systemctl", "start", "a")
	h.awaitOutput("/etc/later.env", "systemctl", "show", "--property=StatusText", "a")
	h.WriteFile("/etc/later.env", "", 0o644)
	h.awaitOutput("/run/open/a", "systemctl", "show", "--property=StatusText", "a")
	h.open("a")
	start.Must()
}

func TestTheStateDirectoryIsMountedLate(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("a", "1s", "")
	h.failingMount("var-lib-readygate.mount", "/var/lib/readygate", "/nowhere")
	h.boot()
	h.refuse("a")
	h.awaitFollowed("a")

	h.mendMount("var-lib-readygate.mount", "/var/lib/readygate")
	h.Must("systemctl", "start", "var-lib-readygate.mount")
	h.Eventually("grep", "-q", `"type":"timeout"`, "/var/lib/readygate/history/incidents.jsonl")
	h.Must("systemctl", "restart", daemon)
	h.wantReleased("a")
}

func TestTheBinaryIsGone(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("a", "5m", "")
	h.boot()
	h.open("a")
	h.Sh("systemctl stop readygate.socket readygate.service; mv /usr/bin/readygate /root")
	h.refuse("a")
	h.AwaitJournal("/usr/bin/readygate is missing, so a.service cannot start. Install readygate again")
	h.Sh("mv /root/readygate /usr/bin; systemctl daemon-reload; systemctl start readygate")
	h.awaitEvent(gate.WaitTimedOut, "a", "readygate itself was missing")
	h.AwaitActive("a")
}

func TestASoftRebootIsANewBoot(t *testing.T) {
	t.Parallel()
	h := host{node.NewOn(t, node.Debian13), t}
	h.InstallReadygate()
	h.hold("refused", "1s", "")
	h.hold("bypassed", "1s", "")
	h.boot()
	h.refuse("refused")
	h.Must("readygate", "bypass", "bypassed", "--for", "1h", "--reason", "until the reboot")

	h.Run("systemctl", "soft-reboot") // which may end this very command
	h.awaitOutput("SoftRebootsCount=1", "systemctl", "show", "--property=SoftRebootsCount")
	h.AwaitActive(daemon)
	h.Must("readygate", "status", "--unmet")
	h.refuse("bypassed")
	h.open("refused")
	h.wantReleased("bypassed")
	h.wantNotStarted("refused")
	if before := h.Must("readygate", "history", "--boot", "-1"); !strings.Contains(before, "until the reboot") {
		t.Error(before)
	}

	t.Log("so it is on systemd 254 and 255, which do not count soft reboots")
	h.WriteUnit("readygate.socket.d/no-count.conf", "[Socket]\nExecStartPre=\n")
	h.Must("systemctl", "daemon-reload")
	h.Must("readygate", "bypass", "refused", "--for", "1h", "--reason", "until the next one")
	h.Run("systemctl", "soft-reboot")
	h.awaitOutput("SoftRebootsCount=2", "systemctl", "show", "--property=SoftRebootsCount")
	h.AwaitActive(daemon)
	h.wantText(h.ReadFile("/run/readygate-soft-reboots"), "2")
	h.wantText(h.Must("readygate", "history", "--boot", "-1"), "until the next one")
}
