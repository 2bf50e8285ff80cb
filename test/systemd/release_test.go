//go:build node

package systemd

import (
	"strings"
	"testing"

	"readygate/gate"
)

func TestLateRelease(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	for _, name := range []string{"plain", "again", "stopped", "unreloaded", "reset", "poked", "part", "rival", "idle", "forged"} {
		h.hold(name, "1s", "")
	}
	h.gate("masked", "1s", "holds: [masked]")
	h.WriteFile("/usr/lib/systemd/system/masked.service", forever, 0o644)
	h.hold("cancelled", "5m", "")
	h.hold("limited", "1s", "[Unit]\nStartLimitBurst=2\nStartLimitIntervalSec=1h\n[Service]\nRestart=on-failure")
	h.hold("retried", "1s", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestart=on-failure\nRestartSec=1s")
	for name, text := range map[string]string{
		"swallowed": "[Service]\nExecStartPre=-readygate wait swallowed --unit %n\nExecStart=false",
		"scripted":  "[Service]\nExecStart=sh -c 'readygate wait scripted --unit %n; exit 3'",
		"wrapped":   "[Service]\nExecStart=readygate exec wrapped --unit %n -- sleep infinity",
		"humble":    "[Service]\nUser=nobody\nExecStartPre=readygate wait humble --unit %n" + forever,
	} {
		h.gate(name, "1s", "")
		h.service(name, text)
	}
	for name, on := range map[string]string{
		"plain-1": "plain", "plain-2": "plain-1", "plain-unasked": "plain", "again-1": "again", "stopped-1": "stopped",
		"part-1": "part", "part-2": "part-1", "part-kept": "part", "retried-1": "retried",
	} {
		h.dependent(name, on)
	}
	h.service("other", "[Unit]\nConflicts=rival.service"+forever)
	h.service("victim", "[Service]\nExecStartPre=test -e /run/open/victim"+forever)
	h.boot()

	h.run("the unit and the starts that failed with it", func(h host) {
		h.refuse("plain-2")
		h.wantReleased("plain", "plain-1", "plain-2")
		h.wantNotStarted("plain-unasked")
	})
	h.run("dependents outlast a second refusal", func(h host) {
		h.refuse("again-1")
		h.refuse("again")
		h.wantReleased("again", "again-1")
	})
	h.run("the start limit is cleared", func(h host) {
		h.refuse("limited")
		h.AwaitJournal("repeated too quickly", "-u", "limited")
		h.wantReleased("limited")
	})
	h.run("dependents follow systemd's own restart", func(h host) {
		h.refuse("retried-1")
		h.AwaitJournal("Scheduled restart", "-u", "retried")
		h.open("retried")
		h.AwaitActive("retried-1")
		if journal := h.Journal(eventFilter(gate.UnitReleased, "retried")...); journal != "" {
			h.t.Errorf("readygate did systemd's job: %s", journal)
		}
	})
	h.run("exec as the main process", func(h host) {
		h.Must("systemctl", "start", "wrapped")
		h.awaitFollowed("wrapped")
		h.wantReleased("wrapped")
	})
	h.run("a wait that runs as the unit's user", func(h host) {
		h.refuse("humble")
		h.wantReleased("humble")
	})
	h.run("try-restart is no stop", func(h host) {
		h.refuse("poked")
		h.awaitFollowed("poked")
		h.Must("systemctl", "try-restart", "poked")
		h.wantReleased("poked")
	})

	h.run("not after a stop", func(h host) {
		h.Sh("systemctl start stopped-1 || systemctl stop stopped")
		h.wantWithdrawn("stopped", "stopped", "stopped-1")
	})
	h.run("not after a stop in mid-wait", func(h host) {
		h.startWaiting("cancelled")
		h.Must("systemctl", "stop", "cancelled")
		h.wantWithdrawn("cancelled", "stopped")
	})
	h.run("not a stopped dependent, nor what would pull it in", func(h host) {
		h.Run("systemctl", "start", "part-2", "part-kept")
		h.awaitFollowed("part")
		h.Must("systemctl", "stop", "part-1")
		h.awaitEvent(gate.UnitWithdrawn, "part-2", "depends on part-1")
		h.wantReleased("part", "part-kept")
		h.wantNotStarted("part-1")
		h.wantNotStarted("part-2")
	})
	h.run("not after a mask", func(h host) {
		h.refuse("masked")
		h.Must("systemctl", "mask", "masked")
		h.wantWithdrawn("masked", "masked")
	})
	h.run("not after a mask that systemd has yet to load", func(h host) {
		h.refuse("unreloaded")
		h.Must("ln", "-sf", "/dev/null", "/etc/systemd/system/unreloaded.service")
		h.open("unreloaded")
		h.wantWithdrawn("unreloaded", "masked")
	})
	h.run("not after reset-failed", func(h host) {
		h.refuse("reset")
		h.Must("systemctl", "reset-failed", "reset")
		h.wantWithdrawn("reset", "reset")
	})
	h.run("not if that would stop another unit", func(h host) {
		h.refuse("rival")
		h.Must("systemctl", "start", "other")
		h.open("rival")
		h.wantWithdrawn("rival", "would stop other.service")
		h.want("other", "ActiveState", "active")
	})
	for _, name := range []string{"swallowed", "scripted"} {
		h.run("not a unit that ran anyway: "+name, func(h host) {
			h.Must("systemctl", "start", name)
			h.wantWithdrawn(name, "ran in spite")
		})
	}
	h.run("not a unit that no one started", func(h host) {
		if r := h.Run("readygate", "wait", "idle", "--unit", "idle.service"); r.Code != 124 {
			h.t.Fatal(r)
		}
		h.open("idle")
		h.Eventually("readygate", "status", "idle")
		h.wantNotStarted("idle")
	})
	h.run("not on the word of another user", func(h host) {
		h.refuse("victim")
		invocation := h.Property("victim", "InvocationID")
		r := h.Run("setpriv", "--reuid=nobody", "env", "INVOCATION_ID="+invocation, "readygate", "wait", "forged", "--unit", "victim.service")
		if r.Code != 124 {
			h.t.Fatal(r)
		}
		h.open("victim")
		h.refuse("forged") // whose release shows that the daemon has acted on the gate
		h.wantReleased("forged")
		h.wantNotStarted("victim")
		h.want("victim", "InvocationID", invocation)
	})
}

func TestLateReleaseOutlastsRestarts(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	for _, name := range []string{"kept", "before", "after", "swift", "prompt", "alone", "closing", "last"} {
		h.hold(name, "1s", "")
		h.dependent(name+"-1", name)
	}
	// This opens a gate in mid-shutdown, and keeps the daemon up until it has decided.
	h.service("opener", `[Unit]
After=readygate.service
[Service]
RemainAfterExit=yes
ExecStart=true
ExecStop=sh -c 'touch /run/open/closing; until readygate history | grep -q "closing.service .*shutting down"; do sleep 0.1; done'
`)
	h.boot()

	h.Run("systemctl", "start", "kept-1", "before-1", "after-1", "swift-1", "prompt-1")
	h.awaitFollowed("before")
	h.Must("systemctl", "stop", "before")
	h.awaitEvent(gate.UnitWithdrawn, "before-1", "")
	pid := h.Property(daemon, "MainPID")
	h.Must("systemctl", "kill", "--signal=KILL", daemon)
	h.awaitNewDaemon(pid)
	h.wantWithdrawn("before", "stopped", "before-1")
	// The first systemctl may end before the new systemd takes calls.
	h.Sh("systemctl daemon-reexec; systemctl stop swift || systemctl stop swift")
	h.wantWithdrawn("swift", "stopped", "swift-1")
	h.Sh("systemctl restart dbus.service; systemctl stop after")
	h.wantWithdrawn("after", "stopped", "after-1")
	h.Sh("systemctl restart readygate; systemctl stop prompt")
	h.wantWithdrawn("prompt", "stopped", "prompt-1")
	h.wantReleased("kept", "kept-1")

	h.Must("systemctl", "mask", "--runtime", "--now", "readygate.socket", daemon)
	h.refuse("alone-1")
	h.waitLog("alone", "daemon")
	h.Sh("systemctl unmask --runtime readygate.socket readygate.service; systemctl start readygate.service")
	h.awaitFollowed("alone")
	h.wantReleased("alone", "alone-1")

	h.Must("systemctl", "start", "opener")
	h.Run("systemctl", "start", "closing", "last")
	h.awaitFollowed("closing")
	h.Reboot()
	h.AwaitActive(daemon)
	previous := func(filter ...string) string {
		return h.Must(append([]string{"journalctl", "--quiet", "--output=cat"}, filter...)...)
	}
	h.wantText(previous(eventFilter(gate.UnitWithdrawn, "closing")...), "shutting down")
	if log := previous("-u", "closing"); strings.Count(log, "Starting") != 1 {
		t.Errorf("want one start of closing.service:\n%s", log)
	}

	// A refusal does not outlive its boot.
	h.open("last")
	h.refuse("kept")
	h.wantReleased("kept")
	h.wantNotStarted("last")
}
