//go:build node

package systemd

import (
	"strings"
	"testing"
	"time"

	"readygate/gate"
)

func TestDaemonAsAService(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.gate("asked", "5m", "")
	h.hold("patient", "5m", "")
	h.hold("bounded", "3s", "")
	h.hold("frozen", "5m", "")
	h.boot()

	t.Run("the socket starts it and it reports ready", func(t *testing.T) {
		h := h.in(t)
		h.Must("systemctl", "stop", daemon)
		h.open("asked")
		h.Must("readygate", "wait", "asked")
		h.AwaitActive(daemon)
		h.want(daemon, "Type", "notify")
		h.AwaitJournal("asked", "READYGATE_EVENT="+string(gate.GateOpened), "READYGATE_GATE=asked")
		if fallbacks := h.Journal("READYGATE_EVENT=" + string(gate.FallbackTaken)); fallbacks != "" {
			t.Errorf("the wait did without the daemon: %s", fallbacks)
		}
	})
	t.Run("reloads and restarts lose no waiter", func(t *testing.T) {
		h := h.in(t)
		h.startWaiting("patient") // a daemon-reexec ends systemctl, but not its job
		invocation := h.Property("patient", "InvocationID")
		h.gate("added", "5m", "")
		h.Must("systemctl", "reload", daemon)
		h.awaitOutput(`readygate_gate_open{gate="added"} 0`, "curl", "-s", "http://127.0.0.1:10290/metrics")
		h.gate("added", "5m", "onwer: me")
		h.Run("systemctl", "reload", daemon)
		h.AwaitJournal("added.yaml:5", "READYGATE_EVENT="+string(gate.ConfigRefused))
		h.Must("systemctl", "restart", daemon) // on the last good config
		h.gate("added", "5m", "")
		pid := h.Property(daemon, "MainPID")
		h.Must("systemctl", "kill", "--signal=KILL", daemon)
		h.awaitNewDaemon(pid)
		h.Must("systemctl", "daemon-reexec")
		h.AwaitProperty("patient", "SubState", "start-pre")
		h.open("patient")
		h.AwaitActive("patient")
		h.want("patient", "InvocationID", invocation)
	})
	t.Run("nor do they put off its deadline", func(t *testing.T) {
		h := h.in(t)
		start := h.startWaiting("bounded")
		for restarts := 0; start.Running(); restarts++ {
			if restarts == 60 {
				t.Fatal("the wait has outlived its timeout ten times over")
			}
			h.Sh("systemctl reload readygate; systemctl restart readygate; sleep 0.5")
		}
		h.wantText(h.Property("bounded", "ExecStartPre"), "status=124")
		h.wantReleased("bounded")
	})
	t.Run("the watchdog replaces only a frozen daemon", func(t *testing.T) {
		h := h.in(t)
		h.WriteUnit(daemon+".d/watchdog.conf", "[Service]\nWatchdogSec=4s\nTimeoutAbortSec=1s")
		h.Must("systemctl", "restart", daemon)
		pid := h.Property(daemon, "MainPID")
		start := h.startWaiting("frozen")
		time.Sleep(5 * time.Second) // past WatchdogSec=
		if log := h.Journal("-u", daemon); strings.Contains(log, "Watchdog timeout") {
			t.Fatalf("a healthy daemon missed its watchdog:\n%s", log)
		}
		h.Must("systemctl", "kill", "--signal=STOP", daemon)
		h.open("frozen")
		h.AwaitJournal("Watchdog timeout", "-u", daemon)
		h.awaitNewDaemon(pid)
		start.Must()
	})
}

func TestBypass(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("waiting", "5m", "")
	h.hold("refused", "1s", "")
	h.hold("broken", "2s", "")
	h.boot()

	start := h.startWaiting("waiting")
	if r := h.Run("setpriv", "--reuid=nobody", "readygate", "bypass", "waiting", "--for", "1h", "--reason", "mine"); r.Code == 0 || !strings.Contains(r.Stderr, "root") {
		t.Errorf("want a refusal: %v", r)
	}
	h.want("waiting", "SubState", "start-pre")
	h.Must("readygate", "bypass", "waiting", "--for", "1h", "--reason", "disk swap")
	start.Must()
	h.AwaitJournal("disk swap", "READYGATE_EVENT="+string(gate.BypassSet), "READYGATE_GATE=waiting")

	h.refuse("refused")
	h.Must("readygate", "bypass", "refused", "--for", "1h", "--reason", "recovery")
	h.AwaitActive("refused")

	h.Sh("mount -t tmpfs -o size=4k tmpfs /run/readygate/bypass; head -c 4096 /dev/zero >/run/readygate/bypass/full")
	h.wantText(h.Run("readygate", "bypass", "broken", "--for", "1h", "--reason", "no room").Stderr, "is full; make room")
	h.Must("umount", "/run/readygate/bypass")

	// No daemon, no config and no last good copy.
	h.Sh("systemctl mask --runtime --now readygate.socket readygate.service; rm -r /var/lib/readygate")
	h.WriteFile(configPath, "gates: [", 0o644)
	start = h.Start("systemctl", "start", "broken")
	h.awaitOutput("to start it anyway: readygate bypass broken.service", "systemctl", "show", "--property=StatusText", "broken")
	h.wantText(h.Run("readygate", "bypass", "broken", "--for", "1m", "--reason", "a gate").Stderr, "bypass NAME.service")
	h.Must("readygate", "bypass", "broken.service", "--for", "1h", "--reason", "all is broken")
	start.Must()
	h.waitLog("broken", "bypass")

	h.Must("rm", configPath)
	h.Reboot()
	h.refuse("broken")
	h.wantText(h.Property("broken", "ExecStartPre"), "status=124")
}

// systemd merges a reload into a start that is under way, and runs no ExecReload=.
func TestAReloadWhileTheDaemonStarts(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.gate("first", "5m", "")
	h.boot()

	h.Must("systemctl", "stop", daemon)
	// As a slow disk would, this holds the daemon up for 2 s after it has read the config.
	h.Sh("cd /var/lib/readygate; rm last-good-config.json; mkfifo last-good-config.json")
	h.Sh("systemctl start --no-block readygate; sleep 0.5")
	h.gate("added", "5m", "")
	h.Must("systemctl", "reload", daemon)
	h.awaitOutput(`readygate_gate_open{gate="added"} 0`, "curl", "-s", "http://127.0.0.1:10290/metrics")
}
