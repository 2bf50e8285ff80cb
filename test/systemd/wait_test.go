//go:build node

package systemd

import (
	"strings"
	"testing"
	"time"

	"readygate/gate"
)

func TestWaitInExecStartPre(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("shown", "5m", "[Service]\nUser=nobody\nPrivateTmp=yes\nProtectSystem=strict")
	h.hold("slow", "5m", "[Service]\nTimeoutStartSec=4s")
	h.hold("late", "1s", "")
	h.hold("closes", "5m", "")
	h.gate("deaf", "5m", "")
	h.service("deaf", "[Service]\nTimeoutStartSec=4s\nExecStartPre=readygate wait deaf --unit %n"+forever)
	h.gate("killed", "5m", "")
	h.service("killed", "[Service]\nTimeoutStartSec=4s\nTimeoutStartFailureMode=kill\nExecStartPre=readygate wait killed --unit %n"+forever)
	h.boot()

	h.run("the cause is in the status until the gate opens", func(h host) {
		start := h.startWaiting("shown")
		h.wantText(h.Run("systemctl", "status", "--lines=0", "shown").Stdout, "Status:", "/run/open/shown")
		h.awaitOutput(`readygate_unit_held{gate="shown",unit="shown.service"} 1`, "curl", "-s", "http://127.0.0.1:10290/metrics")
		h.open("shown")
		start.Must()
		h.want("shown", "StatusText", "")
	})
	h.run("the start timeout is extended", func(h host) {
		start := h.startWaiting("slow")
		time.Sleep(6 * time.Second) // past TimeoutStartSec=
		h.open("slow")
		start.Must()
	})
	h.run("a timeout fails the start and names the cause", func(h host) {
		h.refuse("late")
		h.wantText(h.Property("late", "ExecStartPre"), "status=124")
		h.wantText(lastLine(h.waitLog("late", "cause:")), "/run/open/late")
		h.wantText(h.Property("late", "StatusText"), "/run/open/late")
		events := h.AwaitJournal("/run/open/late", append(eventFilter(gate.WaitTimedOut, "late"), "READYGATE_GATE=late")...)
		if strings.Contains(events, "\n") {
			h.t.Errorf("want one event, got:\n%s", events)
		}
	})
	h.run("without NotifyAccess it warns, explains and is released", func(h host) {
		h.refuse("deaf")
		h.want("deaf", "Result", "timeout")
		log := h.waitLog("deaf", "cause:")
		h.wantText(log, "NotifyAccess=exec")
		h.wantText(lastLine(log), "/run/open/deaf")
		h.awaitEvent(gate.WaitTimedOut, "deaf", "systemd's start timeout ended the wait: /run/open/deaf")
		h.wantReleased("deaf")
	})
	h.run("a start timeout that kills the wait outright is a timeout too", func(h host) {
		h.refuse("killed")
		h.awaitEvent(gate.WaitTimedOut, "killed", "systemd's start timeout ended the wait")
		h.wantReleased("killed")
	})
	h.run("a gate that closes stops nothing but holds a restart", func(h host) {
		h.open("closes")
		h.Must("systemctl", "start", "closes")
		invocation := h.Property("closes", "InvocationID")
		h.Must("rm", "/run/open/closes")
		h.Eventually("sh", "-c", "! readygate status closes")
		h.want("closes", "ActiveState", "active")
		h.want("closes", "InvocationID", invocation)
		restart := h.Start("systemctl", "restart", "closes")
		h.awaitOutput("/run/open/closes", "systemctl", "show", "--property=StatusText", "closes")
		h.open("closes")
		restart.Must()
	})
}
